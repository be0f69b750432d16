//! The command line of each program.

use super::{
    CONFIG_FILE, PROBES, Program, Recipe,
    network::{AGENT_PORT, ETCD_PORT, PEER_PORT, TUNNEL_PORT},
};
use crate::controllers::shoot::{
    blueprint::{Exposure, Gates},
    configs::Config,
    members::Member,
};

/// Where a program finds its Secret.
pub(crate) const SECRETS: &str = "/etc/troupe";
/// Where etcd's volume is mounted.
pub(super) const VOLUME: &str = "/var/lib/etcd";
/// The FlexVolume plugin folder, which the controller manager must be able to write to.
pub(super) const PLUGINS: &str = "/var/lib/volume-plugins";
pub(super) const ETCD_HEALTH_PORT: u16 = 2381;
pub(super) const CONTROLLER_MANAGER_PORT: u16 = 10257;
pub(super) const SCHEDULER_PORT: u16 = 10259;
pub(super) const KONNECTIVITY_HEALTH_PORT: u16 = 8134;
/// The service account of Konnectivity's agents, in `kube-system`.
pub(crate) const AGENT: &str = "konnectivity-agent";
/// The user of Konnectivity's server, and the audience of its agents' tokens.
pub(crate) const KONNECTIVITY_USER: &str = "system:konnectivity-server";
/// With this, the API server leaves the endpoints of the Service `kubernetes` alone.
pub(crate) const NO_RECONCILER: &str = "--endpoint-reconciler-type=none";

/// The file with the CA that signs new certificates during a rotation, when `ca.crt` has two.
pub(crate) const SIGNER: &str = "signer.crt";
/// The peer URL of a member that has no peers.
const LONE_PEER: &str = "https://127.0.0.1:2380";

struct Command(Vec<String>);

impl Command {
    fn set(mut self, flag: &str, value: impl std::fmt::Display) -> Self {
        self.0.push(format!("--{flag}={value}"));
        self
    }

    fn file(self, flag: &str, name: &str) -> Self {
        self.set(flag, format_args!("{SECRETS}/{name}"))
    }

    fn config(self, flag: &str, volume: &str) -> Self {
        self.set(flag, format_args!("{}/{CONFIG_FILE}", folder_of(volume)))
    }

    fn gates(self, gates: &Gates) -> Self {
        let gates: Vec<_> = gates.iter().map(|(gate, on)| format!("{gate}={on}")).collect();
        if gates.is_empty() { self } else { self.set("feature-gates", gates.join(",")) }
    }
}

/// Where the volume of a ConfigMap is mounted.
pub(super) fn folder_of(volume: &str) -> String {
    format!("/etc/{volume}")
}

pub(super) fn arguments(program: Program, recipe: Recipe) -> Vec<String> {
    let (command, blueprint) = (Command(Vec::new()), recipe.blueprint);
    match program {
        Program::Etcd(member) => etcd(command, member, recipe),
        Program::Preflight => storage(command).set("logger", "zap").set("listen-metrics-urls", metrics_url()),
        Program::ApiServer => extras(api_server(command, recipe), recipe).gates(&blueprint.api_server_gates),
        Program::ControllerManager => controller_manager(client(command, CONTROLLER_MANAGER_PORT), recipe)
            .gates(&blueprint.controller_manager_gates),
        Program::Scheduler => client(command, SCHEDULER_PORT).gates(&blueprint.scheduler_gates),
        Program::Konnectivity => konnectivity(command),
    }
    .0
}

/// The minor and patch number in the tag of an image of etcd 3.
pub(crate) fn etcd_release(tag: &str) -> Option<(u32, u32)> {
    let mut numbers = tag.split(['.', '-']).skip(1).map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next().and_then(Result::ok).unwrap_or_default()))
}

/// The command that restores a snapshot as a single-member etcd.
pub(super) fn restore(tag: &str, snapshot: &str, bump: u64) -> Vec<String> {
    let release = etcd_release(tag).unwrap_or((u32::MAX, 0));
    // Kubernetes' images of 3.5 have no etcdutl, and from 3.6 etcdctl cannot restore.
    let tool = if release >= (6, 0) { "etcdutl" } else { "etcdctl" };
    let command = storage(Command([tool, "snapshot", "restore", snapshot].map(String::from).into()))
        .set("name", Member::A.name())
        .set("initial-advertise-peer-urls", LONE_PEER)
        .set("initial-cluster", format_args!("{}={LONE_PEER}", Member::A.name()));
    // Watchers have seen revisions that the snapshot lacks. This makes each of them list again.
    let can_bump = release >= (5, 10) || ((4, 27)..(5, 0)).contains(&release);
    if can_bump { command.set("bump-revision", bump).set("mark-compacted", true).0 } else { command.0 }
}

