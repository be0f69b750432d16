//! Warnings about configuration that is valid but probably a mistake.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use json_patch::PatchOperation;
use serde_json::Value;

use super::digest::Digest;
use super::json;
use super::plan::Fleet;
use super::render::overrides::{Applied, Override};
use super::render::{Placement, Recipe, names};
use super::spec::Spec;
use super::template::Template;
use crate::api::keys;

/// Limits the check for unknown fields, which renders the template once for each entry with patches.
const MOST_PATCHES_TRIED: usize = 16;

/// The likely mistakes that can be found without looking at the pools.
pub fn in_spec(spec: &Spec, annotations: &BTreeMap<String, String>) -> Vec<String> {
    let unknown = annotations.keys().filter(|key| key.starts_with(keys::PREFIX) && !keys::OF_FLEETS.contains(&&***key));
    let unknown = unknown.map(|key| {
        let nearest = keys::OF_FLEETS.iter().min_by_key(|known| strsim::levenshtein(known, key));
        format!("the annotation {key} is unknown to Troupe; the closest known one is {}", nearest.unwrap_or(&""))
    });
    let in_template = names::some_of(spec.unknown_fields.iter().map(String::as_str));
    let in_template = in_template.map(|fields| format!("the template has unknown fields: {fields}"));
    let in_patches = names::some_of(unknown_fields_of_patches(spec).iter().map(String::as_str));
    let in_patches = in_patches.map(|fields| format!("patches set unknown fields: {fields}"));
    unknown.chain(in_template).chain(in_patches).chain(stray_container(spec)).collect()
}

pub fn all(fleet: &Fleet) -> Vec<String> {
    let spec = &fleet.spec;
    let is_absent = |name: &&str| fleet.slot(name).is_none_or(|slot| !slot.standing.is_selected);
    let absent: BTreeSet<_> = spec.overrides.named_pools().filter(is_absent).collect();
    let absent =
        names::some_of(absent.into_iter()).map(|pools| format!("overrides name pools that are not selected: {pools}"));
    let missing = names::some_of(spec.pool_names.iter().map(String::as_str).filter(is_absent));
    let missing = missing.map(|pools| format!("spec.pools names pools that do not exist: {pools}"));
    let waves =
        spec.pace.policy().and_then(|policy| policy.waves.split_last()).into_iter().flat_map(|(_, named)| named);
    let empty = waves.zip(&fleet.stage.waves).filter(|(_, tally)| tally.pools == 0 && !fleet.slots.is_empty());
    let empty = names::some_of(empty.map(|(wave, _)| &*wave.name)).map(|waves| format!("waves have no pool: {waves}"));
    spec.mistakes.iter().cloned().chain(absent).chain(missing).chain(empty).chain(masked_image(fleet)).collect()
}

/// Warns of an image override for a container that the template lacks. OpenYurt allowed that, so it is not an error.
pub fn stray_container(spec: &Spec) -> Option<String> {
    // Later entries may mean a container that a patch added.
    let until = spec.overrides.all().position(|entry| !entry.patches.is_empty());
    let items = spec.overrides.all().take(until.map_or(usize::MAX, |i| i + 1)).flat_map(|entry| &entry.items);
    let mut names = items.filter_map(|item| Some(item.image.as_ref()?.container_name.as_str()));
    let stray = names.find(|name| spec.template.containers().all(|container| container["name"] != *name))?;
    Some(format!("the template has no container {stray:?} to take an image"))
}

fn unknown_fields_of_patches(spec: &Spec) -> BTreeSet<String> {
    let mut tried = BTreeSet::new();
    let distinct = spec.overrides.all().filter(|entry| {
        !entry.patches.is_empty() && tried.insert(entry.patches.iter().map(|patch| &patch.path).collect::<Vec<_>>())
    });
    let unknown = distinct.take(MOST_PATCHES_TRIED).filter(|entry| json::size(entry) < 64 << 10).filter_map(|entry| {
        let overrides = &Applied { changes: vec![Arc::clone(entry)], ..Applied::default() };
        let recipe =
            Recipe { owner: spec.name(), revision: "", template: &spec.template, pool: "any", taints: &[], overrides };
        let rendered = recipe.render(Placement::Kept).ok()?;
        let changes = json_patch::diff(&rendered, &spec.template.kind().round_trip(&rendered).ok()?).0;
        Some(changes.into_iter().filter(|it| matches!(it, PatchOperation::Remove(_))).map(|it| it.path().to_string()))
    });
    unknown.flatten().filter(|field| !spec.unknown_fields.contains(field)).collect()
}

/// A bit for each of the template's containers whose image these overrides set.
pub fn masked_by(template: &Template, changes: &[Arc<Override>]) -> u64 {
    let is_masked = |index: usize, container: &Value| {
        changes.iter().map(Arc::as_ref).any(|Override { items, patches }| {
            items.iter().any(|item| item.image.as_ref().is_some_and(|it| container["name"] == it.container_name))
                || patches.iter().any(|patch| patch.path == format!("/spec/template/spec/containers/{index}/image"))
        })
    };
    let containers = template.containers().take(if changes.is_empty() { 0 } else { 64 }).enumerate();
    containers.filter(|(index, container)| is_masked(*index, container)).map(|(index, _)| 1 << index).sum()
}

fn masked_image(fleet: &Fleet) -> Option<String> {
    let masked = fleet.selected().map(|slot| slot.standing.masked_images).reduce(|a, b| a & b)?;
    let previous = fleet.history.revisions.iter().rfind(|revision| revision.name() != fleet.history.name)?;
    let mut containers = fleet.history.template.containers().take(64).enumerate();
    let (_, container) = containers
        .find(|(index, it)| masked & 1 << index != 0 && !previous.images.contains(&Digest::of(&it["image"])))?;
    Some(format!(
        "the new image of the container {} reaches no pool, since overrides replace it in all",
        container["name"]
    ))
}
