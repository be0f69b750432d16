use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::kind::{Column, kind};
use super::schema::{anything, rule, unchanged};

/// Changes the workloads of one YurtAppDaemon, pool by pool.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(!default)]
pub struct YurtAppOverrider {
    /// Standard metadata.
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    /// The YurtAppDaemon to change. It is in the overrider's namespace.
    pub subject: Subject,
    /// The changes. Every entry that matches a pool applies, in order.
    pub entries: Vec<Entry>,
}

kind!(YurtAppOverrider {
    group: "apps.openyurt.io",
    version: "v1alpha1",
    plural: "yurtappoverriders",
    short_names: ["yao"],
    scope: NamespaceResourceScope,
    fields: [subject, entries],
    columns: &[
        Column::Always("Subject-Kind", "string", ".subject.kind"),
        Column::Always("Subject", "string", ".subject.name"),
    ],
});

/// The object whose workloads a [`YurtAppOverrider`] changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend(
    "required" = ["name"],
    "x-kubernetes-validations" = [rule(&unchanged(&["kind", "name"]), "kind and name cannot be changed")],
))]
pub struct Subject {
    /// The daemon's API version, `apps.openyurt.io/v1alpha1`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub api_version: String,
    /// The daemon's kind, `YurtAppDaemon`.
    #[serde(skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 63))]
    pub kind: String,
    /// The daemon's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

/// Changes for some pools.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(!default, extend("required" = ["pools"]))]
pub struct Entry {
    /// The names of the pools to change. `*` is every pool, and `-name` leaves one out.
    pub pools: Vec<String>,
    /// Changes of the number of replicas and of images.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<Item>,
    /// JSON patches, applied after the items.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<Patch>,
}

/// A count of replicas, or an image.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Item {
    /// The image of one container or init container.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<ImageItem>,
    /// The replicas in each of the pools.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub replicas: Option<i32>,
}

/// The image of one container.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct ImageItem {
    /// The name of the container.
    #[schemars(length(min = 1))]
    pub container_name: String,
    /// The image to run.
    #[schemars(length(min = 1))]
    pub image_claim: String,
}

/// One operation of a JSON patch on a pool's workload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(!default, extend("required" = ["operation", "path"]))]
pub struct Patch {
    /// `add`, `remove` or `replace`.
    #[schemars(extend("enum" = ["add", "remove", "replace"]))]
    pub operation: String,
    /// A JSON pointer into the workload, such as `/spec/template/metadata/labels/site`.
    pub path: String,
    /// The value to add or put in place. `{{nodepool}}` in it becomes the pool's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "anything")]
    pub value: Option<Value>,
}
