//! The programs as workloads that the `restricted` Pod Security profile admits.

use serde_json::{Value, json};

use super::{
    PROBES, PULL_SECRET, Program, RECORD, Recipe,
    commands::{
        CONTROLLER_MANAGER_PORT, ETCD_HEALTH_PORT, KONNECTIVITY_HEALTH_PORT, PLUGINS, SCHEDULER_PORT, SECRETS, VOLUME,
        arguments, folder_of,
    },
    network::{AGENT_PORT, ETCD_PORT, TUNNEL_PORT},
    resources,
};
use crate::controllers::shoot::{blueprint::Blueprint, object::Manifest};

/// The images name no user, so the kubelet needs a number to know that it is not root.
const USER: u32 = 65532;

/// `secret` is a digest of the program's Secret, so that new certificates restart it.
pub(crate) fn workload(program: Program, recipe: Recipe, secret: &str) -> Manifest {
    let blueprint = recipe.blueprint;
    let mut spec = json!({ "selector": { "matchLabels": program.labels() }, "revisionHistoryLimit": 2 });
    if program == Program::Etcd {
        spec["serviceName"] = json!(program.name());
        // The other policy never replaces a Pod that is not ready, even to repair it.
        spec["podManagementPolicy"] = json!("Parallel");
    } else {
        // The old Pod serves until the new one is ready, so a bad flag takes nothing down.
        spec["strategy"] = json!({ "type": "RollingUpdate", "rollingUpdate": { "maxSurge": 1, "maxUnavailable": 0 } });
    }
    let (volumes, mounts): (Vec<_>, Vec<_>) = volumes(program, recipe).into_iter().unzip();
    let mut container = container(program, recipe);
    container["volumeMounts"] = json!(mounts);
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
        "containers": [container],
        "volumes": volumes,
    });
    suit_the_seed(&mut pod, blueprint);
    let metadata = json!({ "labels": program.labels(), "annotations": { "troupe.dev/secret": secret } });
    spec["template"] = json!({ "metadata": metadata, "spec": pod });
    // Left out of the stamp, so that a workload that was stopped needs no second write.
    let mut workload = program.id(&blueprint.home).with(json!({ "spec": spec })).stamped();
    workload.body["spec"]["replicas"] = json!(u8::from(!blueprint.asleep));
    workload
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
    let secret = json!({ "secretName": program.name(), "defaultMode": 0o440 });
    let mut volumes = vec![read_only("secrets", "secret", secret, SECRETS)];
    match program {
        Program::Etcd => {
            volumes.push(writable("data", "persistentVolumeClaim", json!({ "claimName": program.name() }), VOLUME));
        }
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
        Program::Etcd => ETCD_PORT,
        Program::ApiServer => addresses.external.port,
        Program::ControllerManager => CONTROLLER_MANAGER_PORT,
        Program::Scheduler => SCHEDULER_PORT,
        Program::Konnectivity => TUNNEL_PORT,
    };
    let https = |path| json!({ "scheme": "HTTPS", "port": port, "path": path });
    let http = |port: u16, path| json!({ "scheme": "HTTP", "port": port, "path": path });
    let (ready, alive) = match program {
        // A restart cures neither a full etcd nor an API server whose etcd is down.
        Program::Etcd => (
            http(ETCD_HEALTH_PORT, "/health?exclude=NOSPACE"),
            http(ETCD_HEALTH_PORT, "/health?exclude=NOSPACE&serializable=true"),
        ),
        Program::ApiServer => (https("/readyz"), https("/livez?exclude=etcd")),
        Program::ControllerManager | Program::Scheduler => (https("/healthz"), https("/healthz")),
        // It is ready once it has an agent, so the old one stays until the new one can do its work.
        Program::Konnectivity => {
            (http(KONNECTIVITY_HEALTH_PORT, "/readyz"), http(KONNECTIVITY_HEALTH_PORT, "/healthz"))
        }
    };
    let started = if program == Program::Konnectivity { &alive } else { &ready };
    let probe = |get: &Value, period: u8, failures: u16| json!({ "httpGet": get, "periodSeconds": period, "timeoutSeconds": 15, "failureThreshold": failures });
    let env = match program {
        Program::Etcd => json!([{
            "name": "ETCD_INITIAL_CLUSTER_STATE",
            "valueFrom": { "configMapKeyRef": { "name": RECORD, "key": "etcd-state" } },
        }]),
        Program::ApiServer => {
            json!([{ "name": "POD_IP", "valueFrom": { "fieldRef": { "fieldPath": "status.podIP" } } }])
        }
        _ => json!([]),
    };
    let flags = arguments(program, recipe);
    // Konnectivity's program is on no PATH, so its image's entrypoint starts it.
    let (command, args) = match program {
        Program::Konnectivity => (Vec::new(), flags),
        _ => ([vec![program.name().to_owned()], flags].concat(), Vec::new()),
    };
    // The binary has this as a file capability, and cannot be started without it.
    let capabilities: &[&str] = if program == Program::ApiServer { &["NET_BIND_SERVICE"] } else { &[] };
    let mut container = json!({
        "name": program.name(),
        "image": image(program, blueprint),
        "command": command,
        "args": args,
        "env": env,
        "ports": [{ "name": "https", "containerPort": port }],
        "resources": resources::of(program, blueprint),
        "startupProbe": probe(started, 1, 600),
        "readinessProbe": probe(&ready, 2, 5),
        "livenessProbe": probe(&alive, 10, 8),
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": { "drop": ["ALL"], "add": capabilities },
        },
    });
    if !recipe.is_first_release {
        container["terminationMessagePolicy"] = json!("FallbackToLogsOnError");
    }
    if program == Program::Konnectivity {
        container["ports"] = json!([container["ports"][0], { "name": "agents", "containerPort": AGENT_PORT }]);
        // It stops at once, while its Service may still lead to it. Kubernetes 1.29 has no way to wait.
        if blueprint.seed_minor >= Some(30) {
            container["lifecycle"] = json!({ "preStop": { "sleep": { "seconds": 5 } } });
        }
    }
    container
}

fn image(program: Program, blueprint: &Blueprint) -> String {
    let Blueprint { image_repository: repository, release, version, .. } = blueprint;
    match program {
        Program::Etcd => format!("{repository}/etcd:{}", release.etcd),
        Program::Konnectivity => format!("{repository}/kas-network-proxy/proxy-server:{}", release.konnectivity),
        _ => format!("{repository}/{}:v{version}", program.name()),
    }
}
