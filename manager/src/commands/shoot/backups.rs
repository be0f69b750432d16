//! `troupe shoot backups` and `troupe shoot restore`. They use only the Shoot object, and need no access to the bucket.

use anyhow::{Context, Result, bail, ensure};
use clap::Arg;
use kube::ResourceExt;
use kube::api::{ApiResource, Patch};
use serde_json::json;

use crate::api::extended::{OPERATION, RESTORE};
use crate::api::{ExtendedShoot, Shoot};
use crate::backup::{LATEST, time_of};
use crate::commands::cluster::Cluster;
use crate::commands::terminal;

pub(super) fn flag() -> Arg {
    Arg::new("backup")
        .long("backup")
        .value_name("NAME")
        .required(true)
        .help("A name from `troupe shoot backups`, or latest")
}

pub(super) fn list(shoot: &ExtendedShoot) -> Result<Vec<String>> {
    let row = |name: &String| [name.clone(), time_of(name).map(|time| time.to_string()).unwrap_or_default()];
    Ok(terminal::table(["NAME", "TAKEN"], &Vec::from_iter(available(shoot)?.iter().map(row))))
}

pub(super) async fn restore(garden: &Cluster, shoot: &ExtendedShoot, wanted: &str) -> Result<String> {
    let (name, namespace) = (shoot.name_any(), shoot.namespace().unwrap_or_default());
    if let Some(waiting) = shoot.annotations().get(OPERATION) {
        bail!("the Shoot still has the annotation {OPERATION}={waiting}. Is it paused, or is the manager down?");
    }
    ensure!(shoot.status_extensions.move_.is_none(), "the Shoot is moving to another Seed");
    shoot.check_restorable().map_err(anyhow::Error::msg)?;
    let backup = available(shoot)?.iter().rfind(|backup| wanted == LATEST || *backup == wanted);
    let backup =
        backup.with_context(|| format!("there is no backup {wanted:?}. `troupe shoot backups {name}` lists them"))?;
    let annotations = json!({ OPERATION: format!("{RESTORE}{backup}") });
    let patch = json!({"metadata": {"uid": shoot.uid(), "annotations": annotations}});
    garden.patch(&ApiResource::erase::<Shoot>(&()), &namespace, &name, &Patch::Merge(patch)).await?;
    Ok(format!("The Shoot {name} is being restored from {backup}. `troupe shoot describe {name}` shows how far it is."))
}

fn available(shoot: &ExtendedShoot) -> Result<&[String]> {
    let names = &shoot.status_extensions.backup.available;
    ensure!(
        !names.is_empty(),
        "the Shoot has no backup. Its Seed needs spec.backup, and its condition BackupReady says more"
    );
    Ok(names)
}
