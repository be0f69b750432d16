//! One start of the operator, as its proxy sees it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::time::sleep;

use super::case::{self, describe};
use super::scenario::{Run, Scenario};
use crate::proxy::{Match, Proxy, Request};
use crate::sandbox::Sandbox;

const POLL: Duration = Duration::from_millis(10);
/// A watch that was opened only in passing is not waited for longer than this.
const LAST_WATCH: Duration = Duration::from_secs(10);

/// Lists and watches by their path and selectors, in a form that holds for every run.
pub(super) type Selections = BTreeSet<String>;

pub(super) fn selection(request: &Request, namespace: &str) -> String {
    request.selection().replace(namespace, "NAMESPACE")
}

/// Dropping it kills the operator, and then drops whatever request the proxy holds.
pub(super) struct Instance<O> {
    _operator: O,
    pub(super) proxy: Proxy,
}

impl<O> Instance<O> {
    pub(super) fn start(
        sandbox: &Sandbox,
        scenario: &impl Scenario<Operator = O>,
        run: &Run,
        proxy: Proxy,
    ) -> Result<Self> {
        let mut user = sandbox.admin("operator")?;
        user.server = proxy.url();
        let kubeconfig = sandbox.dir().join(format!("{}.kubeconfig", run.namespace));
        user.write(&kubeconfig)?;
        Ok(Self { _operator: scenario.start(run, &kubeconfig)?, proxy })
    }

    pub(super) fn watches(&self, run: &Run) -> Selections {
        self.proxy.requests(Match::verb("watch")).iter().map(|watch| selection(watch, &run.namespace)).collect()
    }

    /// Waits until it has filled its caches, which is when it watches what an earlier one did.
    pub(super) async fn wait_until_watching(&self, run: &Run, usual: &Selections, patience: Duration) -> Result<()> {
        let began = Instant::now();
        loop {
            let watches = self.watches(run);
            if !watches.is_empty() && (watches.is_superset(usual) || began.elapsed() > LAST_WATCH) {
                return Ok(());
            }
            let limit = patience.max(LAST_WATCH);
            ensure!(
                began.elapsed() <= limit + POLL || !watches.is_empty(),
                "the operator opened no watch within {limit:?} of its start"
            );
            sleep(POLL).await;
        }
    }

    pub(super) fn writes(&self) -> Vec<Request> {
        self.proxy.requests(case::writes())
    }

    /// Lets `window` pass, and fails if the operator has made more than `earlier` writes by then.
    pub(super) async fn stays_quiet(&self, earlier: usize, window: Duration) -> Result<()> {
        sleep(window).await;
        let later: Vec<_> = self.writes().iter().skip(earlier).take(5).map(describe).collect();
        ensure!(later.is_empty(), "the operator does not stop writing: {}", later.join(", "));
        Ok(())
    }

    /// Fails if it has deleted an object that it had not created.
    pub(super) fn destroyed_nothing(&self) -> Result<()> {
        let writes = self.writes();
        for delete in writes.iter().filter(|write| write.verb == "delete" && succeeded(write)) {
            let made_it = |write: &Request| {
                let is_same =
                    write.resource == delete.resource && (write.object == delete.object || write.object.is_empty());
                write.code == Some(201) && is_same && write.number < delete.number
            };
            ensure!(writes.iter().any(made_it), "it destroyed part of the end state: `{}` succeeded", describe(delete));
        }
        Ok(())
    }
}

pub(super) fn succeeded(request: &Request) -> bool {
    request.code.is_some_and(|code| (200..300).contains(&code))
}
