use super::*;
use crate::fleet::render::RENDERS;
use crate::fleet::status;

/// The digests of `LastApplied` are in the golden file. If one changes, every fleet is rewritten by the upgrade.
#[test]
fn a_deployment_and_its_revision_are_as_in_the_golden_file() {
    let mut world = World::new(&["a"]);
    world.pools[0]["spec"]["taints"] = json!([taint("edge")]);
    world.set("/spec/template/spec/tolerations", json!([{"key": "own", "operator": "Exists"}]));
    world.settle();
    insta::assert_json_snapshot!("deployment", json!([world.workloads, world.revisions, world.daemon["status"]]));
}

#[test]
fn a_stateful_set_is_as_in_the_golden_file() {
    let mut world = World::new(&["a"]);
    let claim = json!({"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": "1024Mi"}}}});
    world.set("/spec/volumeClaimTemplates", json!([claim]));
    world.use_stateful_sets();
    world.settle();
    insta::assert_json_snapshot!("stateful_set", world.workloads[0]);
}

#[test]
fn a_change_of_replicas_alone_makes_a_revision_and_restarts_no_pod() {
    let mut world = World::running(&["a"]);
    world.set("/spec/replicas", 5);
    assert_eq!(world.settle(), ["update a"]);
    assert_eq!(world.workload("a")["spec"]["replicas"], 5);
    assert_eq!(world.revisions.len(), 2);

    world.set("/spec/replicas", Value::Null);
    world.settle();
    assert_eq!(world.workload("a")["spec"]["replicas"], 5);
    world.workload("a")["spec"]["replicas"] = 9.into();
    assert_eq!(world.settle(), NO_WRITES);
}

#[test]
fn a_new_taint_restarts_its_pool_and_a_lifted_one_goes_with_the_next_restart() {
    let mut world = World::running(&["a", "b"]);
    world.pools[0]["spec"]["taints"] = json!([taint("edge")]);
    assert_eq!(world.settle(), ["restart a"]);
    world.pools[0]["spec"]["taints"] = json!([]);
    world.set("/spec/replicas", 3);
    assert_eq!(world.settle(), ["update a", "update b"]);
    world.set(IMAGE, "web:2");
    world.settle();
    assert_eq!(pod_spec(world.workload("a")).get("tolerations"), None);
}

#[test]
fn a_taint_that_the_template_tolerates_restarts_nothing() {
    let mut world = World::new(&["a"]);
    world.set("/spec/template/spec/tolerations", json!([{"operator": "Exists"}]));
    world.settle();
    world.pools[0]["spec"]["taints"] = json!([taint("edge")]);
    assert_eq!(world.settle(), NO_WRITES);
}

#[test]
fn a_label_that_the_template_drops_goes_and_those_of_others_stay() {
    let mut world = World::new(&["a"]);
    world.set("/metadata/labels/ours", "1");
    world.set("/metadata/annotations", json!({"deployment.kubernetes.io/revision": "7"}));
    world.settle();
    world.workload("a")["metadata"]["labels"]["theirs"] = "1".into();
    world.workload("a")["metadata"]["annotations"]["deployment.kubernetes.io/revision"] = "1".into();
    assert_eq!(world.settle(), NO_WRITES);
    world.set("/metadata/labels/ours", Value::Null);
    assert_eq!(world.settle(), ["update a"]);
    let labels = &world.workload("a")["metadata"]["labels"];
    assert_eq!((labels.get("ours"), &labels["theirs"]), (None, &json!("1")));
}

#[test]
fn rollout_restart_works_even_where_the_template_has_its_annotation() {
    const KEY: &str = "kubectl.kubernetes.io/restartedAt";
    let mut world = World::new(&["a"]);
    world.set("/spec/template/metadata/annotations", json!({KEY: "once"}));
    world.settle();
    world.workload("a")["spec"]["template"]["metadata"]["annotations"][KEY] = "again".into();
    assert_eq!(world.settle(), NO_WRITES);
}

