use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Condition;
use super::extended::SeedExtensions;
use super::kind::{Column, READY, READY_MESSAGE, READY_REASON, kind, words};
use super::schema::{garden, rule, unchanged, with_fields_of};

/// A cluster that hosts the control planes of Shoots.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(!default, extend("required" = ["spec"], "x-kubernetes-validations" = [garden::name_is_a_label()]))]
pub struct Seed {
    /// Standard metadata.
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    /// How the cluster is reached, and what it offers. With neither `secretRef` nor `shootRef`, the Seed is the cluster
    /// that Troupe runs in.
    pub spec: SeedSpec,
    /// The cluster as it was last probed.
    pub status: Option<SeedStatus>,
}

kind!(Seed {
    group: "core.troupe.dev",
    version: "v1alpha1",
    plural: "seeds",
    short_names: [],
    scope: ClusterResourceScope,
    fields: [spec],
    optional: status,
    columns: &[
        Column::Always("Ready", "string", READY),
        Column::Always("Reason", "string", READY_REASON),
        Column::Always("Provider", "string", ".spec.provider.type"),
        Column::Always("Region", "string", ".spec.provider.region"),
        Column::Always("Version", "string", ".status.kubernetesVersion"),
        Column::Always("Shoots", "integer", ".status.usage.shoots"),
        Column::Always("Capacity", "integer", ".spec.capacity.shoots"),
        Column::Wide("Message", "string", READY_MESSAGE),
    ],
});

impl Seed {
    /// The finalizer that keeps a Seed from being deleted while Shoots use it.
    pub const FINALIZER: &str = "troupe.dev/seed";
    /// Followed by a Seed's name, the finalizer on the Shoot that serves as that Seed.
    pub const HOST_FINALIZER_PREFIX: &str = "seed.troupe.dev/";
    /// The key of the kubeconfig in the Secret that `secretRef` names.
    pub const KUBECONFIG_KEY: &str = "kubeconfig";
    /// Annotation: the identity of another cluster that the Seed may become although it has Shoots.
    pub const ACCEPT_CLUSTER: &str = "troupe.dev/accept-cluster";
    /// A condition type. It is present, and False, only while Troupe polls the Seed because it may not watch it.
    pub const WATCHED: &str = "Watched";

    /// The `Ready` condition, if it describes the present spec.
    pub fn current_health(&self) -> Option<&Condition> {
        let status = self.status.as_ref()?;
        let is_current = status.observed_generation == self.metadata.generation;
        let mut conditions = status.conditions.iter();
        conditions.find(|condition| is_current && condition.type_ == Condition::READY)
    }

    /// Whether the Seed, with its present spec, was healthy when it was last probed.
    pub fn is_ready(&self) -> bool {
        self.current_health().is_some_and(|ready| ready.status == "True")
    }
}

/// How a [`Seed`] is reached, and what it offers. With neither reference it is the cluster that Troupe runs in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = with_fields_of::<SeedExtensions>)]
#[schemars(!default, extend("required" = ["provider"], "x-kubernetes-validations" = [
    rule("!has(self.secretRef) || !has(self.shootRef)", "give secretRef or shootRef, not both"),
    rule("has(self.secretRef) == has(oldSelf.secretRef)", "secretRef cannot be added or removed"),
    rule(&unchanged(&["shootRef"]), "shootRef cannot be changed"),
]))]
pub struct SeedSpec {
    /// Where the cluster runs. Placement compares this with a Shoot's `provider.type` and `region`.
    pub provider: SeedProvider,
    /// A Secret with the cluster's kubeconfig under the key `kubeconfig`. The field can be changed, but not added or
    /// removed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<Reference>,
    /// The Shoot that serves as this Seed. It cannot be changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shoot_ref: Option<Reference>,
    /// A Shoot is placed here only if it tolerates each of these.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "garden::taints")]
    pub taints: Vec<SeedTaint>,
    /// How many Shoots fit. There is no limit if it is absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity: Option<ShootCount>,
    /// Settings for placement and for load balancers.
    #[schemars(extend("default" = {}))]
    pub settings: SeedSettings,
    /// How the Shoots' API servers are exposed.
    #[schemars(extend("default" = {"type": "ClusterIP"}))]
    pub exposure: Exposure,
    /// The volume of each Shoot's etcd.
    #[schemars(extend("default" = {}))]
    pub volume: SeedVolume,
    /// What the Shoots' API servers may connect to.
    #[schemars(extend("default" = {}))]
    pub networks: SeedNetworks,
    /// The registry for the images of the control planes and add-ons.
    #[schemars(schema_with = "garden::image_repository")]
    pub image_repository: String,
}

