//! Cost follows the change, and one user's objects do not hurt another's.

use troupe_tests::bench::Usage;
use troupe_tests::kinds::CRD;
use troupe_tests::{Audit, Fault, Match};

use super::*;

async fn with_many_pools(count: usize) -> (Fleet, Manager) {
    let names: Vec<_> = (100..100 + count).map(|number| number.to_string()).collect();
    Fleet::start(Cluster::shared().await, &names.iter().map(String::as_str).collect::<Vec<_>>()).await
}

#[tokio::test]
async fn a_repair_a_new_pool_and_a_turn_read_no_other_pool() {
    let (fleet, manager) = with_many_pools(10).await;
    let mut daemon = fleet.daemon("web");
    daemon["metadata"]["annotations"] = json!({"troupe.dev/max-unavailable-pools": "1"});
    fleet.create(daemon).await;
    let all = fleet.wait_for_kind(DEPLOYMENT, |all| all.len() == 10).await;
    for workload in all.values() {
        fleet.finish(DEPLOYMENT, workload).await;
    }
    fleet.wait_for_reason("Ready", "AllPoolsReady").await;
    fleet.set_image("web:2").await;
    fleet.wait_for_kind(DEPLOYMENT, |all| image(&all["100"]) == "web:2").await;
    fleet.assert_settles(&manager).await;

    let since = Audit::now();
    fleet.finish(DEPLOYMENT, &all["100"]).await;
    fleet.patch(DEPLOYMENT, name(&all["105"]), json!({"spec": {"replicas": 7}})).await;
    fleet.add_pools(&["new"]).await;
    let is_through =
        |all: &ByPool| all.len() == 11 && image(&all["101"]) == "web:2" && all["105"]["spec"]["replicas"] == 2;
    fleet.wait_for_kind(DEPLOYMENT, is_through).await;
    let requests = fleet.audit().await.by(manager.user()).since(since);
    let lists = requests.verb("list").filter(|list| list.resource != "yurtappoverriders");
    assert!(lists.is_empty(), "{lists:?}");
    let read = requests.verb("get").filter(|get| ["nodepools", "deployments"].contains(&&*get.resource));
    let concerned = ["101", "105", "new"].map(|pool| fleet.pool(pool));
    assert!(read.iter().all(|get| concerned.iter().any(|pool| get.name.contains(pool))), "{read:?}");
}

