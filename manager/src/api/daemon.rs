use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Condition;
use super::kind::{Column, READY, READY_MESSAGE, READY_REASON, kind};
use super::schema::{selector, template};

/// Runs one Deployment or StatefulSet in every NodePool that it selects.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(!default)]
pub struct YurtAppDaemon {
    /// Standard metadata.
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    /// What to run, and where.
    pub spec: YurtAppDaemonSpec,
    /// What is running.
    #[schemars(default, schema_with = "super::fleet_status::of_a_daemon")]
    pub status: Option<YurtAppDaemonStatus>,
}

kind!(YurtAppDaemon {
    group: "apps.openyurt.io",
    version: "v1alpha1",
    plural: "yurtappdaemons",
    short_names: ["yad"],
    scope: NamespaceResourceScope,
    fields: [spec],
    optional: status,
    columns: &[
        Column::Always("Workload", "string", ".status.templateType"),
        Column::Always("Pools", "integer", ".status.selectedPools"),
        Column::Always("Up-to-date", "integer", ".status.updatedPools"),
        Column::Always("Available", "integer", ".status.readyPools"),
        Column::Always("Ready", "string", READY),
        Column::Always("Reason", "string", READY_REASON),
        Column::Wide("Revision", "string", ".status.currentRevision"),
        Column::Wide("Overrider", "string", ".status.overriderRef"),
        Column::Wide("Message", "string", READY_MESSAGE),
    ],
});

/// What a [`YurtAppDaemon`] runs, and where.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend(
    "required" = ["selector", "nodepoolSelector", "workloadTemplate"],
    "x-kubernetes-validations" = selector::matches_templates(),
))]
pub struct YurtAppDaemonSpec {
    /// A label selector that matches the labels of the template and of its Pods. It replaces the template's own
    /// selector, and cannot be changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "selector::of_workloads")]
    pub selector: Option<LabelSelector>,
    /// Selects pools by their `metadata.labels`. `{}` takes every pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "selector::any")]
    pub nodepool_selector: Option<LabelSelector>,
    /// The workload that each pool gets. Set either `deploymentTemplate` or `statefulSetTemplate`.
    pub workload_template: WorkloadTemplate,
    /// How many ControllerRevisions to keep, the current one included.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0), extend("default" = YurtAppDaemonSpec::DEFAULT_REVISION_HISTORY_LIMIT))]
    pub revision_history_limit: Option<i32>,
}

impl YurtAppDaemonSpec {
    /// The limit of a daemon that sets none.
    pub const DEFAULT_REVISION_HISTORY_LIMIT: i32 = 10;
}

/// The `metadata` and `spec` of a workload, kept as raw JSON so that fields of any Kubernetes version pass through.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [template::exactly_one()]))]
pub struct WorkloadTemplate {
    /// The `metadata` and `spec` of a Deployment. Replicas are for each pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "template::deployment")]
    pub deployment_template: Option<Value>,
    /// The `metadata` and `spec` of a StatefulSet. Replicas are for each pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "template::stateful_set")]
    pub stateful_set_template: Option<Value>,
}

/// The state of a [`YurtAppDaemon`]. OpenYurt's CRD prunes the three counts of pools.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("required" = []))]
pub struct YurtAppDaemonStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// How often a revision's hash has collided with another's. It is part of the next hash.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collision_count: Option<i32>,
    /// The name of the ControllerRevision that holds the present template.
    pub current_revision: String,
    /// The kind of the workloads: `Deployment` or `StatefulSet`.
    pub template_type: String,
    /// The name of the YurtAppOverrider that is applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overrider_ref: Option<String>,
    /// The names of the selected pools.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodepools: Vec<String>,
    /// The state of each workload.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub workload_summary: Vec<WorkloadSummary>,
    /// `Ready`, and further conditions that give its details.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// How many pools are selected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selected_pools: Option<i32>,
    /// How many selected pools have the newest template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updated_pools: Option<i32>,
    /// How many selected pools have all their replicas available.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_pools: Option<i32>,
}

/// The state of one pool's workload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct WorkloadSummary {
    /// The name of the workload.
    pub workload_name: String,
    /// How many pods it has.
    pub replicas: i32,
    /// How many of them are ready.
    pub ready_replicas: i32,
    /// The status of the workload's `Available` condition, or empty if it has none.
    pub available_condition: String,
}
