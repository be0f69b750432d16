//! Whether an object matches a selector.

use serde_json::Value;

use crate::core::Selector;

pub(super) fn matches(selector: &Selector, object: &Value) -> Result<bool, String> {
    let label = |key: &str| object["metadata"]["labels"][key].as_str().map(String::from);
    let field = |path: &str| match path.split('.').fold(object, |value, name| &value[name]) {
        Value::Null => Some(String::new()),
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    };
    Ok(all_hold(selector.labels.as_deref(), label)? && all_hold(selector.fields.as_deref(), field)?)
}

fn all_hold(selector: Option<&str>, value_of: impl Fn(&str) -> Option<String>) -> Result<bool, String> {
    let mut in_set = false;
    let requirements = selector.unwrap_or_default().split(|c| {
        in_set = c == '(' || (in_set && c != ')');
        c == ',' && !in_set
    });
    requirements.map(str::trim).filter(|requirement| !requirement.is_empty()).try_fold(true, |all, requirement| {
        let holds = holds(requirement, &value_of)
            .ok_or_else(|| format!("the harness cannot read the selector {requirement:?}"))?;
        Ok(all && holds)
    })
}

fn holds(requirement: &str, value_of: impl Fn(&str) -> Option<String>) -> Option<bool> {
    if let Some(key) = requirement.strip_prefix('!') {
        return Some(value_of(key.trim()).is_none());
    }
    let (key, rest) = requirement.split_at(requirement.find([' ', '=', '!', '<', '>']).unwrap_or(requirement.len()));
    let (value, rest) = (value_of(key), rest.trim());
    if rest.is_empty() {
        return Some(value.is_some());
    }
    let operators = [("==", true), ("=", true), ("!=", false), ("in", true), ("notin", false)];
    let (values, wanted) =
        operators.iter().find_map(|&(operator, wanted)| Some((rest.strip_prefix(operator)?, wanted)))?;
    let mut values = values.trim().trim_matches(['(', ')']).split(',');
    Some(values.any(|listed| Some(listed.trim()) == value.as_deref()) == wanted)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_operator_means_what_it_does_to_the_api_server() {
        let object = json!({ "metadata": { "name": "web", "labels": { "tier": "edge", "a.io/b": "" } } });
        let suits = |selector| matches(&selector, &object).unwrap();
        for labels in ["", "tier", "!zone", "tier==edge,a.io/b=", "zone!=x", "tier in (core, edge),zone notin (x)"] {
            assert!(suits(Selector::labels(labels)), "{labels}");
        }
        for labels in ["zone", "!tier", "tier = core", "tier,zone=", "tier!=edge", "tier notin (core,edge)"] {
            assert!(!suits(Selector::labels(labels)), "{labels}");
        }
        assert!(suits(Selector::fields("metadata.name=web,spec.nodeName=")));
        assert!(!suits(Selector::fields("metadata.name!=web")));
        assert!(matches(&Selector::labels("size>1"), &object).is_err());
    }
}
