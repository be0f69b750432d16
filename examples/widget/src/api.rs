//! The kind. Its CRD is made from these types, and their comments become its descriptions.

use troupe_actors::kube;

#[derive(Clone, Debug, PartialEq, kube::CustomResource, schemars::JsonSchema, serde::Deserialize, serde::Serialize)]
#[kube(group = "example.com", version = "v1", kind = "Widget", namespaced, status = "WidgetStatus")]
#[kube(derive = "PartialEq", crates(kube_core = "kube::core"))]
#[serde(rename_all = "camelCase")]
pub struct WidgetSpec {
    /// The text to publish.
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, schemars::JsonSchema, serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WidgetStatus {
    #[serde(default)]
    pub conditions: troupe_actors::Conditions,
}
