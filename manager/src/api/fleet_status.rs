use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Condition, WorkloadSummary};

/// What is running.
// The fields of a daemon's status, `YurtAppDaemonStatus` among them, and of a set's. Each CRD has its own share.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("required" = []))]
pub(crate) struct FleetStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// How often a revision's hash has collided with another's. It is part of the next hash.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collision_count: Option<i32>,
    /// The name of the ControllerRevision that holds the present template.
    pub current_revision: String,
    /// `Ready`, and further conditions that give its details.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The pools whose workloads do not come up, each with its cause. At most 100 are listed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub troubled_pools: Vec<TroubledPool>,

    /// The kind of the workloads: `Deployment` or `StatefulSet`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template_type: Option<String>,
    /// The name of the YurtAppOverrider that is applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overrider_ref: Option<String>,
    /// The names of the selected pools.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodepools: Vec<String>,
    /// The state of each workload.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub workload_summary: Vec<WorkloadSummary>,
    /// How many pools are selected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selected_pools: Option<i32>,
    /// How many selected pools have the newest template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updated_pools: Option<i32>,
    /// How many selected pools have all their replicas available.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_pools: Option<i32>,

    /// How many workloads there are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total_workloads: Option<i32>,
    /// How many workloads have the newest template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updated_workloads: Option<i32>,
    /// How many workloads have all their replicas available.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_workloads: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(!default)]
pub(crate) struct TroubledPool {
    /// The name of the NodePool.
    pub name: String,
    /// The cause in one word, such as `Offline`, `CannotPull`, `Crashing`, `Unschedulable`, `Quota` or `Refused`.
    pub reason: String,
    /// The cause in detail, such as the kubelet's or the scheduler's message.
    pub message: String,
}

const OF_DAEMONS: &[&str] =
    &["templateType", "overriderRef", "nodepools", "workloadSummary", "selectedPools", "updatedPools", "readyPools"];
const OF_SETS: &[&str] = &["totalWorkloads", "updatedWorkloads", "readyWorkloads"];

pub(super) fn of_a_daemon(generator: &mut SchemaGenerator) -> Schema {
    without(OF_SETS, generator)
}

pub(super) fn of_a_set(generator: &mut SchemaGenerator) -> Schema {
    without(OF_DAEMONS, generator)
}

fn without(fields: &[&str], generator: &mut SchemaGenerator) -> Schema {
    let mut schema = FleetStatus::json_schema(generator);
    let properties = schema.get_mut("properties").and_then(|properties| properties.as_object_mut());
    properties.into_iter().for_each(|properties| properties.retain(|name, _| !fields.contains(&name.as_str())));
    // Without a status, Flux would take an object that no controller has seen for healthy.
    schema.insert("default".into(), json!({"observedGeneration": -1}));
    schema
}
