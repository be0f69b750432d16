use serde_json::{Value, json};
use troupe_tests::kinds::{CONTROLLER_REVISION, DAEMON, DEPLOYMENT, NODE_POOL, STATEFUL_SET};
use troupe_tests::{Audit, Cluster, Kind, Manager};

use super::*;

#[tokio::test]
async fn a_daemon_follows_its_pools_and_reports_on_them() {
    let (fleet, _manager) = Fleet::start(Cluster::shared().await, &["a", "b"]).await;
    let daemon = fleet.create(fleet.daemon("web")).await;
    let all = fleet.wait_for_images(&[("a", "web:1"), ("b", "web:1")]).await;
    assert_eq!(all["a"]["metadata"]["ownerReferences"][0]["uid"], daemon["metadata"]["uid"]);
    assert_eq!(pods(&all["a"])["spec"]["nodeSelector"], json!({"apps.openyurt.io/nodepool": fleet.pool("a")}));
    let created = fleet.wait_for_event("web", "Successful CreateWorkload").await;
    assert_eq!(created["message"], "Create 2 Workload type(Deployment)");
    assert_eq!(created["source"]["component"], "yurt-app-daemon-controller");

    fleet.wait_for_reason("Ready", "RollingOut").await;
    for workload in all.values() {
        fleet.finish(DEPLOYMENT, workload).await;
    }
    assert_eq!(fleet.wait_for_reason("Ready", "AllPoolsReady").await, "2 of 2 pools are ready");
    let status = fleet.get(DAEMON, "web").await.unwrap()["status"].take();
    assert_eq!(status["currentRevision"], all["a"]["metadata"]["labels"][REVISION_LABEL]);
    assert_eq!((&status["workloadSummary"][1]["readyReplicas"], &status["readyPools"]), (&json!(2), &json!(2)));

    let taints = json!({"spec": {"taints": [{"key": "edge", "value": "x", "effect": "NoSchedule"}]}});
    fleet.patch(NODE_POOL, &fleet.pool("a"), taints).await;
    let toleration = json!([{"key": "edge", "operator": "Exists", "effect": "NoSchedule"}]);
    let tainted = fleet.wait_for_kind(DEPLOYMENT, |all| pods(&all["a"])["spec"]["tolerations"] == toleration).await;
    assert_eq!(tainted["b"]["spec"], all["b"]["spec"]);

    fleet.add_pools(&["c"]).await;
    fleet.patch(NODE_POOL, &fleet.pool("a"), json!({"metadata": {"labels": {"fleet": null}}})).await;
    fleet.delete(NODE_POOL, &fleet.pool("b")).await;
    fleet.wait_for_images(&[("c", "web:1")]).await;
    fleet.wait_for_event("web", "Successful DeleteWorkload").await;
    fleet.wait_for(DAEMON, "web", |d| d["status"]["nodepools"] == json!([fleet.pool("c")])).await;
}

#[tokio::test]
async fn twenty_pools_cost_one_write_each_and_then_none() {
    let names: Vec<_> = (10..30).map(|n| n.to_string()).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let (fleet, manager) = Fleet::start(Cluster::shared().await, &names).await;
    fleet.create(fleet.daemon("web")).await;
    let all = fleet.wait_for_kind(DEPLOYMENT, |all| all.len() == 20).await;
    fleet.assert_settles(&manager).await;

    let burst = Audit::now();
    for workload in all.values() {
        fleet.finish(DEPLOYMENT, workload).await;
    }
    fleet.wait_for_reason("Ready", "AllPoolsReady").await;
    let seconds = Audit::now().duration_since(burst).as_secs() as usize;
    let writes = fleet.audit().await.by(manager.user()).writes().succeeded();
    assert_eq!(writes.resource("deployments").len(), 20);
    // One a second, and one for each change of reason.
    let of_status = writes.since(burst).resource("yurtappdaemons");
    assert!(of_status.len() <= seconds + 3, "{of_status:?}");
    fleet.assert_restart_writes_nothing(manager).await;
}

