//! kube-proxy, which turns Services into rules in each node's kernel.

use serde_json::json;

use super::{Setting, on_every_node};
use crate::{
    api::extended::ProxyMode,
    controllers::shoot::{
        object::{Kind, Manifest, digest},
        rbac::{SYSTEM, account, grant},
    },
};

pub(super) const NAME: &str = "kube-proxy";

pub(super) fn objects(setting: Setting) -> Vec<Manifest> {
    let Setting { shoot, blueprint, release, .. } = setting;
    let (mode, security) = match shoot.extensions.kubernetes.kube_proxy.mode {
        // This mode sets the sysctl `route_localnet`, which needs a privileged container.
        ProxyMode::IPTables => ("iptables", json!({ "privileged": true })),
        ProxyMode::NFTables => ("nftables", json!({ "capabilities": { "add": ["NET_ADMIN"] } })),
    };
    let configuration = json!({
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "mode": mode,
        "clusterCIDR": blueprint.pods.to_string(),
        // Leave the node's conntrack settings alone. A node that is itself a container cannot change them.
        "conntrack": { "maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s" },
    });
    let configuration = format!("{configuration:#}");
    let container = json!({
        "image": format!("{}/{NAME}:v1.{}.{}", blueprint.image_repository, release.minor, release.patch),
        "command": [NAME, "--config=/etc/kube-proxy/config.conf", "--hostname-override=$(NODE_NAME)"],
        "resources": { "requests": { "cpu": "20m", "memory": "32Mi" } },
        "readinessProbe": { "httpGet": { "port": 10256, "path": "/livez" }, "periodSeconds": 5, "timeoutSeconds": 5 },
        "securityContext": security,
        "volumeMounts": [
            { "name": "config", "mountPath": "/etc/kube-proxy", "readOnly": true },
            { "name": "xtables-lock", "mountPath": "/run/xtables.lock" },
        ],
    });
    let volumes = json!([
        { "name": "config", "configMap": { "name": NAME } },
        { "name": "xtables-lock", "hostPath": { "path": "/run/xtables.lock", "type": "FileOrCreate" } },
    ]);
    let annotations = json!({ "troupe.dev/config": digest(&configuration) });
    vec![
        grant("troupe:kube-proxy", "system:node-proxier", account(NAME)),
        Kind::ConfigMap.named(SYSTEM, NAME).with(json!({ "data": { "config.conf": configuration } })).stamped(),
        on_every_node(NAME, setting, container, volumes, annotations),
    ]
}
