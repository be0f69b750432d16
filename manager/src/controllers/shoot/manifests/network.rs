//! Services, the addresses that they get, and who may talk to whom.

use std::net::{Ipv4Addr, Ipv6Addr};

use serde_json::{Value, json};

use super::Program;
use crate::controllers::shoot::{
    blueprint::{Blueprint, Exposure},
    object::{Inventory, Kind, Manifest, items},
};

pub(super) const ETCD_PORT: u16 = 2379;
const API_PORT: u16 = 6443;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Address {
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl Address {
    pub(crate) fn authority(&self) -> String {
        match self.host.parse::<Ipv6Addr>() {
            Ok(ip) => format!("[{ip}]:{}", self.port),
            Err(_) => format!("{}:{}", self.host, self.port),
        }
    }

    pub(crate) fn url(&self) -> String {
        format!("https://{}", self.authority())
    }

    /// The host, if the Endpoints of an IPv4 Service may hold it. They refuse names, and loopback
    /// and link-local addresses.
    pub(super) fn as_endpoint(&self) -> Option<Ipv4Addr> {
        self.host.parse().ok().filter(|ip: &Ipv4Addr| !(ip.is_link_local() || ip.is_loopback() || ip.is_unspecified()))
    }
}

/// Programs call each other by cluster IP, so they need no DNS.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Addresses {
    pub(crate) etcd: Address,
    /// The API server within the Seed.
    pub(crate) internal: Address,
    /// The API server for users, nodes and Troupe. The server listens on this port's number, because
    /// that is the one which it publishes in the Shoot's `kubernetes` Service.
    pub(crate) external: Address,
}

impl Addresses {
    /// `None` until the Seed has given them all out.
    pub(crate) fn read(blueprint: &Blueprint, seed: &Inventory) -> Option<Self> {
        let service = |program: Program| seed.get(&blueprint.home.id(Kind::Service, program.name()));
        let at = |host: &Value, port| {
            let host = host.as_str().filter(|host| !["", "None"].contains(host))?;
            Some(Address { host: host.into(), port })
        };
        let api = service(Program::ApiServer)?;
        let internal = at(&api["spec"]["clusterIP"], API_PORT)?;
        let external = match &blueprint.exposure {
            Exposure::ClusterIp => internal.clone(),
            Exposure::NodePort { address } => {
                at(&json!(address), api["spec"]["ports"][0]["nodePort"].as_u64()?.try_into().ok()?)?
            }
            Exposure::LoadBalancer { .. } => {
                let ingress = items(&api["status"]["loadBalancer"]["ingress"]).first()?;
                at(&ingress["ip"], API_PORT).or_else(|| at(&ingress["hostname"], API_PORT))?
            }
        };
        Some(Self { etcd: at(&service(Program::Etcd)?["spec"]["clusterIP"], ETCD_PORT)?, internal, external })
    }
}

pub(crate) fn services(blueprint: &Blueprint, seed: &Inventory) -> [Manifest; 2] {
    let service = |program: Program, port, mut fields: Value| {
        fields["spec"]["selector"] = program.labels();
        fields["spec"]["ports"] = json!([{ "name": "https", "port": port, "targetPort": "https" }]);
        blueprint.home.id(Kind::Service, program.name()).with(fields).stamped()
    };
    // A load balancer's class cannot be changed, and a new Service would have a new address.
    let live = seed.get(&blueprint.home.id(Kind::Service, Program::ApiServer.name())).map(|live| &live["spec"]);
    let live_class = live.filter(|spec| spec["type"] == "LoadBalancer").map(|spec| spec["loadBalancerClass"].as_str());
    let exposed = match &blueprint.exposure {
        Exposure::ClusterIp => json!({ "spec": { "type": "ClusterIP" } }),
        Exposure::NodePort { .. } => json!({ "spec": { "type": "NodePort" } }),
        Exposure::LoadBalancer { annotations, class, source_ranges } => json!({
            "metadata": { "annotations": annotations },
            "spec": {
                "type": "LoadBalancer",
                "loadBalancerClass": live_class.unwrap_or(class.as_deref()),
                "loadBalancerSourceRanges": source_ranges,
            },
        }),
    };
    // With no other member to turn to, the API server gains nothing by waiting for etcd's probe.
    let inside = json!({ "spec": { "type": "ClusterIP", "publishNotReadyAddresses": true } });
    [service(Program::Etcd, ETCD_PORT, inside), service(Program::ApiServer, API_PORT, exposed)]
}

/// One policy that denies everything, and one for each program that allows what it needs.
pub(crate) fn policies(blueprint: &Blueprint, addresses: &Addresses) -> Vec<Manifest> {
    let pods = |program: Program| json!({ "matchLabels": program.labels() });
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
    let mut from_api = vec![json!({ "to": peers(Program::Etcd), "ports": tcp(ETCD_PORT) })];
    let blocks = egress_blocks(blueprint);
    // A rule without peers would allow everything.
    if !blocks.is_empty() {
        from_api.push(json!({ "to": blocks }));
    }
    vec![
        policy("deny-all", json!({}), json!([]), json!([])),
        allow(Program::Etcd, json!([{ "from": peers(Program::ApiServer), "ports": tcp(ETCD_PORT) }]), json!([])),
        // Nodes and load balancers hide a caller's address, so only the Service can restrict callers.
        allow(Program::ApiServer, json!([{ "from": [], "ports": api_port }]), json!(from_api)),
        allow(Program::ControllerManager, json!([]), to_api.clone()),
        allow(Program::Scheduler, json!([]), to_api),
    ]
}

/// What the Seed allows, less what it blocks. An exception must lie strictly within its range.
fn egress_blocks(blueprint: &Blueprint) -> Vec<Value> {
    let blocked = || blueprint.blocked_egress.iter();
    let open = blueprint.allowed_egress.iter().filter(|range| !blocked().any(|block| block.contains(*range)));
    open.map(|range| {
        let except: Vec<_> = blocked().filter(|block| range.contains(*block)).map(ToString::to_string).collect();
        json!({ "ipBlock": { "cidr": range.to_string(), "except": except } })
    })
    .collect()
}
