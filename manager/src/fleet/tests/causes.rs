//! What the Pods of a pool say.

use super::*;

fn pod(world: &mut World, pool: &str, status: Value) -> Value {
    let workload = world.workload(pool);
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "uid": "", "controller": true, "name": format!("{}-5d8", json::text(&workload["metadata"]["name"]))});
    json!({"metadata": {"labels": pods(workload)["metadata"]["labels"], "ownerReferences": [owner]}, "status": status})
}

fn container(state: Value, last: Value) -> Value {
    let status = json!({"name": "main", "image": "web:2", "imageID": "", "ready": false, "restartCount": 1, "state": state, "lastState": last});
    json!({"containerStatuses": [status]})
}

#[test]
fn each_pool_has_its_own_cause_and_none_is_stale() {
    let mut world = World::running(&["a", "b", "c", "d", "e"]);
    let crash = container(json!({"waiting": {"reason": "CrashLoopBackOff"}}), json!({"terminated": {"exitCode": 7}}));
    let old = pod(&mut world, "d", crash.clone());
    world.set(IMAGE, "web:2");
    world.settle();
    world.workloads.iter_mut().for_each(|it| it["status"]["observedGeneration"] = it["metadata"]["generation"].clone());
    let unschedulable = json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": "no room"}]});
    let mut foreign = pod(&mut world, "d", crash.clone());
    foreign["metadata"]["ownerReferences"][0]["name"] = "other-5d8".into();
    let pods = [
        pod(
            &mut world,
            "a",
            container(json!({"waiting": {"reason": "ErrImagePull", "message": "not found"}}), json!({})),
        ),
        pod(&mut world, "b", crash),
        pod(&mut world, "c", unschedulable),
        pod(&mut world, "d", json!({})),
        old,
        foreign,
    ];
    let quota = json!({"type": "ReplicaFailure", "status": "True", "message": "exceeded quota: pods"});
    world.workload("e")["status"]["conditions"] = json!([quota]);
    let causes = world.offline(|mut fleet| {
        fleet.overview(&pods).pools.into_iter().map(|row| row.cause.unwrap_or_default()).collect::<Vec<_>>()
    });
    let expected = [
        "cannot pull web:2: not found",
        "crashing: the container main ends with status 7 (Error)",
        "unschedulable: no room",
        "",
        "exceeded quota: pods",
    ];
    assert_eq!(causes, expected);
}
