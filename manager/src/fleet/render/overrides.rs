//! What a YurtAppOverrider does to one pool's workload, and what it may not do.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::patch::{self, Operation};
use crate::api::{Entry, Item, Patch, keys};
use crate::fleet::json::{self, ANNOTATIONS, LABELS, POD_ANNOTATIONS, POD_LABELS};
use crate::fleet::template::{Kind, defaults};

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

/// An overrider's entries, each held once however many pools it applies to.
#[derive(Default)]
pub struct Overrides {
    entries: Vec<Indexed>,
    /// By pool, the places in `entries` of those that name it. `*` counts as a name.
    by_pool: HashMap<String, Vec<usize>>,
    /// The bytes of all entries as JSON.
    pub size: usize,
}

struct Indexed {
    changes: Arc<Override>,
    size: usize,
    excluded: HashSet<String>,
}

impl Overrides {
    pub fn new(entries: &[Entry]) -> Self {
        let mut overrides = Self { size: json::size(&entries), ..Self::default() };
        for (place, entry) in entries.iter().enumerate() {
            let changes = Arc::new(Override { items: entry.items.clone(), patches: entry.patches.clone() });
            let excluded = entry.pools.iter().filter_map(|name| name.strip_prefix('-')).map(String::from).collect();
            overrides.entries.push(Indexed { size: json::size(&changes), changes, excluded });
            entry.pools.iter().for_each(|name| overrides.by_pool.entry(name.clone()).or_default().push(place));
        }
        overrides
    }

    /// The entries that name `pool` or `*`, and not `-pool`.
    pub fn for_pool(&self, pool: &str) -> Result<Vec<Arc<Override>>, String> {
        let mut places: Vec<_> = [pool, "*"].iter().filter_map(|name| self.by_pool.get(*name)).flatten().collect();
        places.sort();
        places.dedup();
        let entries = places.into_iter().map(|&place| &self.entries[place]).filter(|it| !it.excluded.contains(pool));
        if entries.clone().map(|entry| entry.size + ",".len()).sum::<usize>() >= MAX_BYTES {
            return Err(format!("the pool's entries exceed {} KiB", MAX_BYTES >> 10));
        }
        Ok(entries.map(|entry| entry.changes.clone()).collect())
    }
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

pub fn apply(overrides: &[Arc<Override>], kind: Kind, pool: &str, workload: &mut Value) -> Result<(), String> {
    if overrides.is_empty() {
        return Ok(());
    }
    let reserved = reserved(workload);
    for Override { items, patches } in overrides.iter().map(Arc::as_ref) {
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
        defaults::zero_nulls("", workload);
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
    let value = || {
        // A pool's name has no character that JSON escapes.
        let text = patch.value.as_ref().ok_or("the patch has no value")?.to_string().replace("{{nodepool}}", pool);
        serde_json::from_str(&text).map_err(|error| error.to_string())
    };
    let operation = match patch.operation.as_str() {
        "add" => Operation::Add(value()?),
        "replace" => Operation::Replace(value()?),
        "remove" => Operation::Remove,
        _ => return Err("the operation must be add, remove or replace".into()),
    };
    Ok(patch::apply(workload, &patch.path, operation)?)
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
