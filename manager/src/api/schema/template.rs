//! Workload templates.
//!
//! Nothing in a template is pruned: a field from a later Kubernetes must reach the workload, and a `null` is part of
//! what OpenYurt hashed.

use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::{PRESERVE, RULES, attributes, rule, shapes, unchanged};

const MAX_CONTAINERS: usize = 64;

pub(in crate::api) fn deployment(_: &mut SchemaGenerator) -> Schema {
    let fixed = ["minReadySeconds", "revisionHistoryLimit", "paused", "progressDeadlineSeconds"];
    workload(
        shapes::deployment(),
        json!([rule(&unchanged(&fixed), "only template, strategy and replicas can be changed",)]),
    )
}

pub(in crate::api) fn stateful_set(_: &mut SchemaGenerator) -> Schema {
    let fixed = [
        "serviceName",
        "podManagementPolicy",
        "volumeClaimTemplates",
        "minReadySeconds",
        "revisionHistoryLimit",
        "persistentVolumeClaimRetentionPolicy",
        "ordinals",
    ];
    workload(
        shapes::stateful_set(),
        json!([
            rule(&unchanged(&fixed), "only template, updateStrategy and replicas can be changed",),
            rule(
                "!has(self.updateStrategy) || !has(self.updateStrategy.rollingUpdate) \
             || !has(self.updateStrategy.rollingUpdate.partition)",
                "updateStrategy.rollingUpdate.partition cannot be set",
            ),
        ]),
    )
}

pub(in crate::api) fn deployment_of_a_set(_: &mut SchemaGenerator) -> Schema {
    of_a_set(shapes::deployment())
}

pub(in crate::api) fn stateful_set_of_a_set(_: &mut SchemaGenerator) -> Schema {
    of_a_set(shapes::stateful_set())
}

pub(in crate::api) fn exactly_one() -> Value {
    rule(
        "has(self.deploymentTemplate) != has(self.statefulSetTemplate)",
        "exactly one of deploymentTemplate and statefulSetTemplate must be set",
    )
}

/// A set's template has a selector of its own, leaves the pull policy to Kubernetes, and may get its images from tweaks.
fn of_a_set(spec: Value) -> Schema {
    let mut schema = workload(spec, json!([rule(&unchanged(&["selector"]), "selector cannot be changed")]));
    let items = json!({"items": {"required": ["name"], "properties": {
        "image": {"minLength": null, "nullable": true},
        "imagePullPolicy": {"default": null},
    }}});
    let pod = schema.pointer_mut("/properties/spec/properties/template/properties/spec/properties");
    pod.into_iter().for_each(|pod| json_patch::merge(pod, &json!({"containers": items, "initContainers": items})));
    schema
}

fn workload(mut spec: Value, rules: Value) -> Schema {
    let pod = &mut spec["properties"]["template"]["properties"];
    pod["metadata"] = metadata();
    json_patch::merge(&mut pod["spec"], &pod_spec());
    json_patch::merge(
        &mut spec,
        &json!({
            // The daemon's selector takes the place of the template's.
            "required": ["template"],
            "properties": {
                "replicas": {"minimum": 0},
                "template": {"required": ["spec"], "nullable": null},
            },
            RULES: rules,
        }),
    );
    json_schema!({
        "type": "object",
        "required": ["spec"],
        "properties": {"metadata": metadata(), "spec": spec},
    })
}

fn metadata() -> Value {
    let nullable = |mut schema: Schema| {
        schema.insert("nullable".into(), true.into());
        // The API server reads a `null` here as empty text.
        schema.get_mut("additionalProperties").into_iter().for_each(|values| values["nullable"] = true.into());
        schema
    };
    json!({
        "type": "object",
        PRESERVE: true,
        "properties": {
            "labels": nullable(attributes::labels()),
            "annotations": nullable(attributes::annotations()),
        },
    })
}

/// OpenYurt's defaults, and the checks that catch the common mistakes, as a merge patch. Kubernetes makes all its
/// other checks when the workload is written.
fn pod_spec() -> Value {
    let mut containers = containers();
    containers["minItems"] = 1.into();
    containers["nullable"] = Value::Null;
    containers["items"]["properties"]["imagePullPolicy"]["default"] = "Always".into();
    json!({
        "nullable": null,
        "required": ["containers"],
        "properties": {
            "containers": containers,
            "initContainers": self::containers(),
            "dnsPolicy": {"default": "ClusterFirst"},
            "restartPolicy": {"default": "Always", "enum": ["Always", ""], "nullable": null},
            "schedulerName": {"default": "default-scheduler"},
            "securityContext": {"default": {}},
            "terminationGracePeriodSeconds": {"default": 30},
        },
        RULES: [rule("!has(self.activeDeadlineSeconds)", "the pods of a workload cannot have activeDeadlineSeconds")],
    })
}

fn containers() -> Value {
    json!({
        "maxItems": MAX_CONTAINERS,
        "items": {
            "nullable": null,
            "required": ["name", "image"],
            "properties": {
                "name": {"nullable": null, "maxLength": 63, "pattern": "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"},
                "image": {"minLength": 1, "nullable": null},
                "imagePullPolicy": {"enum": ["Always", "IfNotPresent", "Never", ""], "nullable": null},
                "terminationMessagePath": {"default": "/dev/termination-log"},
                "terminationMessagePolicy": {"default": "File"},
                "ports": {"items": {"nullable": null, "required": ["containerPort"], "properties": {
                    "containerPort": {"minimum": 1, "maximum": 65535, "nullable": null},
                    "protocol": {"default": "TCP", "enum": ["TCP", "UDP", "SCTP", ""], "nullable": null},
                }}},
            },
        },
        RULES: [rule("self.all(a, self.exists_one(b, a.name == b.name))", "two containers cannot have the same name")],
    })
}
