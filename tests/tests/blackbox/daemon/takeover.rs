use http::Method;
use serde_json::{Value, json};
use troupe_tests::kinds::{CONTROLLER_REVISION, CRD, DAEMON, DEPLOYMENT};
use troupe_tests::{Audit, Cluster, Kind, Manifest, Sandbox};

use super::*;
use crate::openyurt::{self, MANIFEST, PLAIN, SITES, STOCK};

const REPLICA_SET: Kind = Kind::new("apps/v1", "ReplicaSet");
const STAMP: &str = "troupe.dev/rendered";

/// With Kubernetes' own Deployment controller, whose ReplicaSets are the witness that no pod would restart.
async fn cluster() -> Cluster {
    let cluster = Cluster::shared_as("openyurt-daemons", Sandbox::builder().controllers(["deployment"])).await;
    openyurt::install_crds(&cluster).await;
    cluster
}

async fn left_by_openyurt(cluster: Cluster, objects: Vec<Value>) -> Fleet {
    openyurt::load(&cluster, openyurt::objects(SITES)).await;
    openyurt::load(&cluster, objects).await;
    Fleet(cluster)
}

fn is_stamped(workload: &Value) -> bool {
    workload["metadata"]["annotations"][STAMP].is_string()
}

async fn specs(fleet: &Fleet, kind: Kind<'_>) -> Vec<Value> {
    let all = fleet.list(kind).await.into_iter();
    // Troupe adds a CRD of its own, for policies.
    let all = all.filter(|object| object["spec"]["group"] != "core.troupe.dev");
    all.map(|object| json!([object["metadata"]["uid"], object["spec"], object["revision"]])).collect()
}

async fn takes_over_and_then_rolls_in_place(objects: Vec<Value>, entries: Option<Value>) {
    let fleet = left_by_openyurt(cluster().await, objects).await;
    if let Some(entries) = entries {
        fleet.overrider("sites", entries).await;
    }
    fleet.wait_for_list(REPLICA_SET, |all| all.len() == 2).await;
    let state = async || {
        let mut all = Vec::new();
        for kind in [DEPLOYMENT, REPLICA_SET, CONTROLLER_REVISION, CRD] {
            all.extend(specs(&fleet, kind).await);
        }
        all
    };
    let before = state().await;

    let manager = fleet.replica().start();
    let taken = fleet.wait_for_kind(DEPLOYMENT, |all| all.values().all(is_stamped)).await;
    fleet.wait_for(DAEMON, "web", |daemon| daemon["status"]["currentRevision"] == "web-7d6c69cd87").await;
    let original = json!([{"op": "replace", "path": "/spec", "value": MANIFEST.into_json()["spec"]}]);
    fleet.patch(DAEMON, "web", original).await;
    fleet.wait_for_reason("Ready", "RollingOut").await;
    // These CRDs prune part of the status, which must not be written again and again.
    fleet.assert_restart_writes_nothing(manager).await;
    assert_eq!(state().await, before);

    let _manager = fleet.replica().start();
    fleet.set("/spec/template/spec/containers/0/args", json!(["--new"])).await;
    let has_args = |w: &Value| pods(w)["spec"]["containers"][0]["args"].is_array();
    for (pool, rolled) in fleet.wait_for_kind(DEPLOYMENT, |all| all.values().all(has_args)).await {
        assert_eq!(rolled["metadata"]["uid"], taken[&pool]["metadata"]["uid"]);
        assert_eq!(pods(&rolled)["spec"]["nodeSelector"], json!({"apps.openyurt.io/nodepool": pool, "disk": "ssd"}));
    }
    fleet.wait_for_list(REPLICA_SET, |all| all.len() == 4).await;
}

#[tokio::test]
async fn a_default_install_is_taken_over_without_a_restart() {
    takes_over_and_then_rolls_in_place(openyurt::objects(STOCK), None).await;
}

#[tokio::test]
async fn an_install_without_the_render_webhook_is_taken_over_without_a_restart() {
    takes_over_and_then_rolls_in_place(openyurt::objects(PLAIN), None).await;
}

#[tokio::test]
async fn an_install_with_an_overrider_in_force_is_taken_over_without_a_restart() {
    // As OpenYurt applied these entries: to the excluded pool too, and without removing the ports.
    let entries = json!([{
        "pools": ["*", "-beijing"],
        "items": [{"image": {"containerName": "main", "imageClaim": "own:1"}}],
        "patches": [{"operation": "remove", "path": "/spec/template/spec/containers/0/ports"}],
    }]);
    let mut objects = openyurt::objects(STOCK);
    for deployment in objects.iter_mut().filter(|object| object["kind"] == "Deployment") {
        deployment["spec"]["template"]["spec"]["containers"][0]["image"] = "own:1".into();
    }
    takes_over_and_then_rolls_in_place(objects, Some(entries)).await;
}

