//! The fields of a Shoot that [`ShootSpec`](crate::api::ShootSpec) and its status lack, nested as in the object.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::api::kind::words;
use crate::api::schema::{garden, rule};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ShootExtensions {
    pub kubernetes: Kubernetes,
    /// Add-ons that Troupe keeps in the Shoot.
    pub system_components: SystemComponents,
    /// A stable name for the API server.
    pub dns: Dns,
    /// More kubeconfigs, each with an identity and rights of its own.
    #[schemars(length(max = 32), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub access: Vec<Access>,
    /// The resources, availability and storage of the control plane.
    pub control_plane: ControlPlane,
    /// Backups, which are taken if the Seed has a bucket.
    pub backup: Backup,
    /// A backup to create the cluster from. It cannot be added to a Shoot that exists.
    pub restore_from: Option<RestoreFrom>,
    /// When Troupe may do its own work on the Shoot: rolling out changes of the Seed or of Troupe, renewing
    /// certificates and defragmenting etcd.
    pub maintenance: Maintenance,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Kubernetes {
    #[serde(rename = "kubeAPIServer")]
    pub kube_api_server: KubeApiServer,
    /// Settings of the controller manager.
    pub kube_controller_manager: FeatureGates,
    /// Settings of the scheduler.
    pub kube_scheduler: FeatureGates,
    /// kube-proxy, which makes Services work on the nodes.
    pub kube_proxy: KubeProxy,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct KubeApiServer {
    /// Login through OIDC.
    pub structured_authentication: StructuredAuthentication,
    /// The audit log, which goes to the API server's standard output.
    pub audit_config: AuditConfig,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct StructuredAuthentication {
    /// A ConfigMap in the Shoot's namespace, with an AuthenticationConfiguration under the key `config.yaml`.
    #[schemars(schema_with = "garden::dns_name")]
    pub config_map_name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AuditConfig {
    /// The audit policy, which says what is logged.
    pub audit_policy: AuditPolicy,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AuditPolicy {
    /// A ConfigMap in the Shoot's namespace, with an audit Policy under the key `policy`.
    pub config_map_ref: LocalReference,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["name"]))]
pub(crate) struct LocalReference {
    /// The ConfigMap's name.
    #[schemars(schema_with = "garden::dns_name")]
    pub name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct FeatureGates {
    /// Feature gates to turn on or off.
    #[schemars(schema_with = "garden::feature_gates")]
    pub feature_gates: BTreeMap<String, bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct KubeProxy {
    /// Whether Troupe runs kube-proxy on every node. The default is false.
    pub enabled: bool,
    /// The proxy mode. The default is `IPTables`.
    pub mode: ProxyMode,
}

words! {
    ProxyMode { IPTables, NFTables }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct SystemComponents {
    /// CoreDNS, which answers for the names of Services.
    #[serde(rename = "coreDNS")]
    pub core_dns: Switch,
    /// Konnectivity, a tunnel by which the API server reaches nodes and Pods that the Seed has no route to.
    pub konnectivity: Switch,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Switch {
    /// Whether Troupe runs this add-on. The default is false.
    pub enabled: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Dns {
    /// The API server becomes `api.<domain>`. It must lie below one of the Seed's `dns.allowedSuffixes`.
    #[schemars(schema_with = "garden::domain")]
    pub domain: Option<String>,
}

/// A kubeconfig, published as the Secret `<shoot>.kubeconfig-<name>`. Removing the entry revokes it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["name", "clusterRole"]))]
pub(crate) struct Access {
    /// The entry's name. The kubeconfig is published in the Secret `<shoot>.kubeconfig-<name>`.
    #[schemars(schema_with = "garden::dns_label")]
    pub name: String,
    /// The ClusterRole that the kubeconfig has in the Shoot, such as `view` or `edit`.
    #[schemars(length(max = 253), pattern("^[A-Za-z0-9][-A-Za-z0-9_.:]*$"))]
    pub cluster_role: String,
    /// The namespaces in which it has that role. Troupe creates those that are missing. By default the role applies in
    /// the whole cluster.
    #[schemars(schema_with = "garden::namespaces")]
    pub namespaces: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ControlPlane {
    /// The requests and limits of each program, within the Seed's `controlPlanes.resources`.
    #[schemars(schema_with = "garden::resources")]
    pub resources: BTreeMap<String, Requirements>,
    /// Runs three etcd members and two replicas of each other program. It cannot be changed or removed once etcd has a
    /// second member.
    pub high_availability: Option<HighAvailability>,
    /// Settings of etcd.
    pub etcd: Etcd,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["failureTolerance"]))]
pub(crate) struct HighAvailability {
    /// The failure that the control plane must survive.
    pub failure_tolerance: FailureTolerance,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["type"]))]
pub(crate) struct FailureTolerance {
    /// The loss of one `node`, or of one `zone`. The Seed needs three of them.
    #[serde(rename = "type")]
    pub type_: FailureDomain,
}

words! {
    #[serde(rename_all = "lowercase")]
    FailureDomain { Node, Zone }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Etcd {
    /// The size of each member's volume, up to the Seed's `volume.maximumSize`. A volume grows, and never shrinks.
    #[schemars(schema_with = "garden::size")]
    pub volume_size: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Requirements {
    pub requests: Amounts,
    pub limits: Amounts,
}

/// Quantities by resource name: `cpu` and `memory`.
pub(crate) type Amounts = BTreeMap<String, IntOrString>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Backup {
    /// If false, a backup is taken only on request and for a move. The default is true.
    pub enabled: Option<bool>,
    /// When a backup is taken, as five cron fields in UTC. The default is once a day.
    #[schemars(schema_with = "garden::cron")]
    pub schedule: Option<String>,
    /// How many backups are kept. The default is 14.
    #[schemars(range(min = 1, max = 200))]
    pub keep: Option<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["clusterIdentity"]))]
pub(crate) struct RestoreFrom {
    /// The `status.clusterIdentity` of the Shoot that was backed up.
    #[schemars(schema_with = "garden::dns_label")]
    pub cluster_identity: String,
    /// The name of a backup, or `latest`, which is the default.
    #[schemars(length(max = 15), pattern("^(latest|[0-9]{8}-[0-9]{6})$"))]
    pub backup: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Maintenance {
    /// The time of day at which maintenance may begin. The default is any time.
    pub time_window: Option<TimeWindow>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["begin", "end"], "x-kubernetes-validations" = [
    rule("self.begin != self.end", "begin and end must differ"),
]))]
pub(crate) struct TimeWindow {
    /// The start of the window: hours, minutes, seconds and the offset from UTC, such as "220000+0100".
    #[schemars(schema_with = "garden::time_of_day")]
    pub begin: String,
    /// The end of the window, in the same form as `begin`. It may be on the next day.
    #[schemars(schema_with = "garden::time_of_day")]
    pub end: String,
}
