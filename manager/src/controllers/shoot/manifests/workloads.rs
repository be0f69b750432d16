//! The programs as workloads that the `restricted` Pod Security profile admits.

use serde_json::{Value, json};

use super::{
    PROBES, PULL_SECRET, Program, Recipe, availability,
    commands::{
        CONTROLLER_MANAGER_PORT, ETCD_HEALTH_PORT, KONNECTIVITY_HEALTH_PORT, PLUGINS, SCHEDULER_PORT, SECRETS, VOLUME,
        arguments, folder_of,
    },
    network::{AGENT_PORT, ETCD_PORT, TUNNEL_PORT},
    record::{RECORD, initial_cluster_key},
    resources,
};
use crate::controllers::shoot::{blueprint::Blueprint, object::Manifest};

/// The images name no user, so the kubelet needs a number to know that it is not root.
const USER: u32 = 65532;
/// Annotation, on a Pod: a digest of its Secret.
pub(crate) const SECRET_DIGEST: &str = "troupe.dev/secret";

/// `secret` is a digest of the program's Secret, so that new certificates restart it.
pub(crate) fn workload(program: Program, recipe: Recipe, secret: &str) -> Manifest {
    let blueprint = recipe.blueprint;
    let mut spec = json!({ "selector": { "matchLabels": program.labels() }, "revisionHistoryLimit": 2 });
    if let Program::Etcd(_) = program {
        spec["serviceName"] = json!(program.name());
        // `OrderedReady` never replaces a Pod that is not ready, even to repair it.
        spec["podManagementPolicy"] = json!("Parallel");
    } else if program == Program::Preflight {
        spec["strategy"] = json!({ "type": "Recreate" });
    } else {
        // The old Pod serves until the new one is ready, so a bad flag takes nothing down.
        spec["strategy"] = json!({ "type": "RollingUpdate", "rollingUpdate": { "maxSurge": 1, "maxUnavailable": 0 } });
    }
    let (volumes, mounts): (Vec<_>, Vec<_>) = volumes(program, recipe).into_iter().unzip();
    let mut container = container(program, recipe);
    container["volumeMounts"] = json!(mounts);
    let mut pod = pod_spec(blueprint, json!([container]), json!(volumes));
    let replicas = replicas(program, recipe);
    if let Some(domain) = blueprint.tolerance.filter(|_| replicas > 1 || matches!(program, Program::Etcd(_))) {
        availability::spread(&mut pod, program, domain);
    }
    let metadata = json!({ "labels": program.labels(), "annotations": { SECRET_DIGEST: secret } });
    spec["template"] = json!({ "metadata": metadata, "spec": pod });
    // `replicas` is left out of the digest, so that a workload that was scaled to zero needs no second write.
    let mut workload = program.id(&blueprint.home).with(json!({ "spec": spec })).stamped();
    workload.body["spec"]["replicas"] = json!(if blueprint.asleep { 0 } else { replicas });
    workload
}

/// A program's replica count. Deployments scale up only after etcd has grown to three members, so that a Seed with too
/// few nodes leaves the Shoot as it was.
fn replicas(program: Program, Recipe { blueprint, members, .. }: Recipe) -> u8 {
    match program {
        Program::Preflight if blueprint.tolerance.is_some() && members.is_lone() => 3,
        Program::Etcd(_) | Program::Preflight => 1,
        _ => 1 + u8::from(members.has_grown),
    }
}

pub(super) fn pod_spec(blueprint: &Blueprint, containers: Value, volumes: Value) -> Value {
    let mut pod = json!({
        "automountServiceAccountToken": false,
        // The variables for the Service `etcd` would be taken for etcd's settings.
        "enableServiceLinks": false,
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": USER,
            "runAsGroup": USER,
            "fsGroup": USER,
            "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": { "type": "RuntimeDefault" },
        },
        "initContainers": [],
        "containers": containers,
        "volumes": volumes,
    });
    suit_the_seed(&mut pod, blueprint);
    pod
}

/// A container's security context.
pub(super) fn restricted(capabilities: &[&str]) -> Value {
    json!({
        "allowPrivilegeEscalation": false,
        "readOnlyRootFilesystem": true,
        "capabilities": { "drop": ["ALL"], "add": capabilities },
    })
}

/// Each volume, and its mount.
fn volumes(program: Program, recipe: Recipe) -> Vec<(Value, Value)> {
    let writable = |name: &str, kind: &str, source: Value, path: &str| {
        (json!({ "name": name, kind: source }), json!({ "name": name, "mountPath": path }))
    };
    let read_only = |name: &str, kind: &str, source: Value, path: &str| {
        (json!({ "name": name, kind: source }), json!({ "name": name, "mountPath": path, "readOnly": true }))
    };
    let config_map =
        |name: &str, source: &str| read_only(name, "configMap", json!({ "name": source }), &folder_of(name));
    let secret = json!({ "secretName": program.binary(), "defaultMode": 0o440 });
    let mut volumes = vec![read_only("secrets", "secret", secret, SECRETS)];
    match program {
        Program::Etcd(member) => {
            let claim = json!({ "claimName": recipe.members.claim(member) });
            volumes.push(writable("data", "persistentVolumeClaim", claim, VOLUME));
        }
        Program::Preflight => return vec![writable("data", "emptyDir", json!({}), VOLUME)],
        Program::ApiServer => {
            volumes.extend((!recipe.is_first_release).then(|| config_map(PROBES, PROBES)));
            volumes.extend(recipe.configs.iter().map(|(config, source)| config_map(config.name(), source)));
        }
        Program::ControllerManager => volumes.push(writable("plugins", "emptyDir", json!({}), PLUGINS)),
        Program::Scheduler | Program::Konnectivity => {}
    }
    volumes
}

