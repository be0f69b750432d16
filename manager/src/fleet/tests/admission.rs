use super::world::Webhook;
use super::*;
use crate::fleet::json::{ANNOTATIONS, POD_ANNOTATIONS, POD_SPEC};

const INJECTS_ONCE: Webhook = |workload, _| {
    if json::at(workload, POD_ANNOTATIONS)["injected"].is_null() {
        json::set(workload, POD_ANNOTATIONS, "injected", "yes");
        json::set(workload, POD_SPEC, "initContainers", json!([{"name": "fetch", "image": "fetch:1"}]));
        crate::fleet::template::defaults::of_workload(crate::fleet::template::Kind::Deployment, workload);
    }
};
const STAMPS: Webhook = |workload, request| json::set(workload, POD_SPEC, "hostname", format!("at-{request}"));
const APPENDS: Webhook = |workload, _| {
    let mut secrets = json::items(&pod_spec(workload)["imagePullSecrets"]).to_vec();
    secrets.push(json!({"name": "mirror"}));
    json::set(workload, POD_SPEC, "imagePullSecrets", secrets);
};

fn under(webhook: Webhook, pools: &[&str]) -> World {
    let mut world = World::new(pools);
    world.webhook = Some(webhook);
    world.settle();
    world.finish_all();
    world
}

#[test]
fn a_container_that_is_injected_once_is_injected_into_new_and_repaired_pods() {
    let mut world = under(INJECTS_ONCE, &["a"]);
    world.workload("a")["spec"]["template"]["metadata"]["labels"]["theirs"] = "1".into();
    world.memory = None;
    let changes: [fn(&mut World); 2] = [
        |world| world.set(IMAGE, "web:2"),
        |world| {
            put(world.workload("a"), IMAGE, "by-hand:9");
            world.workload("a")["metadata"]["generation"] = 9.into();
        },
    ];
    for change in changes {
        change(&mut world);
        assert_eq!(world.settle(), ["restart a"]);
        assert_eq!(world.tags(), "2");
        assert_eq!(pod_spec(world.workload("a"))["initContainers"][0]["name"], "fetch");
        assert_eq!(pods(world.workload("a"))["metadata"]["labels"]["theirs"], "1");
    }
}

#[test]
fn an_injection_that_is_not_made_again_is_reported() {
    let mut world = under(INJECTS_ONCE, &["a"]);
    world.webhook = None;
    world.set(IMAGE, "web:2");
    assert_eq!(world.pass(), ["create revision", "restart a"]);
    assert_eq!(world.warnings, ["AdmissionChangesLost"]);
}

#[test]
fn under_a_webhook_that_differs_at_each_write_a_restart_writes_nothing_and_an_edit_is_still_repaired() {
    let mut world = under(STAMPS, &["a"]);
    world.set(IMAGE, "web:2");
    assert_eq!(world.settle(), ["restart a"]);
    (world.memory, world.dry_runs) = (None, 0);
    assert_eq!((world.settle().len(), world.dry_runs), (0, 0));

    // As after an autoscaler's write.
    world.workload("a")["metadata"]["generation"] = 9.into();
    world.memory = None;
    assert_eq!(world.settle(), NO_WRITES);
    put(world.workload("a"), IMAGE, "by-hand:9");
    assert_eq!(world.settle(), ["restart a"]);
}

#[test]
fn an_update_that_admission_turns_into_a_restart_respects_the_limit() {
    let mut world = under(STAMPS, &["a", "b"]);
    world.limit("1");
    world.set("/spec/replicas", 1);
    assert_eq!(world.settle(), ["restart a"]);
    assert_eq!(world.finish_all(), ["restart b"]);
}

#[test]
fn a_webhook_that_always_appends_does_so_once() {
    let mut world = under(APPENDS, &["a"]);
    world.set("/spec/replicas", 1);
    assert_eq!(world.settle(), ["update a"]);
    world.set(IMAGE, "web:2");
    assert_eq!(world.settle(), ["restart a"]);
    assert_eq!(pod_spec(world.workload("a"))["imagePullSecrets"], json!([{"name": "mirror"}]));
    (world.memory, world.dry_runs) = (None, 0);
    assert_eq!((world.settle().len(), world.dry_runs), (0, 0));
}

#[test]
fn a_webhook_that_drops_our_annotations_gets_each_change_once() {
    let mut world = under(|workload, _| json::object(workload, ANNOTATIONS).clear(), &["a"]);
    world.set(IMAGE, "web:2");
    assert_eq!(world.settle(), ["restart a"]);
    world.memory = None;
    assert_eq!(world.finish_all(), NO_WRITES);
    assert_eq!(world.condition("Ready"), "AllPoolsReady: 1 of 1 pools are ready");
}

#[test]
fn a_webhook_that_undoes_an_adoption_makes_its_pool_fail() {
    let mut world = World::running(&["a"]);
    world.webhook = Some(|workload, _| _ = json::remove(workload, &["metadata"], "ownerReferences"));
    put(world.workload("a"), "/metadata/ownerReferences", Value::Null);
    world.settle();
    assert!(world.condition("Ready").ends_with("admission undid it"), "{}", world.condition("Ready"));
}
