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

use super::api::{RETRY, now, status_code};
use super::context::NodeContext;

const HEARTBEAT: Duration = Duration::from_secs(10);
const NOT_READY: &str = "node.kubernetes.io/not-ready";

/// Afterwards the scheduler may use the node.
pub(super) async fn register(cx: &NodeContext) -> Result<()> {
    loop {
        match heartbeat(cx).await {
            // Controllers write to a new Node too.
            Err(error) if error.downcast_ref().and_then(status_code) == Some(409) => {}
            outcome => return outcome.context("it cannot register"),
        }
    }
}

pub(super) async fn keep_alive(cx: &NodeContext) {
    loop {
        sleep(HEARTBEAT).await;
        while let Err(error) = heartbeat(cx).await {
            cx.log.failed("send a heartbeat", error);
            sleep(RETRY * 4).await;
        }
    }
}

/// Renews the Lease, and writes to the Node only if it is missing or not shown as ready.
async fn heartbeat(cx: &NodeContext) -> Result<()> {
    let nodes = Api::<Node>::all(cx.kubelet.clone());
    let mut node = match nodes.get_opt(&cx.name).await? {
        Some(node) => node,
        None => nodes.create(&Default::default(), &describe(cx)?).await?,
    };
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    if !conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True") {
        let patch = Patch::Merge(json!({ "status": describe(cx)?.status }));
        node = nodes.patch_status(&cx.name, &Default::default(), &patch).await?;
    }
    renew_lease(cx, &node).await?;

    // Admission taints a new Node, and a sandbox runs no controller that would lift the taint.
    let mut taints = node.spec.and_then(|spec| spec.taints).unwrap_or_default();
    if taints.extract_if(.., |taint| taint.key == NOT_READY).count() > 0 {
        let patch = Patch::Merge(json!({
            "metadata": { "resourceVersion": node.metadata.resource_version },
            "spec": { "taints": taints },
        }));
        let nodes = Api::<Node>::all(cx.admin.clone());
        nodes.patch(&cx.name, &Default::default(), &patch).await?;
    }
    Ok(())
}

async fn renew_lease(cx: &NodeContext, node: &Node) -> Result<()> {
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {
            "name": cx.name,
            "ownerReferences": [{ "apiVersion": "v1", "kind": "Node", "name": cx.name, "uid": node.uid() }],
        },
        "spec": {
            "holderIdentity": cx.name,
            "leaseDurationSeconds": 4 * HEARTBEAT.as_secs(),
            "renewTime": MicroTime(now().0),
        },
    });
    let leases = Api::<Lease>::namespaced(cx.kubelet.clone(), "kube-node-lease");
    let params = PatchParams::apply("local-node").force();
    leases.patch(&cx.name, &params, &Patch::Apply(lease)).await?;
    Ok(())
}

fn describe(cx: &NodeContext) -> Result<Node> {
    // Requests are not enforced, so they should keep no Pod away.
    let capacity = json!({ "pods": "110", "cpu": "256", "memory": "1Ti", "ephemeral-storage": "1Ti" });
    Ok(from_value(json!({
        "metadata": {
            "name": cx.name,
            "labels": {
                "kubernetes.io/hostname": cx.name,
                "kubernetes.io/os": "linux",
                "kubernetes.io/arch": "amd64",
            },
        },
        "status": {
            "capacity": capacity,
            "allocatable": capacity,
            "addresses": [{ "type": "InternalIP", "address": cx.address() }],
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