fn suit_the_seed(pod: &mut Value, blueprint: &Blueprint) {
    let settings = &blueprint.pod_settings;
    if blueprint.uses_pull_secret {
        pod["imagePullSecrets"] = json!([{ "name": PULL_SECRET }]);
    }
    if !settings.node_selector.is_empty() {
        pod["nodeSelector"] = json!(settings.node_selector);
    }
    if !settings.tolerations.is_empty() {
        pod["tolerations"] = json!(settings.tolerations);
    }
    if let Some(class) = &settings.priority_class_name {
        pod["priorityClassName"] = json!(class);
    }
    if settings.platform_assigns_user {
        json_patch::merge(
            &mut pod["securityContext"],
            &json!({ "runAsUser": null, "runAsGroup": null, "fsGroup": null }),
        );
    }
}

fn container(program: Program, recipe: Recipe) -> Value {
    let Recipe { blueprint, addresses, .. } = recipe;
    let port = match program {
        Program::Etcd(_) | Program::Preflight => ETCD_PORT,
        Program::ApiServer => addresses.external.port,
        Program::ControllerManager => CONTROLLER_MANAGER_PORT,
        Program::Scheduler => SCHEDULER_PORT,
        Program::Konnectivity => TUNNEL_PORT,
    };
    let https = |path| json!({ "scheme": "HTTPS", "port": port, "path": path });
    let http = |port: u16, path| json!({ "scheme": "HTTP", "port": port, "path": path });
    let (ready, alive) = match program {
        // A restart cures neither a full etcd nor an API server whose etcd is down.
        Program::Etcd(_) | Program::Preflight => (
            http(ETCD_HEALTH_PORT, "/health?exclude=NOSPACE"),
            http(ETCD_HEALTH_PORT, "/health?exclude=NOSPACE&serializable=true"),
        ),
        Program::ApiServer => (https("/readyz"), https("/livez?exclude=etcd")),
        Program::ControllerManager | Program::Scheduler => (https("/healthz"), https("/healthz")),
        // The server is ready once an agent has connected, so the old Pod stays until the new one can take over.
        Program::Konnectivity => {
            (http(KONNECTIVITY_HEALTH_PORT, "/readyz"), http(KONNECTIVITY_HEALTH_PORT, "/healthz"))
        }
    };
    let started = if program == Program::Konnectivity { &alive } else { &ready };
    let probe = |get: &Value, period: u8, failures: u16| json!({ "httpGet": get, "periodSeconds": period, "timeoutSeconds": 15, "failureThreshold": failures });
    let env = match program {
        // Read from the record, because only a member's first start needs them and a change should not restart it.
        Program::Etcd(member) => {
            let entry = |name, key: &str| json!({ "name": name, "valueFrom": { "configMapKeyRef": { "name": RECORD, "key": key } } });
            let peers = blueprint.tolerance.map(|_| entry("ETCD_INITIAL_CLUSTER", &initial_cluster_key(member)));
            Value::from_iter([entry("ETCD_INITIAL_CLUSTER_STATE", "etcd-state")].into_iter().chain(peers))
        }
        Program::ApiServer => {
            json!([{ "name": "POD_IP", "valueFrom": { "fieldRef": { "fieldPath": "status.podIP" } } }])
        }
        _ => json!([]),
    };
    let flags = arguments(program, recipe);
    // Konnectivity's program is on no PATH, so its image's entrypoint starts it.
    let (command, args) = match program {
        Program::Konnectivity => (Vec::new(), flags),
        _ => ([vec![program.binary().to_owned()], flags].concat(), Vec::new()),
    };
    // The binary has this as a file capability, and cannot be started without it.
    let capabilities: &[&str] = if program == Program::ApiServer { &["NET_BIND_SERVICE"] } else { &[] };
    let mut container = json!({
        "name": program.binary(),
        "image": image(program, blueprint),
        "command": command,
        "args": args,
        "env": env,
        "ports": [{ "name": "https", "containerPort": port }],
        "resources": resources::of(program, blueprint),
        "startupProbe": probe(started, 1, 600),
        "readinessProbe": probe(&ready, 2, 5),
        "livenessProbe": probe(&alive, 10, 8),
        "securityContext": restricted(capabilities),
    });
    if !recipe.is_first_release {
        container["terminationMessagePolicy"] = json!("FallbackToLogsOnError");
    }
    if program == Program::Konnectivity {
        container["ports"] = json!([container["ports"][0], { "name": "agents", "containerPort": AGENT_PORT }]);
        // The server exits at once, while its Service may still route to it. The `sleep` hook needs Kubernetes 1.30.
        if blueprint.seed_minor >= Some(30) {
            container["lifecycle"] = json!({ "preStop": { "sleep": { "seconds": 5 } } });
        }
    }
    container
}

pub(super) fn image(program: Program, blueprint: &Blueprint) -> String {
    let Blueprint { image_repository: repository, release, version, .. } = blueprint;
    match program {
        Program::Etcd(_) | Program::Preflight => format!("{repository}/etcd:{}", release.etcd),
        Program::Konnectivity => format!("{repository}/kas-network-proxy/proxy-server:{}", release.konnectivity),
        _ => format!("{repository}/{}:v{version}", program.name()),
    }
}
