//! What overrides do to one pool's workload, and what they may not do.

use serde_json::{Value, json};

use super::overrides::Override;
use super::patch::{self, Operation};
use super::{Recipe, values};
use crate::api::{Item, Patch, keys};
use crate::fleet::Flavor;
use crate::fleet::json::{self, ANNOTATIONS, LABELS, POD_ANNOTATIONS, POD_LABELS};
use crate::fleet::template::defaults;

pub fn apply(recipe: &Recipe, workload: &mut Value) -> Result<(), String> {
    let changes = &recipe.overrides.changes;
    if changes.is_empty() {
        return Ok(());
    }
    let expand = |text: &str| {
        values::expand(text, &mut |name| match name {
            "" => Some(recipe.pool),
            "-name" if recipe.template.id.flavor == Flavor::Set => Some(recipe.pool),
            _ => recipe.overrides.values.get(name).map(String::as_str),
        })
    };
    let reserved = reserved(workload);
    for Override { items, patches } in changes.iter().map(AsRef::as_ref) {
        items.iter().try_for_each(|item| apply_item(item, expand, workload))?;
        for patch in patches {
            let path = json::clip(&patch.path, 200);
            apply_patch(patch, expand, workload)
                .map_err(|why| format!("cannot {} {path:?}: {why}", json::clip(&patch.operation, 20)))?;
        }
    }
    let mut parts = reserved.iter().zip(self::reserved(workload));
    if let Some(((part, _), _)) = parts.find(|(before, after)| before.1 != after.1) {
        return Err(format!("a patch may not change {part}"));
    }
    if changes.iter().any(|entry| !entry.patches.is_empty()) {
        defaults::zero_nulls("", workload);
        recipe
            .template
            .kind()
            .round_trip(workload)
            .map_err(|why| format!("the patches give a bad {}", json::clip(&why, 400)))?;
    }
    Ok(())
}

fn apply_item(item: &Item, expand: impl Fn(&str) -> String, workload: &mut Value) -> Result<(), String> {
    match item.replicas {
        Some(..0) => return Err("replicas cannot be negative".into()),
        Some(replicas) => json::set(workload, &["spec"], "replicas", replicas),
        None => {}
    }
    if let (Some(image), Some(pod)) = (&item.image, workload.pointer_mut("/spec/template/spec")) {
        for list in ["containers", "initContainers"] {
            for container in json::items_mut(pod, list).filter(|c| c["name"] == image.container_name) {
                json::set(container, &[], "image", expand(&image.image_claim));
            }
        }
    }
    Ok(())
}

fn apply_patch(patch: &Patch, mut expand: impl Fn(&str) -> String, workload: &mut Value) -> Result<(), String> {
    let is_under = |root: &str| {
        let rest = patch.path.strip_prefix(root);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    if !["/spec", "/metadata/labels", "/metadata/annotations"].into_iter().any(is_under) {
        return Err("a patch may change only spec, labels and annotations".into());
    }
    let mut value =
        || patch.value.as_ref().map(|value| values::map_text(value, &mut expand)).ok_or("the patch has no value");
    let operation = match patch.operation.as_str() {
        "add" => Operation::Add(value()?),
        "replace" => Operation::Replace(value()?),
        "remove" => Operation::Remove,
        _ => return Err("the operation must be add, remove or replace".into()),
    };
    Ok(patch::apply(workload, &patch.path, operation)?)
}

/// The parts of a workload that tie it to its owner and its pool.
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
        [keys::POOL_NAME, keys::REVISION, keys::REF_NODE_POOL, keys::REF_SET].contains(&key)
            || key.starts_with(keys::PREFIX)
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
