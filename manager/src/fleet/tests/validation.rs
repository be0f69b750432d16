use super::*;

#[test]
fn a_bad_daemon_is_told_what_is_wrong_and_changes_nothing() {
    let template = |rest: &str| format!("{TEMPLATE}{rest}");
    let pod = |rest: &str| template(&format!("/spec/template/spec{rest}"));
    let twice = json!([{"name": "main", "image": "web:1"}]);
    let cases = [
        ("/spec/selector".into(), json!({})),
        ("/spec/selector".into(), json!({"matchLabels": {"a,b": "c"}})),
        ("/spec/selector".into(), json!({"matchExpressions": [{"key": "app", "operator": "In"}]})),
        ("/spec/selector".into(), json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]})),
        ("/spec/nodepoolSelector".into(), Value::Null),
        ("/spec/revisionHistoryLimit".into(), json!(-1)),
        ("/spec/workloadTemplate".into(), json!({})),
        ("/spec/workloadTemplate/statefulSetTemplate".into(), json!({})),
        ("/metadata/annotations".into(), json!({keys::MAX_UNAVAILABLE_POOLS: "0"})),
        ("/metadata/annotations".into(), json!({keys::MAX_UNAVAILABLE_POOLS: "101%"})),
        (template("/metadata"), Value::Null),
        (template("/metadata/labels/bad"), json!("a b")),
        (template("/metadata/annotations"), json!({"a b": ""})),
        (template("/spec"), json!("text")),
        (template("/spec/replicas"), json!("two")),
        (template("/spec/replicas"), json!(-1)),
        (template("/spec/minReadySeconds"), json!(5)),
        (template("/spec/template/metadata/labels/app"), json!("other")),
        (pod(""), json!([])),
        (pod("/containers"), json!([])),
        (pod("/initContainers"), twice),
        (pod("/restartPolicy"), json!("Never")),
        (pod("/activeDeadlineSeconds"), json!(5)),
        (pod("/containers/0/name"), json!("Main")),
        (pod("/containers/0/image"), Value::Null),
        (pod("/containers/0/imagePullPolicy"), json!("Sometimes")),
        (pod("/containers/0/ports/0/containerPort"), json!(70000)),
        (pod("/containers/0/env"), json!([{"name": "A", "value": 1}])),
        (pod("/containers/0/resources"), json!({"limits": {"memory": "1GB"}})),
    ];
    let mut messages = String::new();
    for (pointer, value) in cases {
        let mut world = World::running(&["a"]);
        put(&mut world.daemon, &pointer, value);
        assert_eq!(world.pass(), NO_WRITES);
        assert_eq!(world.condition("Stalled"), world.condition("Ready"));
        messages += &format!("{}\n", world.condition("Ready"));
    }
    insta::assert_snapshot!("invalid", messages);
}

#[test]
fn a_partition_is_refused_and_taking_it_out_clears_the_error() {
    let mut world = World::new(&["a"]);
    world.set("/spec/updateStrategy", json!({"rollingUpdate": {"partition": 0}}));
    world.use_stateful_sets();
    assert_eq!(world.settle(), NO_WRITES);
    assert!(world.condition("Stalled").ends_with("partition cannot be set"));
    put(&mut world.daemon, "/spec/workloadTemplate/statefulSetTemplate/spec/updateStrategy", Value::Null);
    assert_eq!(world.settle(), ["create a"]);
    assert_eq!(world.condition("Stalled"), "");
}

#[test]
fn a_field_of_a_later_kubernetes_reaches_the_workload_with_a_warning() {
    let mut world = World::running(&["a"]);
    world.set("/spec/template/spec/fromTheFuture", true);
    assert_eq!(world.settle(), ["restart a"]);
    assert_eq!(pod_spec(world.workload("a"))["fromTheFuture"], true);
    assert_eq!(world.warnings, ["UnknownFields"]);
}