#[tokio::test]
async fn a_pool_wakes_only_the_daemons_that_it_concerns_and_its_status_wakes_none() {
    let fleet = Fleet(Cluster::shared().await);
    let manager = fleet.replica().flag("--log-level=debug").start();
    fleet.add_pools(&["a", "b"]).await;
    let mut sentinel = fleet.daemon("sentinel");
    sentinel["spec"]["nodepoolSelector"] = json!({"matchLabels": {"sentinel": fleet.namespace()}});
    fleet.create(fleet.daemon("web")).await;
    fleet.wait_for_reason("Ready", "RollingOut").await;
    // Once this one is seen, so is the echo of the other's status.
    fleet.create(sentinel).await;
    fleet.wait_for(DAEMON, "sentinel", |d| condition(d, "Ready")["reason"] == "NoPools").await;
    fleet.assert_settles(&manager).await;
    let passes = |manager: &Manager| {
        let reconciled = manager.logged("reconciled");
        reconciled.iter().filter(|entry| text(&entry["key"]).ends_with("/web")).count()
    };
    let before = passes(&manager);
    assert!(before > 0);

    for ready in 1..=10 {
        fleet.patch_status(NODE_POOL, &fleet.pool("a"), json!({"readyNodeNum": ready})).await;
    }
    fleet.patch(NODE_POOL, &fleet.pool("a"), json!({"spec": {"labels": {"site": "a"}}})).await;
    let label = json!({"metadata": {"labels": {"sentinel": fleet.namespace()}}});
    fleet.patch(NODE_POOL, &fleet.pool("b"), label).await;
    fleet.wait_for(DAEMON, "sentinel", |d| d["status"]["nodepools"] == json!([fleet.pool("b")])).await;
    assert_eq!(passes(&manager), before);
}

#[tokio::test]
async fn revisions_are_pruned_and_an_earlier_template_gets_its_revision_back() {
    let (fleet, _manager) = Fleet::start(Cluster::shared().await, &["a"]).await;
    let mut daemon = fleet.daemon("web");
    daemon["spec"]["revisionHistoryLimit"] = 2.into();
    template(&mut daemon)["metadata"]["annotations"] = json!({"note": "a<b&c"});
    fleet.create(daemon).await;
    let mut seen = Vec::new();
    for image in ["web:1", "web:2", "web:3", "web:2"] {
        fleet.set_image(image).await;
        seen.push(fleet.wait_for_images(&[("a", image)]).await.remove("a").unwrap());
    }
    assert_eq!(pods(&seen[3]), pods(&seen[1]));
    let revision = |i: usize| text(&seen[i]["metadata"]["labels"][REVISION_LABEL]);
    let numbers = |all: &[Value]| all.iter().map(|r| (name(r).to_owned(), r["revision"].clone())).collect::<ByPool>();
    let expected = ByPool::from([(revision(2).into(), json!(3)), (revision(1).into(), json!(4))]);
    fleet.wait_for_list(CONTROLLER_REVISION, |all| numbers(all) == expected).await;
    fleet.wait_for(DAEMON, "web", |d| d["status"]["currentRevision"] == revision(1)).await;
}

#[tokio::test]
async fn a_daemon_with_the_longest_name_runs_stateful_sets_and_deletes_no_claim() {
    const CLAIM: Kind = Kind::new("v1", "PersistentVolumeClaim");
    let (fleet, manager) = Fleet::start(Cluster::shared().await, &["a", "b.c"]).await;
    let long_name = format!("{}.{}", "d".repeat(222), "b".repeat(30));
    let mut daemon = fleet.daemon(&long_name);
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1024Mi"}}});
    let mut set = template(&mut daemon).take();
    set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
    daemon["spec"]["workloadTemplate"] = json!({"statefulSetTemplate": set});
    fleet.create(daemon).await;
    let all = fleet.wait_for_kind(STATEFUL_SET, |all| all.len() == 2).await;
    let claim_name = format!("data-{}-0", name(&all["a"]));
    let labels = &all["a"]["spec"]["selector"]["matchLabels"];
    fleet.create(CLAIM.object(&claim_name, json!({"metadata": {"labels": labels}, "spec": claim}))).await;

    let path = "/spec/workloadTemplate/statefulSetTemplate/spec/template/spec/containers/0/image";
    fleet.patch(DAEMON, &long_name, json!([{"op": "replace", "path": path, "value": "web:2"}])).await;
    fleet.wait_for_kind(STATEFUL_SET, |all| all.values().all(|set| image(set) == "web:2")).await;
    fleet.delete(NODE_POOL, &fleet.pool("a")).await;
    fleet.wait_until_gone(STATEFUL_SET, name(&all["a"])).await;
    fleet.finish(STATEFUL_SET, &all["b.c"]).await;
    let daemon = fleet.wait_for(DAEMON, &long_name, |d| condition(d, "Ready")["status"] == "True").await;
    assert_eq!(daemon["status"]["templateType"], "StatefulSet");

    let writes = fleet.audit().await.by(manager.user()).writes();
    assert_eq!(writes.resource("statefulsets").succeeded().len(), 5, "{writes:?}");
    assert!(fleet.get(CLAIM, &claim_name).await.unwrap()["metadata"]["deletionTimestamp"].is_null());
}
