//! Plans, tried on plain data.

mod admission;
mod causes;
mod faults;
mod overriders;
mod policies;
mod properties;
mod refusals;
mod rollout;
mod sets;
mod takeover;
mod validation;
mod workloads;
mod world;

use serde_json::{Value, json};

use super::json;
use crate::api::keys;
use world::World;

const TEMPLATE: &str = "/spec/workloadTemplate/deploymentTemplate";
const IMAGE: &str = "/spec/template/spec/containers/0/image";
const SECOND: std::time::Duration = std::time::Duration::from_secs(1);
const NO_WRITES: [&str; 0] = [];

fn pods(workload: &Value) -> &Value {
    &workload["spec"]["template"]
}

fn pod_spec(workload: &Value) -> &Value {
    &pods(workload)["spec"]
}

fn image_item(image: &str) -> Value {
    json!({"image": {"containerName": "main", "imageClaim": image}})
}

fn taint(key: &str) -> Value {
    json!({"key": key, "value": "x", "effect": "NoSchedule"})
}

/// Sets the value at a JSON pointer whose parent exists. Null removes it.
fn put(object: &mut Value, pointer: &str, value: impl Into<Value>) {
    let operation = match value.into() {
        Value::Null => json!({"op": "remove", "path": pointer}),
        value => json!({"op": "add", "path": pointer, "value": value}),
    };
    json_patch::patch(object, &[serde_json::from_value(operation).unwrap()]).unwrap();
}
