//! The steps that show pools and daemons.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::cluster::{Cluster, items, observe, text};
use super::narrator::{did, saw_after, table};
use super::props::{self, DAEMON, DAEMONS, DEPLOYMENTS, NODES, POOLS};
use crate::api::keys;

const MEMBERS: [(&str, &str); 3] = [("lisbon-1", "lisbon"), ("osaka-1", "osaka"), ("osaka-2", "osaka")];

pub(super) async fn join(cluster: &Cluster) -> Result<()> {
    did("create the edge pools lisbon and osaka, and the cloud pool hub");
    let taints = json!([{"key": "solar", "effect": "NoSchedule"}]);
    for (name, spec) in [
        ("lisbon", json!({"labels": {"region": "europe"}})),
        ("osaka", json!({"labels": {"region": "asia"}, "taints": taints})),
        ("hub", json!({"type": "Cloud"})),
    ] {
        cluster.create(POOLS, &props::pool(name, spec)).await?;
    }
    did("register three nodes, each with only a desired-nodepool label");
    for (name, pool) in MEMBERS {
        cluster.create(NODES, &props::node(name, pool)).await?;
    }
    let has_joined = |node: &Value| {
        let labels = &node["metadata"]["labels"];
        labels[keys::NODE_POOL] == labels[keys::DESIRED_NODE_POOL] && labels["region"].is_string()
    };
    let all_joined =
        |list: &Value| items(&list["items"]).iter().filter(|node| has_joined(node)).count() == MEMBERS.len();
    let (nodes, time) = cluster.wait_for("the nodes to join", &props::marked(NODES), all_joined).await?;
    saw_after(time, "they are members, and carry what their pools give them");
    let row = |node: &Value| {
        let labels = &node["metadata"]["labels"];
        let [name, pool, region] =
            [&node["metadata"]["name"], &labels[keys::NODE_POOL], &labels["region"]].map(|v| text(v).into());
        [name, pool, region, taint_keys(&node["spec"]["taints"])]
    };
    table(["NODE", "POOL", "REGION", "TAINTS"], &items(&nodes["items"]).iter().map(row).collect::<Vec<_>>());
    Ok(())
}

pub(super) async fn spread(cluster: &Cluster) -> Result<()> {
    did(&format!("create the YurtAppDaemon {DAEMON}, which selects every pool of type edge"));
    cluster.create(DAEMONS, &props::daemon()).await?;
    let (deployments, time) = observe("a Deployment in lisbon and in osaka", async || {
        let all = cluster.list(&props::marked(DEPLOYMENTS)).await?;
        let has = |pool| all.iter().any(|deployment| pool_of(deployment) == pool);
        Ok((has("lisbon") && has("osaka")).then_some(all))
    })
    .await?;
    ensure!(deployments.iter().all(|each| pool_of(each) != "hub"), "the cloud pool got a Deployment");
    saw_after(time, "each edge pool has its own Deployment, and the cloud pool has none");
    let row = |deployment: &Value| {
        let pod = &deployment["spec"]["template"]["spec"];
        [
            name_of(deployment).into(),
            text(&pod["nodeSelector"][keys::NODE_POOL]).into(),
            taint_keys(&pod["tolerations"]),
        ]
    };
    table(["DEPLOYMENT", "PINNED TO", "TOLERATES"], &deployments.iter().map(row).collect::<Vec<_>>());
    Ok(())
}

pub(super) async fn come_and_go(cluster: &Cluster) -> Result<()> {
    did("create the pool quito");
    cluster.create(POOLS, &props::pool("quito", json!({}))).await?;
    let (deployment, time) = observe("a Deployment in quito", async || deployment_in(cluster, "quito").await).await?;
    let name = name_of(&deployment);
    saw_after(time, &format!("{name} appeared"));

    did("delete the pool quito");
    cluster.delete(&format!("{POOLS}/quito")).await?;
    let (_, time) = cluster.wait_for("its Deployment to go", &format!("{DEPLOYMENTS}/{name}"), Value::is_null).await?;
    saw_after(time, &format!("{name} is gone"));
    Ok(())
}

pub(super) async fn repair(cluster: &Cluster) -> Result<()> {
    did("delete the Deployment in lisbon");
    let (name, time) = knock_out(cluster, "lisbon").await?;
    saw_after(time, &format!("{name} is back"));
    Ok(())
}

/// Deletes a pool's Deployment and waits for the new one. Returns its name, and the time that it took.
pub(super) async fn knock_out(cluster: &Cluster, pool: &str) -> Result<(String, Duration)> {
    let old = deployment_in(cluster, pool).await?.with_context(|| format!("{pool} has no Deployment"))?;
    cluster.delete(&format!("{DEPLOYMENTS}/{}", name_of(&old))).await?;
    let is_new = |new: &Value| new["metadata"]["uid"] != old["metadata"]["uid"];
    let (new, time) =
        observe("the Deployment to come back", async || Ok(deployment_in(cluster, pool).await?.filter(is_new))).await?;
    Ok((name_of(&new).into(), time))
}

async fn deployment_in(cluster: &Cluster, pool: &str) -> Result<Option<Value>> {
    let all = cluster.list(&props::marked(DEPLOYMENTS)).await?;
    Ok(all.into_iter().find(|deployment| pool_of(deployment) == pool))
}

fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn pool_of(deployment: &Value) -> &str {
    text(&deployment["metadata"]["labels"][keys::POOL_NAME])
}

/// The keys of a list of taints or tolerations, without those that Kubernetes adds for a node that has no kubelet.
fn taint_keys(list: &Value) -> String {
    let keys = items(list).iter().map(|each| text(&each["key"]));
    let keys: Vec<_> = keys.filter(|key| !key.starts_with("node.kubernetes.io/")).collect();
    if keys.is_empty() { "-".into() } else { keys.join(",") }
}
