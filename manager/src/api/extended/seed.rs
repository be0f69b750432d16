//! The fields of a Seed that [`SeedSpec`](crate::api::SeedSpec) lacks.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Toleration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
    /// Settings for the Pods of every control plane. A change restarts them, a few Shoots at a time.
    pub control_planes: ControlPlanePods,
    pub volume: Volume,
    /// The bucket for the backups of the Seed's Shoots. Without it there are none.
    pub backup: Option<SeedBackup>,
    /// How fast a change of the Seed or of Troupe's settings is rolled out to the Shoots.
    pub maintenance: Maintenance,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Volume {
    /// The largest `controlPlane.etcd.volumeSize` that a Shoot may ask for. The default is `minimumSize`.
    #[schemars(schema_with = "garden::size")]
    pub maximum_size: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Maintenance {
    /// How many Shoots are updated at a time. The default is 3.
    #[schemars(range(min = 1, max = 100))]
    pub max_concurrent_shoots: Option<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["provider", "region", "providerConfig", "credentialsRef"]))]
pub(crate) struct SeedBackup {
    /// The bucket's API. `s3` stands for any server that is compatible with S3.
    #[schemars(extend("enum" = ["s3"]))]
    pub provider: String,
    /// The bucket's region.
    #[schemars(schema_with = "garden::word")]
    pub region: String,
    /// Where the bucket is.
    pub provider_config: BucketConfig,
    /// A Secret in the cluster that Troupe runs in, with the keys `accessKeyID`, `secretAccessKey` and
    /// `encryptionKey`. The last has 32 or more random bytes, and no backup can be read without it.
    pub credentials_ref: Reference,
    /// How many days the backups of a deleted Shoot are kept. The default is 30.
    #[schemars(range(min = 0, max = 3650))]
    pub keep_deleted_days: Option<u16>,
    /// Permissions to restore a backup in another namespace than the one it was taken in. They are needed after the
    /// management cluster has been replaced.
    #[schemars(length(max = 256))]
    pub grants: Vec<RestoreGrant>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["bucket"]))]
pub(crate) struct BucketConfig {
    /// The bucket's name. The bucket must exist.
    #[schemars(length(max = 63), pattern("^[a-z0-9][-a-z0-9.]+[a-z0-9]$"))]
    pub bucket: String,
    /// The server's URL, which both Troupe and the Seed's Pods must reach. The default is Amazon's.
    #[schemars(length(max = 253), pattern("^https?://[-A-Za-z0-9.]+(:[0-9]{1,4}|:[1-5][0-9]{4}|:6[0-5][0-9]{3})?/?$"))]
    pub endpoint: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["clusterIdentity", "namespace"]))]
pub(crate) struct RestoreGrant {
    /// The cluster whose backups may be restored.
    #[schemars(schema_with = "garden::dns_label")]
    pub cluster_identity: String,
    /// The namespace whose Shoots may restore them.
    #[schemars(schema_with = "garden::dns_label")]
    pub namespace: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Dns {
    /// A Shoot's `dns.domain` must lie below one of these. There are none by default.
    #[schemars(schema_with = "garden::domains")]
    pub allowed_suffixes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ControlPlanePods {
    /// The `nodeSelector` of the Pods.
    #[schemars(schema_with = "node_selector")]
    pub node_selector: BTreeMap<String, String>,
    /// The `tolerations` of the Pods.
    #[schemars(schema_with = "garden::pod_tolerations")]
    pub tolerations: Vec<Toleration>,
    /// The `priorityClassName` of the Pods.
    #[schemars(schema_with = "garden::dns_name")]
    pub priority_class_name: Option<String>,
    /// If true, the Pods name no user or group. Set it on a platform that assigns those, such as OpenShift.
    pub platform_assigns_user: bool,
    /// Bounds on the requests and limits that a Shoot may set for each program of its control plane.
    #[serde(skip_serializing)]
    #[schemars(!skip_serializing)]
    pub resources: ResourceBounds,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct ResourceBounds {
    /// The smallest values that a Shoot may set.
    #[schemars(schema_with = "garden::amounts")]
    pub min: Amounts,
    /// The largest values that a Shoot may set. It cannot set a resource that is absent here.
    #[schemars(schema_with = "garden::amounts")]
    pub max: Amounts,
}

fn node_selector(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "maxProperties": 32, "additionalProperties": attributes::value()})
}
