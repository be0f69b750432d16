//! What OpenYurt gets wrong. Its faults that take an API server to show are among the black-box tests.

use super::*;

#[test]
fn the_status_of_many_pools_comes_out_the_same_every_time() {
    let names: Vec<_> = (10..40).map(|n| n.to_string()).collect();
    let mut world = World::running(&names.iter().map(String::as_str).collect::<Vec<_>>());
    let status = world.daemon["status"].clone();
    assert_eq!(status["nodepools"], json!(names));
    world.pools.reverse();
    world.workloads.rotate_left(7);
    assert_eq!(world.pass(), NO_WRITES);
    assert_eq!(world.daemon["status"], status);
}

#[test]
fn pod_affinity_alone_and_a_selector_of_expressions_alone_are_fine() {
    let mut world = World::new(&["a"]);
    let expressions = json!([{"key": "app", "operator": "In", "values": ["web"]}]);
    let affinity =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone"}]}});
    world.daemon["spec"]["selector"] = json!({"matchExpressions": expressions});
    world.set("/spec/template/spec/affinity", affinity.clone());
    assert_eq!(world.settle(), ["create a"]);
    let selector = json!({"matchExpressions": expressions, "matchLabels": {keys::POOL_NAME: "a"}});
    assert_eq!(world.workload("a")["spec"]["selector"], selector);
    assert_eq!(pod_spec(world.workload("a"))["affinity"], affinity);
}

#[test]
fn current_revision_names_the_newest_revision_as_soon_as_it_exists() {
    let mut world = World::running(&["a"]);
    world.set(IMAGE, "web:2");
    assert_eq!(world.pass(), ["create revision", "restart a"]);
    assert_eq!(world.daemon["status"]["currentRevision"], world.revisions[1]["metadata"]["name"]);
}

#[test]
fn a_new_workload_has_its_revision_label_from_the_start() {
    let mut world = World::new(&["a"]);
    assert_eq!(world.settle(), ["create a"]);
    let revision = world.revisions[0]["metadata"]["name"].clone();
    assert_eq!(world.workload("a")["metadata"]["labels"][keys::REVISION], revision);
    assert_eq!(pods(world.workload("a"))["metadata"]["labels"][keys::REVISION], revision);
}

#[test]
fn the_summary_follows_the_workloads_and_a_deleted_one_comes_back() {
    let mut world = World::running(&["a"]);
    world.workload("a")["status"]["readyReplicas"] = 1.into();
    world.workload("a")["status"]["conditions"] = json!([{"type": "Available", "status": "False"}]);
    world.settle();
    let name = world.workload("a")["metadata"]["name"].clone();
    let summary = json!([{"workloadName": name, "replicas": 2, "readyReplicas": 1, "availableCondition": "False"}]);
    assert_eq!(world.daemon["status"]["workloadSummary"], summary);
    world.remove_workload("a");
    assert_eq!(world.settle(), ["create a"]);
}

#[test]
fn a_stateful_set_template_makes_stateful_sets() {
    let mut world = World::new(&["a"]);
    world.use_stateful_sets();
    world.settle();
    world.finish_all();
    assert_eq!(world.workload("a")["kind"], "StatefulSet");
    assert_eq!(world.daemon["status"]["workloadSummary"][0]["availableCondition"], "True");
    assert_eq!(world.condition("Ready"), "AllPoolsReady: 1 of 1 pools are ready");
}

#[test]
fn a_name_of_any_length_gives_valid_names_and_labels() {
    use crate::api::syntax::{check_value, is_subdomain};
    for length in [1, 51, 52, 56, 222, 251] {
        let mut world = World::new(&[&"p".repeat(63), &"p".repeat(62), "a.b"]);
        world.daemon["metadata"]["name"] = format!("{}.x", "d".repeat(length)).into();
        assert_eq!(world.settle().len(), 3);
        assert!(is_subdomain(json::text(&world.revisions[0]["metadata"]["name"])));
        for workload in &world.workloads {
            let name = json::text(&workload["metadata"]["name"]);
            assert!(is_subdomain(name) && name.len() <= 52 && !name.contains('.'), "{name}");
            assert_eq!(check_value(json::text(&workload["metadata"]["labels"][keys::REVISION])), Ok(()));
        }
    }
}

