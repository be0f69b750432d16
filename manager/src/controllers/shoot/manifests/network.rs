//! Services, and the addresses that they get.

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, Ipv6Addr},
};

use serde_json::{Value, json};

use super::Program;
use crate::controllers::shoot::{
    blueprint::{Blueprint, Exposure},
    members::{Member, Members, Role},
    object::{Inventory, Kind, Manifest, items},
};

pub(super) const ETCD_PORT: u16 = 2379;
pub(super) const PEER_PORT: u16 = 2380;
const API_PORT: u16 = 6443;
/// Where Konnectivity's server takes the API server's calls.
pub(super) const TUNNEL_PORT: u16 = 8131;
pub(super) const AGENT_PORT: u16 = 8132;
/// The Service at which Konnectivity's agents call its server.
pub(crate) const AGENTS: &str = "konnectivity-agents";
const EXTERNAL_DNS: &str = "external-dns.alpha.kubernetes.io";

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

    /// The host, if the endpoints of an IPv4 Service may hold it.
    pub(super) fn as_endpoint(&self) -> Option<Ipv4Addr> {
        self.host.parse().ok().filter(may_be_endpoint)
    }
}

pub(crate) fn may_be_endpoint(ip: &Ipv4Addr) -> bool {
    !(ip.is_link_local() || ip.is_loopback() || ip.is_unspecified())
}

/// The addresses of a control plane. Its programs call each other by cluster IP, so they need no DNS.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Addresses {
    /// etcd's first member.
    pub(crate) etcd: Address,
    /// The host of each member, if the control plane is highly available.
    pub(crate) members: BTreeMap<Member, String>,
    /// The API server within the Seed.
    pub(crate) internal: Address,
    /// The API server as the Seed exposes it, which is where Troupe calls it. The server also listens on this port
    /// number, because it publishes its listening port in the Shoot's `kubernetes` Service.
    pub(crate) external: Address,
    /// The API server for users and nodes: by its domain if it has one.
    pub(crate) advertised: Address,
    /// Konnectivity's server, once it is asked for and has its addresses.
    pub(crate) tunnel: Option<Tunnel>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Tunnel {
    pub(crate) for_api_server: Address,
    pub(crate) for_agents: Address,
}

impl Addresses {
    /// Reads the addresses from the Services. `None` until the Seed has assigned those of etcd and the API server.
    pub(crate) fn read(blueprint: &Blueprint, seed: &Inventory) -> Option<Self> {
        let service = |name| seed.get(&blueprint.home.id(Kind::Service, name));
        let at = |host: &Value, port| {
            let host = host.as_str().filter(|host| !["", "None"].contains(host))?;
            Some(Address { host: host.into(), port })
        };
        let within = |name, port| at(&service(name)?["spec"]["clusterIP"], port);
        let exposed = |name, port| match &blueprint.exposure {
            Exposure::ClusterIp => within(name, port),
            Exposure::NodePort { address } => {
                at(&json!(address), service(name)?["spec"]["ports"][0]["nodePort"].as_u64()?.try_into().ok()?)
            }
            Exposure::LoadBalancer { .. } => {
                let ingress = items(&service(name)?["status"]["loadBalancer"]["ingress"]).first()?;
                at(&ingress["ip"], port).or_else(|| at(&ingress["hostname"], port))
            }
        };
        let external = exposed(Program::ApiServer.name(), API_PORT)?;
        let host = blueprint.host_name.clone().unwrap_or_else(|| external.host.clone());
        let tunnel = within(Program::Konnectivity.name(), TUNNEL_PORT).zip(exposed(AGENTS, AGENT_PORT));
        let members = Member::ALL.into_iter().filter(|_| blueprint.tolerance.is_some());
        Some(Self {
            etcd: within(Program::ETCD.name(), ETCD_PORT)?,
            members: members.map(|it| Some((it, within(it.name(), ETCD_PORT)?.host))).collect::<Option<_>>()?,
            internal: within(Program::ApiServer.name(), API_PORT)?,
            advertised: Address { host, port: external.port },
            external,
            tunnel: tunnel
                .filter(|_| blueprint.konnectivity)
                .map(|(for_api_server, for_agents)| Tunnel { for_api_server, for_agents }),
        })
    }

