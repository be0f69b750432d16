use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::extended::ShootExtensions;
use super::kind::{Column, READY, READY_MESSAGE, kind, words};
use super::schema::{garden, rule, with_fields_of};
use super::{SeedTaint, ShootStatus};

/// A Kubernetes cluster whose control plane runs on a Seed.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(!default, extend("required" = ["spec"], "x-kubernetes-validations" = garden::shoot_rules(&Kubernetes::RELEASES)))]
pub struct Shoot {
    /// Standard metadata.
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    /// The desired state of the cluster.
    pub spec: ShootSpec,
    /// The observed state of the cluster.
    pub status: Option<ShootStatus>,
}

kind!(Shoot {
    group: "core.troupe.dev",
    version: "v1alpha1",
    plural: "shoots",
    short_names: [],
    scope: NamespaceResourceScope,
    fields: [spec],
    optional: status,
    columns: &[
        Column::Always("Ready", "string", READY),
        Column::Always("Seed", "string", ".status.seedName"),
        Column::Always("Version", "string", ".spec.kubernetes.version"),
        Column::Always("Hibernated", "boolean", ".status.hibernated"),
        Column::Always("Operation", "string", ".status.lastOperation.type"),
        Column::Always("State", "string", ".status.lastOperation.state"),
        Column::Always("Progress", "integer", ".status.lastOperation.progress"),
        Column::Wide("Provider", "string", ".spec.provider.type"),
        Column::Wide("Region", "string", ".spec.region"),
        Column::Wide("Address", "string", ".status.advertisedAddresses[0].url"),
        Column::Wide("Message", "string", READY_MESSAGE),
    ],
});

impl Shoot {
    /// The finalizer that keeps a Shoot until its control plane is deleted.
    pub const FINALIZER: &str = "troupe.dev/shoot";
    /// Annotation: each new value revokes every admin kubeconfig that was issued before.
    pub const REVOKE_KUBECONFIG: &str = "troupe.dev/revoke-kubeconfig";
    /// Annotation: the `status.clusterIdentity` of a cluster to throw away for an empty one.
    pub const START_AFRESH: &str = "troupe.dev/start-afresh";
    /// Annotation, on a namespace of a Seed: the UID of a Shoot that may take it over.
    pub const ADOPT: &str = "troupe.dev/adopt";
    /// Annotation: `"true"` lets a deletion finish without the Seed.
    pub const FORCE_DELETION: &str = "troupe.dev/force-deletion";
    /// Label, on a Seed: the UID of the Shoot that a namespace or Secret belongs to.
    pub const UID: &str = "troupe.dev/shoot-uid";
    /// The Secret, in the Shoot's namespace on its Seed, with the kubeconfig by which Troupe itself reaches the Shoot.
    pub const ACCESS_SECRET: &str = "access";

    /// The Seed that the Shoot is placed on.
    pub fn placed_on(&self) -> Option<&str> {
        self.status.as_ref()?.seed_name.as_deref()
    }

    /// The Seed that the Shoot is placed on, or else the one that it names.
    pub fn bound_to(&self) -> Option<&str> {
        self.placed_on().or(self.spec.seed_name.as_deref())
    }
}

/// The cluster that a [`Shoot`] asks for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = with_fields_of::<ShootExtensions>)]
#[schemars(!default, transform = garden::with_gardeners_other_fields, extend(
    "required" = ["region", "provider"],
    "x-kubernetes-validations" = [
        rule("self.region == oldSelf.region", "region cannot be changed"),
        rule("self.provider.type == oldSelf.provider.type", "provider.type cannot be changed"),
        rule("!has(oldSelf.seedName) || has(self.seedName)", "seedName cannot be removed once it is set"),
        rule(
            "has(oldSelf.restoreFrom) || !has(self.restoreFrom)",
            "restoreFrom is for a new Shoot: use `troupe shoot restore` to roll this one back",
        ),
    ],
))]
pub struct ShootSpec {
    /// The region of the Seed to run on. It cannot be changed.
    #[schemars(schema_with = "garden::word")]
    pub region: String,
    /// The provider of the Seed to run on.
    pub provider: ShootProvider,
    /// The version and settings of Kubernetes.
    #[schemars(extend("default" = {}))]
    pub kubernetes: Kubernetes,
    /// The address ranges inside the Shoot. They cannot be changed.
    #[schemars(schema_with = "garden::networking")]
    pub networking: Networking,
    /// The Seed to run on. Placement fills it in if it is absent. Changing it moves the Shoot.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "garden::dns_label")]
    pub seed_name: Option<String>,
    /// Which Seeds placement may choose.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "garden::seed_selector")]
    pub seed_selector: Option<SeedSelector>,
    /// The taints of Seeds that the Shoot accepts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "garden::taints")]
    pub tolerations: Vec<SeedTaint>,
    /// What the Shoot is for. Only `testing` has an effect: such a Shoot may be placed in any region.
    #[schemars(extend("default" = "evaluation"))]
    pub purpose: Purpose,
    /// When the control plane is scaled to zero. Its data and address stay.
    pub hibernation: Hibernation,
}

