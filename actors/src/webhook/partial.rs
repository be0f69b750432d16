//! Handles fields that an object lacks. Server-side apply sends partial objects for conversion, to work out field
//! ownership.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use serde_json::{Value, json};

/// Gives each required field that is missing its empty value, as decoding does in Go.
pub(super) fn complete(value: &mut Value, schema: &JSONSchemaProps) {
    if let (Value::Array(items), Some(JSONSchemaPropsOrArray::Schema(schema))) = (&mut *value, &schema.items) {
        items.iter_mut().for_each(|item| complete(item, schema));
    }
    let Value::Object(fields) = value else { return };
    for (name, property) in schema.properties.iter().flatten() {
        if schema.required.iter().flatten().any(|required| required == name) {
            fields.entry(name).or_insert_with(|| empty(property));
        }
        fields.get_mut(name).into_iter().for_each(|field| complete(field, property));
    }
}

/// Removes the nulls that stand for `None`, or server-side apply could never remove such a field. Nulls in free-form
/// JSON stay.
pub(super) fn drop_unset(value: &mut Value, schema: &JSONSchemaProps) {
    if let (Value::Array(items), Some(JSONSchemaPropsOrArray::Schema(schema))) = (&mut *value, &schema.items) {
        items.iter_mut().for_each(|item| drop_unset(item, schema));
    }
    let Value::Object(fields) = value else { return };
    let any = match &schema.additional_properties {
        Some(JSONSchemaPropsOrBool::Schema(any)) => Some(&**any),
        _ => None,
    };
    fields.retain(|name, field| {
        let declared = schema.properties.as_ref().and_then(|properties| properties.get(name));
        declared.or(any).into_iter().for_each(|schema| drop_unset(field, schema));
        declared.is_none() || !field.is_null()
    });
}

fn empty(schema: &JSONSchemaProps) -> Value {
    if let Some(first) = schema.enum_.iter().flatten().next() {
        return first.0.clone();
    }
    match (schema.type_.as_deref(), schema.format.as_deref()) {
        (Some("string"), Some("date-time")) => json!("1970-01-01T00:00:00Z"),
        (Some("string"), _) => json!(""),
        (Some("integer" | "number"), _) => json!(0),
        (Some("boolean"), _) => json!(false),
        (Some("array"), _) => json!([]),
        _ if schema.x_kubernetes_int_or_string == Some(true) => json!("0"),
        _ => json!({}),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_null_is_dropped_only_where_it_stands_for_a_declared_field() {
        let schema = json!({ "properties": { "size": { "type": "integer" }, "values": { "type": "object" } } });
        let mut object = json!({ "size": null, "values": { "size": null } });
        drop_unset(&mut object, &serde_json::from_value(schema).unwrap());
        assert_eq!(object, json!({ "values": { "size": null } }));
    }

    #[test]
    fn only_required_fields_that_are_missing_are_filled_in() {
        let port = json!({
            "type": "object", "required": ["number", "protocol"],
            "properties": { "number": { "type": "integer" }, "protocol": { "type": "string", "enum": ["TCP", "UDP"] } },
        });
        let schema = json!({
            "required": ["main", "host"],
            "properties": {
                "main": port, "spare": port, "others": { "type": "array", "items": port }, "host": { "type": "string" },
            },
        });
        let mut object = json!({ "others": [{ "number": 80 }] });
        complete(&mut object, &serde_json::from_value(schema).unwrap());
        let [main, other] = [0, 80].map(|number| json!({ "number": number, "protocol": "TCP" }));
        assert_eq!(object, json!({ "main": main, "others": [other], "host": "" }));
    }
}
