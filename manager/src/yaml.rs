//! YAML as Kubernetes' own programs understand it.

use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Options};
use troupe_actors::config::yaml::{Content, Node};

/// Parser options that match Kubernetes, which reads YAML 1.1: `defaultMode: 0644` is octal.
pub(crate) fn kubernetes_options() -> Options {
    serde_saphyr::options! { legacy_octal_numbers: true, duplicate_keys: DuplicateKeyPolicy::LastWins }
}

pub(crate) fn to_json(node: &Node) -> Value {
    match node.content {
        Content::Null => Value::Null,
        Content::Bool(value) => value.into(),
        Content::Signed(value) => value.into(),
        Content::Unsigned(value) => value.into(),
        // kubectl sends `2.0` as `2`.
        Content::Float(value) if value as i64 as f64 == value => (value as i64).into(),
        Content::Float(value) => value.into(),
        Content::Text(ref text) => text.as_str().into(),
        Content::List(ref items) => items.iter().map(to_json).collect(),
        Content::Map(ref fields) => fields.iter().map(|(key, value)| (key.clone(), to_json(value))).collect(),
    }
}
