//! Keeping a controller's CRD installed for one term.

use std::{rc::Rc, sync::Arc, time::Duration};

use tokio::time::sleep;

use super::Inputs;
use crate::{
    crd::{self, Crd},
    informer::Phase,
    monitor::Happening,
    panics,
    retry::Backoff,
    text::explain,
};

/// Runs beside the controller's reconciles, which wait for their caches and not for this.
pub(super) async fn keep_installed(define: Rc<dyn Fn() -> Crd>, client: kube::Client, inputs: Arc<Inputs>) {
    let mut backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(30));
    // A definition depends on no input, so one that panics would do so again. The panic hook reports it.
    let Ok(name) = panics::catch(|| define().name().to_owned()) else {
        return;
    };
    loop {
        let installed = crd::install(&client, &*define, &inputs.owner).await;
        if let Err(error) = &installed {
            inputs.monitor.record(Happening::CrdFailed { crd: &name, error: &explain(error) });
            sleep(backoff.next()).await;
            continue;
        }

        let mut caches = inputs.caches.all();
        caches.retain(|cache| cache.kind.resource == name);
        caches.iter().for_each(|cache| cache.hurry());
        let Some(cache) = caches.first() else { return };
        sleep(backoff.next()).await;
        if cache.phase() != Phase::Absent {
            backoff.reset();
            cache.until(|cache| cache.phase() == Phase::Absent).await;
        }
    }
}
