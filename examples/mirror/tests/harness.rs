//! One reconcile at a time, with no server.

#[path = "../src/api.rs"]
mod api;
#[path = "../src/controller.rs"]
mod controller;

use serde_json::{Value, json};
use troupe_actors::{Key, testing::Harness};

use self::controller::Mirrors;

fn namespace(name: &str, tier: &str) -> Value {
    json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name, "labels": { "tier": tier } } })
}

fn settings(namespace: &str) -> Value {
    let metadata = json!({ "namespace": namespace, "name": "settings" });
    json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": { "from": namespace } })
}

/// The Mirror `web` copies `default/settings`, and the namespace `shop` wants it.
fn harness() -> (Harness<Mirrors>, Key<api::Mirror>) {
    let mut harness = Harness::new();
    let source = json!({ "kind": "ConfigMap", "namespace": "default", "name": "settings" });
    let spec = json!({ "source": source, "namespaceLabels": { "tier": "web" } });
    harness
        .put(&json!({ "apiVersion": "example.com/v1", "kind": "Mirror", "metadata": { "name": "web" }, "spec": spec }));
    harness.put(&settings("default"));
    harness.put(&namespace("shop", "web"));
    harness.put(&namespace("blog", "draft"));
    (harness, Key::new(None, "web"))
}

#[test]
fn the_source_is_copied_to_the_namespaces_that_match() {
    let (mut harness, mirror) = harness();
    let writes = harness.reconcile(&mirror).writes;
    let lines: Vec<_> = writes.iter().map(ToString::to_string).collect();
    assert_eq!(lines, ["apply configmaps shop/settings", "apply mirrors/status web"]);
    assert_eq!(writes[0].body["data"], json!({ "from": "default" }));
}

#[test]
fn an_object_that_the_cache_has_yet_to_see_is_not_overwritten() {
    let (mut harness, mirror) = harness();
    harness.answer_next("get", "configmaps", &settings("shop"));
    let outcome = harness.reconcile(&mirror);
    assert!(outcome.writes.iter().all(|write| write.resource == "mirrors/status"), "{:?}", outcome.writes);
    assert_eq!(outcome.events[0].reason.as_deref(), Some("NameTaken"));
}

#[test]
fn a_copy_that_is_refused_is_retried_and_not_reported_as_made() {
    let (mut harness, mirror) = harness();
    harness.fail_next("apply", "configmaps", 403);
    let outcome = harness.reconcile(&mirror);
    assert_eq!(outcome.writes.len(), 1);
    assert!(!outcome.result.unwrap_err().is_terminal());
}

#[test]
fn only_the_sources_namesakes_and_new_labels_wake_a_mirror() {
    let (mut harness, mirror) = harness();
    let mut other = settings("default");
    other["metadata"]["name"] = "other".into();
    assert_eq!(harness.put(&other), []);
    assert_eq!(harness.put(&namespace("blog", "draft")), []);
    assert_eq!(harness.put(&namespace("blog", "web")), std::slice::from_ref(&mirror));
    assert_eq!(harness.remove(&settings("default")), [mirror]);
}
