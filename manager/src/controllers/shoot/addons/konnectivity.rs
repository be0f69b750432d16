//! Konnectivity's agents, which dial out from the nodes, and the rights of its server.

use serde_json::json;

use super::{Setting, on_every_node};
use crate::controllers::shoot::{
    manifests::{AGENT, Address, KONNECTIVITY_USER},
    object::Manifest,
    rbac::{SYSTEM, account, allow, grant, user},
};

const HEALTH_PORT: u16 = 8093;

/// The RBAC objects and, once the Konnectivity server has an address, the agents' DaemonSet.
pub(super) fn objects(setting: Setting) -> Vec<Manifest> {
    let leases =
        |verbs: &[&str]| json!({ "apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": verbs });
    let kept = leases(&["get", "list", "create", "update", "delete"]);
    let mut objects = vec![grant("troupe:konnectivity-server", "system:auth-delegator", user(KONNECTIVITY_USER))];
    objects.extend(allow(SYSTEM, "troupe:konnectivity-server", kept, &[user(KONNECTIVITY_USER)]));
    objects.extend(allow(SYSTEM, "troupe:konnectivity-agent", leases(&["list", "watch"]), &[account(AGENT)]));
    objects.extend(setting.addresses.tunnel.iter().map(|tunnel| agents(setting, &tunnel.for_agents)));
    objects
}

fn agents(setting: Setting, server: &Address) -> Manifest {
    let (repository, tag) = (&setting.blueprint.image_repository, &setting.release.konnectivity);
    let container = json!({
        "image": format!("{repository}/kas-network-proxy/proxy-agent:{tag}"),
        "args": [
            format!("--proxy-server-host={}", server.host),
            format!("--proxy-server-port={}", server.port),
            "--ca-cert=/var/run/secrets/kubernetes.io/serviceaccount/ca.crt",
            "--service-account-token-path=/var/run/secrets/konnectivity/token",
            "--count-server-leases=true",
            "--health-server-host=127.0.0.1",
            format!("--health-server-port={HEALTH_PORT}"),
            "--keepalive-time=1m",
        ],
        "resources": { "requests": { "cpu": "10m", "memory": "24Mi" } },
        "readinessProbe": {
            "httpGet": { "host": "127.0.0.1", "port": HEALTH_PORT, "path": "/readyz" },
            "periodSeconds": 5,
            "timeoutSeconds": 5,
        },
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": 65532,
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": { "drop": ["ALL"] },
            "seccompProfile": { "type": "RuntimeDefault" },
        },
        "volumeMounts": [{ "name": "token", "mountPath": "/var/run/secrets/konnectivity", "readOnly": true }],
    });
    let token = json!({ "serviceAccountToken": { "path": "token", "audience": KONNECTIVITY_USER } });
    on_every_node(
        AGENT,
        setting,
        container,
        json!([{ "name": "token", "projected": { "sources": [token] } }]),
        json!({}),
    )
}
