//! The `nodepool` controller.

mod attributes;
mod faults;
mod membership;
mod takeover;

use std::ops::Deref;
use std::process::Command;

use http::Method;
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard};
use troupe_manager::api::keys;
use troupe_tests::kinds::{EVENT, NODE, NODE_POOL};
use troupe_tests::{Cluster, Manager, Sandbox, binary};

/// A cluster with Troupe's CRDs and no pool or node. Those have no namespace, so its tests take turns.
pub(crate) struct Site {
    cluster: Cluster,
    _turn: MutexGuard<'static, ()>,
}

impl Site {
    pub(crate) async fn enter() -> Self {
        static TURN: Mutex<()> = Mutex::const_new(());
        let turn = TURN.lock().await;
        let cluster = Cluster::shared_as("pools", Sandbox::builder()).await;
        let install = async {
            let crds = Command::new(binary("troupe")).env_clear().arg("crds").output();
            cluster.apply_all(str::from_utf8(&crds.unwrap().stdout).unwrap()).await;
        };
        cluster.prepare(install).await;
        clear(&cluster).await;
        Self { cluster, _turn: turn }
    }

    async fn start(&self) -> Manager {
        self.manager().controllers("nodepool").ready().await
    }
}

impl Deref for Site {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

async fn clear(cluster: &Cluster) {
    for kind in [NODE, NODE_POOL] {
        cluster.try_request(Method::DELETE, &cluster.path(kind).await, None).await.unwrap();
    }
}

/// A pool that gives a label, an annotation and a taint, each with its name as the value.
pub(crate) fn pool(name: &str) -> Value {
    let taint = json!({"key": "site", "value": name, "effect": "NoSchedule"});
    NODE_POOL
        .object(name, json!({"spec": {"labels": {"site": name}, "annotations": {"site": name}, "taints": [taint]}}))
}

pub(crate) fn node(name: &str, pool: &str) -> Value {
    NODE.object(name, labels(json!({keys::NODE_POOL: pool})))
}

fn labels(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

/// The values that a node has where [`pool`] puts its name.
fn site_of(node: &Value) -> [&Value; 3] {
    let mut taints = node["spec"]["taints"].as_array().into_iter().flatten();
    let taint = taints.find(|taint| taint["key"] == "site");
    let metadata = &node["metadata"];
    [&metadata["labels"]["site"], &metadata["annotations"]["site"], taint.map_or(&Value::Null, |taint| &taint["value"])]
}

pub(crate) fn carries(pool: &str) -> impl Fn(&Value) -> bool {
    move |node| site_of(node).iter().all(|&value| value == pool)
}

fn is_bare(node: &Value) -> bool {
    site_of(node).iter().all(|value| value.is_null()) && node["metadata"]["annotations"].is_null()
}

fn has_nodes(names: &[&str]) -> impl Fn(&Value) -> bool {
    move |pool| {
        let nodes = pool["status"]["nodes"].as_array().map_or(&[][..], Vec::as_slice);
        pool["status"].is_object() && nodes == names
    }
}

fn heartbeat(ready: &str, second: usize) -> Value {
    json!({"conditions": [{"type": "Ready", "status": ready, "lastHeartbeatTime": format!("2030-01-01T00:00:{second:02}Z")}]})
}

async fn warning(cluster: &Cluster, reason: &str, about: &str) -> Value {
    let wanted = |event: &Value| event["reason"] == reason && event["involvedObject"]["name"] == about;
    let cluster = cluster.in_namespace("default");
    let events = cluster.wait_for_list(EVENT, |events| events.iter().any(wanted)).await;
    events.into_iter().find(wanted).unwrap()
}
