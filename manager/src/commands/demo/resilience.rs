//! The steps that break something.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use troupe_actors::Controller;

use super::cluster::{Cluster, text};
use super::fleet::knock_out;
use super::narrator::{did, duration, saw, saw_after};
use super::props::{self, CONFIG_MAPS};
use super::stage::Stage;
use super::stunt::{STUNTS, Stunts, TRAPDOOR};

pub(super) async fn crash(stage: &mut Stage) -> Result<()> {
    let leader = stage.leader().await?;
    let (cluster, leader) = (&stage.cluster, &mut stage.replicas[leader]);
    cluster.create(CONFIG_MAPS, &json!({"metadata": props::metadata(TRAPDOOR)})).await?;

    did("give the demo's own controller an object that makes its reconcile panic, and a sound one");
    cluster.create(STUNTS, &stunt("fumble", true)).await?;
    let (panic, _) = leader.wait_for_log("reconcile panicked").await?;
    perform(cluster, "bow").await?;
    ensure!(leader.logged("actor crashed")?.is_empty(), "a panic in reconcile crashed an actor");
    saw(&format!("only {} failed: the other was reconciled after it", text(&panic["key"])));
    cluster.delete(&format!("{STUNTS}/fumble")).await?;

    did("make it panic outside reconcile, and delete the Deployment in osaka meanwhile");
    cluster.patch(&format!("{CONFIG_MAPS}/{TRAPDOOR}"), &json!({"data": {"open": "true"}})).await?;
    let (crash, _) = leader.wait_for_log("actor crashed").await?;
    let actor = text(&crash["actor"]);
    ensure!(actor.contains(Stunts::NAME), "the actor {actor} crashed");
    saw(&format!("the actor {actor} crashed: {}", text(&crash["cause"])));
    let (name, time) = knock_out(cluster, "osaka").await?;
    saw_after(time, &format!("yurtappdaemon worked on, and {name} is back"));
    leader.wait_for_log("actor restarted").await?;
    perform(cluster, "encore").await?;
    ensure!(leader.logged("actor crashed")?.len() == 1, "more than one actor crashed");
    saw(&format!("the supervisor restarted {actor}, which reconciles again in the same process"));
    Ok(())
}

pub(super) async fn hand_over(stage: &mut Stage) -> Result<()> {
    let old = stage.leader().await?;
    let [leader, standby] = stage.replicas.get_disjoint_mut([old, 1 - old]).context("two replicas are needed")?;
    standby.wait_for_log("standing by").await?;

    did(&format!("send SIGTERM to the leader, {leader}"));
    let signalled = Instant::now();
    leader.terminate()?;
    // A new leader finds its predecessor's process id in the stunt, so it has something to write at once.
    let signed = |stunt: &Value| stunt["status"]["performedBy"] == standby.id();
    stage.cluster.wait_for("the standby's first write", &format!("{STUNTS}/bow"), signed).await?;
    let gap = signalled.elapsed();
    saw(&format!("{standby} took over, and had written {} after the signal", duration(gap)));

    let status = leader.wait_for_exit().await?;
    ensure!(status.success(), "{leader} ended with {status}");
    leader.restart()?;
    leader.wait_for_log("standing by").await?;
    saw(&format!("{leader} exited cleanly, was started again, and stands by"));
    Ok(())
}

pub(super) fn stunt(name: &str, panics: bool) -> Value {
    json!({"apiVersion": "demo.troupe.dev/v1", "kind": "Stunt", "metadata": {"name": name}, "spec": {"panics": panics}})
}

async fn perform(cluster: &Cluster, name: &str) -> Result<()> {
    cluster.create(STUNTS, &stunt(name, false)).await?;
    let is_performed = |stunt: &Value| stunt["status"]["performedBy"].is_number();
    cluster.wait_for("a stunt to be reconciled", &format!("{STUNTS}/{name}"), is_performed).await.map(drop)
}
