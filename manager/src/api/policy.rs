use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::kind::{Column, kind, words};
use super::schema::{policy, selector};

/// Says in which order and how fast a change reaches the pools. A YurtAppDaemon or YurtAppSet names it in the
/// annotation `troupe.dev/rollout-policy`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(!default)]
pub(crate) struct RolloutPolicy {
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    /// The waves and the limits.
    pub spec: RolloutPolicySpec,
}

kind!(RolloutPolicy {
    group: "core.troupe.dev",
    version: "v1alpha1",
    plural: "rolloutpolicies",
    short_names: [],
    scope: NamespaceResourceScope,
    fields: [spec],
    columns: &[
        Column::Always("On-Failure", "string", ".spec.onFailure"),
        Column::Always("Deadline", "string", ".spec.progressDeadline"),
    ],
});

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("required" = []))]
pub(crate) struct RolloutPolicySpec {
    /// In the order in which they go. A pool belongs to the first that matches it, and the other pools come last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = policy::MAX_WAVES), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub waves: Vec<Wave>,
    /// How many pools may restart at a time, as a number or a percentage of all.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "policy::limit_from_one", extend("default" = RolloutPolicySpec::DEFAULT_MAX_UNAVAILABLE))]
    pub max_unavailable: Option<IntOrString>,
    /// How long a pool may take until its new pods are available. After that the rollout has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "policy::deadline", extend("default" = RolloutPolicySpec::DEFAULT_PROGRESS_DEADLINE))]
    pub progress_deadline: Option<String>,
    /// `Halt` gives no further pool its turn. `Rollback` also takes the pools back to the last complete rollout.
    #[schemars(extend("default" = OnFailure::Halt))]
    pub on_failure: OnFailure,
    /// How many pools without a ready node may be passed over, as a number or a percentage. Without it: none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "policy::limit")]
    pub max_offline: Option<IntOrString>,
    /// How many pools may lose their workloads at once without approval, as a number or a percentage. Without it: all.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "policy::limit")]
    pub max_deletions: Option<IntOrString>,
}

impl RolloutPolicySpec {
    pub const DEFAULT_MAX_UNAVAILABLE: &str = "10%";
    pub const DEFAULT_PROGRESS_DEADLINE: &str = "10m";
}

/// Pools that get a change before the next wave's do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("required" = ["name", "nodepoolSelector"]))]
pub(crate) struct Wave {
    /// Its name in the status and in commands. `rest` is taken by the pools of no wave.
    #[schemars(schema_with = "policy::wave_name")]
    pub name: String,
    /// Selects pools by their `metadata.labels`.
    #[schemars(schema_with = "selector::of_a_wave")]
    pub nodepool_selector: LabelSelector,
    /// How many of its pools may restart at a time, as a number or a percentage of the wave. Without it: the policy's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "policy::limit_from_one")]
    pub max_unavailable: Option<IntOrString>,
    /// How long its pools must stay available before the next wave begins.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "policy::duration")]
    pub soak: Option<String>,
    /// With `Manual`, the next wave also waits for `troupe rollout promote`.
    pub promotion: Promotion,
}

words!(OnFailure { Halt, Rollback });
words!(Promotion { Automatic, Manual });
