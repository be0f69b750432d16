//! Groups changes that touch the same fields, so that they are printed once for all their pools.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::report::{Change, Difference};
use crate::api::keys;

const LONGEST_VALUE: usize = 100;
const FIELDS_SHOWN: usize = 20;
const CONTAINERS: &str = "spec.template.spec.containers[";

/// By path: the value before, and after.
type Fields = BTreeMap<String, [Option<String>; 2]>;

pub(super) struct Group<'a> {
    pub changes: Vec<&'a Change>,
    /// Those of the first change.
    fields: Fields,
    /// The paths at which the others have other values.
    varying: BTreeSet<String>,
}

/// Groups the changes of one daemon, set or pool.
pub(super) fn groups<'a>(changes: impl Iterator<Item = &'a Change>) -> Vec<Group<'a>> {
    let likeness = |it: &Change| (it.action, it.kind, it.has_own_restart(), it.evicts_pods, it.on_top.is_some());
    let mut groups: Vec<Group> = Vec::new();
    for change in changes {
        let fields = fields(change.own());
        let is_alike = |group: &&mut Group| {
            likeness(group.changes[0]) == likeness(change) && group.fields.keys().eq(fields.keys())
        };
        match groups.iter_mut().find(is_alike) {
            Some(group) => {
                group
                    .varying
                    .extend(fields.into_iter().filter(|(path, values)| group.fields[path] != *values).map(|it| it.0));
                group.changes.push(change);
            }
            None => groups.push(Group { changes: vec![change], fields, varying: BTreeSet::new() }),
        }
    }
    groups
}

impl Group<'_> {
    /// One for each field.
    pub fn lines(&self) -> Vec<String> {
        let first = self.changes[0];
        let is_whole = first.own().before.is_none() || first.own().after.is_none();
        let line = |(path, values): (&String, &[Option<String>; 2])| {
            let shown = values.iter().filter(|value| !is_whole || value.is_some());
            let shown: Vec<_> = shown.map(|value| value.as_deref().map_or("(none)".into(), clip)).collect();
            let place = if first.kind == "Node" { &first.name } else { &first.pool };
            let varies =
                if self.varying.contains(path) { format!("  (in {place}; others differ)") } else { String::new() };
            format!("{path}: {}{varies}", shown.join(" -> "))
        };
        let more = self.fields.len().checked_sub(FIELDS_SHOWN + 1).map(|more| format!("and {} more", more + 1));
        self.fields.iter().take(FIELDS_SHOWN).map(line).chain(more).collect()
    }
}

/// The fields that differ. For an object that is created or deleted, only its images and replicas.
fn fields(Difference { before, after, .. }: &Difference) -> Fields {
    let mut fields = Fields::new();
    for (side, object) in [before, after].into_iter().enumerate() {
        object.iter().for_each(|object| {
            flatten(String::new(), object, &mut |path, value| fields.entry(path).or_default()[side] = Some(value))
        });
    }
    let is_whole = before.is_none() || after.is_none();
    let is_essential =
        |path: &str| path == "spec.replicas" || (path.starts_with(CONTAINERS) && path.ends_with("].image"));
    fields
        .retain(|path, [old, new]| old != new && !path.ends_with(keys::REVISION) && (!is_whole || is_essential(path)));
    fields
}

/// Calls `leaf` for each value. List items are keyed by name if possible, so that an insertion does not shift the rest.
fn flatten(path: String, value: &Value, leaf: &mut impl FnMut(String, String)) {
    let dot = if path.is_empty() { "" } else { "." };
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            fields.iter().for_each(|(key, value)| flatten(format!("{path}{dot}{key}"), value, leaf));
        }
        Value::Array(items) if !items.is_empty() => {
            let names: BTreeSet<_> = items.iter().filter_map(|item| item["name"].as_str()).collect();
            for (index, item) in items.iter().enumerate() {
                let name = item["name"].as_str().filter(|_| names.len() == items.len());
                flatten(format!("{path}[{}]", name.map_or(index.to_string(), String::from)), item, leaf);
            }
        }
        Value::String(text) => leaf(path, text.clone()),
        other => leaf(path, other.to_string()),
    }
}

fn clip(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(LONGEST_VALUE)];
    format!("{kept}{}", if kept.len() < text.len() { "…" } else { "" })
}
