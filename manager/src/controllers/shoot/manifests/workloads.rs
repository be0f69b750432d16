//! The four programs as workloads that the `restricted` Pod Security profile admits.

use serde_json::{Value, json};
use troupe_actors::Selector;

use super::{
    Addresses, RECORD,
    commands::{CONTROLLER_MANAGER_PORT, ETCD_HEALTH_PORT, PLUGINS, SCHEDULER_PORT, SECRETS, VOLUME, command},
    network::ETCD_PORT,
};
use crate::controllers::shoot::{
    blueprint::{Blueprint, Home},
    object::{Id, Kind, Manifest},
};

const ETCD_TAG: &str = "3.5.21-0";
/// The images name no user, so the kubelet needs a number to know that it is not root.
const USER: u32 = 65532;
const NAME_LABEL: &str = "app.kubernetes.io/name";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Program {
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
}

impl Program {
    pub(crate) const ALL: [Self; 4] = [Self::Etcd, Self::ApiServer, Self::ControllerManager, Self::Scheduler];

    /// The name of its binary, image, workload and Secret.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
        }
    }

    /// Its workload. Only a StatefulSet promises that two Pods never share etcd's volume.
    pub(crate) fn id(self, home: &Home) -> Id {
        home.id(if self == Self::Etcd { Kind::StatefulSet } else { Kind::Deployment }, self.name())
    }

    pub(crate) fn runs_in(self, pod: &Value) -> bool {
        pod["metadata"]["labels"][NAME_LABEL] == self.name()
    }

    /// Selects the Pods of every program.
    pub(crate) fn selector() -> Selector {
        Selector::labels(format!("{NAME_LABEL} in ({})", Self::ALL.map(Self::name).join(",")))
    }

    pub(super) fn labels(self) -> Value {
        json!({ NAME_LABEL: self.name() })
    }
}

/// `secret` is a digest of the program's Secret, so that new certificates restart it.
pub(crate) fn workload(program: Program, blueprint: &Blueprint, addresses: &Addresses, secret: &str) -> Manifest {
    let mut volumes =
        vec![json!({ "name": "secrets", "secret": { "secretName": program.name(), "defaultMode": 0o440 } })];
    let mut mounts = vec![json!({ "name": "secrets", "mountPath": SECRETS, "readOnly": true })];
    let mut spec = json!({ "selector": { "matchLabels": program.labels() }, "revisionHistoryLimit": 2 });
    if program == Program::Etcd {
        volumes.push(json!({ "name": "data", "persistentVolumeClaim": { "claimName": program.name() } }));
        mounts.push(json!({ "name": "data", "mountPath": VOLUME }));
        spec["serviceName"] = json!(program.name());
        // The other policy never replaces a Pod that is not ready, even to repair it.
        spec["podManagementPolicy"] = json!("Parallel");
    } else {
        // The old Pod serves until the new one is ready, so a bad flag takes nothing down.
        spec["strategy"] = json!({ "type": "RollingUpdate", "rollingUpdate": { "maxSurge": 1, "maxUnavailable": 0 } });
    }
    if program == Program::ControllerManager {
        volumes.push(json!({ "name": "plugins", "emptyDir": {} }));
        mounts.push(json!({ "name": "plugins", "mountPath": PLUGINS }));
    }
    let mut container = container(program, blueprint, addresses);
    container["volumeMounts"] = json!(mounts);
    spec["template"] = json!({
        "metadata": { "labels": program.labels(), "annotations": { "troupe.dev/secret": secret } },
        "spec": {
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
        },
    });
    // Left out of the stamp, so that a workload that was stopped needs no second write.
    let mut workload = program.id(&blueprint.home).with(json!({ "spec": spec })).stamped();
    workload.body["spec"]["replicas"] = json!(u8::from(!blueprint.asleep));
    workload
}

fn container(program: Program, blueprint: &Blueprint, addresses: &Addresses) -> Value {
    let (port, cpu, memory) = match program {
        Program::Etcd => (ETCD_PORT, "100m", "128Mi"),
        Program::ApiServer => (addresses.external.port, "250m", "512Mi"),
        Program::ControllerManager => (CONTROLLER_MANAGER_PORT, "100m", "128Mi"),
        Program::Scheduler => (SCHEDULER_PORT, "50m", "64Mi"),
    };
    let https = |path| json!({ "scheme": "HTTPS", "port": port, "path": path });
    let etcd = |path| json!({ "scheme": "HTTP", "port": ETCD_HEALTH_PORT, "path": path });
    let (ready, alive) = match program {
        // A restart cures neither a full etcd nor an API server whose etcd is down.
        Program::Etcd => (etcd("/health?exclude=NOSPACE"), etcd("/health?exclude=NOSPACE&serializable=true")),
        Program::ApiServer => (https("/readyz"), https("/livez?exclude=etcd")),
        _ => (https("/healthz"), https("/healthz")),
    };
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
    let tag = if program == Program::Etcd { ETCD_TAG.into() } else { format!("v{}", blueprint.version) };
    // The binary has this as a file capability, and cannot be started without it.
    let capabilities: &[&str] = if program == Program::ApiServer { &["NET_BIND_SERVICE"] } else { &[] };
    json!({
        "name": program.name(),
        "image": format!("{}/{}:{tag}", blueprint.image_repository, program.name()),
        "command": command(program, blueprint, addresses),
        "args": [],
        "env": env,
        "ports": [{ "name": "https", "containerPort": port }],
        "resources": { "requests": { "cpu": cpu, "memory": memory } },
        "startupProbe": probe(&ready, 1, 600),
        "readinessProbe": probe(&ready, 2, 5),
        "livenessProbe": probe(&alive, 10, 8),
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": { "drop": ["ALL"], "add": capabilities },
        },
    })
}
