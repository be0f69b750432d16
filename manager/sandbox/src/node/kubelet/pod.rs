//! What the containers of a Pod share.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Pod, PodSpec};
use kube::ResourceExt;
use tokio::sync::watch;

use super::status::PodState;
use crate::node::context::NodeContext;

pub(super) struct PodContext {
    pub(super) node: Rc<NodeContext>,
    pub(super) pod: Rc<Pod>,
    pub(super) spec: PodSpec,
    pub(super) namespace: String,
    pub(super) address: Ipv4Addr,
    pub(super) folder: PathBuf,
    pub(super) state: watch::Sender<PodState>,
    /// Has the grace period once the Pod is being deleted.
    grace: watch::Receiver<Option<Duration>>,
}

impl PodContext {
    pub(super) fn new(
        node: Rc<NodeContext>,
        pod: Rc<Pod>,
        address: Ipv4Addr,
        grace: watch::Receiver<Option<Duration>>,
    ) -> Self {
        Self {
            spec: pod.spec.clone().unwrap_or_default(),
            namespace: pod.namespace().unwrap_or_default(),
            folder: node.layout.pods.join(pod.uid().unwrap_or_default()),
            state: watch::Sender::new(PodState::of(&pod)),
            node,
            pod,
            address,
            grace,
        }
    }

    /// Waits until the Pod is being deleted, and returns its grace period.
    pub(super) async fn deleted(&self) -> Duration {
        let mut grace = self.grace.clone();
        let grace = grace.wait_for(Option::is_some).await;
        grace.ok().and_then(|grace| *grace).unwrap_or_default()
    }

    pub(super) fn is_deleted(&self) -> bool {
        self.grace.borrow().is_some()
    }
}
