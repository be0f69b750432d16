//! The normal form of a workload: one spelling for all the JSON that means the same to Kubernetes.
//!
//! A manifest, the copy that OpenYurt's webhook stored and the object that the API server returns differ in defaults,
//! empty values and the spelling of quantities. Their normal forms are equal, and are close enough to OpenYurt's Go
//! types that its revision hashes and its overriders' patch paths carry over.
//!
//! A default that is missing here costs one more write to a new workload, which records what the server made of it.

use serde_json::{Value, json};

use super::{Kind, quantity};
use crate::fleet::Flavor;
use crate::fleet::json::{self, POD_SPEC, items_mut};

/// Maps whose keys are the user's, and so are not fields.
const STRING_MAPS: &[&str] = &["labels", "annotations", "nodeSelector", "matchLabels", "volumeAttributes", "options"];
const STRING_LISTS: &[&str] =
    &["args", "command", "values", "add", "drop", "nameservers", "searches", "hostnames", "namespaces"];
const QUANTITY_MAPS: &[&str] = &["limits", "requests", "overhead"];

/// Applies OpenYurt's defaulting to a template's `metadata` and `spec`.
pub fn of_template(flavor: Flavor, kind: Kind, template: &mut Value) {
    const POLICY: &str = "imagePullPolicy";
    json::object(template, &["metadata"]);
    json::object(template, POD_SPEC);
    let mut unset = Vec::new();
    for list in ["containers", "initContainers"] {
        let containers = json::items(&json::at(template, POD_SPEC)[list]).iter().enumerate();
        let lacking = containers.filter(|(_, it)| it[POLICY].is_null() || it[POLICY] == "");
        unset.extend(lacking.map(|(index, _)| (list, format!("/spec/template/spec/{list}/{index}"))));
    }
    normalize("", template);
    for (list, container) in unset {
        match (flavor, template.pointer_mut(&container)) {
            // OpenYurt defaults to `Always`, whatever the image's tag.
            (Flavor::Daemon, Some(container)) if list == "containers" => json::set(container, &[], POLICY, "Always"),
            // Left unset, so that the default depends on the image after tweaks.
            (Flavor::Set, Some(container)) => _ = json::remove(container, &[], POLICY),
            _ => {}
        }
    }
    json::object(template, &["spec", kind.strategy()]);
}

/// Go reads a `null` in a list or a map as the zero value of its type. `name` is that of the field.
pub fn zero_nulls(name: &str, value: &mut Value) {
    let zero = |item: &mut Value, zero: Value| _ = item.is_null().then(|| *item = zero);
    match value {
        Value::Array(items) if STRING_LISTS.contains(&name) => items.iter_mut().for_each(|it| zero(it, "".into())),
        Value::Array(items) if name == "supplementalGroups" => items.iter_mut().for_each(|it| zero(it, 0.into())),
        Value::Array(items) => items.iter_mut().for_each(|item| {
            zero(item, json!({}));
            zero_nulls("", item);
        }),
        Value::Object(map) if STRING_MAPS.contains(&name) => map.values_mut().for_each(|it| zero(it, "".into())),
        Value::Object(map) if QUANTITY_MAPS.contains(&name) => map.values_mut().for_each(|it| zero(it, "0".into())),
        Value::Object(fields) => fields.iter_mut().for_each(|(name, value)| zero_nulls(name, value)),
        _ => {}
    }
}

/// Gives an empty `imagePullPolicy` the default that it has in a Deployment. An absent one gets OpenYurt's default
/// later.
pub fn of_empty_pull_policies(template: &mut Value) {
    let containers =
        template.pointer_mut("/spec/template/spec").into_iter().flat_map(|pod| items_mut(pod, "containers"));
    for container in containers.filter(|container| container["imagePullPolicy"] == "") {
        container["imagePullPolicy"] = pull_policy(json::text(&container["image"])).into();
    }
}

