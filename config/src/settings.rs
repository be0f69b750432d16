//! The runtime's own settings. [`Options`](crate::Options) is their checked form.

use std::path::PathBuf;
use std::time::Duration;

pub use crate::options::selection::Workers;
use crate::{Address, AnySetting, LogFormat, Setting};

/// Declares each setting with its help text as its documentation, and lists it in `ALL`.
macro_rules! settings {
    ($($ident:ident: $type:ty = $name:literal, $default:literal, $help:literal;)*) => {
        $(
            #[doc = concat!("`--", $name, "`: ", $help, ".")]
            pub static $ident: Setting<$type> = Setting::new($name, $default, $help);
        )*

        /// Every setting of this module, in the order of `--help`.
        pub static ALL: &[&dyn AnySetting] = &[$(&$ident),*];
    };
}

/// The settings that were added after 0.1.0. A program may have had settings of these names before, and then keeps its
/// own.
pub(crate) static LATER: [&dyn AnySetting; 2] = [&METRICS_SECURE, &METRICS_CERT_DIR];

settings! {
    KUBECONFIG: Option<PathBuf> = "kubeconfig", "",
        "The kubeconfig file. Without it: KUBECONFIG, ~/.kube/config, then the Pod's service account";
    CONTEXT: Option<String> = "context", "",
        "The kubeconfig's context to use in place of its current one";
    CONTROLLERS: Vec<String> = "controllers", "*",
        "The controllers to run: `name` is on, `-name` is off, `*` is the other default ones";
    CONCURRENCY: Vec<Workers> = "concurrency", "",
        "How many objects a controller may reconcile at once, in place of its own choice";
    NAMESPACES: Vec<String> = "namespaces", "",
        "Watch only these namespaces, not all. Cluster-scoped kinds are watched regardless";
    INSTALL_CRDS: bool = "install-crds", "true",
        "Create the controllers' CRDs, and upgrade those that this program installed";
    KUBE_API_QPS: f64 = "kube-api-qps", "0",
        "The limit on requests a second, for each controller and for the informers, never for the Lease; 0 is none";
    KUBE_API_BURST: u32 = "kube-api-burst", "30",
        "How many requests may go at once before that limit applies";
    LEADER_ELECT: bool = "leader-elect", "true",
        "Write only while holding a Lease, so that replicas can stand by";
    LEADER_ELECT_LEASE_DURATION: Duration = "leader-elect-lease-duration", "15s",
        "How long a standby waits for a silent leader";
    LEADER_ELECT_RENEW_DEADLINE: Duration = "leader-elect-renew-deadline", "10s",
        "How long a leader that cannot renew the Lease goes on writing";
    LEADER_ELECT_RETRY_PERIOD: Duration = "leader-elect-retry-period", "2s",
        "The time between attempts to take or renew the Lease";
    LEADER_ELECT_RESOURCE_NAME: String = "leader-elect-resource-name", "{program}",
        "The name of the Lease";
    LEADER_ELECT_RESOURCE_NAMESPACE: Option<String> = "leader-elect-resource-namespace", "",
        "The namespace of the Lease. Without it: the Pod's; outside a Pod it must be given";
    HEALTH_PROBE_BIND_ADDRESS: Address = "health-probe-bind-address", ":8081",
        "Where to serve /healthz and /readyz; 0 is off";
    METRICS_BIND_ADDRESS: Address = "metrics-bind-address", ":8080",
        "Where to serve /metrics; 0 is off";
    METRICS_SECURE: bool = "metrics-secure", "false",
        "Serve /metrics over TLS, and only to a bearer token whose user may `get` that URL by Kubernetes' RBAC";
    METRICS_CERT_DIR: Option<PathBuf> = "metrics-cert-dir", "",
        "The folder with tls.crt and tls.key for --metrics-secure. Without it: a self-signed certificate";
    STATUS_BIND_ADDRESS: Address = "status-bind-address", "127.0.0.1:8082",
        "Where to serve the status page, which shows object names to anyone who can reach it; 0 is off";
    STATUS_TRACE_URL: Option<String> = "status-trace-url", "",
        "Where the status page links a trace to, with `{id}` for its id, such as http://jaeger:16686/trace/{id}";
    GRACEFUL_SHUTDOWN_TIMEOUT: Duration = "graceful-shutdown-timeout", "25s",
        "How long running reconciles may take to finish after SIGTERM, when election is off";
    LOG_FORMAT: Option<LogFormat> = "log-format", "",
        "`text` or `json`. Without it: text on a terminal, else JSON";
    LOG_LEVEL: Option<String> = "log-level", "",
        "`error`, `warn`, `info`, `debug` or `trace`, then any `,target=level`. Without it: RUST_LOG, else info";
}
