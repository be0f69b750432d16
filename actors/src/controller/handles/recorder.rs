//! Kubernetes Events.

use k8s_openapi::api::core::v1::ObjectReference;

use crate::{client::events, controller::Context};

/// Records Events, as `kubectl describe` shows them. From [`Setup::events`](crate::Setup::events).
///
/// Events are written in the background, so they never delay or fail a reconcile. A repeated Event increments the count
/// of the first, and a message is cut to 1 KiB. As in client-go, each object gets a burst of 25 Events of each type,
/// and then one every five minutes.
#[derive(Clone)]
pub struct Recorder {
    component: String,
}

impl Recorder {
    pub(crate) fn new(component: &str) -> Self {
        Self { component: component.to_owned() }
    }

    /// Records an Event of type `Normal`.
    pub async fn normal(&self, cx: &Context, about: &ObjectReference, reason: &str, message: &str) {
        cx.connection.events.post(events::new(&self.component, about, "Normal", reason, message));
    }

    /// Records an Event of type `Warning`.
    pub async fn warning(&self, cx: &Context, about: &ObjectReference, reason: &str, message: &str) {
        cx.connection.events.post(events::new(&self.component, about, "Warning", reason, message));
    }
}
