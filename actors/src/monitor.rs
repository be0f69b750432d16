//! The one place where the runtime records what happens.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::{debug, error, info, warn};

use crate::{
    client::RequestError,
    controller::{Error, Next},
    key::Id,
};

/// How long a lasting trouble goes unmentioned before it is logged again.
const REMINDER: Duration = Duration::from_secs(60);

/// How a reconcile ended.
pub(crate) enum Ending {
    Succeeded(Next),
    Failed(Error),
    TimedOut(Duration),
    Panicked(String),
}

pub(crate) enum Happening<'a> {
    Connecting {
        context: &'a str,
        server: &'a str,
    },
    ServingProbes {
        address: &'a str,
    },
    ShuttingDown {
        signal: &'a str,
    },

    Crashed {
        actor: &'a str,
        cause: &'a str,
        restart_in: Duration,
    },
    Restarted {
        actor: &'a str,
    },
    Degraded {
        actor: &'a str,
    },
    Recovered {
        actor: &'a str,
    },
    Abandoned {
        actor: &'a str,
    },

    Listed {
        resource: &'a str,
        objects: usize,
    },
    Relisting {
        resource: &'a str,
        reason: &'a str,
    },
    KindAbsent {
        resource: &'a str,
    },
    ReadFailed(&'a RequestError),
    Unreadable {
        resource: &'a str,
        key: &'a Id,
        reason: &'a str,
    },

    Synced {
        controller: &'a str,
    },
    Stalled {
        controller: &'a str,
        resource: &'a str,
    },
    Recovering {
        controller: &'a str,
        keys: usize,
    },
    Paused {
        controller: &'a str,
        key: &'a Id,
    },
    Reconciled {
        controller: &'a str,
        key: &'a Id,
        ending: &'a Ending,
        took: Duration,
    },
    IndexPanicked {
        resource: &'a str,
        key: &'a Id,
        panic: &'a str,
    },
    CrdFailed {
        crd: &'a str,
        error: &'a str,
    },
    EventLost(&'a RequestError),

    StandingBy {
        identity: &'a str,
        lease: &'a Id,
    },
    NewHolder {
        holder: &'a str,
    },
    Leading {
        identity: &'a str,
    },
    StoppedLeading {
        reason: &'a str,
    },
    LeaseFailed(&'a RequestError),
    LeaseReleased,
}

#[derive(Clone, Default)]
pub(crate) struct Monitor {
    /// For each subject in trouble, what was last said of it and when.
    troubles: Arc<Mutex<HashMap<String, (String, Instant)>>>,
}

impl Monitor {
    /// Text from outside goes into string fields, which every log format quotes.
    pub(crate) fn record(&self, happening: Happening<'_>) {
        use Happening::*;
        match happening {
            Connecting { context, server } => info!(context, server, "connecting"),
            ServingProbes { address } => info!(address, "serving probes"),
            ShuttingDown { signal } => info!(signal, "shutting down"),

            Crashed {
                actor,
                cause,
                restart_in,
            } => error!(actor, cause, ?restart_in, "actor crashed"),
            Restarted { actor } => info!(actor, "actor restarted"),
            Degraded { actor } => error!(actor, "actor is degraded"),
            Recovered { actor } => info!(actor, "actor is no longer degraded"),
            Abandoned { actor } => warn!(actor, "actor did not stop in time"),

            Listed { resource, objects } => debug!(resource, objects, "listed"),
            Relisting { resource, reason } => debug!(resource, reason, "listing again"),
            KindAbsent { resource } => {
                info!(resource, "the API server does not serve this kind yet")
            }
            ReadFailed(failure) => {
                let (verb, resource, error) =
                    (failure.verb(), failure.resource(), failure.message());
                if self.is_news(&format!("{verb} {resource}"), error) {
                    warn!(verb, resource, error, "cannot read from the API server");
                }
            }
            Unreadable {
                resource,
                key,
                reason,
            } => {
                warn!(
                    resource,
                    key = key.as_str(),
                    error = reason,
                    "object is unreadable"
                );
            }

            Synced { controller } => info!(controller, "caches are synced"),
            Stalled {
                controller,
                resource,
            } => info!(controller, resource, "waiting for a cache"),
            Recovering { controller, keys } => debug!(controller, keys, "queueing every key"),
            Paused { controller, key } => info!(controller, key = key.as_str(), "object is paused"),
            Reconciled {
                controller,
                key,
                ending,
                took,
            } => reconciled(controller, key.as_str(), ending, took),
            IndexPanicked {
                resource,
                key,
                panic,
            } => {
                error!(
                    resource,
                    key = key.as_str(),
                    error = panic,
                    "object is left out of an index"
                );
            }
            CrdFailed { crd, error } => {
                if self.is_news(crd, error) {
                    error!(crd, error, "cannot install a CRD");
                }
            }
            EventLost(failure) => {
                if self.is_news("events", &format!("{:?}", failure.code())) {
                    warn!(error = failure.to_string(), "cannot record an Event");
                }
            }

            StandingBy { identity, lease } => {
                info!(identity, lease = lease.as_str(), "standing by")
            }
            NewHolder { holder } => info!(holder, "another replica leads"),
            Leading { identity } => info!(identity, "became leader"),
            StoppedLeading { reason } => info!(reason, "stopped leading"),
            LeaseFailed(failure) => {
                if self.is_news("lease", failure.message()) {
                    warn!(error = failure.to_string(), "cannot reach the Lease");
                }
            }
            LeaseReleased => info!("released the Lease"),
        }
    }

    /// Retries are frequent, so the same trouble is mentioned only now and then.
    fn is_news(&self, subject: &str, trouble: &str) -> bool {
        let mut troubles = self.troubles.lock();
        let known = troubles
            .get(subject)
            .is_some_and(|(said, at)| said == trouble && at.elapsed() < REMINDER);
        if !known {
            troubles.insert(subject.to_owned(), (trouble.to_owned(), Instant::now()));
        }
        !known
    }
}

fn reconciled(controller: &str, key: &str, ending: &Ending, took: Duration) {
    match ending {
        Ending::Succeeded(next) => debug!(controller, key, ?next, ?took, "reconciled"),
        // A cache that lags is routine, and the retry cures it.
        Ending::Failed(error) if error.is_conflict() => {
            debug!(
                controller,
                key,
                error = error.to_string(),
                "reconcile met a conflict"
            );
        }
        Ending::Failed(error) => {
            let will_retry = !error.is_terminal();
            warn!(
                controller,
                key,
                error = error.to_string(),
                will_retry,
                "reconcile failed"
            );
        }
        Ending::TimedOut(limit) => {
            let error = format!("timed out after {limit:?}");
            warn!(
                controller,
                key,
                error,
                will_retry = true,
                "reconcile failed"
            );
        }
        Ending::Panicked(panic) => error!(controller, key, error = panic, "reconcile panicked"),
    }
}
