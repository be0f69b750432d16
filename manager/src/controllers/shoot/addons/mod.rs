//! What a Shoot needs in order to run workloads, as objects within it.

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

/// What add-ons are made from.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    pub(super) shoot: &'a ExtendedShoot,
    pub(super) blueprint: &'a Blueprint,
    pub(super) addresses: &'a Addresses,
    /// The one that the API server runs, which nothing on a node may be ahead of.
    pub(super) release: &'a Release,
    /// Whether a rotation has published a new authority, which a program reads only when it starts.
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

    /// Of its workload and service account. They are the usual ones, so that an owner's own copy is noticed.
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

    /// In the order in which they are made, the workload last. `seen` has what owners may change in them.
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

/// A program on every node's own network, which runs before any Service or network plugin does.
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
        // Konnectivity's agent takes SIGTERM only as a notice.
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