#[test]
fn a_status_change_takes_no_live_read_and_renders_no_pool() {
    let mut world = World::running(&["a", "b", "c"]);
    world.workload("a")["status"]["availableReplicas"] = 1.into();
    world.memory = Default::default();
    let before = RENDERS.get();
    world.pass();
    assert_eq!(world.condition("Ready"), "PoolsUnavailable: 2 of 3 pools are ready; waiting for a");
    assert_eq!((world.went_live, RENDERS.get()), (false, before));

    world.limit("1");
    world.set(IMAGE, "web:2");
    world.settle();
    let before = RENDERS.get();
    world.workload("a")["status"]["updatedReplicas"] = 1.into();
    world.pass();
    assert_eq!((world.went_live, RENDERS.get()), (false, before));
}

#[test]
fn orphans_are_adopted_without_a_restart() {
    let mut world = World::running(&["a"]);
    world.daemon["metadata"]["uid"] = "successor".into();
    for object in world.workloads.iter_mut().chain(&mut world.revisions) {
        put(object, "/metadata/ownerReferences", Value::Null);
    }
    assert_eq!([world.pass(), world.pass()], [["record a"], ["patch revision"]]);
    for object in world.workloads.iter().chain(&world.revisions) {
        assert_eq!(object["metadata"]["ownerReferences"][0]["uid"], "successor");
    }
}

#[test]
fn what_is_not_the_daemons_is_not_touched() {
    let mut world = World::running(&["a"]);
    let other_owner = json!([{"apiVersion": "v1", "kind": "Other", "name": "o", "uid": "o", "controller": true}]);
    let strangers = [
        json!({"ownerReferences": other_owner}),
        json!({"ownerReferences": null, "labels": {"app": "other"}}),
        json!({"ownerReferences": null, "annotations": null}),
        json!({"ownerReferences": null, "annotations": {keys::REF_NODE_POOL: "unselected", "troupe.dev/rendered": null}}),
    ];
    for (i, metadata) in strangers.into_iter().enumerate() {
        let mut stranger = world.workloads[0].clone();
        json_patch::merge(&mut stranger["metadata"], &metadata);
        json_patch::merge(&mut stranger["metadata"], &json!({"name": format!("s{i}"), "uid": format!("s{i}")}));
        world.workloads.push(stranger);
    }
    world.set(IMAGE, "web:2");
    assert_eq!(world.settle(), ["restart a"]);
    world.pools.clear();
    assert_eq!(world.settle(), ["delete a"]);
    assert_eq!(world.condition("Ready"), "NoPools: nodepoolSelector selects no pool");
}

#[test]
fn an_orphan_beside_the_pools_own_workload_is_not_a_twin() {
    let mut world = World::running(&["a"]);
    let mut orphan = world.workloads[0].clone();
    json_patch::merge(&mut orphan, &json!({"metadata": {"name": "copy", "uid": "copy", "ownerReferences": null}}));
    world.workloads.insert(0, orphan);
    assert_eq!(world.settle(), NO_WRITES);
}

#[test]
fn a_pool_without_its_type_label_is_selected_by_its_type() {
    let mut world = World::running(&["a"]);
    world.daemon["spec"]["nodepoolSelector"] = json!({"matchLabels": {keys::POOL_TYPE: "edge"}});
    world.pools[0]["metadata"]["labels"] = json!({});
    assert_eq!(world.settle(), NO_WRITES);
    world.pools[0]["spec"]["type"] = "Cloud".into();
    assert_eq!(world.settle(), ["delete a"]);
}

