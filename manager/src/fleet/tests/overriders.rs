use super::*;

fn patch(operation: &str, path: &str, value: Value) -> Value {
    json!({"operation": operation, "path": path, "value": value})
}

#[test]
fn entries_apply_in_order_with_items_before_patches_and_are_in_no_revision() {
    let mut world = World::new(&["a", "b"]);
    world.set("/spec/template/spec/initContainers", json!([{"name": "init", "image": "init:1"}]));
    world.settle();
    let init = json!({"image": {"containerName": "init", "imageClaim": "init:2"}});
    // Both paths exist only by default, as they did for OpenYurt.
    let patches = [
        patch("replace", IMAGE, json!("web:{{nodepool}}")),
        patch("replace", "/spec/template/spec/containers/0/imagePullPolicy", json!("Never")),
        patch("add", "/spec/template/spec/containers/0/resources/limits", json!({"cpu": 0.5})),
    ];
    world.override_with(json!([
        {"pools": ["*"], "items": [{"replicas": 3}, image_item("web:2"), init], "patches": patches},
        {"pools": ["b"], "items": [{"replicas": 4}]},
    ]));
    world.settle();
    assert_eq!((world.tags().as_str(), world.revisions.len()), ("a b", 1));
    assert_eq!(world.workload("a")["spec"]["replicas"], 3);
    assert_eq!(world.workload("b")["spec"]["replicas"], 4);
    let pod = pod_spec(world.workload("a"));
    assert_eq!(pod["initContainers"][0]["image"], "init:2");
    assert_eq!(pod["containers"][0]["resources"]["limits"]["cpu"], "500m");
}

#[test]
fn overriding_replicas_restarts_no_pod() {
    let mut world = World::running(&["a"]);
    world.override_with(json!([{"pools": ["a"], "items": [{"replicas": 0}]}]));
    assert_eq!(world.settle(), ["update a"]);
}

#[test]
fn a_patch_that_oversteps_or_does_not_apply_leaves_its_pool_as_it_is() {
    let patches = [
        patch("replace", "/metadata/name", json!("x")),
        patch("add", "/metadata/namespace", json!("kube-system")),
        patch("add", "/metadata/ownerReferences", json!([])),
        patch("add", "/specification", json!({})),
        patch("replace", "", json!({})),
        patch("add", "/spec/selector/matchLabels/x", json!("y")),
        patch("replace", "/spec", json!(1)),
        patch("add", "/spec/template/spec/nodeSelector", json!({"disk": "ssd"})),
        patch("add", "/spec/template/spec/nodeName", json!("elsewhere")),
        patch("remove", "/metadata/annotations", Value::Null),
        patch("add", "/metadata/annotations/troupe.dev~1rendered", json!("{}")),
        patch("replace", "/spec/template/metadata/labels/apps.openyurt.io~1controller-revision-hash", json!("x")),
        patch("replace", "/metadata/labels/app", json!("other")),
        patch("replace", "/spec/template/spec/containers/3/image", json!("x")),
        patch("replace", "/spec/replicas", json!("two")),
        patch("add", "/spec/paused", Value::Null),
        patch("move", "/spec/replicas", json!(1)),
        patch("add", "/metadata/annotations/big", json!("x".repeat(70_000))),
    ];
    let mut messages = String::new();
    for patch in patches {
        let mut world = World::running(&["a", "b"]);
        world.set(IMAGE, "web:2");
        world.override_with(json!([{"pools": ["a"], "patches": [patch]}]));
        assert_eq!(world.settle(), ["restart b"]);
        assert!(!world.went_live);
        messages += &format!("{}\n", world.condition("Ready"));
    }
    insta::assert_snapshot!("refused_patches", messages);
}

#[test]
fn of_two_overriders_the_older_wins_and_the_other_is_named() {
    let mut world = World::running(&["a"]);
    world.override_with(json!([{"pools": ["*"], "items": [image_item("web:younger")]}]));
    let mut older = world.overriders[0].clone();
    older["metadata"] = json!({"name": "z", "namespace": "default", "creationTimestamp": "2026-01-01T00:00:00Z"});
    older["entries"][0]["items"][0] = image_item("web:older");
    world.overriders.push(older);
    world.settle();
    assert_eq!(world.tags(), "older");
    assert!(world.condition("Overridden").ends_with("sites is ignored, because z has the same subject and is older"));
}

