//! The fields of a Seed that [`SeedSpec`](crate::api::SeedSpec) lacks.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Toleration;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Amounts;
use crate::api::Reference;
use crate::api::schema::{attributes, garden};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SeedExtensions {
    /// The names that Shoots may give their API servers.
    pub dns: Dns,
    /// Secrets of the type `kubernetes.io/dockerconfigjson`, in the cluster that Troupe runs in. They are copied to
    /// each control plane on the Seed, and never into a Shoot.
    #[schemars(length(max = 8))]
    pub image_pull_secrets: Vec<Reference>,
    /// Settings for the Pods of every control plane. A change restarts them.
    pub control_planes: ControlPlanePods,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Dns {
    /// A Shoot's `dns.domain` must lie below one of these. There are none by default.
    #[schemars(schema_with = "garden::domains")]
    pub allowed_suffixes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ControlPlanePods {
    /// Their `nodeSelector`.
    #[schemars(schema_with = "node_selector")]
    pub node_selector: BTreeMap<String, String>,
    /// Their `tolerations`.
    #[schemars(schema_with = "garden::pod_tolerations")]
    pub tolerations: Vec<Toleration>,
    /// Their `priorityClassName`.
    #[schemars(schema_with = "garden::dns_name")]
    pub priority_class_name: Option<String>,
    /// If true they name no user or group, for a platform such as OpenShift that assigns those.
    pub platform_assigns_user: bool,
    /// What a Shoot may request, and set as a limit, for one program.
    pub resources: ResourceBounds,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct ResourceBounds {
    /// The least.
    #[schemars(schema_with = "garden::amounts")]
    pub min: Amounts,
    /// The most. A Shoot cannot set a resource that is absent here.
    #[schemars(schema_with = "garden::amounts")]
    pub max: Amounts,
}

fn node_selector(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "maxProperties": 32, "additionalProperties": attributes::value()})
}
