//! An edge fleet on the oldest Kubernetes that Troupe is for, with Helm 3.

use http::Method;
use serde_json::json;
use troupe_tests::kinds::{CRD, DAEMON, DEPLOYMENT, NODE, NODE_POOL, POD, SHOOT};
use troupe_tests::{Cluster, Kind};

use super::helm::{Helm, LEAVING_OPENYURT, OLD};
use super::installing::the_samples_run;
use super::release::{Release, strict};
use super::*;
use crate::{nodepool, openyurt, seed, shoot};

const REPLICA_SET: Kind = Kind::new("apps/v1", "ReplicaSet");

#[tokio::test]
async fn on_kubernetes_1_29_the_chart_installs_and_takes_over_without_a_restart() {
    let cluster = Cluster::start_with(strict().kubernetes("1.29.4").controllers(["deployment", "replicaset"])).await;
    assert_eq!(cluster.try_request(Method::GET, "/version", None).await.unwrap()["gitVersion"], "v1.29.4");
    let helm = Helm::new(OLD).await.on(&cluster);

    let mut release = Release::install(&helm, &cluster, "troupe", &[]).await;
    release.home.wait_for_list(POD, |pods| pods.len() == 2).await;
    let manager = release.start().await;
    the_samples_run(&cluster).await;
    release.finish(manager).await;

    cluster.delete_all(NODE).await;
    cluster.delete_all(CRD).await;
    cluster.wait_for_list(CRD, <[_]>::is_empty).await;
    let fleet = cluster.in_new_namespace().await;
    openyurt::install_crds(&fleet).await;
    openyurt::load(&fleet, openyurt::objects(openyurt::SITES)).await;
    openyurt::load(&fleet, openyurt::objects(openyurt::STOCK)).await;
    fleet.wait_for_list(REPLICA_SET, |all| all.len() == 2).await;
    let before = specs(&fleet).await;

    release.upgrade(&[LEAVING_OPENYURT]).await;
    let manager = release.start().await;
    let is_taken = |workload: &Value| workload["metadata"]["annotations"]["troupe.dev/rendered"].is_string();
    fleet.wait_for_list(DEPLOYMENT, |all| all.iter().all(is_taken)).await;
    fleet.wait_for(DAEMON, "web", |daemon| daemon["status"]["conditions"].to_string().contains("RollingOut")).await;
    fleet.create(nodepool::node("bj-2", "beijing")).await;
    fleet.wait_for(NODE_POOL, "beijing", |pool| pool["status"]["nodes"] == json!(["bj-1", "bj-2"])).await;
    assert_eq!(specs(&fleet).await, before);

    let args = "/spec/workloadTemplate/deploymentTemplate/spec/template/spec/containers/0/args";
    fleet.patch(DAEMON, "web", json!([{ "op": "add", "path": args, "value": ["--new"] }])).await;
    fleet.wait_for_list(REPLICA_SET, |all| all.len() == 4).await;
    release.finish(manager).await;
    release.uninstall().await;

    // Their rules must compile, and be cheap enough, for this server's CEL too.
    seed::install_crds(&cluster).await;
    cluster.create(shoot::seed(json!({}))).await;
    cluster.create(shoot::shoot("dev", json!({}))).await;
    let older = cluster.try_patch(SHOOT, "dev", json!({ "spec": { "kubernetes": { "version": "1.34.0" } } })).await;
    assert!(older.is_err_and(|error| error.to_string().contains("cannot go down")));
}

async fn specs(fleet: &Cluster) -> Vec<Value> {
    let mut specs = Vec::new();
    for kind in [CRD, NODE_POOL, DEPLOYMENT, REPLICA_SET] {
        specs.extend(fleet.list(kind).await.iter().map(|object| json!([object["metadata"]["uid"], object["spec"]])));
    }
    specs
}
