//! The steps that release a new image, with `troupe rollout` as a user runs it.

use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::cluster::{items, text};
use super::kubelets::MISSING;
use super::narrator::{did, saw, saw_after, say};
use super::props::{self, DAEMON, DAEMONS, POLICIES, POOLS};
use super::replica::isolate;
use super::stage::Stage;
use crate::api::keys;

const POLICY: &str = "careful";
const GOOD: &str = "nginx:1.28";
const PATIENCE: &str = "--timeout=90s";

pub(super) async fn canary(stage: &Stage) -> Result<()> {
    let cluster = &stage.cluster;
    did("give the daemon a RolloutPolicy: osaka is the canary, and the rest wait for a promotion");
    cluster.patch(&format!("{POOLS}/osaka"), &json!({"metadata": {"labels": {"ring": "canary"}}})).await?;
    let wave =
        json!({"name": "canary", "nodepoolSelector": {"matchLabels": {"ring": "canary"}}, "promotion": "Manual"});
    let policy = json!({
        "apiVersion": "core.troupe.dev/v1alpha1",
        "kind": "RolloutPolicy",
        "metadata": props::metadata(POLICY),
        "spec": {"waves": [wave]},
    });
    cluster.create(POLICIES, &policy).await?;
    cluster.patch(&daemon(), &json!({"metadata": {"annotations": {keys::ROLLOUT_POLICY: POLICY}}})).await?;
    cluster.wait_for("the daemon to be rolled out", &daemon(), |it| reason(it) == "Complete").await?;

    set_image(stage, GOOD).await?;
    let (_, time) = cluster.wait_for("the canary", &daemon(), |it| reason(it) == "AwaitingPromotion").await?;
    saw_after(time, "the canary runs it, and lisbon waits");
    show_status(stage).await?;
    did(&format!("troupe rollout promote {DAEMON}"));
    rollout(stage, &["promote", DAEMON]).await?;
    wait_until_all_run_the_good_image(stage).await
}

pub(super) async fn bad_image(stage: &Stage) -> Result<()> {
    set_image(stage, &format!("nginx:{MISSING}")).await?;
    let has_cause = |daemon: &Value| daemon["status"]["troubledPools"][0]["reason"] == "CannotPull";
    let (_, time) = stage.cluster.wait_for("the canary's cause", &daemon(), has_cause).await?;
    saw_after(time, "the daemon says why the canary does not come up, and the old pods serve meanwhile");
    show_status(stage).await?;
    did(&format!("troupe rollout undo {DAEMON}"));
    rollout(stage, &["undo", DAEMON]).await?;
    wait_until_all_run_the_good_image(stage).await
}

async fn wait_until_all_run_the_good_image(stage: &Stage) -> Result<()> {
    rollout(stage, &["status", DAEMON, PATIENCE]).await?;
    let status: Value = serde_json::from_str(&rollout(stage, &["status", DAEMON, "-ojson"]).await?)?;
    ensure!(items(&status["pools"]).iter().all(|pool| pool["images"][0] == GOOD), "a pool has another image: {status}");
    saw(&format!("every pool runs {GOOD}"));
    Ok(())
}

async fn set_image(stage: &Stage, image: &str) -> Result<()> {
    did(&format!("set the image to {image}"));
    let pod = json!({"containers": [{"name": "web", "image": image}]});
    let template = json!({"deploymentTemplate": {"spec": {"template": {"spec": pod}}}});
    stage.cluster.patch(&daemon(), &json!({"spec": {"workloadTemplate": template}})).await.map(drop)
}

async fn show_status(stage: &Stage) -> Result<()> {
    did(&format!("troupe rollout status {DAEMON}"));
    let status = rollout(stage, &["status", DAEMON]).await?;
    // The last line only sums the table up.
    status.lines().take(status.lines().count().saturating_sub(1)).for_each(|line| say(&format!("       {line}")));
    Ok(())
}

/// What the command prints.
async fn rollout(stage: &Stage, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new(std::env::current_exe()?);
    isolate(command.arg("rollout").args(arguments).arg("--kubeconfig").arg(stage.kubeconfig()));
    let output = tokio::process::Command::from(command).kill_on_drop(true).output().await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

fn daemon() -> String {
    format!("{DAEMONS}/{DAEMON}")
}

/// The reason of the `RolledOut` condition.
fn reason(daemon: &Value) -> &str {
    let rolled_out = items(&daemon["status"]["conditions"]).iter().find(|it| it["type"] == "RolledOut");
    rolled_out.map_or("", |condition| text(&condition["reason"]))
}
