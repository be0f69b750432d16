//! The objects that the tour creates, and where they are.

use anyhow::Result;
use serde_json::{Value, json};

use super::cluster::Cluster;
use super::stunt::STUNTS;
use crate::api::keys;

/// On everything that the tour creates, so that the next tour in the same folder removes that and nothing else.
pub(super) const MARK: &str = "demo.troupe.dev/tour";

pub(super) const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
pub(super) const NODES: &str = "/api/v1/nodes";
pub(super) const POOLS: &str = "/apis/apps.openyurt.io/v1beta1/nodepools";
pub(super) const DAEMONS: &str = "/apis/apps.openyurt.io/v1alpha1/namespaces/default/yurtappdaemons";
pub(super) const POLICIES: &str = "/apis/core.troupe.dev/v1alpha1/namespaces/default/rolloutpolicies";
pub(super) const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
pub(super) const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";
pub(super) const SECRETS: &str = "/api/v1/namespaces/default/secrets";
pub(super) const SEEDS: &str = "/apis/core.troupe.dev/v1alpha1/seeds";
pub(super) const SHOOTS: &str = "/apis/core.troupe.dev/v1alpha1/namespaces/default/shoots";
const REVISIONS: &str = "/apis/apps/v1/namespaces/default/controllerrevisions";

pub(super) const DAEMON: &str = "hello";
pub(super) const SEED: &str = "tour";
pub(super) const SHOOT: &str = "sapling";

pub(super) fn marked(collection: &str) -> String {
    format!("{collection}?labelSelector={MARK}")
}

pub(super) fn metadata(name: &str) -> Value {
    json!({"name": name, "labels": {MARK: ""}})
}

/// Removes what an earlier tour left.
pub(super) async fn clear(cluster: &Cluster) -> Result<()> {
    // Deleting CRDs as a collection leaves their objects in etcd, for the next CRD of that name.
    cluster.delete(STUNTS).await?;
    for collection in [DAEMONS, POLICIES, DEPLOYMENTS, REVISIONS, CONFIG_MAPS, NODES, POOLS, CRDS] {
        cluster.delete(&marked(collection)).await?;
    }
    let is_empty = |list: &Value| list["items"][0].is_null();
    cluster.wait_for("the last tour's CRD to go", &marked(CRDS), is_empty).await.map(drop)
}

pub(super) fn pool(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "apps.openyurt.io/v1beta1", "kind": "NodePool", "metadata": metadata(name), "spec": spec})
}

pub(super) fn node(name: &str, pool: &str) -> Value {
    json!({"metadata": {"name": name, "labels": {MARK: "", keys::DESIRED_NODE_POOL: pool}}})
}

/// In a region of its own, so that it attracts none of the user's Shoots.
pub(super) fn seed() -> Value {
    let spec = json!({"provider": {"type": "local", "region": SEED}});
    json!({"apiVersion": "core.troupe.dev/v1alpha1", "kind": "Seed", "metadata": metadata(SEED), "spec": spec})
}

pub(super) fn shoot() -> Value {
    let spec = json!({"provider": {"type": "local"}, "region": SEED});
    json!({"apiVersion": "core.troupe.dev/v1alpha1", "kind": "Shoot", "metadata": metadata(SHOOT), "spec": spec})
}

pub(super) fn daemon() -> Value {
    let labels = json!({"app": DAEMON, MARK: ""});
    json!({
        "apiVersion": "apps.openyurt.io/v1alpha1",
        "kind": "YurtAppDaemon",
        "metadata": metadata(DAEMON),
        "spec": {
            "selector": {"matchLabels": {"app": DAEMON}},
            "nodepoolSelector": {"matchLabels": {keys::POOL_TYPE: "edge"}},
            "workloadTemplate": {"deploymentTemplate": {
                "metadata": {"labels": labels},
                "spec": {
                    "replicas": 2,
                    "template": {
                        "metadata": {"labels": {"app": DAEMON}},
                        "spec": {"containers": [{"name": "web", "image": "nginx:1.27"}]},
                    },
                },
            }},
        },
    })
}
