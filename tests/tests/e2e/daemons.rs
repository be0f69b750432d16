//! Daemons and pools, with Pods that really serve, crash and are evicted.

use serde_json::{Value, json};
use troupe_tests::kinds::{DAEMON, DEPLOYMENT, EVENT, NODE, NODE_POOL, POD};

use crate::fleet::{DAEMON_NAME, Fleet, POOLS, PORT, pod_spec, pool_of, serving};
use crate::harness::{Release, Suite, condition, fetch, is_ready, items, name, text};

pub async fn pods_serve_in_each_pool_and_a_staged_rollout_stops_at_a_crash(suite: &Suite) {
    let release = Release::install(suite, &[]).await;
    let fleet = Fleet::create(suite, &release).await;
    let [first, second] = POOLS;
    let in_second = |objects: Vec<Value>| objects.into_iter().find(|it| pool_of(it) == second).expect(second);
    let (deployment, pod) = (in_second(fleet.list(DEPLOYMENT).await), in_second(fleet.list(POD).await));

    let staged = json!({ "metadata": { "annotations": { "troupe.dev/max-unavailable-pools": "1" } } });
    fleet.patch(DAEMON, DAEMON_NAME, staged).await;
    fleet.run("exit 7").await;
    // The kubelet waits 10 s before a second restart, so Troupe has had ample time to go on to the next pool.
    let keeps_crashing = |pod: &Value| {
        let container = &pod["status"]["containerStatuses"][0];
        container["restartCount"].as_u64() >= Some(2) && container["lastState"]["terminated"]["exitCode"] == 7
    };
    fleet.wait_for_list(POD, |pods| pods.iter().any(|pod| pool_of(pod) == first && keeps_crashing(pod))).await;

    assert_eq!(in_second(fleet.list(DEPLOYMENT).await)["spec"], deployment["spec"]);
    assert_eq!(fetch(&fleet, name(&pod), PORT, "/").await.expect("an answer"), format!("one in {second}\n"));
    let daemon = fleet.get(DAEMON, DAEMON_NAME).await.expect("the daemon");
    let rollout = condition(&daemon, "RolledOut");
    assert!(
        !is_ready(&daemon) && rollout["status"] == "False" && text(&rollout["message"]).contains(first),
        "{daemon}"
    );

    fleet.roll_out("two").await;
    release.assert_no_restart().await;
}

pub async fn a_pools_taint_evicts_what_does_not_tolerate_it(suite: &Suite) {
    let release = Release::install(suite, &[r#"--set-json=tolerations=[{"operator": "Exists"}]"#]).await;
    let fleet = Fleet::create(suite, &release).await;
    let others = suite.namespace("baseline").await;
    for (pool, node) in POOLS.iter().zip(&fleet.nodes) {
        let mut spec = pod_spec(&serving("other"));
        spec["nodeName"] = json!(node);
        others.create(POD.object(pool, json!({ "spec": spec }))).await;
        others.wait_for(POD, pool, is_ready).await;
    }

    let [tainted, spared] = POOLS;
    let taint = json!({ "key": "e2e.troupe.dev/closed", "effect": "NoExecute" });
    fleet.patch(NODE_POOL, tainted, json!({ "spec": { "taints": [taint] } })).await;
    others.wait_until_gone(POD, tainted).await;
    let is_eviction = |it: &Value| it["reason"] == "TaintManagerEviction" && it["involvedObject"]["name"] == tainted;
    others.wait_for_list(EVENT, |events| events.iter().any(is_eviction)).await;

    // The daemon's own Pod comes back to the tainted node, since Troupe gives it the toleration.
    let tolerates = |pod: &Value| items(&pod["spec"]["tolerations"]).any(|it| it["key"] == taint["key"]);
    fleet.wait_for_list(POD, |pods| pods.iter().any(|pod| tolerates(pod) && is_ready(pod))).await;
    fleet.wait_until_serving("one").await;
    let other = others.get(POD, spared).await.expect("the other pool's Pod");
    assert!(is_ready(&other) && other["metadata"]["deletionTimestamp"].is_null(), "{other}");

    fleet.patch(NODE_POOL, tainted, json!({ "spec": { "taints": null } })).await;
    fleet.wait_for(NODE, &fleet.nodes[0], |node| node["spec"]["taints"].is_null()).await;
}
