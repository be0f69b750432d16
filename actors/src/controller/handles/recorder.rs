//! Kubernetes Events.

use k8s_openapi::api::core::v1::ObjectReference;

use crate::{client::events, controller::Context};

/// Records Events, as `kubectl describe` shows them. From [`Setup::events`](crate::Setup::events).
///
/// A repeat raises the first one's count, and a message is cut to 1 KiB. An Event that cannot be
/// written is logged, and fails no reconcile.
#[derive(Clone)]
pub struct Recorder {
    component: String,
}

impl Recorder {
    pub(crate) fn new(component: &str) -> Self {
        Self { component: component.to_owned() }
    }

    /// Records that something happened as it should.
    pub async fn normal(&self, cx: &Context, about: &ObjectReference, reason: &str, message: &str) {
        events::record(cx.transport(), &self.component, about, "Normal", reason, message).await;
    }

    /// Records that something needs attention.
    pub async fn warning(&self, cx: &Context, about: &ObjectReference, reason: &str, message: &str) {
        events::record(cx.transport(), &self.component, about, "Warning", reason, message).await;
    }
}
