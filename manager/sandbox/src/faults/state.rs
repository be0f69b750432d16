//! A cluster's state, in a form that two runs of one scenario can be compared by.

use std::collections::BTreeMap;

use anyhow::Context;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Api, DynamicObject, GroupVersionKind, ListParams};
use kube::discovery::{Scope, pinned_kind};
use kube::{Client, ResourceExt};
use serde_json::{Value, json};

/// The objects of some kinds, such as `("apps/v1", "Deployment")`, that are in `namespace` or in none.
///
/// The objects are keyed by `Kind/name`, and normalized so that runs can be compared. Resource versions and managed
/// fields are dropped, times become `TIME`, each UID becomes `uid of Kind/name`, and the namespace becomes `NAMESPACE`.
/// The UID of an owner whose kind is not listed stays random, so include the owners' kinds.
pub async fn cluster_state(client: &Client, namespace: &str, kinds: &[(&str, &str)]) -> anyhow::Result<Value> {
    let (mut objects, mut aliases) = (BTreeMap::new(), Vec::new());
    for &(api_version, kind) in kinds {
        let listed = list(client, namespace, api_version, kind).await;
        for mut object in listed.with_context(|| format!("cannot list the kind {kind} of {api_version}"))? {
            let key = format!("{kind}/{}", object.name_any());
            aliases.extend(object.uid().map(|uid| (uid, format!("uid of {key}"))));
            (object.metadata.managed_fields, object.metadata.resource_version) = (None, None);
            objects.insert(key, object);
        }
    }
    aliases.push((namespace.to_owned(), "NAMESPACE".to_owned()));
    let mut state = json!(objects);
    forget_times(&mut state);
    Ok(serde_json::from_str(&replace_all(state.to_string(), &aliases))?)
}

/// An alias has its object's name, which may have the UID of an older object in it, so one pass is not enough.
fn replace_all(mut text: String, aliases: &[(String, String)]) -> String {
    for _ in aliases {
        let replaced = aliases.iter().fold(text.clone(), |text, (from, to)| text.replace(from, to));
        if replaced == text {
            break;
        }
        text = replaced;
    }
    text
}

async fn list(client: &Client, namespace: &str, api_version: &str, kind: &str) -> kube::Result<Vec<DynamicObject>> {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let (resource, capabilities) = pinned_kind(client, &GroupVersionKind::gvk(group, version, kind)).await?;
    let api = match capabilities.scope {
        Scope::Namespaced => Api::namespaced_with(client.clone(), namespace, &resource),
        Scope::Cluster => Api::all_with(client.clone(), &resource),
    };
    Ok(api.list(&ListParams::default()).await?.items)
}

fn forget_times(value: &mut Value) {
    match value {
        Value::String(text) if text.parse::<Timestamp>().is_ok() => *text = "TIME".to_owned(),
        Value::Array(items) => items.iter_mut().for_each(forget_times),
        Value::Object(fields) => fields.values_mut().for_each(forget_times),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uid_in_the_name_of_another_object_is_hidden_in_its_alias_too() {
        let aliases =
            [("111", "uid of Owner/a"), ("222", "uid of Child/a-111")].map(|(from, to)| (from.into(), to.into()));
        assert_eq!(replace_all("222".into(), &aliases), "uid of Child/a-uid of Owner/a");
    }
}
