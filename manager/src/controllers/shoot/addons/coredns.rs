//! CoreDNS, at the address that kubelets give their Pods.

use serde_json::{Value, json};

use super::Setting;
use crate::controllers::shoot::{
    object::{Inventory, Kind, Manifest},
    rbac::{SYSTEM, account, grant},
};

pub(super) const NAME: &str = "coredns";
pub(super) const SERVICE: &str = "kube-dns";
const ROLE: &str = "troupe:coredns";

/// The imports come from the owner's ConfigMap `coredns-custom`, if there is one.
const COREFILE: &str = "\
.:53 {
    import /etc/coredns-custom/*.override
    kubernetes cluster.local in-addr.arpa ip6.arpa {
        pods insecure
        ttl 30
        fallthrough in-addr.arpa ip6.arpa
    }
    forward . /etc/resolv.conf
    cache 30
    loadbalance
    loop
    reload
    errors
    prometheus :9153
    ready
    health {
        lameduck 5s
    }
}
import /etc/coredns-custom/*.server
";

pub(super) fn objects(setting: Setting, seen: &Inventory) -> Vec<Manifest> {
    let labels = json!({ "k8s-app": "kube-dns" });
    let reads =
        |group, resources: &[&str]| json!({ "apiGroups": [group], "resources": resources, "verbs": ["list", "watch"] });
    let rules =
        [reads("", &["endpoints", "namespaces", "pods", "services"]), reads("discovery.k8s.io", &["endpointslices"])];
    let ports = [("dns", "UDP", 53), ("dns-tcp", "TCP", 53), ("metrics", "TCP", 9153)];
    let service = json!({
        "selector": labels,
        "clusterIP": setting.blueprint.service_address(10),
        "ports": ports.map(|(name, protocol, port)| json!({ "name": name, "protocol": protocol, "port": port })),
    });
    let ports =
        ports.map(|(name, protocol, port)| json!({ "name": name, "protocol": protocol, "containerPort": port }));
    let spec = json!({
        "selector": { "matchLabels": labels },
        "template": { "metadata": setting.pod_metadata(json!({ "labels": labels })), "spec": pod(setting, &labels, &ports) },
    });
    let labelled = |spec: Value| json!({ "metadata": { "labels": labels }, "spec": spec });
    let mut deployment = Kind::Deployment.named(SYSTEM, NAME).with(labelled(spec)).stamped();
    // Keep the live replica count, which the owner or an autoscaler may have changed.
    let replicas = seen.get(&deployment.id).and_then(|live| live["spec"]["replicas"].as_u64());
    deployment.body["spec"]["replicas"] = json!(replicas.unwrap_or(2));
    vec![
        Kind::ClusterRole.named("", ROLE).with(json!({ "rules": rules })).stamped(),
        grant(ROLE, ROLE, account(NAME)),
        Kind::ConfigMap.named(SYSTEM, NAME).with(json!({ "data": { "Corefile": COREFILE } })).stamped(),
        Kind::Service.named(SYSTEM, SERVICE).with(labelled(service)).stamped(),
        deployment,
    ]
}

fn pod(Setting { blueprint, release, .. }: Setting, labels: &Value, ports: &[Value]) -> Value {
    let probe = |port: u16, path: &str, period: u8| json!({ "httpGet": { "port": port, "path": path }, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": 6 });
    let apart = json!({ "topologyKey": "kubernetes.io/hostname", "labelSelector": { "matchLabels": labels } });
    json!({
        "serviceAccountName": NAME,
        "priorityClassName": "system-cluster-critical",
        "dnsPolicy": "Default",
        "nodeSelector": { "kubernetes.io/os": "linux" },
        "tolerations": [{ "key": "CriticalAddonsOnly", "operator": "Exists" }],
        "affinity": { "podAntiAffinity": {
            "preferredDuringSchedulingIgnoredDuringExecution": [{ "weight": 100, "podAffinityTerm": apart }],
        } },
        "containers": [{
            "name": NAME,
            "image": format!("{}/coredns/coredns:{}", blueprint.image_repository, release.coredns),
            "args": ["-conf", "/etc/coredns/Corefile"],
            "ports": ports,
            "resources": { "requests": { "cpu": "50m", "memory": "64Mi" } },
            "readinessProbe": probe(8181, "/ready", 2),
            "livenessProbe": probe(8080, "/health", 10),
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": { "drop": ["ALL"], "add": ["NET_BIND_SERVICE"] },
                "seccompProfile": { "type": "RuntimeDefault" },
            },
            "volumeMounts": [
                { "name": "config", "mountPath": "/etc/coredns", "readOnly": true },
                { "name": "custom", "mountPath": "/etc/coredns-custom", "readOnly": true },
            ],
        }],
        "volumes": [
            { "name": "config", "configMap": { "name": NAME } },
            { "name": "custom", "configMap": { "name": "coredns-custom", "optional": true } },
        ],
    })
}
