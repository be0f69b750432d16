//! Runtime events as log lines. Messages are constant, and text from outside goes into string fields,
//! which every format quotes.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::{debug, error, info, warn};

use super::{Ending, Listener, RuntimeEvent, brief};
use crate::core::digest;

/// How long a persistent failure waits before it is logged again.
const REMINDER: Duration = Duration::from_secs(60);
/// A warning may name its object, so there can be any number. Beyond this many, all are forgotten.
const WARNINGS_REMEMBERED: usize = 4096;

#[derive(Default)]
pub(super) struct Log {
    /// For each subject in trouble, what was last said of it and when.
    troubles: Mutex<HashMap<String, (String, Instant)>>,
    /// The digests of the server's warnings that have been logged.
    warnings: Mutex<HashSet<u64>>,
}

impl Log {
    pub(super) fn write(&self, event: RuntimeEvent<'_>) {
        use RuntimeEvent::*;
        match event {
            Connecting { context, server } => info!(context, server, "connecting"),
            Serving { what: Listener::Probes, address } => info!(address, "serving probes"),
            Serving { what: Listener::Metrics, address } => info!(address, "serving metrics"),
            Serving { what: Listener::Status, address } => info!(address, "serving status"),
            Serving { what: Listener::Webhooks, address } => info!(address, "serving webhooks"),
            ShuttingDown { signal } => info!(signal, "shutting down"),
            ExportFailed { error } => warn!(error, "cannot export spans"),
            ExportResumed => info!("exporting spans again"),

            Started { actor } => debug!(actor, "actor started"),
            Crashed { actor, cause, restart_in } => error!(actor, cause, ?restart_in, "actor crashed"),
            Restarted { actor } => info!(actor, "actor restarted"),
            Degraded { actor } => error!(actor, "actor is degraded"),
            Recovered { actor } => info!(actor, "actor is no longer degraded"),
            Abandoned { actor } => warn!(actor, "actor did not stop in time"),

            Listed { resource, objects } => debug!(resource, objects, "listed"),
            Relisting { resource, namespace, cluster, reason } => {
                info!(resource, namespace, cluster, reason, "listing again");
            }
            KindAbsent { resource } => {
                info!(resource, "the API server does not serve this kind yet")
            }
            ReadFailed { verb, resource, namespace, cluster, error } => {
                if self.is_news(&format!("{verb} {resource} {namespace:?} {cluster:?}"), error) {
                    warn!(verb, resource, cluster, error, "cannot read from the API server");
                }
            }
            Unreadable { resource, key, reason } => {
                warn!(resource, key = key.as_str(), error = reason, "object is unreadable");
            }

            Synced { controller } => info!(controller, "caches are synced"),
            Stalled { controller, resource } => info!(controller, resource, "waiting for a cache"),
            Recovering { controller, keys } => debug!(controller, keys, "queueing every key"),
            Reconciled { controller, key, ending, took } => reconciled(controller, key.as_str(), ending, took),
            IndexPanicked { resource, key, panic } => {
                error!(resource, key = key.as_str(), error = panic, "object is left out of an index");
            }
            CrdFailed { crd, error } if self.is_news(crd, error) => {
                error!(crd, error, "cannot install a CRD")
            }
            Contested { controller, key, fight } => {
                warn!(controller, key = key.as_str(), fight, "a write keeps being undone");
            }
            Warned { text } if self.is_new_warning(text) => warn!(warning = text, "the API server warns"),
            EventLost { code, error } if self.is_news("events", &format!("{code:?}")) => {
                warn!(error, "cannot record an Event");
            }

            // Rate-limited, because anyone who can reach the port could flood the log. The caller still gets every
            // error.
            WebhookFailed { webhook, error } if self.is_news(webhook, "") => {
                warn!(webhook, error = brief(error.to_owned()), "webhook call failed");
            }
            CertificateLoaded { expires } => {
                let expires = Timestamp::from_second(expires).unwrap_or(Timestamp::MAX).to_string();
                info!(expires, "serving webhooks with a new certificate");
            }
            CertificateFailed { error } if self.is_news("certificate", error) => {
                warn!(error, "the webhooks may not be reachable");
            }

            StandingBy { identity, lease } => {
                info!(identity, lease = lease.as_str(), "standing by")
            }
            NewHolder { holder: Some(holder) } => info!(holder, "another replica leads"),
            Leading { identity } => info!(identity, "became leader"),
            StoppedLeading { reason } => info!(reason, "stopped leading"),
            LeaseFailed { cause, error } if self.is_news("lease", cause) => warn!(error, "cannot reach the Lease"),
            LeaseReleased => info!("released the Lease"),

            CrdFailed { .. } | EventLost { .. } | NewHolder { .. } | Warned { .. } => {}
            WebhookFailed { .. } | CertificateFailed { .. } => {}
            RenewalInDoubt | LeaseFailed { .. } | LeaseReached => {}
        }
    }

    fn is_new_warning(&self, text: &str) -> bool {
        let mut warnings = self.warnings.lock();
        if warnings.len() >= WARNINGS_REMEMBERED {
            warnings.clear();
        }
        warnings.insert(digest(text))
    }

    /// Retries are frequent, so the same trouble is mentioned only now and then.
    fn is_news(&self, subject: &str, trouble: &str) -> bool {
        let mut troubles = self.troubles.lock();
        let known = troubles.get(subject).is_some_and(|(said, at)| said == trouble && at.elapsed() < REMINDER);
        if !known {
            troubles.retain(|_, (_, at)| at.elapsed() < REMINDER);
            troubles.insert(subject.to_owned(), (trouble.to_owned(), Instant::now()));
        }
        !known
    }
}

pub(super) fn reconciled(controller: &str, key: &str, ending: &Ending, took: Duration) {
    match ending {
        Ending::Succeeded(next) => debug!(controller, key, ?next, ?took, "reconciled"),
        Ending::Paused => info!(controller, key, "object is paused"),
        // A conflict from a lagging cache is routine, and the retry resolves it.
        Ending::Failed { error, conflict: true, .. } => debug!(controller, key, error, "reconcile hit a conflict"),
        Ending::Failed { .. } | Ending::TimedOut(_) => {
            warn!(controller, key, error = ending.error(), will_retry = !ending.is_terminal(), "reconcile failed");
        }
        Ending::Panicked(panic) => error!(controller, key, error = panic, "reconcile panicked"),
    }
}
