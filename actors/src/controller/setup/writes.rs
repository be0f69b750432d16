//! Declaring writes.

use super::Setup;
use crate::{
    client::events,
    controller::{Controller, Editor, RawClient, Recorder, StatusWriter, Writer},
    core::{Kind, Rule, View},
};

/// What the controller writes.
impl<C: Controller> Setup<C> {
    /// Returns a handle that changes objects of kind `K`.
    pub fn edits<K: View>(&mut self) -> Editor<K> {
        let kind = self.kind::<K>();
        self.allow_on(&kind, Rule::on(&kind, &["patch", "update"]));
        self.allow_events();
        Editor::new(kind, self.field_manager())
    }

    /// Returns a handle that creates, changes and deletes objects of kind `K`.
    pub fn writes<K: View>(&mut self) -> Writer<K> {
        let kind = self.kind::<K>();
        self.allow_on(&kind, Rule::on(&kind, &["create", "delete"]));
        Writer::new(self.edits())
    }

    /// Returns a handle that writes the status of objects of kind `K`.
    pub fn status<K: View>(&mut self) -> StatusWriter<K> {
        let kind = self.kind::<K>();
        self.allow_on(&kind, Rule::on_subresource(&kind, "status", &["patch", "update"]));
        self.allow_events();
        StatusWriter::new(Editor::new(Kind { metadata_only: true, ..kind }, self.field_manager()))
    }

    /// Returns a handle that records Kubernetes Events, with `component` as their source.
    pub fn events(&mut self, component: &str) -> Recorder {
        self.allow_events();
        Recorder::new(component)
    }

    /// Returns a client for what the other handles cannot do: using kube's own client, and choosing kinds and watches
    /// at run time. `rules` are the RBAC rules that this needs.
    pub fn client(&mut self, rules: &[Rule]) -> RawClient {
        self.declared.rules.extend_from_slice(rules);
        RawClient::new(rules, &self.field_manager())
    }

    /// Allows creating Events. Every writer needs this, since the runtime records an Event when a write keeps being
    /// undone.
    fn allow_events(&mut self) {
        let own = self.own_kind();
        self.allow_on(&own, events::rule());
        if !own.namespaced {
            self.allow(events::rule().within(events::CLUSTER_NAMESPACE));
        }
    }

    /// Each controller has its own field manager, or two that apply to one object would remove each other's fields.
    fn field_manager(&self) -> String {
        [self.program(), C::NAME].join("/")
    }
}