words! {
    /// What a Shoot is for.
    #[serde(rename_all = "lowercase")]
    Purpose { Evaluation, Testing, Development, Production, Infrastructure }
}

/// The provider of a [`Shoot`]'s Seed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(!default, extend("required" = ["type"]))]
pub struct ShootProvider {
    /// Compared with a Seed's `provider.type`. It cannot be changed.
    #[serde(rename = "type")]
    #[schemars(schema_with = "garden::word")]
    pub type_: String,
}

/// The version and settings of Kubernetes in a [`Shoot`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(!default, extend("required" = []))]
pub struct Kubernetes {
    /// A version such as "1.34.3", or "1.34" for the patch that Troupe offers. An upgrade cannot skip a minor version.
    /// The version can be lowered only to correct a patch that has never run.
    #[schemars(schema_with = "garden::version")]
    pub version: String,
    /// Settings of the API server.
    #[serde(rename = "kubeAPIServer")]
    pub kube_api_server: KubeApiServer,
}

impl Kubernetes {
    /// The minor versions of Kubernetes 1 that are offered by default, oldest first, each with its usual patch.
    pub const RELEASES: [(u32, u32); 2] = [(33, 4), (34, 3)];

    /// The minor and patch number that `version` stands for. `None` if it is not offered by default.
    pub fn release(&self) -> Option<(u32, u32)> {
        let mut numbers = self.version.strip_prefix("1.")?.splitn(2, '.');
        let minor: u32 = numbers.next()?.parse().ok()?;
        let (_, newest) = Self::RELEASES.into_iter().find(|known| known.0 == minor)?;
        Some((minor, numbers.next().map_or(Ok(newest), str::parse).ok()?))
    }
}

/// Settings of a [`Shoot`]'s API server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct KubeApiServer {
    /// Feature gates to turn on or off.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "garden::feature_gates")]
    pub feature_gates: BTreeMap<String, bool>,
    /// More host names and IP addresses for the API server's certificate.
    #[serde(rename = "certSANs", skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "garden::certificate_names")]
    pub cert_sans: Vec<String>,
}

/// The address ranges inside a [`Shoot`], as IPv4 CIDRs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Networking {
    /// The range of Services.
    pub services: String,
    /// The range of Pods, of which each node gets a /24.
    pub pods: String,
}

/// Which Seeds a [`Shoot`] may be placed on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SeedSelector {
    /// What their labels must match.
    #[serde(flatten)]
    pub labels: LabelSelector,
    /// The providers that they may have in place of the Shoot's own. `*` is any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub provider_types: Vec<String>,
}

/// When a [`Shoot`] sleeps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Hibernation {
    /// Set it to true to hibernate the Shoot now, and to false to wake it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// Times at which the Shoot hibernates and wakes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub schedules: Vec<HibernationSchedule>,
}

/// When a Shoot hibernates and wakes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("x-kubernetes-validations" = [
    rule("has(self.start) || has(self.end)", "a schedule needs a start, an end or both"),
    rule("!has(self.start) || !has(self.end) || self.start != self.end", "start and end must differ"),
]))]
pub struct HibernationSchedule {
    /// When the Shoot hibernates, as five cron fields.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "garden::cron")]
    pub start: Option<String>,
    /// When the Shoot wakes, as five cron fields.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "garden::cron")]
    pub end: Option<String>,
    /// The time zone, such as `Europe/Berlin`. The default is UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), pattern("^[A-Za-z][-+_A-Za-z0-9]*(/[-+_A-Za-z0-9]+)*$"))]
    pub location: Option<String>,
}
