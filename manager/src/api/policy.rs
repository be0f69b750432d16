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
    /// Groups of pools, which are updated in this order. A pool belongs to the first wave that matches it. The other
    /// pools form a last wave, named `rest`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = policy::MAX_WAVES), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub waves: Vec<Wave>,
    /// How many pools are updated at a time, as a number or a percentage of the selected pools.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "policy::limit_from_one", extend("default" = RolloutPolicySpec::DEFAULT_MAX_UNAVAILABLE))]
    pub max_unavailable: Option<IntOrString>,
    /// How long a pool may take until its new pods are available. After that the rollout has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "policy::deadline", extend("default" = RolloutPolicySpec::DEFAULT_PROGRESS_DEADLINE))]
    pub progress_deadline: Option<String>,
    /// What happens when a pool misses the deadline. `Halt` updates no further pool. `Rollback` also takes the pools
    /// back to the last complete rollout.
    #[schemars(extend("default" = OnFailure::Halt))]
    pub on_failure: OnFailure,
    /// How many pools without a ready node may be skipped, as a number or a percentage. The default is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "policy::limit")]
    pub max_offline: Option<IntOrString>,
    /// How many pools may lose their workloads at once, as a number or a percentage. A larger deletion waits for
    /// `troupe rollout approve`. There is no limit by default.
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
    /// The wave's name, as used in the status and in commands. The name `rest` is reserved.
    #[schemars(schema_with = "policy::wave_name")]
    pub name: String,
    /// Selects pools by their `metadata.labels`.
    #[schemars(schema_with = "selector::of_a_wave")]
    pub nodepool_selector: LabelSelector,
    /// How many of the wave's pools are updated at a time, as a number or a percentage of the wave. The default is the
    /// policy's `maxUnavailable`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "policy::limit_from_one")]
    pub max_unavailable: Option<IntOrString>,
    /// How long the wave's pools must stay available before the next wave begins, such as `30m`. The default is not to
    /// wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "policy::duration")]
    pub soak: Option<String>,
    /// With `Manual`, the next wave also waits for `troupe rollout promote`.
    pub promotion: Promotion,
}

words!(OnFailure { Halt, Rollback });
words!(Promotion { Automatic, Manual });
