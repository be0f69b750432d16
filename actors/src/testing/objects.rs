//! The objects that a test has given.

use std::collections::BTreeMap;

use kube::core::{ApiResource, GroupVersionKind};
use serde_json::Value;

use crate::core::{Id, Kind};

pub(super) struct Object {
    api_version: String,
    plural: String,
    pub(super) id: Id,
    pub(super) json: Value,
}

impl Object {
    /// The plural of a kind that is not `cached` is guessed.
    pub(super) fn new<'a>(json: Value, mut cached: impl Iterator<Item = &'a Kind>) -> Result<Self, String> {
        let text = |pointer| json.pointer(pointer).and_then(Value::as_str);
        let (Some(api_version), Some(kind), Some(name)) = (text("/apiVersion"), text("/kind"), text("/metadata/name"))
        else {
            return Err(format!("an object needs an apiVersion, a kind and a metadata.name: {json}"));
        };
        let id = Id::new(text("/metadata/namespace"), name);
        let plural = match cached.find(|cached| cached.api_version == api_version && cached.name == kind) {
            Some(cached) if cached.namespaced != id.namespace().is_some() => {
                let needs = if cached.namespaced { "needs a" } else { "must have no" };
                return Err(format!("the {kind} {name} {needs} metadata.namespace"));
            }
            Some(cached) => cached.plural.clone(),
            None => ApiResource::from_gvk(&GroupVersionKind::gvk("", "", kind)).plural,
        };
        Ok(Self { api_version: api_version.into(), plural, id, json })
    }

    pub(super) fn is_of(&self, kind: &Kind) -> bool {
        self.api_version == kind.api_version && self.plural == kind.plural
    }

    pub(super) fn complete(&mut self, version: u64) {
        complete(&mut self.json, &self.plural, &self.id, version);
    }
}

/// Adds what a conditional write needs. The UID is the same each time, so that a second `put` is an update.
pub(super) fn complete(object: &mut Value, plural: &str, id: &Id, version: u64) {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.entry("uid").or_insert_with(|| format!("{plural}-{}", id.as_str().replace('/', "-")).into());
        metadata.entry("resourceVersion").or_insert_with(|| version.to_string().into());
    }
}

/// By API version and plural.
#[derive(Default)]
pub(super) struct Objects(BTreeMap<(String, String), BTreeMap<Id, Value>>);

impl Objects {
    pub(super) fn put(&mut self, Object { api_version, plural, id, json }: Object) {
        self.0.entry((api_version, plural)).or_default().insert(id, json);
    }

    /// Says whether it was there.
    pub(super) fn remove(&mut self, Object { api_version, plural, id, .. }: &Object) -> bool {
        self.0.get_mut(&(api_version.clone(), plural.clone())).is_some_and(|objects| objects.remove(id).is_some())
    }

    pub(super) fn of(&self, api_version: &str, plural: &str) -> Option<&BTreeMap<Id, Value>> {
        self.0.get(&(api_version.into(), plural.into()))
    }
}
