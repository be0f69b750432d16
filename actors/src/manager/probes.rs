//! `/healthz` and `/readyz`, in the format of Kubernetes' own components.

use std::{cell::RefCell, fmt::Write, iter, rc::Rc, sync::Arc};

use http::{StatusCode, Uri};

use super::listener::{Answer, not_found, text};
use crate::{
    controller::{Inputs, Probe},
    informer::Cache,
    supervisor::{Supervisor, Threads},
    webhook::Serving,
};

pub(super) struct Probes {
    pub(super) inputs: Arc<Inputs>,
    pub(super) threads: Rc<RefCell<Threads>>,
    pub(super) caches: Vec<Arc<Cache>>,
    /// Caches whose initial list may need this program's own conversion webhook.
    pub(super) converted: Vec<Arc<Cache>>,
    pub(super) webhooks: Option<Arc<Serving>>,
    pub(super) supervisor: Supervisor,
}

struct Check {
    name: String,
    failure: Option<String>,
}

impl Check {
    fn new(name: &str, passes: bool, otherwise: &'static str) -> Self {
        Self { name: name.to_owned(), failure: (!passes).then(|| otherwise.to_owned()) }
    }
}

impl Probes {
    pub(super) async fn answer(&self, uri: &Uri) -> Answer {
        let path = uri.path().trim_matches('/');
        let (probe, only) = path.split_once('/').map_or((path, None), |(probe, check)| (probe, Some(check)));
        let ping = iter::once(Check::new("ping", true, ""));
        let own = |probe| self.own_checks(probe).into_iter().map(|(name, failure)| Check { name, failure });
        match probe {
            "healthz" => {
                // Restarting the process would not help a degraded actor, so it is listed but does not fail the probe.
                let degraded = self.supervisor.degraded().await;
                let threads = self.threads.borrow();
                let threads = threads.responsive().map(|(name, fine)| Check::new(name, fine, "its thread is stuck"));
                report(probe, ping.chain(threads).chain(own(Probe::Liveness)).collect(), only, uri.query(), &degraded)
            }
            "readyz" => {
                let ping = ping
                    .chain(self.webhooks.iter().map(|it| Check::new("webhooks", it.is_ready(), "no certificate yet")));
                let check = |cache: &Arc<Cache>| Check::new(&cache.kind().resource, cache.is_warm(), "not listed yet");
                let checks = ping.chain(self.caches.iter().map(check)).chain(own(Probe::Readiness));
                report(probe, checks.collect(), only, uri.query(), &[])
            }
            _ => not_found(),
        }
    }

    /// The controllers' checks. Those that were never set are left out until the converted caches are synced. This
    /// avoids a deadlock: a service sets its check only after its caches sync, and conversion needs a ready Pod.
    fn own_checks(&self, probe: Probe) -> Vec<(String, Option<String>)> {
        let are_filled = self.converted.iter().all(|cache| cache.state().is_usable(false));
        if are_filled { self.inputs.checks.of(probe) } else { self.inputs.checks.told(probe) }
    }
}

fn report(probe: &str, mut checks: Vec<Check>, only: Option<&str>, query: Option<&str>, degraded: &[String]) -> Answer {
    checks.retain(|check| only.is_none_or(|name| name == check.name));
    if checks.is_empty() {
        return not_found();
    }
    let parameters = || form_urlencoded::parse(query.unwrap_or_default().as_bytes());
    let (mut lines, mut passed) = (String::new(), true);
    for Check { name, failure } in &checks {
        _ = match failure {
            _ if parameters().any(|(key, value)| key == "exclude" && value == **name) => {
                writeln!(lines, "[+]{name} excluded: ok")
            }
            None => writeln!(lines, "[+]{name} ok"),
            Some(reason) => {
                passed = false;
                writeln!(lines, "[-]{name} failed: {reason}")
            }
        };
    }
    for actor in degraded {
        _ = writeln!(lines, "warn: {actor} is degraded");
    }
    match (passed, parameters().any(|(key, _)| key == "verbose")) {
        (true, false) => text(StatusCode::OK, "ok"),
        (true, true) => text(StatusCode::OK, format!("{lines}{probe} check passed\n")),
        (false, _) => text(StatusCode::INTERNAL_SERVER_ERROR, format!("{lines}{probe} check failed\n")),
    }
}
