//! Keeping a controller's CRD installed for one term.

use std::{rc::Rc, sync::Arc, time::Duration};

use futures::future::LocalBoxFuture;
use tokio::time::sleep;

use super::Inputs;
use crate::{
    cluster::Connection,
    core::{Backoff, explain, panics},
    crd::{self, Crd},
    telemetry::{InformerState, RuntimeEvent},
};

/// How long a standby that takes over waits before it checks its CRDs. They are already served, and under a rate limit
/// the check would delay its first writes.
const HEAD_START: Duration = Duration::from_secs(1);

/// A CRD is built on demand, because schemas are large and rarely needed.
type Define = Rc<dyn Fn() -> Crd>;

/// A CRD that a controller has declared.
pub(crate) struct Definition {
    define: Define,
    is_optional: bool,
    /// A pointer, so that a program without CRDs does not carry the code.
    keep: fn(Define, bool, &Connection, Arc<Inputs>) -> LocalBoxFuture<'static, ()>,
}

impl Definition {
    pub(super) fn new(define: Define, is_optional: bool) -> Self {
        Self {
            define,
            is_optional,
            keep: |define, is_optional, home, inputs| {
                Box::pin(keep_installed(define, is_optional, home.raw(None), inputs))
            },
        }
    }

    pub(crate) fn build(&self) -> Crd {
        (self.define)()
    }

    pub(super) fn amend(&mut self, change: impl Fn(Crd) -> Crd + 'static) {
        let define = self.define.clone();
        self.define = Rc::new(move || change(define()));
    }

    /// Returns a future that keeps the CRD installed. Reconciles do not wait for it, only for their caches.
    pub(super) fn keep_installed(&self, home: &Connection, inputs: &Arc<Inputs>) -> LocalBoxFuture<'static, ()> {
        (self.keep)(self.define.clone(), self.is_optional, home, inputs.clone())
    }
}

async fn keep_installed(define: Define, is_optional: bool, client: kube::Client, inputs: Arc<Inputs>) {
    let mut backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(30));
    // A definition depends on no input, so one that panics would do so again. The panic hook reports it.
    let Ok(name) = panics::catch(|| define().name().to_owned()) else {
        return;
    };
    if inputs.caches.all().iter().all(|cache| cache.state() == InformerState::Synced) {
        sleep(HEAD_START).await;
    }
    loop {
        if is_optional && crd::is_forbidden(&client, &name).await {
            return tracing::info!(crd = name, "not installing an optional CRD, because RBAC forbids it");
        }
        let installed = crd::install(&client, &*define, &inputs.owner).await;
        if let Err(error) = &installed {
            inputs.telemetry.record(RuntimeEvent::CrdFailed { crd: &name, error: &explain(error) });
            sleep(backoff.next()).await;
            continue;
        }

        let mut caches = inputs.caches.all();
        caches.retain(|cache| cache.kind().resource == name);
        caches.iter().for_each(|cache| cache.hurry());
        let Some(cache) = caches.first() else { return };
        sleep(backoff.next()).await;
        if cache.state() != InformerState::Absent {
            backoff.reset();
            cache.until(|cache| cache.state() == InformerState::Absent).await;
        }
    }
}
