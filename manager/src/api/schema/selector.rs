//! Label selectors.

use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::{RULES, attributes, described, rule};

const MAX_EXPRESSIONS: usize = 64;
/// Enough to name every pool of a large fleet.
const MAX_VALUES: usize = 5000;

/// A well-formed selector, which may be empty.
pub(in crate::api) fn any(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "x-kubernetes-map-type": "atomic",
        "properties": {
            "matchLabels": described("Labels that must all be present, with these values.", attributes::labels()),
            "matchExpressions": {
                "description": "Requirements on labels that must all be met.",
                "type": "array",
                "maxItems": MAX_EXPRESSIONS,
                "items": expression(),
            },
        },
    })
}

/// A selector in a list of unknown length, where the API server would find rules too costly. The controller checks it.
pub(in crate::api) fn of_a_list_item(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = any(generator);
    for pointer in ["/properties/matchLabels", "/properties/matchExpressions/items"] {
        schema.pointer_mut(pointer).and_then(Value::as_object_mut).and_then(|part| part.remove(RULES));
    }
    schema
}

/// A wave's selector. There are few enough waves to afford a rule on each expression.
pub(in crate::api) fn of_a_wave(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = of_a_list_item(generator);
    schema.pointer_mut("/properties/matchExpressions/items").into_iter().for_each(|items| *items = expression());
    schema
}

fn expression() -> Value {
    json!({
        "type": "object",
        "required": ["key", "operator"],
        "properties": {
            "key": described("The label's key.", attributes::key()),
            "operator": {
                "description": "How the label is tested.",
                "type": "string",
                "maxLength": 12,
                "enum": ["In", "NotIn", "Exists", "DoesNotExist"],
            },
            "values": {
                "description": "The values for `In` and `NotIn`.",
                "type": "array",
                "maxItems": MAX_VALUES,
                "items": attributes::value(),
            },
        },
        RULES: [rule(
            "(self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) && size(self.values) > 0)",
            "In and NotIn need values, and Exists and DoesNotExist take none",
        )],
    })
}

/// A daemon's own selector.
pub(in crate::api) fn of_workloads(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = any(generator);
    let rules = json!([
        rule(
            "has(self.matchLabels) && size(self.matchLabels) > 0 \
             || has(self.matchExpressions) && size(self.matchExpressions) > 0",
            "selector cannot be empty",
        ),
        rule("self == oldSelf", "selector cannot be changed"),
    ]);
    schema.insert(RULES.into(), rules);
    schema
}

/// The rules, on a daemon's spec, that its selector matches the labels of its workloads and of their pods.
pub(in crate::api) fn matches_templates() -> Vec<Value> {
    ["deploymentTemplate", "statefulSetTemplate"]
        .into_iter()
        .flat_map(|name| {
            ["metadata", "spec.template.metadata"].map(|metadata| {
                let template = format!("self.workloadTemplate.{name}");
                let matched = matches(&format!("{template}.{metadata}"));
                rule(
                    &format!("!has({template}) || {matched}"),
                    &format!("selector does not match workloadTemplate.{name}.{metadata}.labels"),
                )
            })
        })
        .collect()
}

/// CEL that holds if `self.selector` matches the labels in `metadata`, either of which may be absent.
fn matches(metadata: &str) -> String {
    let labels = format!("{metadata}.labels");
    let has = |key| format!("(has({metadata}) && has({labels}) && {key} in {labels})");
    let (has_k, has_key) = (has("k"), has("e.key"));
    format!(
        "(!has(self.selector.matchLabels) || self.selector.matchLabels.all(k, \
            {has_k} && {labels}[k] == self.selector.matchLabels[k])) \
         && (!has(self.selector.matchExpressions) || self.selector.matchExpressions.all(e, \
            ({has_key} && (!has(e.values) || size(e.values) == 0 || {labels}[e.key] in e.values)) \
            == (e.operator == 'In' || e.operator == 'Exists')))"
    )
}