#[test]
fn an_overrider_for_another_kind_of_subject_does_not_count() {
    let mut world = World::running(&["a"]);
    world.override_with(json!([{"pools": ["*"], "items": [image_item("web:2")]}]));
    world.overriders[0]["subject"]["kind"] = "YurtAppSet".into();
    assert_eq!(world.settle(), NO_WRITES);
}

#[test]
fn an_image_for_a_container_that_does_not_exist_is_pointed_out() {
    let mut world = World::running(&["a"]);
    world.override_with(json!([{"pools": ["*"], "items": [{"image": {"containerName": "mian", "imageClaim": "x"}}]}]));
    world.settle();
    assert!(world.condition("Overridden").ends_with(r#"no container "mian" to take an image"#));
}

#[test]
fn a_vanished_overrider_stops_every_change_to_an_existing_workload() {
    // Whether the status or the workloads remember it.
    for (pools, loses_status) in [("nowhere", false), ("a", true)] {
        let mut world = World::running(&["a", "b", "c"]);
        world.override_with(json!([{"pools": [pools], "items": [{"replicas": 3}]}]));
        world.settle();
        let overriders = std::mem::take(&mut world.overriders);
        if loses_status {
            world.daemon["status"] = Value::Null;
        }
        world.set(IMAGE, "web:2");
        world.workload("b")["spec"]["replicas"] = 9.into();
        world.pools.pop();
        world.add_pool("d");
        assert_eq!(world.settle(), ["create d"]);
        assert!(world.condition("Ready").starts_with("OverriderVanished"));
        world.overriders = overriders;
        assert_eq!(world.settle(), ["restart a", "restart b", "delete c"]);
    }
}

#[test]
fn a_recreated_daemon_waits_for_the_overrider_that_its_orphans_remember() {
    let mut world = World::running(&["a"]);
    world.override_with(json!([{"pools": ["a"], "items": [{"replicas": 3}]}]));
    world.settle();
    world.overriders.clear();
    world.daemon["status"] = Value::Null;
    world.workload("a")["metadata"]["ownerReferences"] = json!([]);
    assert_eq!(world.settle(), NO_WRITES);
    assert!(world.condition("Ready").starts_with("OverriderVanished"));
}

#[test]
fn an_overrider_that_was_emptied_may_go_while_its_overrides_are_still_being_lifted() {
    let mut world = World::new(&["a", "b"]);
    world.override_with(json!([{"pools": ["*"], "items": [image_item("web:own")]}]));
    world.settle();
    world.finish_all();
    world.limit("1");
    world.override_with(json!([]));
    assert_eq!(world.settle(), ["restart a"]);
    world.overriders.clear();
    assert_eq!(world.finish_all(), ["restart b"]);
    assert_eq!(world.condition("Overridden"), "");
}

#[test]
fn an_overrider_that_does_not_decode_is_not_taken_for_none() {
    let mut world = World::running(&["a"]);
    world.override_with(json!("entries"));
    world.set(IMAGE, "web:2");
    assert_eq!(world.settle(), NO_WRITES);
    assert!(world.condition("Ready").starts_with("OverriderUnreadable"));
}

#[test]
fn an_overrider_that_is_too_large_fails_its_pools_unrendered() {
    let mut world = World::running(&["a", "b"]);
    let before = crate::fleet::render::RENDERS.get();
    let big = patch("add", "/metadata/annotations/big", json!("x".repeat(800_000)));
    world.override_with(json!([{"pools": ["*"], "patches": [big]}]));
    assert_eq!(world.settle(), NO_WRITES);
    assert!(world.condition("Ready").ends_with("the pool's entries exceed 64 KiB"));
    assert_eq!(crate::fleet::render::RENDERS.get(), before);
}