/// Applies the API server's defaulting to a workload's `spec`, except that absent `replicas` stay absent.
pub fn of_workload(kind: Kind, workload: &mut Value) {
    workload.get_mut("spec").into_iter().for_each(|spec| of_spec(kind, spec));
}

fn of_spec(kind: Kind, spec: &mut Value) {
    normalize("spec", spec);
    let pod = json::object(spec, &["template", "spec"]);
    if let Some(account) = pod.get("serviceAccountName").or(pod.get("serviceAccount")) {
        let account = account.clone();
        pod.insert("serviceAccount".into(), account.clone());
        pod.insert("serviceAccountName".into(), account);
    }
    fill(spec, "revisionHistoryLimit", 10);
    match kind {
        Kind::Deployment => {
            fill(spec, "progressDeadlineSeconds", 600);
            let strategy = child(spec, "strategy");
            fill(strategy, "type", "RollingUpdate");
            if strategy["type"] == "RollingUpdate" {
                let rolling = child(strategy, "rollingUpdate");
                fill_all(rolling, &[("maxSurge", "25%"), ("maxUnavailable", "25%")]);
            }
        }
        Kind::StatefulSet => {
            fill_all(spec, &[("podManagementPolicy", "OrderedReady"), ("serviceName", "")]);
            let retention = child(spec, "persistentVolumeClaimRetentionPolicy");
            fill_all(retention, &[("whenDeleted", "Retain"), ("whenScaled", "Retain")]);
            let strategy = child(spec, "updateStrategy");
            fill(strategy, "type", "RollingUpdate");
            if strategy["type"] == "RollingUpdate" {
                fill(child(strategy, "rollingUpdate"), "partition", 0);
            }
            for claim in items_mut(spec, "volumeClaimTemplates") {
                fill_all(claim, &[("apiVersion", "v1"), ("kind", "PersistentVolumeClaim")]);
            }
        }
    }
}

/// An error message for the first invalid quantity, with its path.
pub fn bad_quantity(name: &str, value: &Value) -> Option<String> {
    let bad = |name: &str, value: &Value| {
        let text = value.as_str().filter(|text| quantity::canonical(text).is_none())?;
        Some(format!("{name}: {text:?} is not a quantity"))
    };
    let found = match value {
        Value::Array(items) => {
            (items.iter().enumerate()).find_map(|(i, item)| bad_quantity(&format!("{name}[{i}]"), item))
        }
        _ if STRING_MAPS.contains(&name) => None,
        _ if name == "sizeLimit" => bad(name, value),
        _ if QUANTITY_MAPS.contains(&name) => json::fields(value).find_map(|(k, v)| bad(k, v)),
        _ => json::fields(value).find_map(|(name, value)| bad_quantity(name, value)),
    }?;
    Some(match value {
        Value::Object(_) => format!("{name}.{found}"),
        _ => found,
    })
}

/// Normalizes the field called `name`. The items of a list go by the list's name.
fn normalize(name: &str, value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| normalize(name, item)),
        Value::Object(_) if STRING_MAPS.contains(&name) => {}
        Value::Object(map) if QUANTITY_MAPS.contains(&name) => map.values_mut().for_each(respell),
        Value::Object(fields) => {
            fields.retain(|name, value| {
                normalize(name, value);
                !is_unset(name, value)
            });
            add_defaults(name, value);
        }
        _ if name == "sizeLimit" || name == "divisor" => respell(value),
        _ => {}
    }
}

fn respell(value: &mut Value) {
    let canonical = match &*value {
        Value::String(text) => quantity::canonical(text),
        Value::Number(number) => quantity::canonical(&number.to_string()),
        _ => None,
    };
    if let Some(canonical) = canonical {
        *value = canonical.into();
    }
}

