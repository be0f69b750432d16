//! The life of one Pod: runs its containers, reports its status and lets it go.

use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, Patch, Preconditions};
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::time::sleep;

use super::container::ContainerRunner;
use super::dns::Resolver;
use super::pod::PodContext;
use super::sources::Sources;
use crate::node::api::{RETRY, status_code};

pub(super) async fn run(cx: PodContext) {
    let phase = cx.pod.status.as_ref().and_then(|status| status.phase.as_deref());
    if !matches!(phase, Some("Succeeded" | "Failed")) {
        tokio::join!(cx.run_containers(), cx.report());
    }
    cx.deleted().await;
    cx.release().await;
}

impl PodContext {
    async fn run_containers(&self) {
        let sources = Sources::watch(self);
        let resolver = Resolver::start(self);
        let runner = |container| ContainerRunner::new(self, container, sources.clone(), &resolver);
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
        self.state.send_modify(|state| state.succeeded = Some(succeeded));
    }

    /// Writes the status whenever it changes, up to the last.
    async fn report(&self) {
        let mut state = self.state.subscribe();
        let mut conditions = Vec::new();
        loop {
            let current = state.borrow_and_update().clone();
            let status = current.status(self.address, self.node.address(), &mut conditions);
            // The UID stops the patch from applying to a newer Pod of the same name.
            let patch = json!({ "metadata": { "uid": self.pod.uid() }, "status": status });
            let (name, patch) = (self.pod.name_any(), Patch::Strategic(patch));
            match self.api().patch_status(&name, &Default::default(), &patch).await {
                Ok(_) if current.succeeded.is_some() => return,
                Ok(_) => drop(state.changed().await),
                Err(error) => {
                    self.node.log.failed(format_args!("report on {name}"), error);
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
            if matches!(status_code(&error), Some(404 | 409)) {
                return;
            }
            self.node.log.failed(format_args!("delete {name}"), error);
            sleep(RETRY).await;
        }
    }

    fn api(&self) -> Api<Pod> {
        Api::namespaced(self.node.kubelet.clone(), &self.namespace)
    }
}
