//! The add-ons that Troupe installs in a Shoot so that it can run workloads: kube-proxy, CoreDNS and Konnectivity.

mod coredns;
pub(super) mod endpoints;
mod konnectivity;
mod kube_proxy;

use serde_json::{Value, json};

use super::{
    blueprint::Blueprint,
    manifests::Addresses,
    object::{Inventory, Kind, Manifest},
    rbac::SYSTEM,
};
use crate::{api::ExtendedShoot, versions::Release};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum AddOn {
    KubeProxy,
    CoreDns,
    Konnectivity,
}

/// The inputs from which add-on manifests are built.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    pub(super) shoot: &'a ExtendedShoot,
    pub(super) blueprint: &'a Blueprint,
    pub(super) addresses: &'a Addresses,
    /// The release that the API server runs. Nothing on a node may be newer.
    pub(super) release: &'a Release,
    /// Whether a rotation has published a new CA. Add-ons read the CA only at start-up, so they must then restart.
    pub(super) has_new_keys: bool,
}

impl Setting<'_> {
    /// The metadata of an add-on's Pods.
    fn pod_metadata(self, mut metadata: Value) -> Value {
        if self.has_new_keys {
            metadata["annotations"]["troupe.dev/rotation"] = json!("Prepared");
        }
        metadata
    }
}

impl AddOn {
    pub(super) fn enabled_in(shoot: &ExtendedShoot) -> impl Iterator<Item = Self> {
        let (kubernetes, components) = (&shoot.extensions.kubernetes, &shoot.extensions.system_components);
        let switches = [
            (Self::KubeProxy, kubernetes.kube_proxy.enabled),
            (Self::CoreDns, components.core_dns.enabled),
            (Self::Konnectivity, components.konnectivity.enabled),
        ];
        switches.into_iter().filter_map(|(add_on, is_enabled)| is_enabled.then_some(add_on))
    }

    /// The name of the add-on's workload and service account. It is the conventional name, so that a copy that the
    /// owner installed is detected.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::KubeProxy => kube_proxy::NAME,
            Self::CoreDns => coredns::NAME,
            Self::Konnectivity => super::manifests::AGENT,
        }
    }

    /// Whether any add-on has an object of this name, other than a role or binding.
    pub(super) fn has_object(name: &str) -> bool {
        name == coredns::SERVICE || [Self::KubeProxy, Self::CoreDns, Self::Konnectivity].map(Self::name).contains(&name)
    }

    /// The add-on's objects in creation order, with the workload last. Fields that owners may change come from `seen`.
    pub(super) fn objects(self, setting: Setting, seen: &Inventory) -> Vec<Manifest> {
        let account = Kind::ServiceAccount.named(SYSTEM, self.name()).with(json!({})).stamped();
        let rest = match self {
            Self::KubeProxy => kube_proxy::objects(setting),
            Self::CoreDns => coredns::objects(setting, seen),
            Self::Konnectivity => konnectivity::objects(setting),
        };
        [account].into_iter().chain(rest).map(|manifest| manifest.part_of(self.name())).collect()
    }
}

/// A DaemonSet on the host network, so that it works before any Service or network plugin does.
fn on_every_node(name: &str, setting: Setting, mut container: Value, volumes: Value, annotations: Value) -> Manifest {
    let (labels, api_server) = (json!({ "k8s-app": name }), &setting.addresses.advertised);
    container["name"] = json!(name);
    container["env"] = json!([
        { "name": "KUBERNETES_SERVICE_HOST", "value": api_server.host },
        { "name": "KUBERNETES_SERVICE_PORT", "value": api_server.port.to_string() },
        { "name": "NODE_NAME", "valueFrom": { "fieldRef": { "fieldPath": "spec.nodeName" } } },
    ]);
    let pod = json!({
        "serviceAccountName": name,
        "priorityClassName": "system-node-critical",
        "hostNetwork": true,
        "dnsPolicy": "Default",
        "nodeSelector": { "kubernetes.io/os": "linux" },
        "tolerations": [{ "operator": "Exists" }],
        // Konnectivity's agent does not exit on SIGTERM.
        "terminationGracePeriodSeconds": 5,
        "containers": [container],
        "volumes": volumes,
    });
    let spec = json!({
        "selector": { "matchLabels": labels },
        // With a limit of one, a single node that is down would hold up all the others.
        "updateStrategy": { "type": "RollingUpdate", "rollingUpdate": { "maxUnavailable": "25%" } },
        "template": { "metadata": setting.pod_metadata(json!({ "labels": labels, "annotations": annotations })), "spec": pod },
    });
    Kind::DaemonSet.named(SYSTEM, name).with(json!({ "metadata": { "labels": labels }, "spec": spec })).stamped()
}