/// Where a [`Seed`] runs. Placement compares both with a Shoot's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(!default, extend("required" = ["type", "region"]))]
pub struct SeedProvider {
    /// A name of your choice, such as `aws` or `local`.
    #[serde(rename = "type")]
    #[schemars(schema_with = "garden::word")]
    pub type_: String,
    /// A name of your choice, such as `eu-west-1`.
    #[schemars(schema_with = "garden::word")]
    pub region: String,
}

/// An object in a namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(!default, extend("required" = ["namespace", "name"]))]
pub struct Reference {
    /// The object's namespace.
    #[schemars(schema_with = "garden::dns_label")]
    pub namespace: String,
    /// The object's name.
    #[schemars(schema_with = "garden::dns_name")]
    pub name: String,
}

impl std::fmt::Display for Reference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// A taint of a [`Seed`], or a Shoot's toleration of one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SeedTaint {
    /// What a toleration must name.
    pub key: String,
    /// If the taint has one, the toleration must have the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
}

/// A number of Shoots.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ShootCount {
    /// The number of Shoots.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "int32", "maximum" = i32::MAX))]
    pub shoots: Option<u32>,
}

/// Settings of a [`Seed`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("required" = []))]
pub struct SeedSettings {
    /// Settings for the placement of Shoots.
    #[schemars(extend("default" = {}))]
    pub scheduling: Scheduling,
    /// The Services of API servers, if `exposure.type` is `LoadBalancer`.
    pub load_balancer_services: LoadBalancerServices,
}

/// Whether placement considers a [`Seed`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Scheduling {
    /// If false, the Seed takes only Shoots that name it.
    pub visible: bool,
}

impl Default for Scheduling {
    fn default() -> Self {
        Self { visible: true }
    }
}

/// What goes on a Service of type `LoadBalancer`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LoadBalancerServices {
    /// Annotations for each Service.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "garden::annotations")]
    pub annotations: BTreeMap<String, String>,
    /// The `loadBalancerClass` of each new Service.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "garden::qualified_name")]
    pub class: Option<String>,
    /// The CIDRs from which clients may connect, as in a Service's `loadBalancerSourceRanges`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "garden::cidrs")]
    pub source_ranges: Vec<String>,
}

/// How the API servers on a [`Seed`] are exposed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("x-kubernetes-validations" = [
    rule("(self.type == 'NodePort') == has(self.address)", "NodePort needs an address, and the other types take none"),
]))]
pub struct Exposure {
    /// The type of each API server's Service.
    #[serde(rename = "type")]
    pub type_: ExposureType,
    /// The host name or IP address at which the Seed's node ports are reached. Only for the type `NodePort`, which
    /// requires it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "garden::host")]
    pub address: Option<String>,
}

words! {
    /// The type of an API server's Service.
    ExposureType { ClusterIP, NodePort, LoadBalancer }
}

/// The volume of a Shoot's etcd. A change applies to new Shoots.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("required" = []))]
pub struct SeedVolume {
    /// The storage class of new volumes. The default is the Seed's default class.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "garden::dns_name")]
    pub storage_class_name: Option<String>,
    /// The size of a new volume, unless its Shoot asks for more.
    #[schemars(schema_with = "garden::volume_size")]
    pub minimum_size: String,
}

/// What an API server may connect to beyond its own control plane: kubelets, webhooks and aggregated APIs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SeedNetworks {
    /// The CIDRs that API servers may connect to, such as those of OIDC issuers. There are none by default.
    #[serde(rename = "allowCIDRs", skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "garden::cidrs")]
    pub allow_cidrs: Vec<String>,
    /// Exceptions from `allowCIDRs`.
    #[serde(rename = "blockCIDRs", skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "garden::cidrs")]
    pub block_cidrs: Vec<String>,
}

/// A [`Seed`] as it was last probed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SeedStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The version of the Seed's API server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubernetes_version: Option<String>,
    /// The UID of the Seed's `kube-system` namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_identity: Option<String>,
    /// How many Shoots are placed here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<ShootCount>,
    /// `Ready` is true if the API server is ready and accepts Troupe's credentials. `Watched` and `UpdatesHalted` are
    /// present only while they report a problem.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}
