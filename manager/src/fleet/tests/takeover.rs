use super::*;
use crate::fleet::openyurt;
use crate::fleet::render::names;

const SITES: &str = include_str!("../../../../tests/fixtures/openyurt/sites.json");
const STOCK: &str = include_str!("../../../../tests/fixtures/openyurt/stock.json");
const PLAIN: &str = include_str!("../../../../tests/fixtures/openyurt/plain.json");
const MANIFEST: &str = include_str!("../../../../tests/fixtures/openyurt/manifest.json");
const ADOPTED: [&str; 2] = ["record beijing", "record hangzhou"];
const RESTARTED: [&str; 2] = ["restart beijing", "restart hangzhou"];

fn captured(install: &str) -> World {
    let of_kind = |fixture, kind| {
        let mut objects: Vec<Value> = serde_json::from_str(fixture).unwrap();
        objects.retain(|object| object["kind"] == kind);
        objects
    };
    let mut world = World::default();
    world.daemon = of_kind(install, "YurtAppDaemon").remove(0);
    world.pools = of_kind(SITES, "NodePool");
    world.workloads = of_kind(install, "Deployment");
    world.revisions = of_kind(install, "ControllerRevision");
    world
}

fn apply_the_manifest(world: &mut World) {
    world.daemon["spec"] = serde_json::from_str::<Value>(MANIFEST).unwrap()["spec"].take();
}

/// Whether the writes left every pod template alone.
fn spares_pods(writes: &[String]) -> bool {
    writes.iter().all(|write| write.starts_with("record") || write.starts_with("update"))
}

#[test]
fn a_manifest_without_defaults_gets_the_very_revision_that_openyurt_made() {
    let mut world = captured(STOCK);
    for revision in &world.revisions {
        assert_eq!(names::revision_hash(&revision["data"], 0), revision["metadata"]["labels"][keys::REVISION_HASH]);
    }
    let theirs = world.revisions.remove(1);
    apply_the_manifest(&mut world);
    world.settle();
    for pointer in ["/metadata/name", "/metadata/labels", "/metadata/ownerReferences", "/data", "/revision"] {
        assert_eq!(world.revisions[1].pointer(pointer), theirs.pointer(pointer));
    }
}

#[test]
fn both_installs_are_adopted_as_they_are_before_and_after_the_manifest_is_applied_again() {
    for (install, applies_first) in [(STOCK, false), (STOCK, true), (PLAIN, false), (PLAIN, true)] {
        let mut world = captured(install);
        let specs = |world: &World| world.workloads.iter().map(|w| w["spec"].clone()).collect::<Vec<_>>();
        let before = (specs(&world), world.revisions.clone());
        if applies_first {
            apply_the_manifest(&mut world);
        }
        assert_eq!((world.pass().len(), world.warnings.len()), (2, 0));
        apply_the_manifest(&mut world);
        assert_eq!(world.settle(), NO_WRITES);
        assert_eq!((specs(&world), world.revisions), before);
    }
}

#[test]
fn a_misspelled_field_that_openyurt_dropped_is_no_change() {
    let mut world = captured(PLAIN);
    world.set("/spec/template/spec/containers/0/imagePullPolcy", "Never");
    assert_eq!(world.pass(), ADOPTED);
    assert_eq!(world.warnings, ["UnknownFields"]);
}

#[test]
fn inherited_pods_survive_a_change_of_replicas_and_are_repaired_as_openyurt_made_them() {
    let mut world = captured(STOCK);
    world.pools.iter_mut().for_each(|pool| pool["spec"]["taints"] = json!([]));
    let before = pods(world.workload("hangzhou")).clone();
    world.settle();
    world.set("/spec/replicas", 3);
    assert!(spares_pods(&world.settle()));
    put(world.workload("hangzhou"), IMAGE, "by-hand:1");
    assert_eq!(world.settle(), ["restart hangzhou"]);
    assert_eq!(*pods(world.workload("hangzhou")), before);
}

#[test]
fn pods_that_differ_for_no_known_reason_are_kept_with_a_warning() {
    let mut world = captured(PLAIN);
    put(world.workload("beijing"), IMAGE, "mirror/nginx:1.26");
    assert_eq!(world.pass(), ADOPTED);
    assert_eq!(world.warnings, ["InheritedDifference"]);
    world.memory = Default::default();
    assert_eq!(world.settle(), NO_WRITES);
}

