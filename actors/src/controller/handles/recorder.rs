//! Kubernetes Events.

use k8s_openapi::api::core::v1::ObjectReference;

use crate::{client::events, controller::Context};

/// Records Events, as `kubectl describe` shows them. From [`Setup::events`](crate::Setup::events).
///
/// Events are written in the background, so they hold up no reconcile and fail none. A repeat raises the first one's
/// count, and a message is cut to 1 KiB. As in client-go, an object gets 25 of each type at once, and then one in five
/// minutes.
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
        cx.connection.events.post(events::new(&self.component, about, "Normal", reason, message));
    }

    /// Records that something needs attention.
    pub async fn warning(&self, cx: &Context, about: &ObjectReference, reason: &str, message: &str) {
        cx.connection.events.post(events::new(&self.component, about, "Warning", reason, message));
    }
}
