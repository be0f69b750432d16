//! Edits of JSON that cannot panic, whatever shape a user gave it.

use serde_json::value::RawValue;
use serde_json::{Map, Value};

pub const LABELS: &[&str] = &["metadata", "labels"];
pub const ANNOTATIONS: &[&str] = &["metadata", "annotations"];
pub const POD_LABELS: &[&str] = &["spec", "template", "metadata", "labels"];
pub const POD_ANNOTATIONS: &[&str] = &["spec", "template", "metadata", "annotations"];
pub const POD_SPEC: &[&str] = &["spec", "template", "spec"];

/// The value at `path`, or null.
pub fn at<'a>(value: &'a Value, path: &[&str]) -> &'a Value {
    path.iter().fold(value, |value, name| &value[name])
}

/// The object at `path`. Any step that is missing or not an object is replaced by an empty object.
pub fn object<'a>(value: &'a mut Value, path: &[&str]) -> &'a mut Map<String, Value> {
    match (value, path) {
        (Value::Object(fields), []) => fields,
        (Value::Object(fields), [name, rest @ ..]) => object(fields.entry(*name).or_insert(Value::Null), rest),
        (other, _) => {
            *other = Map::new().into();
            object(other, path)
        }
    }
}

pub fn set(value: &mut Value, path: &[&str], name: &str, new: impl Into<Value>) {
    object(value, path).insert(name.into(), new.into());
}

/// Removes a field, and creates nothing on the way to it.
pub fn remove(value: &mut Value, path: &[&str], name: &str) -> Option<Value> {
    let parent = path.iter().try_fold(value, |value, name| value.get_mut(name));
    parent?.as_object_mut()?.remove(name)
}

pub fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The items of the list called `name`.
pub fn items_mut<'a>(value: &'a mut Value, name: &str) -> impl Iterator<Item = &'a mut Value> {
    let list = value.get_mut(name).and_then(Value::as_array_mut);
    list.into_iter().flatten()
}

/// The string, or an empty one.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Truncates a text to at most `bytes`, at a character boundary.
pub fn clip(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// How many bytes a value takes as JSON.
pub fn size(value: &impl serde::Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

/// Serializes a value with the escapes that Go's JSON encoder uses.
pub fn as_go_writes(value: &Value) -> Box<RawValue> {
    let mut text = String::new();
    for c in value.to_string().chars() {
        match c {
            '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => text += &format!("\\u{:04x}", c as u32),
            _ => text.push(c),
        }
    }
    RawValue::from_string(text).expect("these characters occur only in strings")
}
