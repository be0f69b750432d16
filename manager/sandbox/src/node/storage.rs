//! Provisions a folder for each claim, and removes it when the claim has gone.

use std::path::PathBuf;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::StorageClass;
use kube::{Api, Resource, ResourceExt};
use serde_json::{from_value, json};
use tokio::time::sleep;

use super::api::{RETRY, status_code};
use super::context::NodeContext;
use super::reflector::Reflector;
use crate::host::folder::create_private;

const PROVISIONER: &str = "troupe.dev/local-node";
/// kube-controller-manager puts this on a claim that waits for a volume.
const WANTED_FROM: &str = "volume.kubernetes.io/storage-provisioner";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
/// The node that has a volume's folder.
const HOLDER: &str = "troupe.dev/local-node";

pub(super) async fn offer_class(node: &NodeContext) -> Result<()> {
    let class: StorageClass = from_value(json!({
        "metadata": {
            "name": "standard",
            "annotations": { "storageclass.kubernetes.io/is-default-class": "true" },
        },
        "provisioner": PROVISIONER,
    }))?;
    let created = Api::all(node.admin.clone()).create(&Default::default(), &class).await;
    unless(409, created).context("it cannot create its storage class")
}

pub(super) async fn run(node: &NodeContext) {
    let mut claims = Reflector::<PersistentVolumeClaim>::start(Api::all(node.admin.clone()), "", &node.log);
    let mut volumes = Reflector::<PersistentVolume>::start(Api::all(node.admin.clone()), "", &node.log);
    loop {
        let mut outcomes = Vec::new();
        for claim in claims.list().iter().filter(|claim| awaits_volume(claim)) {
            outcomes.push(provision(node, claim).await);
        }
        for volume in volumes.list().iter().filter(|volume| is_released(node, volume)) {
            outcomes.push(reclaim(node, volume).await);
        }
        let outcome: Result<()> = outcomes.into_iter().collect();
        if let Err(error) = &outcome {
            node.log.failed("provision or reclaim a volume", error);
        }
        tokio::select! {
            () = claims.changed() => {}
            () = volumes.changed() => {}
            () = sleep(RETRY), if outcome.is_err() => {}
        }
    }
}

/// The folder of a claim's volume.
pub(super) async fn folder_of(node: &NodeContext, namespace: &str, claim: &str) -> Result<PathBuf> {
    let claims = Api::<PersistentVolumeClaim>::namespaced(node.kubelet.clone(), namespace);
    let name = claims.get(claim).await?.spec.and_then(|spec| spec.volume_name);
    let name = name.with_context(|| format!("the claim {claim:?} has no volume yet"))?;
    let volume = Api::<PersistentVolume>::all(node.kubelet.clone()).get(&name).await?;
    ensure!(is_annotated(&volume, HOLDER, &node.name), "the volume {name:?} is not this node's");
    Ok(node.layout.volumes.join(name))
}

fn awaits_volume(claim: &PersistentVolumeClaim) -> bool {
    is_annotated(claim, WANTED_FROM, PROVISIONER)
        && claim.metadata.deletion_timestamp.is_none()
        && claim.spec.as_ref().is_some_and(|spec| spec.volume_name.is_none())
}

fn is_released(node: &NodeContext, volume: &PersistentVolume) -> bool {
    let phase = volume.status.as_ref().and_then(|status| status.phase.as_deref());
    let policy = volume.spec.as_ref().and_then(|spec| spec.persistent_volume_reclaim_policy.as_deref());
    is_annotated(volume, HOLDER, &node.name) && phase == Some("Released") && policy == Some("Delete")
}

fn is_annotated(object: &impl Resource, key: &str, value: &str) -> bool {
    object.annotations().get(key).is_some_and(|found| found == value)
}

/// The name follows from the claim, so of several nodes only one succeeds.
async fn provision(node: &NodeContext, claim: &PersistentVolumeClaim) -> Result<()> {
    let name = format!("pvc-{}", claim.uid().unwrap_or_default());
    let spec = claim.spec.clone().unwrap_or_default();
    let folder = node.layout.volumes.join(&name);
    let here = json!({ "key": "kubernetes.io/hostname", "operator": "In", "values": [node.name] });
    let volume: PersistentVolume = from_value(json!({
        "metadata": { "name": name, "annotations": { PROVISIONED_BY: PROVISIONER, HOLDER: node.name } },
        "spec": {
            "claimRef": claim.object_ref(&()),
            "storageClassName": spec.storage_class_name,
            "accessModes": spec.access_modes,
            "capacity": spec.resources.and_then(|resources| resources.requests),
            "persistentVolumeReclaimPolicy": "Delete",
            "local": { "path": folder.to_string_lossy() },
            "nodeAffinity": { "required": { "nodeSelectorTerms": [{ "matchExpressions": [here] }] } },
        },
    }))?;
    let created = Api::all(node.admin.clone()).create(&Default::default(), &volume).await;
    if created.is_ok() {
        create_private(&folder)?;
    }
    Ok(unless(409, created)?)
}

async fn reclaim(node: &NodeContext, volume: &PersistentVolume) -> Result<()> {
    let name = volume.name_any();
    match fs::remove_dir_all(node.layout.volumes.join(&name)) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
        _ => {}
    }
    let volumes = Api::<PersistentVolume>::all(node.admin.clone());
    Ok(unless(404, volumes.delete(&name, &Default::default()).await)?)
}

/// Takes a refusal with this code for success.
fn unless<T>(code: u16, answer: kube::Result<T>) -> kube::Result<()> {
    match answer {
        Err(error) if status_code(&error) != Some(code) => Err(error),
        _ => Ok(()),
    }
}
