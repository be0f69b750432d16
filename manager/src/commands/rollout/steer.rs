//! The commands that change the daemon or set. Each returns what to say after its name.

use anyhow::{Result, anyhow, bail};
use kube::api::Patch;
use serde_json::{Value, json};

use super::target::Target;
use crate::api::keys;
use crate::commands::cluster::code_of;
use crate::commands::terminal::{self, counted};
use crate::fleet::Offline;

const ATTEMPTS: usize = 10;

pub(super) async fn undo(target: &Target<'_>, number: Option<i64>) -> Result<String> {
    let snapshot = target.read_without_pools().await?;
    let (number, patch) = snapshot.fleet()?.undo(number).map_err(anyhow::Error::msg)?;
    let Some(patch) = patch else { return Ok(format!("skipped rollback (it is at revision {number} already)")) };
    target.patch(&Patch::Json(serde_json::from_value(patch)?)).await?;
    if is_paused(&snapshot.owner) {
        terminal::warn("the rollout is paused, so no pool goes back until it is resumed");
    }
    Ok(format!("rolled back to revision {number}"))
}

pub(super) async fn pause(target: &Target<'_>, pauses: bool) -> Result<String> {
    if is_paused(&target.owner().await?) == pauses {
        bail!(if pauses { "it is already paused" } else { "its rollout is not paused" });
    }
    let patch = json!({"metadata": {"annotations": {keys::ROLLOUT_PAUSED: pauses.then_some("true")}}});
    target.patch(&Patch::Merge(patch)).await?;
    Ok(if pauses { "paused" } else { "resumed" }.into())
}

pub(super) async fn promote(target: &Target<'_>) -> Result<String> {
    let order =
        |fleet: &Offline| fleet.promotion().map(|(wave, value)| (format!("promoted past the wave {wave}"), value));
    annotate(target, keys::PROMOTED, order).await
}

pub(super) async fn skip(target: &Target<'_>, pool: &str) -> Result<String> {
    annotate(target, keys::SKIPPED, |fleet| Ok((format!("skips {pool} in this release"), fleet.skipping(pool)?))).await
}

pub(super) async fn approve(target: &Target<'_>) -> Result<String> {
    let order = |fleet: &Offline| {
        let (pools, token) = fleet.approval()?;
        Ok((format!("may delete the workloads of {}: {}", counted(pools.len(), "pool"), pools.join(", ")), token))
    };
    annotate(target, keys::APPROVED_DELETIONS, order).await
}

/// `order` gives what to say, and the annotation's value.
async fn annotate(
    target: &Target<'_>,
    key: &str,
    order: impl Fn(&Offline) -> Result<(String, String), String>,
) -> Result<String> {
    let snapshot = target.read().await?;
    let (said, value) = order(&snapshot.fleet()?).map_err(anyhow::Error::msg)?;
    let inputs = |owner: &Value| ["uid", "generation", "annotations"].map(|field| owner["metadata"][field].clone());
    // Retry on conflict, since the controller's status writes also change the resource version.
    for _ in 0..ATTEMPTS {
        let owner = target.owner().await?;
        if inputs(&owner) != inputs(&snapshot.owner) {
            break;
        }
        let metadata = json!({"resourceVersion": owner["metadata"]["resourceVersion"], "annotations": {key: value}});
        match target.patch(&Patch::Merge(json!({"metadata": metadata}))).await {
            Err(error) if code_of(&error) == Some(409) => {}
            result => return result.map(|()| said),
        }
    }
    Err(anyhow!("it was modified while this command ran; check its status, and then run the command again"))
}

fn is_paused(owner: &Value) -> bool {
    owner["metadata"]["annotations"][keys::ROLLOUT_PAUSED] == "true"
}
