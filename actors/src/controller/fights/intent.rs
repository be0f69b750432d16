//! The intent of a write: its content, without the parts that differ each time that it is repeated.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
};

use kube::core::ObjectMeta;
use serde_json::Value;

use super::owners::Stored;
use crate::core::digest;

pub(in crate::controller) struct Intent<'a> {
    pub(super) content: u64,
    verb: Verb<'a>,
}

enum Verb<'a> {
    Create,
    /// Conditional on this state.
    Update(&'a ObjectMeta),
    /// By this field manager, to any state.
    Apply(&'a str),
    Delete(&'a ObjectMeta),
}

impl<'a> Intent<'a> {
    pub(in crate::controller) fn create(json: &[u8]) -> Self {
        Self { content: digest(json), verb: Verb::Create }
    }

    pub(in crate::controller) fn patch(of: &'a ObjectMeta, fields: &Value) -> Self {
        Self { content: digest(Steady(fields)), verb: Verb::Update(of) }
    }

    /// Hashes only the labels and annotations that change, because a whole object also carries what others have
    /// written, such as a Deployment's revision annotation.
    pub(in crate::controller) fn replace(of: &'a ObjectMeta, object: &Value) -> Self {
        let (mut hasher, metadata) = (DefaultHasher::new(), &object["metadata"]);
        let fields = object.as_object().into_iter().flatten();
        for (name, value) in fields.filter(|(name, _)| !matches!(name.as_str(), "metadata" | "status")) {
            (name, Steady(value)).hash(&mut hasher);
        }
        hash_changes(&of.labels, &metadata["labels"], &mut hasher);
        hash_changes(&of.annotations, &metadata["annotations"], &mut hasher);
        (&metadata["finalizers"], &metadata["ownerReferences"]).hash(&mut hasher);
        Self { content: hasher.finish(), verb: Verb::Update(of) }
    }

    pub(in crate::controller) fn apply(manager: &'a str, fields: &Value) -> Self {
        Self { content: digest(Steady(fields)), verb: Verb::Apply(manager) }
    }

    pub(in crate::controller) fn delete(of: &'a ObjectMeta) -> Self {
        Self { content: 0, verb: Verb::Delete(of) }
    }

    pub(super) fn is_update(&self) -> bool {
        matches!(self.verb, Verb::Update(_) | Verb::Apply(_))
    }

    pub(super) fn is_apply(&self) -> bool {
        matches!(self.verb, Verb::Apply(_))
    }

    pub(super) fn noun(&self) -> &'static str {
        match self.verb {
            Verb::Create => "creation",
            Verb::Update(_) | Verb::Apply(_) => "update",
            Verb::Delete(_) => "deletion",
        }
    }

    /// A digest that is new whenever the write changed something. `None` if it certainly did not.
    pub(super) fn effect(&self, before: Option<&Stored>, after: &Stored) -> Option<u64> {
        let moved_on_from =
            |version: &Option<String>| (after.resource_version != *version).then(|| digest(&after.resource_version));
        match (&self.verb, before) {
            // A review, such as a TokenReview, is created and never stored.
            (Verb::Create, _) => after.uid.as_ref().map(digest),
            (Verb::Update(of), _) => moved_on_from(&of.resource_version),
            (Verb::Apply(_), Some(before)) => moved_on_from(&before.resource_version),
            // The resource version may come from another writer. Our field manager's timestamp cannot, but it has only
            // whole seconds.
            (Verb::Apply(manager), None) => Some(digest((&after.uid, after.last_change_by(manager)))),
            (Verb::Delete(of), _) => Some(digest(&of.uid)),
        }
    }
}

fn hash_changes(old: &Option<BTreeMap<String, String>>, new: &Value, hasher: &mut DefaultHasher) {
    let was = |key: &String| old.as_ref().and_then(|old| old.get(key)).map(String::as_str);
    let set = new.as_object().into_iter().flatten().filter(|(key, value)| was(key) != value.as_str());
    set.for_each(|change| change.hash(hasher));
    old.iter().flatten().filter(|(key, _)| new.get(key).is_none()).for_each(|(removed, _)| removed.hash(hasher));
}

/// Hashes as JSON without the precondition and the times of conditions.
struct Steady<'a>(&'a Value);

impl Hash for Steady<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        match self.0 {
            Value::Object(fields) => {
                for (name, value) in fields {
                    match (name.as_str(), value) {
                        ("lastTransitionTime", _) => {}
                        ("metadata", Value::Object(metadata)) => {
                            let steady = metadata.iter().filter(|(name, _)| *name != "resourceVersion");
                            steady.for_each(|field| field.hash(hasher));
                        }
                        _ => (name, Self(value)).hash(hasher),
                    }
                }
            }
            Value::Array(items) => items.iter().for_each(|item| Self(item).hash(hasher)),
            scalar => scalar.hash(hasher),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_resource_version_counts_unless_it_is_the_precondition() {
        let content = |own: &str, source: &str| {
            let fields = json!({ "metadata": { "resourceVersion": own }, "status": { "resourceVersion": source } });
            Intent::patch(&ObjectMeta::default(), &fields).content
        };
        assert_eq!(content("1", "7"), content("2", "7"));
        assert_ne!(content("1", "7"), content("1", "8"));
    }

    #[test]
    fn a_replacement_is_the_same_whatever_it_merely_carries_along() {
        let content = |revision: &str, ours: &str, image: &str| {
            let of =
                ObjectMeta { annotations: Some([("revision".into(), revision.into())].into()), ..Default::default() };
            let metadata = json!({ "generation": revision, "annotations": { "revision": revision, "ours": ours } });
            Intent::replace(&of, &json!({ "metadata": metadata, "spec": image, "status": revision })).content
        };
        assert_eq!(content("1", "a", "web"), content("2", "a", "web"));
        assert_ne!(content("1", "a", "web"), content("1", "b", "web"));
        assert_ne!(content("1", "a", "web"), content("1", "a", "db"));
    }
}