#[test]
fn a_workload_that_is_being_deleted_is_waited_for() {
    let mut world = World::running(&["a"]);
    world.workload("a")["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    assert_eq!(world.settle(), NO_WRITES);
    assert_eq!(world.condition("WorkLoadProvisioned"), "NotProvisioned: not in a");
}

#[test]
fn a_switch_of_kind_replaces_the_workloads() {
    let mut world = World::running(&["a"]);
    world.use_stateful_sets();
    assert_eq!(world.settle(), ["create a", "delete a"]);
    assert_eq!(world.workload("a")["kind"], "StatefulSet");
}

#[test]
fn a_revision_name_that_is_taken_raises_the_collision_count() {
    let mut world = World::new(&["a"]);
    let name = world.preview().revision.unwrap();
    world.revisions.push(json!({"kind": "ControllerRevision", "metadata": {"name": name, "uid": "x"}, "data": {}}));
    world.settle();
    assert_eq!(world.daemon["status"]["collisionCount"], 1);
    assert_ne!(world.daemon["status"]["currentRevision"], name);
}

#[test]
fn a_pool_whose_name_is_no_label_value_fails_alone() {
    let mut world = World::new(&["a", &"p".repeat(64)]);
    assert_eq!(world.settle(), ["create a"]);
    assert!(world.condition("WorkLoadFailure").ends_with("must be at most 63 characters"));
}

#[test]
fn a_status_that_the_crd_has_pruned_is_not_written_again() {
    let world = World::running(&["a"]);
    let full = serde_json::from_value(world.daemon["status"].clone()).unwrap();
    let mut pruned = world.daemon["status"].clone();
    for field in ["/selectedPools", "/updatedPools", "/readyPools"] {
        put(&mut pruned, field, Value::Null);
    }
    let pruned = serde_json::from_value(pruned).unwrap();
    assert!(status::is_stored(Some(&pruned), &full));
}

#[test]
fn a_preview_lists_what_would_happen_to_each_pool() {
    let mut world = World::running(&["a", "b", "c", "gone"]);
    world.pools.pop();
    world.limit("1");
    world.set(IMAGE, "web:2");
    world.override_with(json!([{"pools": ["c"], "patches": [{"operation": "remove", "path": "/spec/nothing"}]}]));
    let preview = world.preview();
    let lines = preview.changes.iter().map(|c| {
        let image = c.after.as_ref().map_or("", |after| json::text(after.pointer(IMAGE).unwrap()));
        format!("{} {:?} {} {image}", c.pool, c.action, c.restarts_pods)
    });
    let expected = ["a Change true web:2", "b Waiting true web:2", "c Error false ", "gone Delete false "];
    assert_eq!(lines.collect::<Vec<_>>(), expected);
    assert!(preview.new_revision);
}

#[test]
fn a_status_that_would_not_fit_loses_its_lists_and_says_so() {
    let names: Vec<_> = (0..30).map(|number| format!("{number:060}")).collect();
    let mut world = World::running(&names.iter().map(String::as_str).collect::<Vec<_>>());
    for (padding, lists) in [(1270, [30, 30]), (1276, [30, 0]), (1279, [0, 0])] {
        world.daemon["metadata"]["annotations"] = json!({"padding": "x".repeat(padding << 10)});
        world.settle();
        let status = &world.daemon["status"];
        assert_eq!([&status["nodepools"], &status["workloadSummary"]].map(|list| json::items(list).len()), lists);
        assert_eq!(world.condition("StatusTruncated").is_empty(), lists == [30, 30]);
        assert_eq!(status["readyPools"], 30);
    }
}

#[test]
fn an_empty_pull_policy_means_what_it_does_in_a_deployment_but_restarts_no_pod_that_has_always() {
    const POLICY: &str = "/spec/template/spec/containers/0/imagePullPolicy";
    let mut world = World::running(&["a"]);
    world.set(POLICY, "");
    assert_eq!(world.settle(), NO_WRITES);
    world.set(IMAGE, "web:2");
    world.settle();
    assert_eq!(world.workload("a").pointer(POLICY).unwrap(), "IfNotPresent");
}