/// Puts the data in a subfolder, because a volume's top folder belongs to root and may hold `lost+found`.
fn storage(command: Command) -> Command {
    command.set("data-dir", format_args!("{VOLUME}/data"))
}

fn metrics_url() -> String {
    format!("http://0.0.0.0:{ETCD_HEALTH_PORT}")
}

fn etcd(
    command: Command,
    member: Member,
    Recipe { blueprint, addresses, quota, is_first_release, .. }: Recipe,
) -> Command {
    let mut command = storage(command.set("name", member.name()))
        .set("listen-client-urls", format_args!("https://0.0.0.0:{ETCD_PORT}"))
        .set("advertise-client-urls", format_args!("https://{}:{ETCD_PORT}", member.name()))
        .set("listen-metrics-urls", metrics_url());
    command = if blueprint.tolerance.is_some() {
        let is_stable = etcd_release(&blueprint.release.etcd).is_none_or(|(minor, _)| minor >= 6);
        command
            .set("listen-peer-urls", format_args!("https://0.0.0.0:{PEER_PORT}"))
            .set("initial-advertise-peer-urls", addresses.peer_url(member))
            // A member that was cut off cannot unseat the leader when it returns.
            .set("pre-vote", true)
            // A peer connects from its Pod IP, which no certificate names. It still needs a certificate from etcd's CA.
            .set(&format!("{}peer-skip-client-san-verification", if is_stable { "" } else { "experimental-" }), true)
    } else {
        command
            .set("listen-peer-urls", LONE_PEER)
            .set("initial-advertise-peer-urls", LONE_PEER)
            .set("initial-cluster", format_args!("etcd={LONE_PEER}"))
            // A single member waits out one election timeout before it serves, so keep that short.
            .set("heartbeat-interval", 50)
            .set("election-timeout", 250)
    };
    command = command.set("snapshot-count", 10_000).set("logger", "zap");
    if !is_first_release {
        command = command.set("quota-backend-bytes", quota);
    }
    ["", "peer-"].iter().fold(command, |command, side| {
        command
            .file(&format!("{side}cert-file"), "server.crt")
            .file(&format!("{side}key-file"), "server.key")
            .file(&format!("{side}trusted-ca-file"), "etcd-ca.crt")
            .set(&format!("{side}client-cert-auth"), true)
    })
}

fn api_server(mut command: Command, Recipe { blueprint, addresses, members, is_first_release, .. }: Recipe) -> Command {
    let etcd = if members.has_grown { &Member::ALL[..] } else { &[Member::A] };
    match addresses.external.as_endpoint().filter(|_| is_first_release) {
        Some(ip) => command = command.set("advertise-address", ip),
        // Replicas that advertised one address would each remove it from the Service `kubernetes` when they stop.
        None => command.0.extend(["--advertise-address=$(POD_IP)", NO_RECONCILER].map(String::from)),
    }
    command
        .set("bind-address", "0.0.0.0")
        .set("secure-port", addresses.external.port)
        .set("external-hostname", &addresses.advertised.host)
        .set("service-cluster-ip-range", blueprint.services)
        .file("tls-cert-file", "server.crt")
        .file("tls-private-key-file", "server.key")
        .file("client-ca-file", "ca.crt")
        .set("authorization-mode", if is_first_release { "Node,RBAC" } else { "Node,RBAC,ABAC" })
        .set("enable-admission-plugins", "NodeRestriction")
        .set("enable-bootstrap-token-auth", true)
        .set("allow-privileged", true)
        .set("profiling", false)
        .set("shutdown-watch-termination-grace-period", "2s")
        .set("etcd-servers", Vec::from_iter(etcd.iter().map(|&member| addresses.client_url(member))).join(","))
        .file("etcd-cafile", "etcd-ca.crt")
        .file("etcd-certfile", "etcd-client.crt")
        .file("etcd-keyfile", "etcd-client.key")
        .file("encryption-provider-config", "encryption.json")
        .set("service-account-issuer", "https://kubernetes.default.svc.cluster.local")
        .file("service-account-key-file", "service-account.pub")
        .file("service-account-signing-key-file", "service-account.key")
        .file("kubelet-client-certificate", "kubelet-client.crt")
        .file("kubelet-client-key", "kubelet-client.key")
        .set("kubelet-preferred-address-types", "InternalIP,ExternalIP,Hostname")
        .file("proxy-client-cert-file", "front-proxy-client.crt")
        .file("proxy-client-key-file", "front-proxy-client.key")
        .file("requestheader-client-ca-file", "front-proxy-ca.crt")
        .set("requestheader-allowed-names", "front-proxy-client")
        .set("requestheader-username-headers", "X-Remote-User")
        .set("requestheader-group-headers", "X-Remote-Group")
        .set("requestheader-extra-headers-prefix", "X-Remote-Extra-")
        // Call aggregated APIs at their endpoints: on the Seed, a Shoot's cluster IPs lead nowhere, or elsewhere.
        .set("enable-aggregator-routing", true)
}

