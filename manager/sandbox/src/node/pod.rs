//! The life of one Pod.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::core::v1::{Pod, PodSpec};
use kube::api::{DeleteParams, Patch, Preconditions};
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::sleep;

use super::container::Runner;
use super::names::Resolver;
use super::site::{RETRY, Site, refusal};
use super::sources::Sources;
use super::status::Progress;

/// What the containers of a Pod share.
pub(super) struct Resident {
    pub(super) site: Rc<Site>,
    pub(super) pod: Rc<Pod>,
    pub(super) spec: PodSpec,
    pub(super) namespace: String,
    pub(super) address: Ipv4Addr,
    pub(super) folder: PathBuf,
    pub(super) progress: watch::Sender<Progress>,
    /// Has the grace period once the Pod is being deleted.
    grace: watch::Receiver<Option<Duration>>,
}

pub(super) async fn run(site: Rc<Site>, pod: Rc<Pod>, address: Ipv4Addr, grace: watch::Receiver<Option<Duration>>) {
    let resident = Resident {
        spec: pod.spec.clone().unwrap_or_default(),
        namespace: pod.namespace().unwrap_or_default(),
        folder: site.layout.pods.join(pod.uid().unwrap_or_default()),
        progress: watch::Sender::new(Progress::of(&pod)),
        site,
        pod,
        address,
        grace,
    };
    let phase = resident.pod.status.as_ref().and_then(|status| status.phase.as_deref());
    if !matches!(phase, Some("Succeeded" | "Failed")) {
        tokio::join!(resident.run_containers(), resident.report());
    }
    resident.deleted().await;
    resident.release().await;
}

impl Resident {
    /// Waits until the Pod is being deleted, and returns its grace period.
    pub(super) async fn deleted(&self) -> Duration {
        let mut grace = self.grace.clone();
        let grace = grace.wait_for(Option::is_some).await;
        grace.ok().and_then(|grace| *grace).unwrap_or_default()
    }

    pub(super) fn is_deleted(&self) -> bool {
        self.grace.borrow().is_some()
    }

    async fn run_containers(&self) {
        let sources = Sources::watch(self);
        let resolver = Resolver::start(self);
        let runner = |container| Runner::new(self, container, sources.clone(), &resolver);
        let succeeded = async {
            for container in self.spec.init_containers.iter().flatten() {
                if !runner(container).initialize().await {
                    return false;
                }
            }
            let containers = self.spec.containers.iter();
            let outcomes = join_all(containers.map(|container| runner(container).run())).await;
            outcomes.into_iter().all(|succeeded| succeeded)
        };
        let succeeded = succeeded.await;
        self.progress.send_modify(|progress| progress.succeeded = Some(succeeded));
    }

    /// Writes the status whenever it changes, up to the last.
    async fn report(&self) {
        let mut progress = self.progress.subscribe();
        let mut conditions = Vec::new();
        loop {
            let current = progress.borrow_and_update().clone();
            let status = current.status(self.address, self.site.address(), &mut conditions);
            // The UID keeps this from a successor of the same name.
            let patch = json!({ "metadata": { "uid": self.pod.uid() }, "status": status });
            let (name, patch) = (self.pod.name_any(), Patch::Strategic(patch));
            match self.api().patch_status(&name, &Default::default(), &patch).await {
                Ok(_) if current.succeeded.is_some() => return,
                Ok(_) => drop(progress.changed().await),
                Err(error) => {
                    self.site.journal.failed(format_args!("report on {name}"), error);
                    sleep(RETRY).await;
                }
            }
        }
    }

    /// Lets the API server forget the Pod.
    async fn release(&self) {
        let name = self.pod.name_any();
        let params = DeleteParams::default()
            .grace_period(0)
            .preconditions(Preconditions { uid: self.pod.uid(), resource_version: None });
        while let Err(error) = self.api().delete(&name, &params).await {
            if matches!(refusal(&error), Some(404 | 409)) {
                return;
            }
            self.site.journal.failed(format_args!("delete {name}"), error);
            sleep(RETRY).await;
        }
    }

    fn api(&self) -> Api<Pod> {
        Api::namespaced(self.site.kubelet.clone(), &self.namespace)
    }
}