#[tokio::test]
async fn a_refused_template_goes_to_each_pool_once_and_then_to_one_at_a_time() {
    let (fleet, manager) = with_many_pools(20).await;
    let mut daemon = fleet.daemon("web");
    template(&mut daemon)["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] =
        json!([{"name": "absent", "mountPath": "/data"}]);
    fleet.create(daemon).await;
    assert!(fleet.wait_for_reason("Ready", "WorkloadFailed").await.contains("Not found"));
    let refused = eventually("four retries", async || {
        let refused = fleet.audit().await.by(manager.user()).resource("deployments").verb("create");
        ensure!(refused.len() >= 24);
        Ok(refused)
    });
    let refused = refused.await;
    let pools: std::collections::BTreeSet<_> = refused.iter().map(|create| &create.name).collect();
    assert_eq!(pools.len(), 20);
    assert!(refused.len() < 40, "{} writes", refused.len());
}

#[tokio::test]
async fn a_large_template_and_a_larger_overrider_cost_no_memory_for_each_pool() {
    let (fleet, manager) = with_many_pools(30).await;
    fleet.create(fleet.daemon("web")).await;
    fleet.wait_for_kind(DEPLOYMENT, |all| all.len() == 30).await;
    let before = Usage::of(manager.id()).peak_mib().unwrap();

    let mut large = fleet.daemon("large");
    template(&mut large)["spec"]["template"]["spec"]["containers"][0]["args"] = json!(["x".repeat(1 << 20)]);
    fleet.create(large).await;
    fleet.wait_for(DAEMON, "large", |daemon| daemon["status"]["updatedPools"] == 30).await;
    let patch = json!({"operation": "add", "path": "/metadata/annotations/big", "value": "x".repeat(868 << 10)});
    fleet.overrider("sites", json!([{"pools": ["*"], "patches": [patch]}])).await;
    assert!(fleet.wait_for_reason("Ready", "WorkloadFailed").await.ends_with("exceed 64 KiB"));
    let grown = Usage::of(manager.id()).peak_mib().unwrap() - before;
    fleet.delete(DAEMON, "large").await;
    fleet.delete_all(DEPLOYMENT).await;
    assert!(grown < 30.0, "{grown} MiB more");
}

#[tokio::test]
async fn a_deployment_that_looks_like_openyurts_counts_only_in_its_namespace() {
    let (fleet, manager) = Fleet::start(Cluster::shared().await, &["a"]).await;
    let mut forged = fleet.plain_deployment();
    forged["metadata"]["name"] = "my-yurt-manager".into();
    forged["spec"]["template"]["spec"]["containers"][0]["image"] = "example.com/my-yurt-manager:v1.0".into();
    fleet.create(forged).await;
    manager.kill().await;
    let manager = fleet.replica().start();
    fleet.create(fleet.daemon("web")).await;
    fleet.wait_for_reason("Ready", "RollingOut").await;

    manager.kill().await;
    let _manager = fleet.replica().flag(format!("--openyurt-namespace={}", fleet.namespace())).start();
    fleet.wait_for_reason("Ready", "OpenYurtActive").await;
}

#[tokio::test]
async fn a_standby_whose_workloads_are_stale_gives_no_second_turn() {
    let (fleet, leader) = Fleet::start(Cluster::shared().await, &["b", "c"]).await;
    leader.kill().await;
    let leader = fleet.replica().elected(troupe_tests::Lease::LONG).start();
    let mut daemon = fleet.daemon("web");
    daemon["metadata"]["annotations"] = json!({"troupe.dev/max-unavailable-pools": "1"});
    fleet.create(daemon).await;
    fleet.add_pools(&["a"]).await;
    for workload in fleet.wait_for_kind(DEPLOYMENT, |all| all.len() == 3).await.values() {
        fleet.finish(DEPLOYMENT, workload).await;
    }
    fleet.wait_for_reason("Ready", "AllPoolsReady").await;
    let proxy = fleet.proxy();
    let standby =
        fleet.replica().elected(troupe_tests::Lease::LONG).through(&proxy).flag("--log-level=debug").ready().await;
    let _stall = proxy.inject(Match::verb("watch").resource("deployments"), Fault::Stall);

    // The turn goes to b, and a is only then waiting for one.
    let image_for = |pool| json!({"pools": [fleet.pool(pool)], "items": [{"image": {"containerName": "main", "imageClaim": "web:2"}}]});
    fleet.overrider("sites", json!([image_for("b")])).await;
    fleet.wait_for_images(&[("a", "web:1"), ("b", "web:2"), ("c", "web:1")]).await;
    fleet.overrider("sites", json!([image_for("b"), image_for("a")])).await;
    fleet.wait_for_condition("RolledOut", |it| text(&it["message"]).contains("waiting")).await;
    leader.terminate().await;
    standby.wait_for_log("reconciled").await;
    let writes = fleet.audit().await.by(standby.user()).writes().resource("deployments");
    assert!(writes.is_empty(), "{writes:?}");
}

#[tokio::test]
async fn pools_that_go_with_their_crd_keep_their_workloads_and_their_nodes_attributes() {
    use crate::nodepool::{carries, node, pool};
    let fleet = Fleet(Cluster::start().await);
    let start = || fleet.manager().controllers("yurtappdaemon,nodepool").flag("--log-level=debug").start();
    let manager = start();
    fleet.add_pools(&["a", "b"]).await;
    fleet.create(pool("site")).await;
    fleet.create(node("edge", "site")).await;
    fleet.create(fleet.daemon("web")).await;
    let all = fleet.wait_for_images(&[("a", "web:1"), ("b", "web:1")]).await;
    fleet.wait_for(troupe_tests::kinds::NODE, "edge", carries("site")).await;
    fleet.assert_settles(&manager).await;

    let old = fleet.get(CRD, "nodepools.apps.openyurt.io").await.unwrap();
    fleet.delete(CRD, name(&old)).await;
    fleet.wait_for(CRD, name(&old), |crd| crd["metadata"]["uid"] != old["metadata"]["uid"]).await;
    fleet.wait_for_condition("Ready", |it| text(&it["message"]).contains("create the pools again")).await;
    manager.kill().await;
    let manager = start();
    manager.wait_for_log_where("reconciled", |entry| entry["key"] == "site").await;
    fleet.add_pools(&["a"]).await;
    let only_b = format!("and {} with it", fleet.pool("b"));
    fleet
        .wait_for_condition("Ready", |it| it["reason"] == "NodePoolsVanished" && text(&it["message"]).contains(&only_b))
        .await;
    assert_eq!(fleet.wait_for_images(&[("a", "web:1"), ("b", "web:1")]).await, all);
    assert!(carries("site")(&fleet.get(troupe_tests::kinds::NODE, "edge").await.unwrap()));

    fleet.delete(DEPLOYMENT, name(&all["b"])).await;
    fleet.wait_for_reason("Ready", "RollingOut").await;
    fleet.delete(NODE_POOL, &fleet.pool("a")).await;
    fleet.wait_for_images(&[]).await;
}