fn extras(mut command: Command, Recipe { blueprint, configs, is_first_release, .. }: Recipe) -> Command {
    if !is_first_release {
        // Keep serving until the Seed's proxies, or a load balancer, have stopped sending traffic to this Pod.
        let drain = if matches!(blueprint.exposure, Exposure::LoadBalancer { .. }) { "15s" } else { "5s" };
        command = command.set("shutdown-delay-duration", drain).config("authorization-policy-file", PROBES);
    }
    if blueprint.konnectivity {
        command = command.file("egress-selector-config-file", "egress.json");
    }
    configs.keys().fold(command, |command, config| match config {
        Config::Authentication => command.config("authentication-config", config.name()),
        Config::AuditPolicy => command.config("audit-policy-file", config.name()).set("audit-log-path", "-"),
    })
}

/// Konnectivity's server. It is not a sidecar, so that its agents stay connected when the API server is replaced.
fn konnectivity(command: Command) -> Command {
    command
        .set("mode", "http-connect")
        .set("server-port", TUNNEL_PORT)
        .file("server-cert", "tunnel.crt")
        .file("server-key", "tunnel.key")
        .file("server-ca-cert", "front-proxy-ca.crt")
        .set("agent-port", AGENT_PORT)
        .file("cluster-cert", "server.crt")
        .file("cluster-key", "server.key")
        .set("health-port", KONNECTIVITY_HEALTH_PORT)
        .set("agent-namespace", "kube-system")
        .set("agent-service-account", AGENT)
        .set("authentication-audience", KONNECTIVITY_USER)
        .file("kubeconfig", "kubeconfig")
        // The server makes a TokenReview for each agent that connects, and all connect at once when it starts.
        .set("kubeconfig-qps", 50)
        .set("kubeconfig-burst", 100)
        // Agents count the Leases to know how many servers to look for.
        .set("enable-lease-controller", true)
        // With the default, requests would be routed to an unreachable node for an hour.
        .set("keepalive-time", "30s")
}

/// What the controller manager and the scheduler have in common.
fn client(command: Command, port: u16) -> Command {
    command
        .file("kubeconfig", "kubeconfig")
        .file("authentication-kubeconfig", "kubeconfig")
        .file("authorization-kubeconfig", "kubeconfig")
        // Otherwise the program fetches this CA from the API server, and cannot start until the API server is up.
        .file("client-ca-file", "ca.crt")
        .set("authentication-skip-lookup", true)
        .set("bind-address", "0.0.0.0")
        .set("secure-port", port)
        .set("profiling", false)
}

fn controller_manager(command: Command, Recipe { blueprint, is_rotating, .. }: Recipe) -> Command {
    let pods = blueprint.pods;
    // Each node gets a /24, unless the Pod range is smaller or would split into more than the 2^16 subnets allowed.
    let node_range = 24.clamp(pods.prefix_len(), pods.prefix_len() + 16);
    command
        .set("controllers", "*,bootstrapsigner,tokencleaner")
        .set("use-service-account-credentials", true)
        .file("service-account-private-key-file", "service-account.key")
        .file("root-ca-file", "ca.crt")
        .file("cluster-signing-cert-file", if is_rotating { SIGNER } else { "ca.crt" })
        .file("cluster-signing-key-file", "ca.key")
        .set("allocate-node-cidrs", true)
        .set("cluster-cidr", pods)
        .set("node-cidr-mask-size", node_range)
        .set("service-cluster-ip-range", blueprint.services)
        .set("flex-volume-plugin-dir", PLUGINS)
}