#[test]
fn what_changed_after_openyurt_stopped_is_rolled_out() {
    let changes: [fn(&mut World); 5] = [
        |world| world.set(IMAGE, "nginx:1.27"),
        |world| world.set(IMAGE, "nginx:1.25"),
        |world| world.set("/spec/template/spec/nodeSelector/disk", "nvme"),
        |world| world.override_with(json!([{"pools": ["*"], "items": [image_item("own:1")]}])),
        |world| world.pools.iter_mut().for_each(|pool| pool["spec"]["taints"] = json!([taint("new")])),
    ];
    for (change, crashes) in changes.into_iter().flat_map(|change| [(change, false), (change, true)]) {
        let mut world = captured(STOCK);
        change(&mut world);
        if crashes {
            world.refused = vec!["beijing", "hangzhou"];
            world.pass();
            (world.refused, world.memory) = Default::default();
        }
        assert_eq!(world.settle(), RESTARTED);
    }
}

#[test]
fn replicas_that_changed_after_openyurt_stopped_restart_nothing() {
    let mut world = captured(STOCK);
    world.set("/spec/replicas", 5);
    assert_eq!(world.settle(), ["update beijing", "update hangzhou"]);
}

#[test]
fn a_pool_that_openyurt_never_got_to_is_brought_up_to_date() {
    let mut world = captured(STOCK);
    put(world.workload("beijing"), IMAGE, "nginx:1.25");
    assert_eq!(world.settle(), ["restart beijing", "update hangzhou"]);
}

#[test]
fn of_openyurts_twins_the_one_that_it_kept_up_stays() {
    let mut world = captured(STOCK);
    let mut stale = world.workload("beijing").clone();
    json_patch::merge(
        &mut stale,
        &json!({"metadata": {"name": "a-twin", "uid": "twin"}, "status": {"availableReplicas": 2}}),
    );
    put(&mut stale, IMAGE, "nginx:1.25");
    world.workloads.push(stale);
    assert_eq!(world.settle(), ["update beijing", "delete beijing", "update hangzhou"]);
    assert_eq!(world.tags(), "1.26 1.26");
}

#[test]
fn an_overrider_that_went_with_openyurts_chart_freezes_the_takeover() {
    let mut world = captured(STOCK);
    world.daemon["status"]["overriderRef"] = "sites".into();
    put(world.workload("beijing"), IMAGE, "own:1");
    assert_eq!(world.settle(), NO_WRITES);
    assert!(world.condition("Ready").starts_with("OverriderVanished: the YurtAppOverrider sites is gone"));
    world.override_with(json!([{"pools": ["beijing"], "items": [image_item("own:1")]}]));
    assert!(spares_pods(&world.settle()));
}

#[test]
fn openyurts_controller_is_recognized_by_its_version_and_flags() {
    let cases = [
        ("v1.6.1", json!([]), true),
        ("v1.6.1", json!(["--controllers=*,-nodelifecycle"]), true),
        ("v1.4.0", json!(["--controllers", "yurt-app-daemon-controller"]), true),
        ("v1.6.1", json!(["--controllers=*,-yurtappdaemon"]), false),
        ("v1.6.1", json!(["--controllers=nodepool"]), false),
        ("v1.7.0", json!([]), false),
        ("v1.10.0", json!([]), false),
        ("latest", json!([]), false),
    ];
    for (tag, args, expected) in cases {
        let container = json!({"image": format!("openyurt/yurt-manager:{tag}"), "args": args});
        let spec = |replicas| json!({"replicas": replicas, "template": {"spec": {"containers": [container]}}});
        assert_eq!(openyurt::runs(crate::fleet::Flavor::Daemon, &spec(1), 0), expected, "{tag} {args}");
        assert_eq!(openyurt::runs(crate::fleet::Flavor::Daemon, &spec(0), 1), expected);
        assert!(!openyurt::runs(crate::fleet::Flavor::Daemon, &spec(0), 0));
    }
}

#[test]
fn another_projects_webhook_with_the_same_path_is_not_openyurts() {
    let complaint = |service: &str| {
        let service = json!({"name": service, "namespace": "x", "path": "/mutate-apps-v1-deployment"});
        let all =
            json!({"metadata": {"name": "hooks"}, "webhooks": [{"name": "w", "clientConfig": {"service": service}}]});
        serde_json::from_value::<openyurt::Webhooks>(all).unwrap().complaint()
    };
    assert!(complaint("yurt-manager-webhook-service").is_some());
    assert_eq!(complaint("kueue-webhook-service"), None);
}

#[test]
fn a_daemon_that_openyurts_webhook_never_saw_is_adopted_as_it_is() {
    let mut world = captured(PLAIN);
    apply_the_manifest(&mut world);
    let template = world.daemon.pointer(TEMPLATE).unwrap().clone();
    put(&mut world.revisions[1]["data"], TEMPLATE, template);
    for workload in &mut world.workloads {
        put(workload, "/spec/template/spec/containers/0/imagePullPolicy", "IfNotPresent");
    }
    assert_eq!(world.pass(), ADOPTED);
}
