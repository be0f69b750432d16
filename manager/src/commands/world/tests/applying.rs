use anyhow::Result;
use serde_json::{Value, json};

use super::super::{Files, World};
use super::POOL;

const DAEMON: &str = include_str!("../../../../../deploy/samples/yurtappdaemon.yaml");

fn apply_to(world: &mut World, text: &str) -> Result<Value> {
    let mut files = Files::default();
    files.add("f", text.as_bytes())?;
    world.apply(files.wanted("shop")).into_iter().try_for_each(Err)?;
    Ok(world.objects.values().next().cloned().unwrap_or_default())
}

fn error(text: &str) -> String {
    apply_to(&mut World::default(), text).unwrap_err().to_string()
}

#[test]
fn a_new_object_gets_the_namespace_and_the_defaults() {
    let daemon = apply_to(&mut World::default(), DAEMON).unwrap();
    let pod = &daemon["spec"]["workloadTemplate"]["deploymentTemplate"]["spec"]["template"]["spec"];
    assert_eq!(daemon["metadata"]["namespace"], "shop");
    assert_eq!(daemon["spec"]["revisionHistoryLimit"], 10);
    assert_eq!(pod["containers"][0]["imagePullPolicy"], "Always");
}

#[test]
fn what_the_last_apply_set_is_removed_and_what_others_set_is_kept() {
    let mut world = World::default();
    apply_to(&mut world, POOL).unwrap();
    let live = world.objects.values_mut().next().unwrap();
    json_patch::merge(
        live,
        &json!({"metadata": {"uid": "u"}, "spec": {"labels": {"theirs": "x"}}, "status": {"nodes": ["n"]}}),
    );

    let pool = apply_to(&mut world, &format!("{}status: {{nodes: []}}\n", POOL.replace("site:", "zone:"))).unwrap();
    assert_eq!(pool["spec"], json!({"type": "Edge", "labels": {"theirs": "x", "zone": "east"}}));
    assert_eq!(pool["metadata"]["uid"], "u");
    assert_eq!(pool["status"], json!({"nodes": ["n"]}));
}

#[test]
fn other_kinds_are_counted_and_left_out() {
    let service = "apiVersion: v1\nkind: Service\n---\n";
    let foreign_pool = POOL.replace("apps.openyurt.io", "karpenter.sh");
    let mut files = Files::default();
    files.add("f", format!("{service}{service}{foreign_pool}").as_bytes()).unwrap();
    assert!(files.wanted("shop").is_empty());
    let others = files.others;
    assert_eq!(others, [("NodePool (karpenter.sh/v1beta1)".into(), 1), ("Service (v1)".into(), 2)].into());
}

#[test]
fn a_refusal_names_the_document_the_line_and_the_field() {
    for (from, to, expected) in [
        ("labels:", "lables:", "line 14: spec.lables is not a known field"),
        ("site: east", "site: 7", "line 15: spec.labels.site must be of type string, not integer; put it in quotes"),
        ("labels:\n    site: east", "taints:\n  - key: a", "line 15: spec.taints[0].effect is required"),
        ("labels:\n    site: east", "type: Cloud", "line 14: spec.type cannot be changed"),
        ("name: east", "name: ../east", "line 12: metadata.name must be a lower-case DNS name"),
        ("name: east", "labels: {}", "line 11: metadata.name is required"),
        ("v1beta1", "v1beta7", "line 9: apiVersion must be apps.openyurt.io/v1beta1 for a NodePool"),
        (
            "kind: NodePool",
            "kind: Nodepool",
            r#"line 10: kind must be NodePool, YurtAppDaemon, YurtAppOverrider or YurtAppSet, not "Nodepool""#,
        ),
        ("kind: NodePool", "", "line 9: kind is required"),
    ] {
        let text = format!("{POOL}---\n{}", POOL.replace(from, to));
        assert_eq!(error(&text), format!("f: document 2, {expected}"));
    }
    assert!(error("- a\n").contains("line 1: this is not a Kubernetes object"));
}

#[test]
fn objects_that_would_fill_the_memory_are_refused_unless_they_take_no_part() {
    let heavy = |kind: &str| format!("---\n{}  x: [{}]\n", POOL.replace("NodePool", kind), "{a: 1},".repeat(30_000));
    assert!(error(&heavy("NodePool").repeat(4)).contains("would take more than 96 MiB of memory"));
    Files::default().add("f", heavy("NodeBucket").repeat(4).as_bytes()).unwrap();
}
