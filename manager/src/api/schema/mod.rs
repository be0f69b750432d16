//! The parts of the CRDs' schemas that a derive cannot express.
//!
//! The API server refuses a CEL rule whose worst case could cost too much, so every list, map and string that a rule
//! walks has a limit. The rules use nothing that Kubernetes 1.29 lacks.

pub(super) mod attributes;
pub(super) mod garden;
pub(super) mod policy;
pub(super) mod selector;
mod shapes;
pub(super) mod template;

use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
const RULES: &str = "x-kubernetes-validations";

/// The schema of `T` as a CRD needs it: with no references, and one type for each field.
pub(super) fn structural<T: JsonSchema>() -> Value {
    SchemaSettings::draft07()
        .with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        })
        .with_transform(RecursiveTransform(without_null))
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

/// Merges the fields of `T`, at any depth, into the schema of a public type that cannot gain fields. Their defaults are
/// dropped, so that no stored object changes.
pub(super) fn with_fields_of<T: JsonSchema>(schema: &mut Schema) {
    let mut more = Schema::try_from(structural::<T>()).unwrap_or_default();
    RecursiveTransform(|schema: &mut Schema| _ = schema.remove("default")).transform(&mut more);
    if let (Some(fields), Some(more)) = (schema.get_mut("properties"), more.get("properties")) {
        json_patch::merge(fields, more);
    }
}

/// Removes `null` from a field's types: an `Option` means that the field may be absent. The API server drops a `null`
/// that the schema does not allow.
fn without_null(schema: &mut Schema) {
    if let Some(Value::Array(types)) = schema.get("type")
        && let Some(only) = types.iter().find(|&name| name != "null").cloned()
    {
        schema.insert("type".into(), only);
    }
    schema.remove("title");
}

/// Any JSON value.
pub(super) fn anything(_: &mut SchemaGenerator) -> Schema {
    json_schema!({PRESERVE: true})
}

/// `schema`, with the text that `kubectl explain` shows for it.
fn described(description: &str, schema: impl Into<Value>) -> Value {
    let mut schema = schema.into();
    schema["description"] = description.into();
    schema
}

/// A CEL rule, and what the user reads when it fails.
pub(super) fn rule(rule: &str, message: &str) -> Value {
    json!({"rule": rule, "message": message})
}

/// CEL that holds while an update leaves these optional fields as they were.
pub(super) fn unchanged(fields: &[&str]) -> String {
    let same = |field| {
        format!("(has(self.{field}) ? has(oldSelf.{field}) && self.{field} == oldSelf.{field} : !has(oldSelf.{field}))")
    };
    fields.iter().map(same).collect::<Vec<_>>().join(" && ")
}
