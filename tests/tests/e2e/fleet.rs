//! Two pools of one node each, and a daemon whose Pods answer with their pool and version.

use std::ops::Deref;

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use troupe_tests::kinds::{DAEMON, NODE, NODE_POOL};
use troupe_tests::{Cluster, eventually};

use crate::harness::{BUSYBOX, Release, Suite, fetch, is_ready, name, running_pods};

/// In the order of a rollout.
pub const POOLS: [&str; 2] = ["east", "west"];
pub const DAEMON_NAME: &str = "web";
pub const PORT: u16 = 8000;
const POOL_LABEL: &str = "apps.openyurt.io/pool-name";

pub struct Fleet {
    namespace: Cluster,
    /// Of each of [`POOLS`].
    pub nodes: [String; 2],
}

impl Deref for Fleet {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.namespace
    }
}

impl Fleet {
    /// The daemon serves the version `one`.
    pub async fn create(suite: &Suite, release: &Release<'_>) -> Self {
        let fleet = Self { namespace: suite.namespace("baseline").await, nodes: suite.two_nodes().await };
        for (pool, node) in POOLS.iter().zip(&fleet.nodes) {
            release.create(&fleet, NODE_POOL.object(pool, json!({ "spec": { "type": "Edge" } }))).await;
            let labels = json!({ "apps.openyurt.io/desired-nodepool": pool });
            fleet.patch(NODE, node, json!({ "metadata": { "labels": labels } })).await;
        }
        let labels = json!({ "app": DAEMON_NAME });
        let template = json!({ "metadata": { "labels": labels }, "spec": pod_spec(&serving("one")) });
        let deployment = json!({ "metadata": { "labels": labels }, "spec": { "replicas": 1, "template": template } });
        let spec = json!({
            "selector": { "matchLabels": labels },
            "nodepoolSelector": {},
            "workloadTemplate": { "deploymentTemplate": deployment },
        });
        release.create(&fleet, DAEMON.object(DAEMON_NAME, json!({ "spec": spec }))).await;
        fleet.wait_until_serving("one").await;
        fleet
    }

    /// Makes the daemon's Pods run this shell script.
    pub async fn run(&self, script: &str) {
        let path = "/spec/workloadTemplate/deploymentTemplate/spec/template/spec/containers/0/command/2";
        self.patch(DAEMON, DAEMON_NAME, json!([{ "op": "replace", "path": path, "value": script }])).await;
    }

    pub async fn roll_out(&self, version: &str) {
        self.run(&serving(version)).await;
        self.wait_until_serving(version).await;
    }

    /// Waits until the daemon is Ready, and each pool has one Pod, on its node, that answers with this version.
    pub async fn wait_until_serving(&self, version: &str) -> Vec<Value> {
        let is_current = |daemon: &Value| daemon["status"]["observedGeneration"] == daemon["metadata"]["generation"];
        self.wait_for(DAEMON, DAEMON_NAME, |daemon| is_current(daemon) && is_ready(daemon)).await;
        eventually(&format!("each pool to serve {version}"), async || {
            let pods = running_pods(self, POOLS.len()).await;
            for (pool, node) in POOLS.iter().zip(&self.nodes) {
                let pod = pods.iter().find(|pod| pool_of(pod) == *pool).context(*pool)?;
                ensure!(pod["spec"]["nodeName"] == **node, "{pod}");
                let answer = fetch(self, name(pod), PORT, "/").await?;
                ensure!(answer == format!("{version} in {pool}\n"), "{answer}");
            }
            Ok(pods)
        })
        .await
    }
}

pub fn pool_of(object: &Value) -> &Value {
    &object["metadata"]["labels"][POOL_LABEL]
}

/// The script of a web server.
pub fn serving(version: &str) -> String {
    format!("echo {version} in $POOL > /tmp/index.html && exec httpd -f -h /tmp -p {PORT}")
}

pub fn pod_spec(script: &str) -> Value {
    let pool = json!({ "fieldRef": { "fieldPath": format!("metadata.labels['{POOL_LABEL}']") } });
    json!({
        // As process 1, httpd ignores SIGTERM.
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": false,
        "containers": [{
            "name": "main",
            "image": BUSYBOX,
            "imagePullPolicy": "IfNotPresent",
            "command": ["sh", "-c", script],
            "env": [{ "name": "POOL", "valueFrom": pool }],
            "readinessProbe": { "httpGet": { "port": PORT }, "periodSeconds": 1, "timeoutSeconds": 5 },
        }],
    })
}
