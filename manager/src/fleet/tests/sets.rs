//! YurtAppSets, values from the pool, and likely mistakes.

use super::*;
use crate::fleet::convert;

fn set_with(tweaks: Value) -> World {
    let mut world = World::new(&["oslo", "york"]);
    let Value::Object(mut spec) = world.daemon["spec"].take() else { unreachable!() };
    let mut template = spec.remove("workloadTemplate").unwrap();
    template["deploymentTemplate"]["spec"]["selector"] = spec.remove("selector").unwrap();
    spec.insert("workload".into(), json!({"workloadTemplate": template, "workloadTweaks": tweaks}));
    (world.daemon["kind"], world.daemon["spec"]) = ("YurtAppSet".into(), spec.into());
    world
}

fn image_tweak(image: &str) -> Value {
    json!({"nodepoolSelector": {}, "tweaks": {"containerImages": [{"name": "main", "targetImage": image}]}})
}

#[test]
fn a_value_is_text_and_is_expanded_once_and_a_missing_one_fails_its_pool_alone() {
    let env = json!([{"name": "ID", "value": "{{nodepool.values.id}} in {{nodepool-name}}"}]);
    let patch = json!({"operation": "add", "path": "/spec/template/spec/containers/0/env", "value": env});
    let patching = json!({"pools": ["oslo", "york"], "tweaks": {"patches": [patch]}});
    let mut world = set_with(json!([image_tweak("{{nodepool.labels.tier}}.example.com/web:1"), patching]));
    let odd = r#"07", "x": {{nodepool.labels.tier}}"#;
    world.pools[0]["metadata"]["annotations"] = json!({"values.troupe.dev/id": odd});
    world.pools[1]["metadata"]["annotations"] = json!({"id": "not a value"});
    assert_eq!(world.settle(), ["create oslo"]);
    let container = &pod_spec(world.workload("oslo"))["containers"][0];
    assert_eq!(
        (&container["image"], &container["env"][0]["value"]),
        (&json!("edge.example.com/web:1"), &json!(format!("{odd} in oslo")))
    );
    assert!(
        world.condition("Ready").contains("pool york: workloadTweaks: the pool has no annotation values.troupe.dev/id")
    );

    world.pools[0]["metadata"]["labels"]["other"] = "x".into();
    assert_eq!(world.settle(), NO_WRITES);
    world.pools[0]["metadata"]["annotations"]["values.troupe.dev/id"] = "8".into();
    assert_eq!(world.settle(), ["restart oslo"]);
}

#[test]
fn values_cannot_grow_a_workload_past_the_size_limit() {
    let mut world = set_with(json!([image_tweak(&"{{nodepool.values.id}}".repeat(1000))]));
    world.pools[0]["metadata"]["annotations"] = json!({"values.troupe.dev/id": "x".repeat(200_000)});
    world.pools[1]["metadata"]["annotations"] = json!({"values.troupe.dev/id": "x"});
    assert_eq!(world.settle(), ["create york"]);
}

#[test]
fn a_tweak_restarts_only_the_pools_that_it_changes() {
    let mut world = set_with(json!([]));
    world.settle();
    world.finish_all();
    let mut tweak = image_tweak("web:2");
    (tweak["nodepoolSelector"], tweak["pools"]) = (Value::Null, json!(["york"]));
    world.daemon["spec"]["workload"]["workloadTweaks"] = json!([tweak]);
    let restarts: Vec<_> = world.settle().into_iter().filter(|write| write.starts_with("restart")).collect();
    assert_eq!((restarts, world.tags()), (vec!["restart york".into()], "1 2".into()));
}

#[test]
fn a_converted_daemon_gives_each_pool_the_same_pods() {
    let mut world = World::new(&["oslo", "york"]);
    world.pools[0]["spec"]["taints"] = json!([taint("solar")]);
    let args = json!({"operation": "add", "path": "/spec/template/spec/containers/0/args", "value": ["{{nodepool}}"]});
    world.override_with(json!([
        {"pools": ["*", "-oslo"], "items": [image_item("{{nodepool}}/web:2"), {"replicas": 5}]},
        {"pools": ["*"], "patches": [args]},
    ]));
    world.settle();
    let (set, notes) = convert(&world.daemon, &world.inputs()).unwrap();
    assert!(notes.iter().all(|note| !note.contains("will differ")), "{notes:?}");

    let mut converted = World::default();
    (converted.daemon, converted.pools) = (set, world.pools.clone());
    converted.daemon["metadata"]["uid"] = "set".into();
    converted.settle();
    for pool in ["oslo", "york"] {
        let [old, new] = [&mut world, &mut converted].map(|it| it.workload(pool).clone());
        assert_eq!((pod_spec(&old), &old["spec"]["replicas"]), (pod_spec(&new), &new["spec"]["replicas"]));
    }
}

#[test]
fn likely_mistakes_show_in_a_plan_and_on_the_object() {
    let misspelt = json!({"operation": "add", "path": "/spec/template/spec/priorityClasName", "value": "high"});
    type Mistake<'a> = &'a dyn Fn(&mut World);
    let cases: [(Mistake, _); 4] = [
        (&|world| world.override_with(json!([{"pools": ["olso"], "items": [{"replicas": 2}]}])), "not selected: olso"),
        (&|world| world.override_with(json!([{"pools": ["york"], "patches": [misspelt]}])), "priorityClasName"),
        (
            &|world| world.daemon["metadata"]["annotations"] = json!({"troupe.dev/rolout-policy": "x"}),
            keys::ROLLOUT_POLICY,
        ),
        (
            &|world| {
                world.override_with(json!([{"pools": ["*"], "items": [image_item("mirror/web:1")]}]));
                world.set(IMAGE, "web:2");
            },
            "reaches no pool",
        ),
    ];
    for (make, expected) in cases {
        let mut world = World::running(&["oslo", "york"]);
        assert_eq!(world.condition("LikelyMistakes"), "");
        make(&mut world);
        assert!(world.preview().warnings.concat().contains(expected), "{:?}", world.preview().warnings);
        world.settle();
        assert!(world.condition("LikelyMistakes").contains(expected), "{}", world.daemon["status"]);
    }
}