    pub(crate) fn client_url(&self, member: Member) -> String {
        self.url_of(member, ETCD_PORT)
    }

    pub(crate) fn peer_url(&self, member: Member) -> String {
        self.url_of(member, PEER_PORT)
    }

    fn url_of(&self, member: Member, port: u16) -> String {
        Address { host: self.members.get(&member).unwrap_or(&self.etcd.host).clone(), port }.url()
    }
}

pub(crate) fn services(blueprint: &Blueprint, seed: &Inventory, members: &Members) -> Vec<Manifest> {
    let service = |name: &str, program: Program, (port, target): (u16, &str), mut fields: Value| {
        fields["spec"]["selector"] = program.labels();
        fields["spec"]["ports"] = json!([{ "name": "https", "port": port, "targetPort": target }]);
        blueprint.home.id(Kind::Service, name).with(fields).stamped()
    };
    let own = |program: Program, port, fields| service(program.name(), program, (port, "https"), fields);

    let mut api = exposure(Program::ApiServer.name(), blueprint, seed);
    if let Some(name) = &blueprint.host_name {
        let annotations = &mut api["metadata"]["annotations"];
        annotations[format!("{EXTERNAL_DNS}/hostname")] = json!(name);
        if let Exposure::NodePort { address } = &blueprint.exposure {
            annotations[format!("{EXTERNAL_DNS}/target")] = json!(address);
        }
    }
    let mut services = Vec::from_iter(etcd(blueprint, members).chain([own(Program::ApiServer, API_PORT, api)]));
    // Request the port only on creation. After that, the Service keeps the port that it was assigned.
    if let Some(api) = services.last_mut().filter(|api| seed.get(&api.id).is_none())
        && let (Some(port), Exposure::NodePort { .. }) = (blueprint.node_port, &blueprint.exposure)
    {
        api.body["spec"]["ports"][0]["nodePort"] = json!(port);
    }
    if blueprint.konnectivity {
        // A Konnectivity server becomes ready only after an agent has connected to it.
        let mut agents = exposure(AGENTS, blueprint, seed);
        agents["spec"]["publishNotReadyAddresses"] = json!(true);
        services.push(service(AGENTS, Program::Konnectivity, (AGENT_PORT, "agents"), agents));
        services.push(own(Program::Konnectivity, TUNNEL_PORT, json!({ "spec": { "type": "ClusterIP" } })));
    }
    services
}

/// One Service for each etcd member. They publish unready addresses, because members must reach each other to become
/// ready, and the API server does its own failover between them.
fn etcd(blueprint: &Blueprint, members: &Members) -> impl Iterator<Item = Manifest> {
    let is_replicated = blueprint.tolerance.is_some();
    Member::ALL.into_iter().take(if is_replicated { 3 } else { 1 }).map(move |member| {
        // A learner would refuse the API server's calls.
        let is_voter = members.role(member) == Some(Role::Voter);
        let client = is_voter.then(|| json!({ "name": "https", "port": ETCD_PORT, "targetPort": "https" }));
        let peer = is_replicated.then(|| json!({ "name": "peer", "port": PEER_PORT, "targetPort": PEER_PORT }));
        let spec = json!({
            "type": "ClusterIP",
            "publishNotReadyAddresses": true,
            "selector": Program::Etcd(member).labels(),
            "ports": Vec::from_iter(client.into_iter().chain(peer)),
        });
        blueprint.home.id(Kind::Service, member.name()).with(json!({ "spec": spec })).stamped()
    })
}

/// The fields that make a Service reachable as the Seed says.
fn exposure(name: &str, blueprint: &Blueprint, seed: &Inventory) -> Value {
    // A load balancer's class cannot be changed, and a new Service would have a new address.
    let live = seed.get(&blueprint.home.id(Kind::Service, name)).map(|live| &live["spec"]);
    let live_class = live.filter(|spec| spec["type"] == "LoadBalancer").map(|spec| spec["loadBalancerClass"].as_str());
    match &blueprint.exposure {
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
    }
}
