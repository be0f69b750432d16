//! Declaring writes.

use super::Setup;
use crate::{
    client::events,
    controller::{Controller, Editor, RawClient, Recorder, StatusWriter, Writer},
    core::{Kind, Rule, View},
};

/// What it writes.
impl<C: Controller> Setup<C> {
    /// The means to change objects of kind `K`.
    pub fn edits<K: View>(&mut self) -> Editor<K> {
        let kind = self.kind::<K>();
        self.allow_on(&kind, Rule::on(&kind, &["patch", "update"]));
        self.allow_events();
        Editor::new(kind, self.field_manager())
    }

    /// The means to create, change and delete objects of kind `K`.
    pub fn writes<K: View>(&mut self) -> Writer<K> {
        let kind = self.kind::<K>();
        self.allow_on(&kind, Rule::on(&kind, &["create", "delete"]));
        Writer::new(self.edits())
    }

    /// The means to write the status of objects of kind `K`.
    pub fn status<K: View>(&mut self) -> StatusWriter<K> {
        let kind = self.kind::<K>();
        self.allow_on(&kind, Rule::on_subresource(&kind, "status", &["patch", "update"]));
        self.allow_events();
        StatusWriter::new(Editor::new(Kind { metadata_only: true, ..kind }, self.field_manager()))
    }

    /// The means to record Kubernetes Events, which name `component` as their source.
    pub fn events(&mut self, component: &str) -> Recorder {
        self.allow_events();
        Recorder::new(component)
    }

    /// The means to whatever the other handles cannot do, with the rights that this takes: kube's own client, and
    /// kinds and watches that are chosen while the program runs.
    pub fn client(&mut self, rules: &[Rule]) -> RawClient {
        self.declared.rules.extend_from_slice(rules);
        RawClient::new(rules, &self.field_manager())
    }

    /// Whoever writes needs them too, since the runtime reports a write that keeps being undone.
    fn allow_events(&mut self) {
        let own = self.own_kind();
        self.allow_on(&own, events::rule());
        if !own.namespaced {
            self.allow(events::rule().within(events::CLUSTER_NAMESPACE));
        }
    }

    /// Each controller has its own, or two that apply to one object would remove each other's fields.
    fn field_manager(&self) -> String {
        [self.program(), C::NAME].join("/")
    }
}
