//! Stands in for the kubelets of all nodes but the local one, and places the Pods of daemons and sets on them.
//!
//! The nodes keep the taint `node.kubernetes.io/not-ready`, so that kube-scheduler gives them no Pod of a Shoot.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::cluster::{Cluster, is_true, items, text};
use super::props::NODES;
use crate::api::keys;

/// The tag of an image that cannot be pulled.
pub(super) const MISSING: &str = "missing";
/// With `true`, this label of a node stops its kubelet.
pub(super) const OFFLINE: &str = "demo.troupe.dev/offline";
const PERIOD: Duration = Duration::from_millis(250);

pub(super) async fn simulate(cluster: Cluster) {
    loop {
        // What fails is tried again in the next round.
        let _ = round(&cluster).await;
        tokio::time::sleep(PERIOD).await;
    }
}

async fn round(cluster: &Cluster) -> Result<()> {
    let nodes = cluster.list(&format!("{NODES}?fieldSelector=metadata.name!=local")).await?;
    for node in nodes.iter().filter(|node| is_true(node, "Ready") != is_online(node)) {
        let ready = condition("Ready", is_online(node));
        cluster
            .patch(&format!("{NODES}/{}/status", name_of(node)), &json!({"status": {"conditions": [ready]}}))
            .await?;
    }
    for pod in cluster.list(&format!("/api/v1/pods?labelSelector={}", keys::POOL_NAME)).await? {
        // One Pod's trouble must not hold up the others.
        let _ = tend(cluster, &pod, &nodes).await;
    }
    Ok(())
}

async fn tend(cluster: &Cluster, pod: &Value, nodes: &[Value]) -> Result<()> {
    let path = format!("/api/v1/namespaces/{}/pods/{}", text(&pod["metadata"]["namespace"]), name_of(pod));
    let fits = |node: &&Value| match pod["spec"]["nodeName"].as_str() {
        Some(name) => name_of(node) == name,
        None => {
            let mut wanted = pod["spec"]["nodeSelector"].as_object().into_iter().flatten();
            is_online(node) && wanted.all(|(key, value)| node["metadata"]["labels"][key] == *value)
        }
    };
    let Some(node) = nodes.iter().find(fits) else { return Ok(()) };
    if pod["metadata"]["deletionTimestamp"].is_string() && is_online(node) {
        return cluster.finish_deleting(&path, &pod["metadata"]["uid"]).await;
    }
    if pod["spec"]["nodeName"].is_null() {
        let binding = json!({"metadata": {"name": name_of(pod)}, "target": {"name": name_of(node)}});
        cluster.create(&format!("{path}/binding"), &binding).await?;
    }
    let containers = items(&pod["spec"]["containers"]);
    let runs = containers.iter().all(can_be_pulled);
    let is_ready = runs && is_online(node);
    if is_true(pod, "Ready") != is_ready
        || !is_true(pod, "PodScheduled")
        || pod["status"]["containerStatuses"].is_null()
    {
        let status = json!({
            "phase": if runs { "Running" } else { "Pending" },
            "conditions": [condition("PodScheduled", true), condition("Ready", is_ready)],
            "containerStatuses": Vec::from_iter(containers.iter().map(container_status)),
        });
        cluster.patch(&format!("{path}/status"), &json!({"status": status})).await?;
    }
    Ok(())
}

fn container_status(container: &Value) -> Value {
    let state = match can_be_pulled(container) {
        true => json!({"running": {}}),
        false => json!({"waiting": {"reason": "ErrImagePull", "message": "not found"}}),
    };
    json!({"name": container["name"], "image": container["image"], "ready": can_be_pulled(container), "state": state})
}

fn condition(type_: &str, holds: bool) -> Value {
    let (status, now) = (if holds { "True" } else { "False" }, format!("{:.0}", Timestamp::now()));
    json!({"type": type_, "status": status, "reason": "Simulated", "lastTransitionTime": now})
}

fn can_be_pulled(container: &Value) -> bool {
    text(&container["image"]).rsplit_once(':').is_none_or(|(_, tag)| tag != MISSING)
}

fn is_online(node: &Value) -> bool {
    node["metadata"]["labels"][OFFLINE] != "true"
}

fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}
