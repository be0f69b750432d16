use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Taint;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Condition;
use super::kind::{Column, READY, READY_MESSAGE, READY_REASON, kind};
use super::schema::{attributes, rule};

/// A group of nodes at one site, with the labels, annotations and taints that they share.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(!default, extend("required" = []))]
pub struct NodePool {
    /// Standard metadata.
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    /// What the pool's nodes share.
    #[schemars(extend("default" = {"type": NodePoolSpec::EDGE}))]
    pub spec: NodePoolSpec,
    /// The pool's nodes.
    pub status: Option<NodePoolStatus>,
}

kind!(NodePool {
    group: "apps.openyurt.io",
    version: "v1beta1",
    also_served: "v1alpha1",
    plural: "nodepools",
    short_names: ["np"],
    scope: ClusterResourceScope,
    fields: [spec],
    optional: status,
    columns: &[
        Column::Always("Type", "string", ".spec.type"),
        Column::Always("ReadyNodes", "integer", ".status.readyNodeNum"),
        Column::Always("NotReadyNodes", "integer", ".status.unreadyNodeNum"),
        Column::Always("Ready", "string", READY),
        Column::Always("Reason", "string", READY_REASON),
        Column::Wide("Message", "string", READY_MESSAGE),
    ],
});

/// What the nodes of a [`NodePool`] share.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    rule("self.type == oldSelf.type", "type cannot be changed"),
    rule(
        "(has(self.hostNetwork) && self.hostNetwork) == (has(oldSelf.hostNetwork) && oldSelf.hostNetwork)",
        "hostNetwork cannot be changed",
    ),
    rule(
        "self.type != 'Cloud' || !has(self.hostNetwork) || !self.hostNetwork",
        "a Cloud pool cannot have hostNetwork",
    ),
]))]
pub struct NodePoolSpec {
    /// `Edge` or `Cloud`. It cannot be changed.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = [NodePoolSpec::EDGE, NodePoolSpec::CLOUD], "default" = NodePoolSpec::EDGE))]
    pub type_: Option<String>,
    /// Whether the nodes have no CNI plugin, so that all pods use the host's network. It cannot be changed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub host_network: bool,
    /// Labels for every node of the pool.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "attributes::node_labels")]
    pub labels: BTreeMap<String, String>,
    /// Annotations for every node of the pool.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "attributes::node_annotations")]
    pub annotations: BTreeMap<String, String>,
    /// Taints for every node of the pool.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "attributes::taints")]
    pub taints: Vec<Taint>,
}

impl NodePoolSpec {
    /// The type of a pool at an edge site, and the default.
    pub const EDGE: &str = "Edge";
    /// The type of a pool beside the control plane.
    pub const CLOUD: &str = "Cloud";

    /// The pool's type, with the default applied.
    pub fn type_or_default(&self) -> &str {
        match self.type_.as_deref() {
            None | Some("") => Self::EDGE,
            Some(given) => given,
        }
    }
}

/// The nodes of a [`NodePool`]. OpenYurt's CRD prunes `observedGeneration` and `conditions`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("required" = []))]
pub struct NodePoolStatus {
    /// The names of the nodes, sorted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<String>,
    /// How many nodes are Ready.
    pub ready_node_num: i32,
    /// How many nodes are not Ready.
    pub unready_node_num: i32,
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// `Ready` is true if the spec is valid and has been applied to every node.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}
