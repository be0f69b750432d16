//! Placeholders in overrides, and the values that a pool supplies for them.

use std::collections::BTreeMap;

use kube::ResourceExt;
use serde_json::Value;

use crate::api::{NodePool, keys};
use crate::fleet::spec::labels_of;

const OPEN: &str = "{{nodepool";
const CLOSE: &str = "}}";

/// Placeholder values, keyed by the text after `{{nodepool`, such as `.labels.region`.
pub type Values = BTreeMap<String, String>;

/// Counts the placeholders in a text that read a pool's metadata.
pub fn find(text: &str, counts: &mut BTreeMap<String, usize>) {
    expand(text, &mut |name| {
        if name.starts_with('.') {
            *counts.entry(name.into()).or_default() += 1;
        }
        None
    });
}

pub fn look_up(name: &str, pool: &NodePool) -> Result<String, String> {
    if let Some(key) = name.strip_prefix(".labels.") {
        labels_of(pool).get(key).cloned().ok_or_else(|| format!("the pool has no label {key}"))
    } else if let Some(key) = name.strip_prefix(".values.") {
        let key = format!("{}{key}", keys::VALUES);
        pool.annotations().get(&key).cloned().ok_or_else(|| format!("the pool has no annotation {key}"))
    } else {
        Err(format!("{OPEN}{name}{CLOSE} is neither {OPEN}.labels.KEY{CLOSE} nor {OPEN}.values.KEY{CLOSE}"))
    }
}

/// Replaces the placeholders in `text`. Substituted values are not expanded again, and unknown placeholders are kept.
pub fn expand<'a>(text: &str, value_of: &mut impl FnMut(&str) -> Option<&'a str>) -> String {
    let mut parts = text.split(OPEN);
    let mut expanded = String::from(parts.next().unwrap_or_default());
    for part in parts {
        match part.split_once(CLOSE).and_then(|(name, rest)| Some([value_of(name)?, rest])) {
            Some(replaced) => expanded.extend(replaced),
            None => expanded.extend([OPEN, part]),
        }
    }
    expanded
}

/// Applies `change` to every string and key. The results stay strings, even if they look like JSON.
pub fn map_text(value: &Value, change: &mut impl FnMut(&str) -> String) -> Value {
    match value {
        Value::String(text) => change(text).into(),
        Value::Array(items) => items.iter().map(|item| map_text(item, change)).collect(),
        Value::Object(fields) => fields.iter().map(|(key, value)| (change(key), map_text(value, change))).collect(),
        other => other.clone(),
    }
}
