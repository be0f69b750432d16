//! One start of the operator, as its proxy sees it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use tokio::time::sleep;

use super::case::{self, describe};
use super::scenario::{Run, Scenario};
use crate::proxy::{Match, Proxy, Request};
use crate::sandbox::Sandbox;

const POLL: Duration = Duration::from_millis(10);
/// How long to wait for all the expected watches. An earlier operator may have opened some only briefly.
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

    /// Waits until the operator has filled its caches, that is, until it has opened the `usual` watches.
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
        match foreign_delete(&self.writes()) {
            Some(delete) => bail!("it destroyed part of the end state: `{}` succeeded", describe(delete)),
            None => Ok(()),
        }
    }
}

/// The first delete of an object that no earlier write created. The proxy does not learn a generated name, so such a
/// create stands for one object of its resource and namespace.
fn foreign_delete(writes: &[Request]) -> Option<&Request> {
    let mut made = Vec::new();
    for write in writes.iter().filter(|write| succeeded(write)) {
        let object = (&*write.resource, &*write.namespace, &*write.object);
        if write.code == Some(201) {
            made.push(object);
        } else if write.verb == "delete" && !made.contains(&object) {
            let Some(unnamed) = made.iter_mut().find(|made| **made == (object.0, object.1, "")) else {
                return Some(write);
            };
            *unnamed = object;
        }
    }
    None
}

pub(super) fn succeeded(request: &Request) -> bool {
    request.code.is_some_and(|code| (200..300).contains(&code))
}

#[cfg(test)]
mod tests {
    use http::Method;

    use super::*;

    /// The place of the first foreign delete, among writes of Secrets.
    fn foreign(writes: &[(Method, &str, &str)]) -> Option<usize> {
        let request = |(number, (method, namespace, name)): (usize, &(Method, &str, &str))| Request {
            code: Some(if method == Method::POST { 201 } else { 200 }),
            ..Request::new(number, method, &format!("/api/v1/namespaces/{namespace}/secrets/{name}"))
        };
        foreign_delete(&writes.iter().enumerate().map(request).collect::<Vec<_>>()).map(|delete| delete.number)
    }

    #[test]
    fn a_create_excuses_the_delete_of_one_object_in_its_own_namespace() {
        assert_eq!(foreign(&[(Method::POST, "a", "x"), (Method::DELETE, "a", "x")]), None);
        assert_eq!(foreign(&[(Method::POST, "a", "x"), (Method::DELETE, "b", "x")]), Some(1));
        assert_eq!(foreign(&[(Method::DELETE, "a", "x"), (Method::POST, "a", "x")]), Some(0));
        assert_eq!(
            foreign(&[(Method::POST, "a", ""), (Method::DELETE, "a", "x"), (Method::DELETE, "a", "y")]),
            Some(2)
        );
    }
}
