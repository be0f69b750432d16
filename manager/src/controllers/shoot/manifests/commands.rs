//! The command line of each program.

use super::{Addresses, Program, network::ETCD_PORT};
use crate::controllers::shoot::blueprint::Blueprint;

/// Where a program finds its Secret.
pub(super) const SECRETS: &str = "/etc/troupe";
/// Where etcd's volume is mounted.
pub(super) const VOLUME: &str = "/var/lib/etcd";
/// A folder that the controller manager insists on being able to write to.
pub(super) const PLUGINS: &str = "/var/lib/volume-plugins";
pub(super) const ETCD_HEALTH_PORT: u16 = 2381;
pub(super) const CONTROLLER_MANAGER_PORT: u16 = 10257;
pub(super) const SCHEDULER_PORT: u16 = 10259;

struct Command(Vec<String>);

impl Command {
    fn set(mut self, flag: &str, value: impl std::fmt::Display) -> Self {
        self.0.push(format!("--{flag}={value}"));
        self
    }

    fn file(self, flag: &str, name: &str) -> Self {
        self.set(flag, format_args!("{SECRETS}/{name}"))
    }
}

pub(super) fn command(program: Program, blueprint: &Blueprint, addresses: &Addresses) -> Vec<String> {
    let command = Command(vec![program.name().into()]);
    match program {
        Program::Etcd => etcd(command),
        Program::ApiServer => api_server(command, blueprint, addresses),
        Program::ControllerManager => controller_manager(client(command, CONTROLLER_MANAGER_PORT), blueprint),
        Program::Scheduler => client(command, SCHEDULER_PORT),
    }
    .0
}

fn etcd(command: Command) -> Command {
    const PEER: &str = "https://127.0.0.1:2380";
    let command = command
        .set("name", "etcd")
        // The root of a volume belongs to root, and may hold `lost+found`.
        .set("data-dir", format_args!("{VOLUME}/data"))
        .set("listen-client-urls", format_args!("https://0.0.0.0:{ETCD_PORT}"))
        .set("advertise-client-urls", format_args!("https://etcd:{ETCD_PORT}"))
        .set("listen-metrics-urls", format_args!("http://0.0.0.0:{ETCD_HEALTH_PORT}"))
        .set("listen-peer-urls", PEER)
        .set("initial-advertise-peer-urls", PEER)
        .set("initial-cluster", format_args!("etcd={PEER}"))
        // A lone member has no peer to wait for, but sits out one election before it serves.
        .set("heartbeat-interval", 50)
        .set("election-timeout", 250)
        .set("snapshot-count", 10_000)
        .set("logger", "zap");
    ["", "peer-"].iter().fold(command, |command, side| {
        command
            .file(&format!("{side}cert-file"), "server.crt")
            .file(&format!("{side}key-file"), "server.key")
            .file(&format!("{side}trusted-ca-file"), "etcd-ca.crt")
            .set(&format!("{side}client-cert-auth"), true)
    })
}

fn api_server(command: Command, blueprint: &Blueprint, addresses: &Addresses) -> Command {
    let command = match addresses.external.as_endpoint() {
        Some(ip) => command.set("advertise-address", ip),
        None => command.set("advertise-address", "$(POD_IP)").set("endpoint-reconciler-type", "none"),
    };
    let command = command
        .set("bind-address", "0.0.0.0")
        .set("secure-port", addresses.external.port)
        .set("external-hostname", &addresses.external.host)
        .set("service-cluster-ip-range", blueprint.services)
        .file("tls-cert-file", "server.crt")
        .file("tls-private-key-file", "server.key")
        .file("client-ca-file", "ca.crt")
        .set("authorization-mode", "Node,RBAC")
        .set("enable-admission-plugins", "NodeRestriction")
        .set("enable-bootstrap-token-auth", true)
        .set("allow-privileged", true)
        .set("profiling", false)
        .set("shutdown-watch-termination-grace-period", "2s")
        .set("etcd-servers", addresses.etcd.url())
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
        // A Shoot's Service addresses mean nothing on the Seed, or something else.
        .set("enable-aggregator-routing", true);
    let gates: Vec<_> = blueprint.feature_gates.iter().map(|(gate, on)| format!("{gate}={on}")).collect();
    if gates.is_empty() { command } else { command.set("feature-gates", gates.join(",")) }
}

/// What the controller manager and the scheduler have in common.
fn client(command: Command, port: u16) -> Command {
    command
        .file("kubeconfig", "kubeconfig")
        .file("authentication-kubeconfig", "kubeconfig")
        .file("authorization-kubeconfig", "kubeconfig")
        // Otherwise it asks the API server for this authority, and cannot start before that has.
        .file("client-ca-file", "ca.crt")
        .set("authentication-skip-lookup", true)
        .set("bind-address", "0.0.0.0")
        .set("secure-port", port)
        .set("profiling", false)
}

fn controller_manager(command: Command, blueprint: &Blueprint) -> Command {
    let pods = blueprint.pods;
    // A /24, unless the range is smaller, or would have more than the 2^16 parts allowed.
    let node_range = 24.clamp(pods.prefix_len(), pods.prefix_len() + 16);
    command
        .set("controllers", "*,bootstrapsigner,tokencleaner")
        .set("use-service-account-credentials", true)
        .file("service-account-private-key-file", "service-account.key")
        .file("root-ca-file", "ca.crt")
        .file("cluster-signing-cert-file", "ca.crt")
        .file("cluster-signing-key-file", "ca.key")
        .set("allocate-node-cidrs", true)
        .set("cluster-cidr", pods)
        .set("node-cidr-mask-size", node_range)
        .set("service-cluster-ip-range", blueprint.services)
        .set("flex-volume-plugin-dir", PLUGINS)
}
