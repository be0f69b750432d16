//! The fields of a Shoot that [`ShootSpec`](crate::api::ShootSpec) and its status lack, nested as in the object.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::api::kind::words;
use crate::api::schema::garden;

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
    /// The programs on the Seed.
    pub control_plane: ControlPlane,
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
    /// What is logged.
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
    /// Its name.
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
    /// Whether Troupe runs it on every node. The default is false.
    pub enabled: bool,
    /// How it programs the kernel. The default is `IPTables`.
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
    /// Whether Troupe runs it. The default is false.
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
    /// The end of the names of its Secret and its service account.
    #[schemars(schema_with = "garden::dns_label")]
    pub name: String,
    /// The ClusterRole in the Shoot that it is given, such as `view` or `edit`.
    #[schemars(length(max = 253), pattern("^[A-Za-z0-9][-A-Za-z0-9_.:]*$"))]
    pub cluster_role: String,
    /// The namespaces in which it has that role, which are created if need be. Without this field: everywhere.
    #[schemars(schema_with = "garden::namespaces")]
    pub namespaces: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct ControlPlane {
    /// The requests and limits of each program, within the Seed's `controlPlanes.resources`.
    #[schemars(schema_with = "garden::resources")]
    pub resources: BTreeMap<String, Requirements>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Requirements {
    pub requests: Amounts,
    pub limits: Amounts,
}

/// Of `cpu` and `memory`.
pub(crate) type Amounts = BTreeMap<String, IntOrString>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct ShootStatusExtensions {
    /// The `dns.domain` that the Shoot was granted, and that no other Shoot can have.
    pub domain: Option<String>,
}
