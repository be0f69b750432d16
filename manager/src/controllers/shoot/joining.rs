//! The objects within a Shoot that let nodes join it with a bootstrap token, as `kubeadm join` does.

use serde_json::{Value, json};

use super::{
    blueprint::Blueprint,
    credentials::{KUBELET_CLIENT, kubeconfig},
    manifests::Address,
    object::{Kind, Manifest},
    rbac::{allow, grant, group, user},
};
use crate::api::extended::JOINING_GROUP;

const NODES: &str = "system:nodes";
const CSR: &str = "system:certificates.k8s.io:certificatesigningrequests";

/// The objects that Troupe keeps reconciled, reverting any edits.
pub(super) fn objects(blueprint: &Blueprint, address: &Address, ca: &str) -> Vec<Manifest> {
    let cluster = json!({
        "apiVersion": "kubeadm.k8s.io/v1beta4",
        "kind": "ClusterConfiguration",
        "kubernetesVersion": format!("v{}", blueprint.version),
        "controlPlaneEndpoint": address.authority(),
        "networking": {
            "dnsDomain": "cluster.local",
            "serviceSubnet": blueprint.services.to_string(),
            "podSubnet": blueprint.pods.to_string(),
        },
    });
    let get_nodes = json!({ "rules": [{ "apiGroups": [""], "resources": ["nodes"], "verbs": ["get"] }] });
    let mut objects = vec![
        config_map(
            "kube-public",
            "cluster-info",
            "kubeconfig",
            format!("{:#}\n", kubeconfig("", &address.url(), ca, None)),
        ),
        config_map("kube-system", "kubeadm-config", "ClusterConfiguration", format!("{cluster:#}")),
        Kind::ClusterRole.named("", "troupe:get-nodes").with(get_nodes).stamped(),
        grant("troupe:get-nodes", "troupe:get-nodes", group(JOINING_GROUP)),
        grant("troupe:request-node-certificates", "system:node-bootstrapper", group(JOINING_GROUP)),
        grant("troupe:approve-node-certificates", &format!("{CSR}:nodeclient"), group(JOINING_GROUP)),
        grant("troupe:renew-node-certificates", &format!("{CSR}:selfnodeclient"), group(NODES)),
        grant("troupe:call-kubelets", "system:kubelet-api-admin", user(KUBELET_CLIENT)),
    ];
    objects.extend(readable("kube-public", &["cluster-info"], &[user("system:anonymous")]));
    objects.extend(readable(
        "kube-system",
        &["kubeadm-config", "kubelet-config"],
        &[group(JOINING_GROUP), group(NODES)],
    ));
    objects
}

/// The default kubelet settings. Troupe only creates them, and the Shoot's owner may then change them.
pub(super) fn kubelet_defaults(blueprint: &Blueprint) -> Manifest {
    let configuration = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": { "x509": { "clientCAFile": "/etc/kubernetes/pki/ca.crt" } },
        "cgroupDriver": "systemd",
        "clusterDNS": Vec::from_iter(blueprint.service_address(10)),
        "clusterDomain": "cluster.local",
        "rotateCertificates": true,
    });
    config_map("kube-system", "kubelet-config", "kubelet", format!("{configuration:#}"))
}

fn readable(namespace: &str, config_maps: &[&str], subjects: &[Value]) -> [Manifest; 2] {
    let rule =
        json!({ "apiGroups": [""], "resources": ["configmaps"], "resourceNames": config_maps, "verbs": ["get"] });
    allow(namespace, "troupe:join", rule, subjects)
}

fn config_map(namespace: &str, name: &str, key: &str, text: String) -> Manifest {
    Kind::ConfigMap.named(namespace, name).with(json!({ "data": { key: text } })).stamped()
}
