use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::fleet_status::{self, FleetStatus};
use super::kind::{Column, READY, READY_MESSAGE, READY_REASON, kind};
use super::schema::{rule, selector, template};
use super::{Patch, YurtAppDaemonSpec};

/// Runs one Deployment or StatefulSet in every NodePool that it names or selects, with changes for some of them.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(!default, extend("x-kubernetes-validations" = [rule(
    "size(self.metadata.name) <= 63",
    "the name is used as a label, and must be at most 63 characters",
)]))]
pub(crate) struct YurtAppSet {
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    /// What to run, and where.
    pub spec: YurtAppSetSpec,
    /// What is running.
    #[schemars(default, schema_with = "fleet_status::of_a_set")]
    pub status: Option<FleetStatus>,
}

kind!(YurtAppSet {
    group: "apps.openyurt.io",
    version: "v1beta1",
    plural: "yurtappsets",
    short_names: ["yas"],
    scope: NamespaceResourceScope,
    fields: [spec],
    optional: status,
    columns: &[
        Column::Always("Total", "integer", ".status.totalWorkloads"),
        Column::Always("Up-to-date", "integer", ".status.updatedWorkloads"),
        Column::Always("Available", "integer", ".status.readyWorkloads"),
        Column::Always("Ready", "string", READY),
        Column::Always("Reason", "string", READY_REASON),
        Column::Wide("Revision", "string", ".status.currentRevision"),
        Column::Wide("Message", "string", READY_MESSAGE),
    ],
});

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("required" = ["workload"]))]
pub(crate) struct YurtAppSetSpec {
    /// The workload that each pool gets.
    pub workload: SetWorkload,
    /// Selects pools by their `metadata.labels`. `{}` takes every pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "selector::any")]
    pub nodepool_selector: Option<LabelSelector>,
    /// Pools to run in, by name, in addition to those that `nodepoolSelector` matches.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<String>,
    /// How many ControllerRevisions to keep, the current one included.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0), extend("default" = YurtAppDaemonSpec::DEFAULT_REVISION_HISTORY_LIMIT))]
    pub revision_history_limit: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("required" = ["workloadTemplate"]))]
pub(crate) struct SetWorkload {
    /// What all pools have in common. Set either `deploymentTemplate` or `statefulSetTemplate`.
    pub workload_template: SetTemplate,
    /// Changes for some pools. If several match a pool, all their replicas and images apply first, and then their
    /// patches.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub workload_tweaks: Vec<WorkloadTweak>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [template::exactly_one()]))]
pub(crate) struct SetTemplate {
    /// The `metadata` and `spec` of a Deployment. Replicas are for each pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "template::deployment_of_a_set")]
    pub deployment_template: Option<Value>,
    /// The `metadata` and `spec` of a StatefulSet. Replicas are for each pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "template::stateful_set_of_a_set")]
    pub stateful_set_template: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("required" = ["tweaks"]))]
pub(crate) struct WorkloadTweak {
    /// Selects the pools to change by their `metadata.labels`. `{}` takes every pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "selector::of_a_list_item")]
    pub nodepool_selector: Option<LabelSelector>,
    /// Further pools to change, by name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<String>,
    /// The changes. In an image or a value, `{{nodepool-name}}`, `{{nodepool.labels.KEY}}` and `{{nodepool.values.KEY}}`
    /// become the pool's name, its label and its annotation `values.troupe.dev/KEY`.
    pub tweaks: Tweaks,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Tweaks {
    /// The replicas in each of the pools.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub replicas: Option<i32>,
    /// The images of containers and init containers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub container_images: Vec<ContainerImage>,
    /// JSON patches on the pool's workload.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<Patch>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub(crate) struct ContainerImage {
    /// The name of the container.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The image to run.
    #[schemars(length(min = 1))]
    pub target_image: String,
}
