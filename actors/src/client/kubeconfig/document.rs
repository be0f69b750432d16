//! A kubeconfig as plain data, with Go's view of it: a field that is null or empty is absent.
//!
//! Only the entries that are used are decoded, so a mistake in another entry does no harm.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

const SWITCHES: [&str; 3] = ["disable-compression", "insecure-skip-tls-verify", "provideClusterInfo"];

/// The documents in a file that are not empty.
pub(super) fn parse(text: &str) -> Result<Vec<Value>, serde_saphyr::Error> {
    let options = serde_saphyr::options! {
        emit_comments: false,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        // Nearly every field is text, even if it reads `no` or `007`.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        underscored_numbers_as_strings: true,
    };
    let mut documents: Vec<Value> = serde_saphyr::from_multiple_with_options(text, options)?;
    documents.retain(|document| !document.is_null());
    documents.iter_mut().for_each(tidy);
    Ok(documents)
}

fn tidy(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|name, value| {
            match name.as_str() {
                // Extensions belong to other tools and may be passed to an exec plugin, so leave their content as it
                // is.
                "extensions" => value.as_array_mut().into_iter().for_each(|all| all.retain(is_extension)),
                _ => tidy(value),
            }
            let switch = value.as_str().filter(|_| SWITCHES.contains(&name.as_str())).map(str::to_lowercase);
            match switch.as_deref() {
                Some("true" | "yes" | "y" | "on") => *value = true.into(),
                Some("false" | "no" | "n" | "off") => return false,
                _ => {}
            }
            !is_empty(value)
        }),
        Value::Array(items) => items.iter_mut().for_each(tidy),
        Value::Null => *value = "".into(),
        Value::Bool(_) | Value::Number(_) => *value = value.to_string().into(),
        Value::String(_) => {}
    }
}

fn is_extension(entry: &Value) -> bool {
    entry["name"].is_string() && entry.get("extension").is_some()
}

fn is_empty(value: &Value) -> bool {
    let has_no_items = value.as_array().is_some_and(Vec::is_empty);
    value.is_null() || value == "" || has_no_items || value.as_object().is_some_and(|fields| fields.is_empty())
}

/// The names and contents of a document's entries of one kind: `cluster`, `user` or `context`.
pub(super) fn entries<'a>(document: &'a Value, kind: &'a str) -> impl Iterator<Item = (&'a str, &'a Value)> {
    let list = document[format!("{kind}s")].as_array().into_iter().flatten();
    list.map(move |entry| (text(&entry["name"]), &entry[kind]))
}

pub(super) fn text(field: &Value) -> &str {
    field.as_str().unwrap_or_default()
}

/// The error names a field, and quotes nothing.
pub(super) fn typed<T: DeserializeOwned + Default>(entry: &Value) -> Result<T, String> {
    let typed: Result<Option<T>, _> = serde_path_to_error::deserialize(entry);
    typed.map(Option::unwrap_or_default).map_err(|error| {
        let field = error.path().iter().next().map_or("entry".into(), ToString::to_string);
        format!("the {field} does not have the form that kubectl reads")
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_empty_is_absent_and_scalars_are_text() {
        let yaml = "
{a: null, b: '', c: [], d: {e: ~}, name: 1, token: 007, as: no, args: ['', ~, 2], disable-compression: yes,
 insecure-skip-tls-verify: false, twice: 1, twice: 2, extensions: [{name: x}, {name: y, extension: {n: 0, e: ''}}]}";
        let expected = json!({
            "name": "1", "token": "007", "as": "no", "args": ["", "", "2"], "disable-compression": true, "twice": "2",
            "extensions": [{"name": "y", "extension": {"n": 0, "e": ""}}],
        });
        assert_eq!(parse(yaml).unwrap(), [expected]);
    }
}
