//! A new binary in an old installation: the release's roles, and its CRDs, which nobody upgrades.

use troupe_tests::kinds::{DAEMON, NODE, NODE_POOL, OVERRIDER, SEED, STATEFUL_SET};
use troupe_tests::{Fleet, Lease, Sandbox};

use super::*;
use crate::{definitions, nodepool, shoot};

#[tokio::test]
#[cfg_attr(not(local_node), ignore = "a local node needs Linux on x86-64")]
async fn every_controller_works_under_the_released_roles_and_crds() {
    let strict = ["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"];
    let cluster = Cluster::start_with(Sandbox::builder().node().api_server_flags(strict)).await;
    install_released_crds(&cluster).await;
    let user = cluster.new_user();
    cluster.sandbox().grant(&user.user, &read("roles.yaml")).await.unwrap();
    // With the default `--controllers`, so that a later controller must not get in the way either.
    let replica = cluster.in_namespace("default").manager().user(&user).elected(Lease::LONG);
    let replica = replica.flag("--establishing-delay=100ms");
    let frozen = cluster.list(CRD).await;
    let fleet = Fleet::with_installer(cluster.manager().flag("--install-crds=false"), cluster.clone(), 2).await;
    let manager = replica.clone().flag("--install-crds=false").ready().await;

    tokio::join!(daemons(&fleet), pools(&cluster), seeds_and_shoots(&cluster));
    assert_eq!(cluster.list(CRD).await, frozen);
    definitions::enforce_policy(&cluster).await;
    definitions::wait_until_established(&cluster, &definitions::pending(&cluster, "widgets").await).await;

    // The Lease outlasts the test, so the successor works only if its predecessor could resign.
    assert!(manager.terminate().await.success());
    let _successor = replica.ready().await;
    wait_for_upgraded_crds(&cluster).await;
    fleet.roll_out().await;

    // A controller may try to watch more than it did, so long as it manages without.
    let refused = cluster.audit().await.by(&user.user).filter(|request| request.code == 403);
    let refused = refused.filter(|request| !["list", "watch"].contains(&&*request.verb));
    assert!(refused.is_empty(), "{refused:?}");
}

async fn daemons(fleet: &Fleet) {
    fleet.wait_until_converged().await;
    fleet.roll_out().await;
    fleet.delete(NODE_POOL, &fleet.pool_name(1)).await;
    fleet.wait_until_converged().await;
    let is_observed = |daemon: &Value| daemon["status"]["observedGeneration"] == daemon["metadata"]["generation"];
    fleet.wait_for(DAEMON, "web", is_observed).await;

    let subject = json!({ "apiVersion": DAEMON.api_version, "kind": DAEMON.name, "name": "store" });
    let entries = json!([{ "pools": ["*"], "items": [{ "replicas": 0 }] }]);
    fleet.create(OVERRIDER.object("store", json!({ "subject": subject, "entries": entries }))).await;
    let mut daemon = fleet.daemon("store", "store:1");
    let templates = &mut daemon["spec"]["workloadTemplate"];
    *templates = json!({ "statefulSetTemplate": templates["deploymentTemplate"] });
    fleet.create(daemon).await;
    fleet.wait_for_list(STATEFUL_SET, |all| all.len() == 1 && all[0]["spec"]["replicas"] == 0).await;
    fleet.delete(DAEMON, "store").await;
}

async fn pools(cluster: &Cluster) {
    cluster.create(nodepool::pool("north")).await;
    cluster.create(nodepool::node("edge", "north")).await;
    cluster.wait_for(NODE, "edge", nodepool::carries("north")).await;
    cluster.wait_for(NODE_POOL, "north", |pool| pool["status"]["nodes"] == json!(["edge"])).await;
}

async fn seeds_and_shoots(garden: &Cluster) {
    garden.create(shoot::seed(json!({}))).await;
    garden.create(shoot::shoot("dev", json!({}))).await;
    let created = shoot::reaches(garden, "dev", "Running").await;
    let inside = garden.log_in(&shoot::kubeconfig(garden, "dev").await).await;
    shoot::remember(&inside, "first").await;
    shoot::hibernate(garden, "dev", true).await;
    shoot::hibernate(garden, "dev", false).await;
    assert!(shoot::recalls(&inside, "first").await);
    shoot::delete(garden, "dev", &shoot::home(garden, &created)).await;
    garden.delete(SEED, "local").await;
    garden.wait_until_gone(SEED, "local").await;
}
