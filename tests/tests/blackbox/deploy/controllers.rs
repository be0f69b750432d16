//! Each controller as a release of its own, through its main scenario.

use serde_json::json;
use troupe_tests::kinds::{CRD, DEPLOYMENT, EVENT, NAMESPACE, NODE, NODE_POOL, SECRET, SEED, SHOOT, STATEFUL_SET};
use troupe_tests::{Audit, Cluster, Fleet, eventually};

use super::helm::{Helm, only};
use super::installing::wait_until_protected;
use super::release::Release;
use super::*;
use crate::{definitions, nodepool, shoot};

pub async fn each_runs_alone(helm: &Helm, cluster: &Cluster) {
    tokio::join!(
        async {
            daemons(helm, cluster).await;
            pools(helm, cluster).await;
        },
        seeds_and_shoots(helm, cluster),
    );
    // Last, since no CRD is established after it.
    establishing(helm, cluster).await;
}

async fn daemons(helm: &Helm, cluster: &Cluster) {
    const DEFINITION: &str = "yurtappdaemons.apps.openyurt.io";
    const VERSION: &str = "troupe.dev/installed-version";
    let fleet = Fleet::new(cluster.in_new_namespace().await, 2).await;
    let outdated = json!({ VERSION: "0.0.1", "troupe.dev/spec-digest": "old" });
    cluster.patch(CRD, DEFINITION, json!({ "metadata": { "annotations": outdated } })).await;
    let confined = format!("--set=namespaces={{{}}}", fleet.namespace());
    let release = Release::install(helm, cluster, "daemons", &[&only(&["yurtappdaemon"]), &confined]).await;
    let manager = release.start().await;

    cluster.wait_for(CRD, DEFINITION, |crd| crd["metadata"]["annotations"][VERSION] != "0.0.1").await;
    fleet.wait_until_converged().await;
    fleet.roll_out().await;
    fleet.delete(NODE_POOL, &fleet.pool_name(1)).await;
    fleet.wait_until_converged().await;

    // Adopting changes an object's owners, which takes more rights than creating it with them.
    let workload = fleet.list(DEPLOYMENT).await.remove(0);
    let name = text(&workload["metadata"]["name"]);
    fleet.patch(DEPLOYMENT, name, json!({ "metadata": { "ownerReferences": null } })).await;
    fleet.wait_for(DEPLOYMENT, name, |adopted| adopted["metadata"]["ownerReferences"].is_array()).await;

    let mut daemon = fleet.daemon("store", "store:1");
    let templates = &mut daemon["spec"]["workloadTemplate"];
    *templates = json!({ "statefulSetTemplate": templates["deploymentTemplate"] });
    fleet.create(daemon).await;
    fleet.wait_for_list(STATEFUL_SET, |all| all.len() == 1).await;
    release.finish(manager).await;
}

async fn pools(helm: &Helm, cluster: &Cluster) {
    let confined = format!("--set=namespaces={{{}}}", cluster.namespace());
    let release = Release::install(helm, cluster, "pools", &[&only(&["nodepool"]), &confined]).await;
    let manager = release.start().await;

    cluster.create(nodepool::node("early", "north")).await;
    let is_warning =
        |event: &Value| event["reason"] == "NodePoolNotFound" && event["involvedObject"]["name"] == "early";
    cluster.in_namespace("default").wait_for_list(EVENT, |events| events.iter().any(is_warning)).await;
    cluster.create(nodepool::pool("north")).await;
    cluster.wait_for(NODE, "early", nodepool::carries("north")).await;
    cluster.wait_for(NODE_POOL, "north", |pool| pool["status"]["nodes"] == json!(["early"])).await;
    release.finish(manager).await;
}

/// Neither has a scenario without the other, so each has its own process and account.
async fn seeds_and_shoots(helm: &Helm, cluster: &Cluster) {
    let seeds = Release::install(helm, cluster, "seeds", &[&only(&["seed"])]).await;
    let shoots = Release::install(helm, cluster, "shoots", &[&only(&["shoot"])]).await;
    let (prober, host) = (seeds.start().await, shoots.start().await);

    let project = cluster.in_new_namespace().await;
    for sample in ["seed", "shoot"] {
        let sample = read(&format!("deploy/samples/{sample}.yaml"));
        eventually("Troupe to install its CRDs", async || Ok(project.try_apply(&*sample).await?)).await;
    }
    shoot::reaches(&project, "dev", "Running").await;
    let inside = project.log_in(&shoot::kubeconfig(&project, "dev").await).await;
    inside.create(SECRET.object("proof", json!({}))).await;
    project.patch(SHOOT, "dev", json!({ "spec": { "hibernation": { "enabled": true } } })).await;
    shoot::reaches(&project, "dev", "Hibernated").await;

    let doomed = Audit::now();
    deleting_its_namespace_waits_for_the_confirmation(&project).await;
    cluster.delete(SEED, "local").await;
    cluster.wait_until_gone(SEED, "local").await;
    seeds.finish(prober).await;
    // Nobody may create anything in a namespace that is being deleted.
    shoots
        .finish_excusing(host, |r| r.verb == "create" && r.namespace == project.namespace() && r.received >= doomed)
        .await;
}

async fn deleting_its_namespace_waits_for_the_confirmation(project: &Cluster) {
    const CONFIRMATION: &str = "confirmation.troupe.dev/deletion";
    let confirm = async |value| {
        project.patch(SHOOT, "dev", json!({ "metadata": { "annotations": { CONFIRMATION: value } } })).await
    };
    wait_until_protected(project, SHOOT, "dev", CONFIRMATION).await;
    confirm("false").await;
    project.try_delete(SHOOT, "dev").await.expect_err("only \"true\" confirms");

    project.delete(NAMESPACE, project.namespace()).await;
    let says_why = |namespace: &Value| namespace["status"]["conditions"].to_string().contains(CONFIRMATION);
    project.wait_for(NAMESPACE, project.namespace(), says_why).await;
    assert!(confirm("true").await["metadata"]["deletionTimestamp"].is_null());
    project.wait_until_gone(SHOOT, "dev").await;
}

async fn establishing(helm: &Helm, cluster: &Cluster) {
    let values = [&*only(&["establishing"]), "--set=settings.establishing-delay=100ms"];
    let release = Release::install(helm, cluster, "establishing", &values).await;
    definitions::enforce_policy(cluster).await;
    let manager = release.start().await;
    let name = definitions::pending(cluster, "widgets").await;
    definitions::wait_until_established(cluster, &name).await;
    release.finish(manager).await;
}
