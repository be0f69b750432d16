//! What the API server does to a custom object by its CRD's schema: it applies defaults, and refuses unknown fields,
//! wrong types and missing fields. The controllers' own checks stand in for the CEL rules.

use serde_json::{Map, Value};

/// Why an object would be refused, and the path to the field.
#[derive(Debug, PartialEq)]
pub struct Refusal {
    pub path: Vec<String>,
    pub why: String,
}

impl Refusal {
    pub fn new(path: &[&str], why: impl Into<String>) -> Self {
        let path = path.iter().map(|&step| step.into()).collect();
        Self { path, why: why.into() }
    }

    pub fn within(mut self, step: impl ToString) -> Self {
        self.path.insert(0, step.to_string());
        self
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let field = self.path.iter().fold(String::new(), |field, step| match step.parse::<usize>() {
            Ok(index) => format!("{field}[{index}]"),
            Err(_) => format!("{field}.{step}"),
        });
        write!(f, "{} {}", field.strip_prefix('.').unwrap_or("this"), self.why)
    }
}

pub fn admit(object: &mut Map<String, Value>, schema: &Value) -> Result<(), Refusal> {
    // The CRD's schema does not apply to these fields.
    let aside = ["apiVersion", "kind", "metadata", "status"].map(|key| object.remove_entry(key));
    let result = fields(object, schema);
    object.extend(aside.into_iter().flatten());
    result
}

fn check(value: &mut Value, schema: &Value) -> Result<(), Refusal> {
    let refuse = |why: String| Err(Refusal::new(&[], why));
    let found = type_of(value);
    match schema["type"].as_str() {
        None => return Ok(()),
        Some(_) if value.is_null() && schema["nullable"] == true => return Ok(()),
        Some("number") if value.is_number() => {}
        Some(wanted) if wanted == found => {}
        Some("string") if value.is_number() || value.is_boolean() => {
            return refuse(format!("must be of type string, not {found}; put it in quotes"));
        }
        Some(wanted) => return refuse(format!("must be of type {wanted}, not {found}")),
    }
    if schema["enum"].as_array().is_some_and(|allowed| !allowed.contains(value)) {
        return refuse(format!("must be one of {}, not {value}", schema["enum"]));
    }
    if let Some(number) = value.as_f64() {
        let minimum = schema["minimum"].as_f64().filter(|&minimum| number < minimum);
        let maximum = schema["maximum"].as_f64().filter(|&maximum| number > maximum);
        match (minimum, maximum) {
            (Some(minimum), _) => return refuse(format!("must be at least {minimum}")),
            (_, Some(maximum)) => return refuse(format!("must be at most {maximum}")),
            _ => {}
        }
    }
    match value {
        Value::Array(items) => (items.iter_mut().enumerate())
            .try_for_each(|(index, item)| check(item, &schema["items"]).map_err(|refusal| refusal.within(index))),
        Value::Object(object) => fields(object, schema),
        _ => Ok(()),
    }
}

fn fields(object: &mut Map<String, Value>, schema: &Value) -> Result<(), Refusal> {
    let schema_of = |key: &str| schema["properties"].get(key).or(schema.get("additionalProperties"));
    object.retain(|key, value| !value.is_null() || schema_of(key).is_none_or(|field| field["nullable"] == true));
    for (key, field) in schema["properties"].as_object().into_iter().flatten() {
        if let Some(default) = field.get("default") {
            object.entry(key).or_insert_with(|| default.clone());
        }
    }
    for (key, value) in object.iter_mut() {
        match schema_of(key) {
            Some(_) if value.is_null() => {}
            Some(field) => check(value, field).map_err(|refusal| refusal.within(key))?,
            None if schema["x-kubernetes-preserve-unknown-fields"] == true => {}
            None => return Err(Refusal::new(&[key], "is not a known field")),
        }
    }
    let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    match required.find(|&key| !object.contains_key(key)) {
        Some(key) => Err(Refusal::new(&[key], "is required")),
        None => Ok(()),
    }
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}
