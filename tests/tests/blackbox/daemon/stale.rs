use troupe_tests::kinds::{DEPLOYMENT, NODE_POOL};
use troupe_tests::{Cluster, Fault, Lease, Match};

use super::*;

#[tokio::test]
async fn a_standby_with_stalled_watches_takes_over_and_undoes_nothing() {
    let fleet = Fleet(Cluster::shared().await);
    let leader = fleet.replica().elected(Lease::LONG).start();
    fleet.add_pools(&["a", "b"]).await;
    fleet.overrider("sites", json!([])).await;
    fleet.create(fleet.daemon("web")).await;
    fleet.wait_for_reason("Ready", "RollingOut").await;
    let proxy = fleet.proxy();
    let standby = fleet.replica().elected(Lease::LONG).through(&proxy).flag("--log-level=debug").ready().await;
    let _stalls = ["yurtappdaemons", "nodepools", "yurtappoverriders"]
        .map(|resource| proxy.inject(Match::verb("watch").resource(resource), Fault::Stall));

    fleet.set_image("web:2").await;
    fleet.overrider("sites", json!([{"pools": ["*"], "items": [{"replicas": 4}]}])).await;
    fleet.delete(NODE_POOL, &fleet.pool("a")).await;
    fleet.add_pools(&["c"]).await;
    fleet.wait_for_images(&[("b", "web:2"), ("c", "web:2")]).await;
    let all = fleet.wait_for_kind(DEPLOYMENT, |all| all.values().all(|w| w["spec"]["replicas"] == 4)).await;
    fleet.assert_settles(&leader).await;

    leader.terminate().await;
    standby.wait_for_log("reconciled").await;
    let writes = fleet.audit().await.by(standby.user()).writes();
    assert!(writes.is_empty(), "{writes:?}");

    // It is not merely stuck: what it repairs, it repairs to the state that its caches have never seen.
    fleet.delete(DEPLOYMENT, name(&all["c"])).await;
    fleet.wait_for(DEPLOYMENT, name(&all["c"]), |w| w["spec"] == all["c"]["spec"]).await;
}

#[tokio::test]
async fn a_failing_read_of_pools_deletes_nothing() {
    let fleet = Fleet(Cluster::shared().await);
    let proxy = fleet.proxy();
    let manager = fleet.replica().through(&proxy).start();
    fleet.add_pools(&["a", "b"]).await;
    fleet.create(fleet.daemon("web")).await;
    fleet.wait_for_reason("Ready", "RollingOut").await;

    // Neither while the cache is warm, nor while it is cold.
    let failing =
        proxy.inject(Match::any().resource("nodepools").and(|request| request.verb != "watch"), Fault::Status(500));
    fleet.delete(NODE_POOL, &fleet.pool("a")).await;
    failing.wait_for_hit(3).await;
    manager.kill().await;
    let _successor = fleet.replica().through(&proxy).start();
    failing.wait_for_hit(failing.hits().len() + 2).await;
    assert_eq!(fleet.list(DEPLOYMENT).await.len(), 2);

    failing.lift();
    fleet.wait_for_images(&[("b", "web:1")]).await;
}
