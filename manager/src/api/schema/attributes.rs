//! Labels, annotations and taints.

use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::{RULES, described, rule};
use crate::api::keys;

const MAX_KEYS: usize = 256;
const MAX_TAINTS: usize = 64;
const KEY: &str = "^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$";
const VALUE: &str = "^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$";
const BAD_KEY: &str = "every key must be a name of at most 63 letters, digits, '-', '_' or '.' that begins and ends \
                       with a letter or digit, with an optional DNS name and '/' before it";

pub(super) fn key() -> Value {
    json!({"type": "string", "maxLength": 317, "pattern": KEY})
}

pub(in crate::api) fn value() -> Value {
    json!({"type": "string", "maxLength": 63, "pattern": VALUE})
}

fn map(values: Value, key_pattern: &str) -> Schema {
    let keys = format!("self.all(k, k.matches('{key_pattern}') && !k.matches('^[^/]{{254}}'))");
    json_schema!({
        "type": "object",
        "maxProperties": MAX_KEYS,
        "additionalProperties": values,
        RULES: [rule(&keys, BAD_KEY)],
    })
}

pub(super) fn labels() -> Schema {
    map(value(), KEY)
}

pub(super) fn annotations() -> Schema {
    map(json!({"type": "string"}), &format!("(?i){KEY}"))
}

fn without(mut map: Schema, reserved: &[&str]) -> Schema {
    if let Some(Value::Array(rules)) = map.get_mut(RULES) {
        rules.extend(
            reserved.iter().map(|key| rule(&format!("!('{key}' in self)"), &format!("a pool cannot set {key}"))),
        );
    }
    map
}

pub(in crate::api) fn node_labels(_: &mut SchemaGenerator) -> Schema {
    without(labels(), &keys::RESERVED_LABELS)
}

pub(in crate::api) fn node_annotations(_: &mut SchemaGenerator) -> Schema {
    without(annotations(), &keys::RESERVED_ANNOTATIONS)
}

pub(in crate::api) fn taints(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "maxItems": MAX_TAINTS,
        "items": {
            "type": "object",
            "required": ["key", "effect"],
            "properties": {
                "key": described("The taint's key.", key()),
                "value": described("The taint's value.", value()),
                "effect": {
                    "description": "What happens to Pods that do not tolerate the taint.",
                    "type": "string",
                    "maxLength": 16,
                    "enum": ["NoSchedule", "PreferNoSchedule", "NoExecute"],
                },
                "timeAdded": {"description": "When the taint was added.", "type": "string", "format": "date-time"},
            },
        },
        RULES: [rule(
            "self.all(a, self.exists_one(b, a.key == b.key && a.effect == b.effect))",
            "two taints cannot have the same key and effect",
        )],
    })
}
