//! The types of the template fields that people write by hand, so that `replicas: "two"` fails at `kubectl apply`.
//!
//! Kubernetes' whole schema for the two workloads is 170 KB of JSON, and many times that in memory. The controller
//! reports a wrong type in any field that is not named here.

use serde_json::{Map, Value, json};

use super::PRESERVE;

const BOOL: &str = "boolean";
const INT: &str = "integer";
const TEXT: &str = "string";
const OBJECT: &str = "object";

pub(super) fn deployment() -> Value {
    expand(&json!({
        "replicas": INT, "minReadySeconds": INT, "revisionHistoryLimit": INT, "progressDeadlineSeconds": INT,
        "paused": BOOL, "selector": OBJECT,
        "strategy": {"type": TEXT, "rollingUpdate": OBJECT},
        "template": {"spec": pod()},
    }))
}

pub(super) fn stateful_set() -> Value {
    expand(&json!({
        "replicas": INT, "minReadySeconds": INT, "revisionHistoryLimit": INT,
        "serviceName": TEXT, "podManagementPolicy": TEXT,
        "selector": OBJECT, "ordinals": OBJECT, "persistentVolumeClaimRetentionPolicy": OBJECT,
        "updateStrategy": {"type": TEXT, "rollingUpdate": {"partition": INT}},
        "volumeClaimTemplates": [OBJECT],
        "template": {"spec": pod()},
    }))
}

fn pod() -> Value {
    json!({
        "containers": [container()], "initContainers": [container()],
        "activeDeadlineSeconds": INT, "terminationGracePeriodSeconds": INT, "priority": INT,
        "automountServiceAccountToken": BOOL, "enableServiceLinks": BOOL, "shareProcessNamespace": BOOL,
        "hostIPC": BOOL, "hostNetwork": BOOL, "hostPID": BOOL,
        "dnsPolicy": TEXT, "restartPolicy": TEXT, "schedulerName": TEXT, "serviceAccountName": TEXT,
        "priorityClassName": TEXT, "runtimeClassName": TEXT,
        "affinity": OBJECT, "dnsConfig": OBJECT, "securityContext": OBJECT, "nodeSelector": OBJECT,
        "hostAliases": [OBJECT], "imagePullSecrets": [OBJECT], "topologySpreadConstraints": [OBJECT],
        "volumes": [OBJECT],
        "tolerations": [{"key": TEXT, "operator": TEXT, "value": TEXT, "effect": TEXT, "tolerationSeconds": INT}],
    })
}

fn container() -> Value {
    json!({
        "name": TEXT, "image": TEXT, "imagePullPolicy": TEXT, "workingDir": TEXT,
        "terminationMessagePath": TEXT, "terminationMessagePolicy": TEXT,
        "stdin": BOOL, "tty": BOOL,
        "command": [TEXT], "args": [TEXT],
        "env": [{"name": TEXT, "value": TEXT, "valueFrom": OBJECT}],
        "ports": [{"name": TEXT, "containerPort": INT, "hostPort": INT, "protocol": TEXT}],
        "envFrom": [OBJECT], "volumeMounts": [OBJECT],
        "resources": OBJECT, "securityContext": OBJECT, "lifecycle": OBJECT,
        "livenessProbe": OBJECT, "readinessProbe": OBJECT, "startupProbe": OBJECT,
    })
}

/// The schema of a shape: a type's name, a list of one shape, or an object that may also have other fields.
fn expand(shape: &Value) -> Value {
    match shape {
        Value::Array(item) => {
            let mut items = expand(&item[0]);
            items["nullable"] = true.into();
            json!({"type": "array", "items": items})
        }
        Value::Object(fields) => {
            let property = |(name, shape): (&String, &Value)| {
                let mut schema = expand(shape);
                schema["nullable"] = true.into();
                (name.clone(), schema)
            };
            let properties: Map<_, _> = fields.iter().map(property).collect();
            json!({"type": OBJECT, PRESERVE: true, "properties": properties})
        }
        name if name == OBJECT => json!({"type": OBJECT, PRESERVE: true}),
        name => json!({"type": name}),
    }
}
