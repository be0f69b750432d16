//! The `yurtappset` controller, on what OpenYurt v1.7 leaves behind.

use troupe_tests::kinds::{CONTROLLER_REVISION, SET};
use troupe_tests::{Manifest, Sandbox, Scenario, survives_faults};

use super::*;
use crate::cli::stdout;
use crate::openyurt;

const REPLICA_SET: Kind = Kind::new("apps/v1", "ReplicaSet");

impl Fleet {
    fn app_set(&self) -> Value {
        let patch = json!({"operation": "add", "path": "/spec/template/spec/containers/0/args", "value": ["{{nodepool-name}}"]});
        let workload = json!({
            "workloadTemplate": {"deploymentTemplate": {"spec": self.plain_deployment()["spec"]}},
            "workloadTweaks": [{"pools": [self.pool("a")], "tweaks": {"replicas": 3, "patches": [patch]}}],
        });
        SET.object("web", json!({"spec": {"pools": [self.pool("a")], "workload": workload}}))
    }

    /// As OpenYurt's source has it.
    fn workload_of_openyurt(&self, set: &Value) -> Value {
        let (mut workload, pool) = (self.plain_deployment(), self.pool("a"));
        let owner = json!({"apiVersion": SET.api_version, "kind": SET.name, "name": "web", "uid": set["metadata"]["uid"], "controller": true});
        let labels = json!({POOL_LABEL: pool, REVISION_LABEL: "web-6c9f8d"});
        let additions = json!({
            "metadata": {
                "name": format!("web-{pool}-x7k2p"),
                "labels": {POOL_LABEL: pool, REVISION_LABEL: "web-6c9f8d", "apps.openyurt.io/ref-yurtappset": "web"},
                "annotations": {"apps.openyurt.io/ref-nodepool": pool},
                "ownerReferences": [owner],
            },
            "spec": {
                "replicas": 3,
                "selector": {"matchLabels": {POOL_LABEL: pool}},
                "template": {"metadata": {"labels": labels}, "spec": {"nodeSelector": {"apps.openyurt.io/nodepool": pool}}},
            },
        });
        json_patch::merge(&mut workload, &additions);
        workload["spec"]["template"]["spec"]["containers"][0]["args"] = json!([pool]);
        workload
    }

    async fn wait_until_set_is(&self, reason: &str) {
        self.wait_for(SET, "web", |set| condition(set, "Ready")["reason"] == reason).await;
    }
}

#[tokio::test]
async fn a_set_stands_down_for_openyurt_and_then_takes_over_without_a_restart() {
    let fleet = Fleet(Cluster::shared_as("openyurt-sets", Sandbox::builder().controllers(["deployment"])).await);
    fleet.install(openyurt::node_pools_of_1_7()).await;
    if let Some(crd) = openyurt::upstream("v1.7/apps.openyurt.io_yurtappsets.yaml") {
        fleet.install(crd).await;
    }
    let mut theirs = fleet.plain_deployment();
    theirs["metadata"]["name"] = "yurt-manager".into();
    theirs["spec"]["template"]["spec"]["containers"][0]["image"] = "openyurt/yurt-manager:v1.7.0".into();
    fleet.create(theirs).await;
    let replica = fleet.replica().controllers("yurtappset").flag(format!("--openyurt-namespace={}", fleet.namespace()));
    let manager = replica.start();
    fleet.add_pools(&["a"]).await;
    let set = fleet.create(fleet.app_set()).await;
    fleet.wait_until_set_is("OpenYurtActive").await;
    let before = fleet.create(fleet.workload_of_openyurt(&set)).await;

    fleet.delete(DEPLOYMENT, "yurt-manager").await;
    fleet
        .wait_for(DEPLOYMENT, name(&before), |it| it["metadata"]["annotations"]["troupe.dev/rendered"].is_string())
        .await;
    fleet.assert_settles(&manager).await;
    assert_eq!(fleet.get(DEPLOYMENT, name(&before)).await.unwrap()["spec"], before["spec"]);
    let own = |all: &[Value]| all.iter().filter(|it| name(it).starts_with("web-")).count();
    assert_eq!(own(&fleet.list(REPLICA_SET).await), 1);

    let path = "/spec/workload/workloadTemplate/deploymentTemplate/spec/template/spec/containers/0/image";
    fleet.patch(SET, "web", json!([{"op": "replace", "path": path, "value": "web:2"}])).await;
    fleet.wait_for(DEPLOYMENT, name(&before), |it| image(it) == "web:2" && it["spec"]["replicas"] == 3).await;
    fleet.wait_for(SET, "web", |set| set["status"]["totalWorkloads"] == 1).await;
}

#[tokio::test]
async fn the_set_that_convert_prints_gives_the_daemons_pods() {
    assert!(!stdout(&["crds"]).contains("yurtappsets"), "* has gained a meaning");
    let fleet = Fleet(Cluster::shared().await);
    let _manager = fleet.replica().controllers("yurtappdaemon,yurtappset").start();
    fleet.add_pools(&["a"]).await;
    fleet.overrider("sites", json!([{"pools": ["*"], "items": [{"image": {"containerName": "main", "imageClaim": "{{nodepool}}/web:2"}}]}])).await;
    fleet.create(fleet.daemon("web")).await;
    let old = fleet
        .wait_for_kind(DEPLOYMENT, |all| all.values().any(|it| image(it).ends_with("-a/web:2")))
        .await
        .remove("a")
        .unwrap();

    let kubeconfig = fleet.sandbox().kubeconfig();
    let set = stdout(&["convert", "web", "-n", fleet.namespace(), "--kubeconfig", kubeconfig.to_str().unwrap()]);
    fleet.create(set.into_json()).await;
    let all = fleet.wait_for_list(DEPLOYMENT, |all| all.len() == 2).await;
    assert!(all.iter().all(|it| pods(it)["spec"] == pods(&old)["spec"]), "{all:#?}");
}

/// This set is created, and then changes its image and loses a pool.
struct Life(Value);

impl Scenario for Life {
    const KINDS: &[Kind<'static>] = &[SET, DEPLOYMENT, CONTROLLER_REVISION];

    fn manager(&self, cluster: &Cluster) -> Replica {
        cluster.manager().controllers("yurtappset").in_own_namespace().flag("--install-crds=false")
    }

    async fn play(&self, cluster: &Cluster) {
        cluster.create(&self.0).await;
        cluster.wait_for(SET, "web", |set| set["status"]["totalWorkloads"] == 2).await;
        let path = "/spec/workload/workloadTemplate/deploymentTemplate/spec/template/spec/containers/0/image";
        let edits =
            json!([{"op": "replace", "path": path, "value": "web:2"}, {"op": "remove", "path": "/spec/pools/1"}]);
        cluster.patch(SET, "web", edits).await;
        cluster.wait_for_list(DEPLOYMENT, |all| all.len() == 1 && image(&all[0]) == "web:2").await;
    }
}

#[tokio::test]
async fn a_set_ends_the_same_after_a_fault_at_any_write() {
    let fleet = Fleet(Cluster::shared().await);
    let installer = fleet.replica().controllers("yurtappdaemon,yurtappset").start();
    fleet.add_pools(&["a", "b"]).await;
    fleet.path(SET).await;
    drop(installer);
    let mut set = fleet.app_set();
    set["spec"]["pools"] = json!([fleet.pool("a"), fleet.pool("b")]);
    assert!(survives_faults(&fleet, &Life(set)).await >= 7);
}
