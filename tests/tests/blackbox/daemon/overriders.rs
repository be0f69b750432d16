use serde_json::json;
use troupe_tests::Cluster;
use troupe_tests::kinds::{DEPLOYMENT, OVERRIDER};

use super::*;

fn image_item(image: &str) -> Value {
    json!({"image": {"containerName": "main", "imageClaim": image}})
}

#[tokio::test]
async fn an_overrider_changes_its_pools_and_a_bad_or_younger_one_is_reported() {
    let (fleet, _manager) = Fleet::start(Cluster::shared().await, &["a", "b"]).await;
    fleet.create(fleet.daemon("web")).await;
    let before = fleet.wait_for_images(&[("a", "web:1"), ("b", "web:1")]).await;

    let patches = json!([
        {"operation": "remove", "path": "/spec/template/spec/containers/0/ports"},
        {"operation": "add", "path": "/metadata/labels/site", "value": "at-{{nodepool}}"},
    ]);
    let all_but_b = ["*".into(), format!("-{}", fleet.pool("b"))];
    let entries = json!([{"pools": all_but_b, "items": [{"replicas": 5}, image_item("own:1")], "patches": patches}]);
    fleet.overrider("first", entries).await;
    let all = fleet.wait_for_images(&[("a", "own:1"), ("b", "web:1")]).await;
    assert_eq!(all["a"]["spec"]["replicas"], 5);
    assert_eq!(all["a"]["metadata"]["labels"]["site"], format!("at-{}", fleet.pool("a")));
    assert_eq!(pods(&all["a"])["spec"]["containers"][0].get("ports"), None);
    assert_eq!(all["b"], before["b"]);

    fleet.overrider("second", json!([{"pools": ["*"], "items": [image_item("second:1")]}])).await;
    fleet.wait_for_event("second", "OverrideIgnored").await;
    fleet.wait_for(DAEMON, "web", |daemon| daemon["status"]["overriderRef"] == "first").await;

    let unpin = json!({"operation": "remove", "path": "/spec/template/spec/nodeSelector"});
    let entries =
        json!([{"pools": ["*"], "items": [image_item("own:2")]}, {"pools": [fleet.pool("a")], "patches": [unpin]}]);
    fleet.overrider("first", entries).await;
    let message = fleet.wait_for_reason("Ready", "WorkloadFailed").await;
    assert!(message.ends_with("first: a patch may not change the pinning to the pool"), "{message}");
    fleet.wait_for_event("first", "FailedOverride").await;
    assert_eq!(fleet.wait_for_images(&[("a", "own:1"), ("b", "own:2")]).await["a"], all["a"]);
}

#[tokio::test]
async fn a_vanished_overrider_freezes_the_workloads_until_an_empty_one_lifts_the_overrides() {
    let (fleet, manager) = Fleet::start(Cluster::shared().await, &["a"]).await;
    fleet.overrider("sites", json!([{"pools": ["*"], "items": [image_item("own:1")]}])).await;
    fleet.create(fleet.daemon("web")).await;
    let before = fleet.wait_for_images(&[("a", "own:1")]).await;

    fleet.delete(OVERRIDER, "sites").await;
    fleet.wait_for_event("web", "OverriderVanished").await;
    manager.kill().await;
    fleet.set_image("web:2").await;
    fleet.add_pools(&["b"]).await;
    let _manager = fleet.replica().start();
    fleet.wait_for_reason("Ready", "OverriderVanished").await;
    assert_eq!(fleet.wait_for_images(&[("a", "own:1"), ("b", "web:2")]).await["a"], before["a"]);

    fleet.overrider("sites", json!([])).await;
    fleet.wait_for_images(&[("a", "web:2"), ("b", "web:2")]).await;
    fleet.wait_for_reason("Overridden", "NoEntries").await;
    fleet.delete(OVERRIDER, "sites").await;
    fleet.wait_for(DAEMON, "web", |daemon| daemon["status"].get("overriderRef").is_none()).await;
    fleet.set_image("web:3").await;
    fleet.wait_for_kind(DEPLOYMENT, |all| all.values().all(|w| image(w) == "web:3")).await;
}

#[tokio::test]
async fn an_overrider_does_not_reach_a_namesake_in_another_namespace() {
    let here = Fleet(Cluster::shared().await);
    let there = Fleet(here.in_new_namespace().await);
    let namespaces = format!("--namespaces={},{}", here.namespace(), there.namespace());
    let _manager = here.replica().flag(namespaces).start();
    here.overrider("sites", json!([{"pools": ["*"], "items": [image_item("own:1")]}])).await;
    for (fleet, image) in [(&here, "own:1"), (&there, "web:1")] {
        fleet.add_pools(&["a"]).await;
        fleet.create(fleet.daemon("web")).await;
        fleet.wait_for_images(&[("a", image)]).await;
    }
    there.wait_for_reason("Ready", "RollingOut").await;
    assert_eq!(there.get(DAEMON, "web").await.unwrap()["status"].get("overriderRef"), None);
}
