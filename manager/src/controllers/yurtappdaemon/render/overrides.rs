//! What a YurtAppOverrider does to one pool's workload, and what it may not do.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::super::json::{self, ANNOTATIONS, LABELS, POD_ANNOTATIONS, POD_LABELS};
use super::super::template::Kind;
use crate::api::{Entry, Item, Patch, keys};

/// A pool's overrides are kept in an annotation of its workload, and all annotations share 256 KiB.
const MAX_BYTES: usize = 64 << 10;

/// An entry that applies to a pool. It lacks the list of pools, so that editing that list disturbs no other pool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Override {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    items: Vec<Item>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    patches: Vec<Patch>,
}

/// The entries that name `pool` or `*`, and not `-pool`.
pub fn for_pool(entries: &[Entry], pool: &str) -> Vec<Override> {
    let applies = |entry: &&Entry| {
        let names = || entry.pools.iter();
        names().any(|name| name == pool || name == "*") && !names().any(|name| name.strip_prefix('-') == Some(pool))
    };
    let copy = |entry: &Entry| Override { items: entry.items.clone(), patches: entry.patches.clone() };
    entries.iter().filter(applies).map(copy).collect()
}

/// The first container that is given an image and that the template lacks. OpenYurt allowed that, so it is no error.
pub fn stray_container<'e>(entries: &'e [Entry], template: &Value) -> Option<&'e str> {
    let pod = json::at(template, json::POD_SPEC);
    let containers = || ["containers", "initContainers"].into_iter().flat_map(|list| json::items(&pod[list]));
    // Later entries may mean a container that a patch added.
    let until = entries.iter().position(|entry| !entry.patches.is_empty());
    let items = entries.iter().take(until.map_or(usize::MAX, |i| i + 1)).flat_map(|entry| &entry.items);
    let mut names = items.filter_map(|item| Some(item.image.as_ref()?.container_name.as_str()));
    names.find(|name| containers().all(|container| container["name"] != *name))
}

pub fn apply(overrides: &[Override], kind: Kind, pool: &str, workload: &mut Value) -> Result<(), String> {
    if overrides.is_empty() {
        return Ok(());
    }
    if json!(overrides).to_string().len() > MAX_BYTES {
        return Err(format!("the pool's entries exceed {} KiB", MAX_BYTES >> 10));
    }
    let reserved = reserved(workload);
    for Override { items, patches } in overrides {
        items.iter().try_for_each(|item| apply_item(item, workload))?;
        for patch in patches {
            apply_patch(patch, pool, workload)
                .map_err(|why| format!("cannot {} {:?}: {why}", patch.operation, patch.path))?;
        }
    }
    let mut parts = reserved.iter().zip(self::reserved(workload));
    if let Some(((part, _), _)) = parts.find(|(before, after)| before.1 != after.1) {
        return Err(format!("a patch may not change {part}"));
    }
    if overrides.iter().any(|entry| !entry.patches.is_empty()) {
        kind.round_trip(workload).map_err(|why| format!("the patches give a bad {why}"))?;
    }
    Ok(())
}

fn apply_item(item: &Item, workload: &mut Value) -> Result<(), String> {
    match item.replicas {
        Some(..0) => return Err("replicas cannot be negative".into()),
        Some(replicas) => json::set(workload, &["spec"], "replicas", replicas),
        None => {}
    }
    if let (Some(image), Some(pod)) = (&item.image, workload.pointer_mut("/spec/template/spec")) {
        for list in ["containers", "initContainers"] {
            for container in json::items_mut(pod, list).filter(|c| c["name"] == image.container_name) {
                json::set(container, &[], "image", image.image_claim.as_str());
            }
        }
    }
    Ok(())
}

fn apply_patch(patch: &Patch, pool: &str, workload: &mut Value) -> Result<(), String> {
    let is_under = |root: &str| {
        let rest = patch.path.strip_prefix(root);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    if !["/spec", "/metadata/labels", "/metadata/annotations"].into_iter().any(is_under) {
        return Err("a patch may change only spec, labels and annotations".into());
    }
    match (patch.operation.as_str(), &patch.value) {
        ("remove", _) | ("add" | "replace", Some(_)) => {}
        ("add" | "replace", None) => return Err("the patch has no value".into()),
        _ => return Err("the operation must be add, remove or replace".into()),
    }
    // A pool's name has no character that JSON escapes.
    let value = json!(patch.value).to_string().replace("{{nodepool}}", pool);
    let value: Value = serde_json::from_str(&value).map_err(|e| e.to_string())?;
    let operation = json!({"op": patch.operation, "path": patch.path, "value": value});
    let operation = serde_json::from_value(operation).map_err(|e| e.to_string())?;
    json_patch::patch(workload, &[operation]).map_err(|e| e.kind.to_string())
}

/// The parts of a workload that tie it to its daemon and its pool.
fn reserved(workload: &Value) -> [(&'static str, Value); 4] {
    let (selector, pod) = (&workload["spec"]["selector"], &workload["spec"]["template"]["spec"]);
    let pick = |paths: &[&[&str]], wanted: &dyn Fn(&str) -> bool| -> Value {
        let of = |path| json::fields(json::at(workload, path)).filter(|(key, _)| wanted(key));
        json!(paths.iter().map(|path| of(path).collect()).collect::<Vec<Vec<_>>>())
    };
    let is_selected = |key: &str| {
        let expressions = json::items(&selector["matchExpressions"]);
        !selector["matchLabels"][key].is_null() || expressions.iter().any(|e| e["key"] == key)
    };
    let is_ours = |key: &str| {
        [keys::POOL_NAME, keys::REVISION, keys::REF_NODE_POOL].contains(&key) || key.starts_with("troupe.dev/")
    };
    [
        ("the selector", selector.clone()),
        ("the pinning to the pool", json!([pod["nodeSelector"][keys::NODE_POOL], pod["nodeName"]])),
        (
            "the labels and annotations that Troupe sets",
            pick(&[LABELS, ANNOTATIONS, POD_LABELS, POD_ANNOTATIONS], &is_ours),
        ),
        ("the labels that the selector uses", pick(&[LABELS, POD_LABELS], &is_selected)),
    ]
}
