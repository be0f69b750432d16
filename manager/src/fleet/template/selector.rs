//! Label selectors, checked as the CRD checks them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;

use crate::api::syntax;

/// Validates a selector. Use only validated selectors in requests, where a stray comma would change the meaning.
pub fn parse(field: &str, selector: Option<&LabelSelector>) -> Result<Selector, String> {
    let selector = selector.ok_or_else(|| format!("{field} is required"))?;
    check(selector).map_err(|why| format!("{field}: {why}"))?;
    Selector::try_from(selector.clone()).map_err(|why| format!("{field}: {why}"))
}

pub fn check_label<'a>(key: &str, values: impl IntoIterator<Item = &'a String>) -> Result<(), String> {
    syntax::check_key(key).map_err(|why| format!("the key {key:?} {why}"))?;
    values
        .into_iter()
        .try_for_each(|value| syntax::check_value(value).map_err(|why| format!("the value {value:?} {why}")))
}

fn check(selector: &LabelSelector) -> Result<(), String> {
    for (key, value) in selector.match_labels.iter().flatten() {
        check_label(key, [value])?;
    }
    for expression in selector.match_expressions.iter().flatten() {
        let values = expression.values.as_deref().unwrap_or_default();
        check_label(&expression.key, values)?;
        let needs_values = match expression.operator.as_str() {
            "In" | "NotIn" => true,
            "Exists" | "DoesNotExist" => false,
            other => {
                return Err(format!("the operator {other:?} is not In, NotIn, Exists or DoesNotExist"));
            }
        };
        if needs_values == values.is_empty() {
            return Err("In and NotIn need values, and Exists and DoesNotExist take none".into());
        }
    }
    Ok(())
}
