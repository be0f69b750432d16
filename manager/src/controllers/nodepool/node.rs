//! The little that a pool needs to know of a node.

use k8s_openapi::api::core::v1::{Node, Taint};
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde::Deserialize;

use super::attributes::Attributes;
use super::record;
use crate::api::keys;

/// The home of a node that has left its pool but still carries what the pool gave it. No pool can have this name.
pub(crate) const NO_POOL: &str = "(none)";

/// A node without its heartbeat times, images and addresses, so that a heartbeat triggers no reconcile.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, kube::Resource)]
#[resource(inherit = Node)]
#[serde(from = "Wire")]
pub(crate) struct NodeView {
    pub metadata: ObjectMeta,
    pub taints: Vec<Taint>,
    pub ready: bool,
}

impl NodeView {
    fn label(&self, key: &str) -> Option<&str> {
        let value = self.labels().get(key)?;
        (!value.is_empty()).then_some(value)
    }

    /// The pool that the node is a member of.
    pub fn pool(&self) -> Option<&str> {
        self.label(keys::NODE_POOL)
    }

    /// The one key that looks after this node: the pool that it is in or asks for, which need not exist.
    pub fn home(&self) -> Option<&str> {
        self.pool()
            .or_else(|| self.label(keys::DESIRED_NODE_POOL))
            .or_else(|| record::is_on(self.annotations()).then_some(NO_POOL))
    }

    pub fn attributes(&self) -> Attributes {
        Attributes {
            labels: self.labels().clone(),
            annotations: self.annotations().clone(),
            taints: self.taints.clone(),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: ObjectMeta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
struct Spec {
    taints: Option<Vec<Taint>>,
}

#[derive(Default, Deserialize)]
struct Status {
    conditions: Option<Vec<Condition>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

impl From<Wire> for NodeView {
    fn from(node: Wire) -> Self {
        let mut conditions = node.status.conditions.iter().flatten();
        Self {
            ready: conditions.any(|c| c.r#type == "Ready" && c.status == "True"),
            metadata: node.metadata,
            taints: node.spec.taints.unwrap_or_default(),
        }
    }
}
