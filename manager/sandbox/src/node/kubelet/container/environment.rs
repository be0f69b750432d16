//! A container's environment variables.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Container;
use kube::ResourceExt;

use crate::node::kubelet::pod::PodContext;
use crate::node::kubelet::sources::{SourceRef, Sources};

pub(super) type Variables = BTreeMap<String, String>;

pub(super) fn of(cx: &PodContext, container: &Container, sources: &Sources) -> Result<Variables> {
    ensure!(container.env_from.is_none(), "a local node has no envFrom");
    let mut variables = Variables::new();
    for variable in container.env.iter().flatten() {
        let value = if let Some(source_ref) = SourceRef::in_variable(variable) {
            let Some((_, bytes)) = sources.read(&source_ref)?.pop_first() else {
                continue;
            };
            String::from_utf8_lossy(&bytes).into_owned()
        } else if let Some(from) = &variable.value_from {
            let unknown = || format!("a local node cannot fill in {}", variable.name);
            field(cx, &from.field_ref.as_ref().with_context(unknown)?.field_path)?
        } else {
            expand(variable.value.as_deref().unwrap_or_default(), &variables)
        };
        variables.insert(variable.name.clone(), value);
    }
    Ok(variables)
}

/// The downward API.
fn field(cx: &PodContext, path: &str) -> Result<String> {
    let PodContext { node, pod, spec, .. } = cx;
    let entry = |map: &Variables, key| map.get(key).cloned().unwrap_or_default();
    let keyed = path.strip_suffix("']").and_then(|path| path.split_once("['"));
    Ok(match keyed.unwrap_or((path, "")) {
        ("metadata.name", _) => pod.name_any(),
        ("metadata.namespace", _) => cx.namespace.clone(),
        ("metadata.uid", _) => pod.uid().unwrap_or_default(),
        ("metadata.labels", key) => entry(pod.labels(), key),
        ("metadata.annotations", key) => entry(pod.annotations(), key),
        ("spec.nodeName", _) => node.name.clone(),
        ("spec.serviceAccountName", _) => spec.service_account_name.clone().unwrap_or_default(),
        ("status.podIP" | "status.podIPs", _) => cx.address.to_string(),
        ("status.hostIP" | "status.hostIPs", _) => node.address().to_string(),
        _ => bail!("a local node cannot fill in {path}"),
    })
}

/// Replaces each `$(NAME)` that is defined, and `$$` by `$`.
pub(super) fn expand(mut text: &str, variables: &Variables) -> String {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once('$') {
        expanded += before;
        let reference = after.strip_prefix('(').and_then(|rest| rest.split_once(')'));
        match reference.and_then(|(name, rest)| Some((variables.get(name)?, rest))) {
            Some((value, rest)) => {
                expanded += value;
                text = rest;
            }
            None => {
                expanded.push('$');
                text = after.strip_prefix('$').unwrap_or(after);
            }
        }
    }
    expanded + text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_expand_once_and_only_when_defined() {
        let variables = Variables::from([("A".into(), "$(B)".into()), ("B".into(), "b".into())]);
        for (text, expected) in
            [("x$(A)y$(B)", "x$(B)yb"), ("$$(B) $$$(B)", "$(B) $b"), ("$(C) $B $(B $", "$(C) $B $(B $")]
        {
            assert_eq!(expand(text, &variables), expected);
        }
    }
}
