//! A control plane's NetworkPolicies. Only the Seed's settings can allow egress from the namespace; a Shoot's spec
//! cannot.

use serde_json::{Value, json};

use super::{
    Addresses, Program,
    network::{AGENT_PORT, ETCD_PORT, PEER_PORT, TUNNEL_PORT},
};
use crate::controllers::shoot::{
    blueprint::Blueprint,
    object::{Kind, Manifest},
};

/// The namespace, label and port of a cluster's DNS: in most distributions, and in OpenShift.
const NAME_SERVERS: [(&str, &str, &str, u16); 2] = [
    ("kube-system", "k8s-app", "kube-dns", 53),
    ("openshift-dns", "dns.operator.openshift.io/daemonset-dns", "default", 5353),
];

/// One policy that denies everything, and one for each program that allows what it needs.
pub(crate) fn policies(blueprint: &Blueprint, addresses: &Addresses) -> Vec<Manifest> {
    let is_replicated = blueprint.tolerance.is_some();
    let pods = |it: Program| if is_replicated { it.replicas() } else { json!({ "matchLabels": it.labels() }) };
    let peers = |program| json!([{ "podSelector": pods(program) }]);
    let tcp = |port: u16| json!([{ "protocol": "TCP", "port": port }]);
    let policy = |name: &str, pods: Value, ingress: Value, egress: Value| {
        let spec =
            json!({ "podSelector": pods, "policyTypes": ["Ingress", "Egress"], "ingress": ingress, "egress": egress });
        blueprint.home.id(Kind::NetworkPolicy, name).with(json!({ "spec": spec })).stamped()
    };
    let allow = |program: Program, ingress, egress| policy(program.name(), pods(program), ingress, egress);

    let api_port = tcp(addresses.external.port);
    let to_api = json!([{ "to": peers(Program::ApiServer), "ports": api_port }]);
    let mut from_api = vec![json!({ "to": peers(Program::ETCD), "ports": tcp(ETCD_PORT) })];
    if blueprint.konnectivity {
        from_api.push(json!({ "to": peers(Program::Konnectivity), "ports": tcp(TUNNEL_PORT) }));
    }
    let blocks = egress_blocks(blueprint);
    // A rule without peers would allow everything.
    if !blocks.is_empty() {
        from_api.push(json!({ "to": blocks }));
        from_api.extend(NAME_SERVERS.map(name_server));
    }
    let (mut to_etcd, mut from_etcd) =
        (vec![json!({ "from": peers(Program::ApiServer), "ports": tcp(ETCD_PORT) })], vec![]);
    if is_replicated {
        to_etcd.push(json!({ "from": peers(Program::ETCD), "ports": tcp(PEER_PORT) }));
        from_etcd.push(json!({ "to": peers(Program::ETCD), "ports": tcp(PEER_PORT) }));
    }
    let mut policies = vec![
        policy("deny-all", json!({}), json!([]), json!([])),
        allow(Program::ETCD, json!(to_etcd), json!(from_etcd)),
        // Nodes and load balancers hide a caller's address, so only the Service can restrict callers.
        allow(Program::ApiServer, json!([{ "from": [], "ports": api_port }]), json!(from_api)),
        allow(Program::ControllerManager, json!([]), to_api.clone()),
        allow(Program::Scheduler, json!([]), to_api.clone()),
    ];
    if blueprint.konnectivity {
        let callers = json!([
            { "from": peers(Program::ApiServer), "ports": tcp(TUNNEL_PORT) },
            { "from": [], "ports": tcp(AGENT_PORT) },
        ]);
        policies.push(allow(Program::Konnectivity, callers, to_api));
    }
    policies
}

fn name_server((namespace, label, value, port): (&str, &str, &str, u16)) -> Value {
    let servers = json!({
        "namespaceSelector": { "matchLabels": { "kubernetes.io/metadata.name": namespace } },
        "podSelector": { "matchLabels": { label: value } },
    });
    json!({ "to": [servers], "ports": [{ "protocol": "UDP", "port": port }, { "protocol": "TCP", "port": port }] })
}

/// The ranges that the Seed allows, minus those that it blocks. An `except` must lie strictly within its `cidr`.
fn egress_blocks(blueprint: &Blueprint) -> Vec<Value> {
    let blocked = || blueprint.blocked_egress.iter();
    let open = blueprint.allowed_egress.iter().filter(|range| !blocked().any(|block| block.contains(*range)));
    open.map(|range| {
        let except: Vec<_> = blocked().filter(|block| range.contains(*block)).map(ToString::to_string).collect();
        json!({ "ipBlock": { "cidr": range.to_string(), "except": except } })
    })
    .collect()
}