#[tokio::test]
async fn under_openyurts_crds_a_bad_daemon_is_reported_and_holds_up_no_other() {
    let (fleet, _manager) = Fleet::start(cluster().await, &["a"]).await;
    let mut bad = fleet.daemon("web");
    template(&mut bad)["spec"]["replicas"] = "two".into();
    fleet.create(bad).await;
    let message = fleet.wait_for_reason("Ready", "InvalidSpec").await;
    assert!(message.starts_with("workloadTemplate.deploymentTemplate.spec.replicas: invalid type"), "{message}");
    assert_eq!(fleet.wait_for_event("web", "InvalidSpec").await["message"], message);

    fleet.create(fleet.daemon("later")).await;
    let all = fleet.wait_for_images(&[("a", "web:1")]).await;
    assert_eq!(pods(&all["a"])["spec"]["containers"][0]["imagePullPolicy"], "Always");
    fleet.set("/spec/replicas", 2).await;
    fleet.wait_for_reason("Ready", "RollingOut").await;
}

#[tokio::test]
async fn while_openyurt_is_active_troupe_says_so_and_does_not_fight() {
    const WEBHOOKS: Kind = Kind::new("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration");
    let cluster = Cluster::start().await;
    openyurt::install_crds(&cluster).await;
    let fleet = left_by_openyurt(cluster, openyurt::objects(STOCK)).await;
    let system = fleet.in_namespace("kube-system");
    let mut controller = fleet.plain_deployment();
    controller["metadata"]["name"] = "yurt-manager".into();
    controller["spec"]["template"]["spec"]["containers"][0]["image"] = "openyurt/yurt-manager:v1.6.1".into();
    system.create(controller).await;
    // It has no rules, so the API server never calls it.
    let service = json!({"namespace": "kube-system", "name": "yurt-manager-webhook-service", "path": "/mutate-apps-v1-deployment"});
    let webhook = json!({
        "name": "mutate.apps.v1.deployment", "clientConfig": {"service": service},
        "admissionReviewVersions": ["v1"], "sideEffects": "None", "failurePolicy": "Ignore",
    });
    fleet.create(WEBHOOKS.object("yurt-manager-mutating-webhook-configuration", json!({"webhooks": [webhook]}))).await;
    // OpenYurt v1.7's chart drops this one.
    fleet.delete(CRD, "yurtappoverriders.apps.openyurt.io").await;
    let says = async |words: &str| {
        fleet
            .wait_for_condition("Ready", |c| c["reason"] == "OpenYurtActive" && text(&c["message"]).contains(words))
            .await
    };

    let manager = fleet.manager().controllers("yurtappdaemon").flag("--install-crds=false").start();
    let workload_writes = async || fleet.audit().await.by(manager.user()).writes().resource("deployments");
    says("kube-system/yurt-manager").await;
    let off = json!(["--controllers=*,-yurtappdaemon,-yurtappoverrider"]);
    system
        .patch(
            DEPLOYMENT,
            "yurt-manager",
            json!([{"op": "add", "path": "/spec/template/spec/containers/0/args", "value": off}]),
        )
        .await;
    says("mutate.apps.v1.deployment").await;
    fleet.wait_for_event("web", "OpenYurtActive").await;
    assert!(workload_writes().await.is_empty());

    fleet.delete(WEBHOOKS, "yurt-manager-mutating-webhook-configuration").await;
    let all = fleet.wait_for_kind(DEPLOYMENT, |all| all.values().all(is_stamped)).await;

    // One that runs where Troupe cannot see it shows itself by a write. The server keeps the time in whole seconds.
    fleet.assert_settles(&manager).await;
    let since = Audit::now();
    let path = format!("{}/{}?fieldManager=yurt-manager", fleet.path(DEPLOYMENT).await, name(&all["beijing"]));
    fleet.try_request(Method::PATCH, &path, Some(&image_patch("theirs:1"))).await.unwrap();
    says("still writes").await;
    assert!(workload_writes().await.since(since).is_empty());
}

#[tokio::test]
async fn under_the_nodepool_crd_of_openyurt_1_7_a_daemon_runs_and_no_pool_is_written() {
    let fleet = Fleet(Cluster::start().await);
    fleet.install(openyurt::node_pools_of_1_7()).await;
    let manager = fleet.manager().controllers("*,-seed,-shoot").start();
    let spec =
        json!({"type": "Edge", "enableLeaderElection": true, "taints": [{"key": "edge", "effect": "NoSchedule"}]});
    let newest = Kind::new("apps.openyurt.io/v1beta2", "NodePool");
    let pool = json!({"metadata": {"labels": {"fleet": fleet.namespace()}}, "spec": spec});
    let pool = fleet.create(newest.object(&fleet.pool("a"), pool)).await;
    fleet.create(fleet.daemon("web")).await;
    let all = fleet.wait_for_images(&[("a", "web:1")]).await;
    assert_eq!(pods(&all["a"])["spec"]["tolerations"][0]["key"], "edge");
    fleet.assert_settles(&manager).await;
    assert_eq!(fleet.get(newest, name(&pool)).await.unwrap(), pool);
    fleet.delete(newest, name(&pool)).await;
    fleet.wait_for_images(&[]).await;
}