/// Whether Go would leave the field out. In most fields `false`, `0` and `{}` do mean something.
fn is_unset(name: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty() && name != "storageClassName",
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty() && (STRING_MAPS.contains(&name) || QUANTITY_MAPS.contains(&name)),
        Value::Bool(on) => {
            let plain = "hostIPC hostNetwork hostPID paused readOnly stdin stdinOnce tty";
            !on && plain.split(' ').any(|field| field == name)
        }
        Value::Number(number) => {
            let plain = "failureThreshold hostPort initialDelaySeconds minReadySeconds \
                         periodSeconds successThreshold timeoutSeconds";
            number.as_u64() == Some(0) && plain.split(' ').any(|field| field == name)
        }
    }
}

fn add_defaults(name: &str, value: &mut Value) {
    match name {
        "template" => {
            child(value, "metadata");
            let pod = child(value, "spec");
            fill(pod, "dnsPolicy", "ClusterFirst");
            fill(pod, "restartPolicy", "Always");
            fill(pod, "schedulerName", "default-scheduler");
            fill(pod, "terminationGracePeriodSeconds", 30);
            child(pod, "securityContext");
        }
        "containers" | "initContainers" => {
            fill(value, "imagePullPolicy", pull_policy(json::text(&value["image"])));
            fill(value, "terminationMessagePath", "/dev/termination-log");
            fill(value, "terminationMessagePolicy", "File");
            child(value, "resources");
        }
        "livenessProbe" | "readinessProbe" | "startupProbe" => {
            fill(value, "timeoutSeconds", 1);
            fill(value, "periodSeconds", 10);
            fill(value, "successThreshold", 1);
            fill(value, "failureThreshold", 3);
        }
        "volumes" => add_volume_defaults(value),
        "volumeClaimTemplate" | "volumeClaimTemplates" => {
            child(value, "metadata");
            fill(child(value, "spec"), "volumeMode", "Filesystem");
            if name == "volumeClaimTemplates" {
                fill(child(value, "status"), "phase", "Pending");
            }
        }
        "ports" => fill(value, "protocol", "TCP"),
        "httpGet" => fill_all(value, &[("path", "/"), ("scheme", "HTTP")]),
        "grpc" => fill(value, "service", ""),
        "fieldRef" => fill(value, "apiVersion", "v1"),
        "resourceFieldRef" => fill(value, "divisor", "0"),
        "serviceAccountToken" => fill(value, "expirationSeconds", 3600),
        "hostPath" => fill(value, "type", ""),
        "iscsi" => fill(value, "iscsiInterface", "default"),
        "rbd" => {
            fill_all(value, &[("pool", "rbd"), ("user", "admin")]);
            fill(value, "keyring", "/etc/ceph/keyring");
        }
        _ => {}
    }
}

fn add_volume_defaults(volume: &mut Value) {
    if json::fields(volume).all(|(field, _)| field == "name") {
        child(volume, "emptyDir");
    }
    for source in ["secret", "configMap", "downwardAPI", "projected"] {
        if let Some(files) = volume.get_mut(source) {
            fill(files, "defaultMode", 0o644);
        }
    }
}

fn pull_policy(image: &str) -> &'static str {
    let (name, digest) = image.split_once('@').unwrap_or((image, ""));
    let last_part = name.rsplit('/').next().unwrap_or(name);
    match last_part.split_once(':') {
        Some((_, "latest")) => "Always",
        None if digest.is_empty() => "Always",
        _ => "IfNotPresent",
    }
}

fn fill(parent: &mut Value, name: &str, default: impl Into<Value>) {
    if let Value::Object(fields) = parent
        && !fields.contains_key(name)
    {
        fields.insert(name.into(), default.into());
    }
}

fn fill_all(parent: &mut Value, defaults: &[(&str, &str)]) {
    for (name, default) in defaults {
        fill(parent, name, *default);
    }
}

fn child<'a>(parent: &'a mut Value, name: &str) -> &'a mut Value {
    json::object(parent, &[]).entry(name).or_insert(json!({}))
}
