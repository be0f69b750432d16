//! The step that makes a cluster and uses it.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use troupe_sandbox::Node;

use super::cluster::{Cluster, is_true, items, text};
use super::narrator::{did, saw, saw_after, say, table};
use super::props::{self, CONFIG_MAPS, SECRETS, SEEDS, SHOOT, SHOOTS};

pub(super) async fn create_and_use(garden: &Cluster) -> Result<()> {
    if let Some(reason) = Node::unsupported() {
        say(&format!("   Skipped: {reason}."));
        return Ok(());
    }
    // Deleting an earlier tour's Shoot needs a running manager. Its Seed is kept, since it may host other Shoots by
    // now.
    let (earlier, is_empty) = (props::marked(SHOOTS), |list: &Value| list["items"][0].is_null());
    garden.delete(&earlier).await?;
    garden.wait_for("the last tour's Shoot to go", &earlier, is_empty).await?;

    did(&format!("make this cluster a Seed, and create the Shoot {SHOOT}"));
    if garden.list(&props::marked(SEEDS)).await?.is_empty() {
        garden.create(SEEDS, &props::seed()).await?;
    }
    garden.create(SHOOTS, &props::shoot()).await?;
    let started = Instant::now();
    let shoot = follow(garden).await?;
    let time = started.elapsed();
    saw_after(time, "it is Ready, and its control plane runs on the local node");
    let home = text(&shoot["status"]["technicalID"]);
    let pods = garden.list(&format!("/api/v1/namespaces/{home}/pods")).await?;
    let row = |pod: &Value| {
        [&pod["metadata"]["name"], &pod["status"]["phase"], &pod["status"]["podIP"]].map(|cell| text(cell).into())
    };
    table(["POD", "PHASE", "ADDRESS"], &pods.iter().map(row).collect::<Vec<_>>());

    did(&format!("log in with the Secret {SHOOT}.kubeconfig, and create a ConfigMap"));
    let secret = garden.get(&format!("{SECRETS}/{SHOOT}.kubeconfig")).await?;
    let kubeconfig: ByteString = serde_json::from_value(secret["data"]["kubeconfig"].clone())?;
    let inside = Cluster::log_in(&String::from_utf8(kubeconfig.0)?).await?;
    let postcard = json!({"metadata": {"generateName": "postcard-"}});
    let postcard = inside.create(CONFIG_MAPS, &postcard).await?;
    let name = text(&postcard["metadata"]["name"]);
    let path = format!("{CONFIG_MAPS}/{name}");
    ensure!(!inside.get(&path).await?.is_null(), "the Shoot lost {name}");
    ensure!(garden.get(&path).await?.is_null(), "{name} is in the Seed");
    let version = inside.get("/version").await?;
    let addresses = items(&shoot["status"]["advertisedAddresses"]);
    saw(&format!(
        "Kubernetes {} at {} has {name}, and the Seed has not",
        text(&version["gitVersion"]),
        addresses.first().map_or("", |address| text(&address["url"])),
    ));
    Ok(())
}

/// Waits until the Shoot is ready. The time limit starts anew whenever it gets further.
async fn follow(garden: &Cluster) -> Result<Value> {
    let path = format!("{SHOOTS}/{SHOOT}");
    let progress = |shoot: &Value| shoot["status"]["lastOperation"]["progress"].as_u64();
    let mut shoot = Value::Null;
    while !is_true(&shoot, "Ready") {
        let is_further = |now: &Value| progress(now) > progress(&shoot) || is_true(now, "Ready");
        let further = garden.wait_for("the Shoot", &path, is_further).await;
        let operation = &shoot["status"]["lastOperation"];
        shoot = further.with_context(|| format!("its last operation was {operation}"))?.0;
    }
    Ok(shoot)
}