#[test]
fn an_unknown_operator_is_reported_and_deletes_nothing() {
    let mut world = World::running(&["a"]);
    world.daemon["spec"]["nodepoolSelector"] = json!({"matchExpressions": [{"key": "tier", "operator": "Like"}]});
    assert_eq!(world.settle(), NO_WRITES);
    let message = r#"InvalidSpec: nodepoolSelector: the operator "Like" is not In, NotIn, Exists or DoesNotExist"#;
    assert_eq!(world.condition("Ready"), message);
}

#[test]
fn the_templates_node_selector_and_affinity_are_kept() {
    let mut world = World::new(&["a"]);
    let terms = json!([{"matchExpressions": [{"key": "arch", "operator": "Exists"}]}]);
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
    world.set("/spec/template/spec/affinity", affinity.clone());
    world.set("/spec/template/spec/nodeSelector", json!({"disk": "ssd", keys::NODE_POOL: "elsewhere"}));
    world.settle();
    let pod = pod_spec(world.workload("a"));
    assert_eq!(pod["nodeSelector"], json!({"disk": "ssd", keys::NODE_POOL: "a"}));
    assert_eq!(pod["affinity"], affinity);
}

#[test]
fn of_two_workloads_in_one_pool_the_up_to_date_one_stays() {
    let mut world = World::running(&["a"]);
    let mut twin = world.workload("a").clone();
    json_patch::merge(&mut twin, &json!({"metadata": {"name": "a-twin", "uid": "twin"}}));
    world.set(IMAGE, "web:2");
    world.settle();
    world.workloads.insert(0, twin);
    assert_eq!(world.settle(), ["delete a"]);
    assert_eq!(world.tags(), "2");
}

#[test]
fn a_history_limit_of_zero_keeps_the_live_revision_and_none_means_ten() {
    for (limit, kept) in [(json!(0), 1), (json!(2), 2), (Value::Null, 10)] {
        let mut world = World::new(&["a"]);
        world.daemon["spec"]["revisionHistoryLimit"] = limit;
        for tag in 1..=12 {
            world.set(IMAGE, format!("web:{tag}"));
            world.settle();
        }
        let numbers: Vec<_> = world.revisions.iter().map(|r| r["revision"].as_i64().unwrap()).collect();
        assert_eq!(numbers, Vec::from_iter(13 - kept..=12));
    }
}

#[test]
fn a_pool_that_does_not_decode_keeps_its_workload() {
    let mut world = World::running(&["a", "b"]);
    world.pools[0]["spec"]["taints"] = "none".into();
    world.set(IMAGE, "web:2");
    assert_eq!(world.settle(), ["restart b"]);
    assert!(world.condition("Ready").starts_with("WorkloadFailed: pool a: the NodePool cannot be read"));
}

#[test]
fn an_excluded_pool_is_not_overridden_whatever_the_order() {
    for pools in [["*", "-b"], ["-b", "*"], ["a", "-b"]] {
        let mut world = World::running(&["a", "b"]);
        world.override_with(json!([{"pools": pools, "items": [image_item("web:2")]}]));
        assert_eq!(world.settle(), ["restart a"]);
    }
}

#[test]
fn a_patch_can_remove_a_containers_ports() {
    let mut world = World::running(&["a"]);
    let patch = json!({"operation": "remove", "path": "/spec/template/spec/containers/0/ports"});
    world.override_with(json!([{"pools": ["*"], "patches": [patch]}]));
    assert_eq!(world.settle(), ["restart a"]);
    assert_eq!(pod_spec(world.workload("a"))["containers"][0].get("ports"), None);
}
