//! The Node object and its heartbeat.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{from_value, json};
use tokio::time::sleep;

use super::site::{RETRY, Site, now, refusal};

const HEARTBEAT: Duration = Duration::from_secs(10);
const NOT_READY: &str = "node.kubernetes.io/not-ready";

/// Afterwards the scheduler may use the node.
pub(super) async fn register(site: &Site) -> Result<()> {
    loop {
        match beat(site).await {
            // Controllers write to a new Node too.
            Err(error) if error.downcast_ref().and_then(refusal) == Some(409) => {}
            outcome => return outcome.context("it cannot register"),
        }
    }
}

pub(super) async fn keep_alive(site: &Site) {
    loop {
        sleep(HEARTBEAT).await;
        while let Err(error) = beat(site).await {
            site.journal.failed("send a heartbeat", error);
            sleep(RETRY * 4).await;
        }
    }
}

/// Renews the Lease, and writes to the Node only if it is missing or not shown as ready.
async fn beat(site: &Site) -> Result<()> {
    let nodes = Api::<Node>::all(site.kubelet.clone());
    let mut node = match nodes.get_opt(&site.name).await? {
        Some(node) => node,
        None => nodes.create(&Default::default(), &describe(site)?).await?,
    };
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    if !conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True") {
        let patch = Patch::Merge(json!({ "status": describe(site)?.status }));
        node = nodes.patch_status(&site.name, &Default::default(), &patch).await?;
    }
    renew_lease(site, &node).await?;

    // Admission taints a new Node, and a sandbox runs no controller that would lift the taint.
    let mut taints = node.spec.and_then(|spec| spec.taints).unwrap_or_default();
    if taints.extract_if(.., |taint| taint.key == NOT_READY).count() > 0 {
        let patch = Patch::Merge(json!({
            "metadata": { "resourceVersion": node.metadata.resource_version },
            "spec": { "taints": taints },
        }));
        let nodes = Api::<Node>::all(site.admin.clone());
        nodes.patch(&site.name, &Default::default(), &patch).await?;
    }
    Ok(())
}

async fn renew_lease(site: &Site, node: &Node) -> Result<()> {
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {
            "name": site.name,
            "ownerReferences": [{ "apiVersion": "v1", "kind": "Node", "name": site.name, "uid": node.uid() }],
        },
        "spec": {
            "holderIdentity": site.name,
            "leaseDurationSeconds": 4 * HEARTBEAT.as_secs(),
            "renewTime": MicroTime(now().0),
        },
    });
    let leases = Api::<Lease>::namespaced(site.kubelet.clone(), "kube-node-lease");
    let params = PatchParams::apply("local-node").force();
    leases.patch(&site.name, &params, &Patch::Apply(lease)).await?;
    Ok(())
}

fn describe(site: &Site) -> Result<Node> {
    // Requests are not enforced, so they should keep no Pod away.
    let capacity = json!({ "pods": "110", "cpu": "256", "memory": "1Ti", "ephemeral-storage": "1Ti" });
    Ok(from_value(json!({
        "metadata": {
            "name": site.name,
            "labels": {
                "kubernetes.io/hostname": site.name,
                "kubernetes.io/os": "linux",
                "kubernetes.io/arch": "amd64",
            },
        },
        "status": {
            "capacity": capacity,
            "allocatable": capacity,
            "addresses": [{ "type": "InternalIP", "address": site.address() }],
            "conditions": [{
                "type": "Ready",
                "status": "True",
                "reason": "LocalNodeReady",
                "message": "runs the control plane's programs as local processes",
                "lastHeartbeatTime": now(),
                "lastTransitionTime": now(),
            }],
        },
    }))?)
}
