//! Fleets that the release left: one settled, and one in the middle of a staged rollout.

use troupe_tests::Manager;
use troupe_tests::kinds::{CONTROLLER_REVISION, DAEMON, NODE_POOL, STATEFUL_SET};

use super::objects::cluster_with;
use super::*;
use crate::shoot::condition;

#[tokio::test]
async fn a_settled_fleet_is_not_written_and_keeps_its_overrides_and_history() {
    let fleet = cluster_with(&["pools.json", "settled.json"]).await.in_namespace("settled");
    let revisions = fleet.list(CONTROLLER_REVISION).await;
    let manager = fleet.manager().start();
    wait_for_upgraded_crds(&fleet).await;
    for daemon in ["web", "store"] {
        let is_ready = |daemon: &Value| condition(daemon, "Ready")["reason"] == "AllPoolsReady";
        // The manager can only replace this status by judging every workload.
        fleet.patch_status(DAEMON, daemon, json!({ "conditions": [] })).await;
        fleet.wait_for(DAEMON, daemon, is_ready).await;
    }
    assert_eq!(workload_writes(&fleet, &manager).await, [] as [&str; 0]);
    assert_eq!(fleet.list(CONTROLLER_REVISION).await, revisions);

    fleet.create(NODE_POOL.object("e", json!({ "metadata": { "labels": { "tier": "shop" } }, "spec": {} }))).await;
    let added = wait_for_image(&fleet, "e", "web:2").await;
    assert_eq!(added["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"], "e");
    fleet.wait_for_list(STATEFUL_SET, |all| all.len() == 5).await;
    assert_eq!(workload_writes(&fleet, &manager).await, ["create e", "create e"]);

    fleet.patch(DAEMON, "web", set_image("web:1")).await;
    wait_for_image(&fleet, "a", "web:1").await;
    let now = fleet.list(CONTROLLER_REVISION).await;
    assert!(now.iter().map(name).eq(revisions.iter().map(name)), "the earlier revision is used again: {now:?}");
}

#[tokio::test]
async fn a_staged_rollout_goes_on_one_pool_at_a_time() {
    let fleet = cluster_with(&["pools.json", "staged.json"]).await.in_namespace("staged");
    let (b, d) = (wait_for_image(&fleet, "b", "web:2").await, wait_for_image(&fleet, "d", "web:1").await);
    // Only the stored revisions say what a waiting pool ran.
    fleet.delete(DEPLOYMENT, name(&d)).await;
    let manager = fleet.manager().start();
    wait_for_upgraded_crds(&fleet).await;
    let repaired = wait_for_image(&fleet, "d", "web:1").await;
    assert_eq!((name(&repaired), &repaired["spec"]), (name(&d), &d["spec"]));
    finish(&fleet, DEPLOYMENT, &repaired).await;
    assert_eq!(workload_writes(&fleet, &manager).await, ["create d"]);

    finish(&fleet, DEPLOYMENT, &b).await;
    let c = wait_for_image(&fleet, "c", "web:2").await;
    assert_eq!(workload_writes(&fleet, &manager).await, ["create d", "change c"]);

    finish(&fleet, DEPLOYMENT, &c).await;
    finish(&fleet, DEPLOYMENT, &wait_for_image(&fleet, "d", "web:2").await).await;
    fleet.wait_for(DAEMON, "web", |daemon| condition(daemon, "Ready")["reason"] == "AllPoolsReady").await;
    assert_eq!(workload_writes(&fleet, &manager).await, ["create d", "change c", "change d"]);
}

/// Once the manager is at rest, all that it did to workloads, as a verb and a pool.
async fn workload_writes(fleet: &Cluster, manager: &Manager) -> Vec<String> {
    fleet.wait_until_quiet(manager.user(), QUIET).await;
    let writes = fleet.audit().await.by(manager.user()).writes().succeeded();
    let writes = writes.iter().filter(|write| ["deployments", "statefulsets"].contains(&&*write.resource));
    let describe = |verb: &str, workload: &str| {
        let verb = if ["update", "patch"].contains(&verb) { "change" } else { verb };
        format!("{verb} {}", workload.split('-').nth(1).unwrap_or(workload))
    };
    writes.map(|write| describe(&write.verb, &write.name)).collect()
}
