//! Labels, annotations and taints: of a node, or as a pool gives them.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Taint;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub(super) type Pairs = BTreeMap<String, String>;

/// Its JSON is that of OpenYurt's `previous-attributes` annotation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Attributes {
    #[serde(skip_serializing_if = "Pairs::is_empty")]
    pub labels: Pairs,
    #[serde(skip_serializing_if = "Pairs::is_empty")]
    pub annotations: Pairs,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
}

impl Attributes {
    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The taint with the same key and effect as `like`. A node has at most one.
    pub(super) fn taint(&self, like: &Taint) -> Option<&Taint> {
        let same = |taint: &&Taint| taint.key == like.key && taint.effect == like.effect;
        self.taints.iter().find(same)
    }

    /// Adds the entries of `other` whose keys are not set yet.
    pub(super) fn fill_from(&mut self, other: &Self) {
        for (mine, theirs) in [(&mut self.labels, &other.labels), (&mut self.annotations, &other.annotations)] {
            for (key, value) in theirs {
                mine.entry(key.clone()).or_insert_with(|| value.clone());
            }
        }
        for taint in &other.taints {
            if self.taint(taint).is_none() {
                self.taints.push(taint.clone());
            }
        }
    }

    /// The keys at which these differ from `other`.
    pub(super) fn differences(&self, other: &Self) -> Vec<String> {
        let pairs = [changes(&self.labels, &other.labels), changes(&self.annotations, &other.annotations)];
        let taints = self.taints.iter().chain(&other.taints).filter(|it| self.taint(it) != other.taint(it));
        pairs.into_iter().flatten().map(|(key, _)| key).chain(taints.map(|taint| taint.key.clone())).collect()
    }

    /// The merge patch that turns a node with these attributes into one with `after`.
    pub(super) fn patch_to(&self, after: &Self) -> Value {
        let mut patch = json!({"metadata": {
            "labels": changes(&self.labels, &after.labels),
            "annotations": changes(&self.annotations, &after.annotations),
        }});
        if self.taints != after.taints {
            patch["spec"] = json!({"taints": after.taints});
        }
        patch
    }
}

fn changes(before: &Pairs, after: &Pairs) -> Map<String, Value> {
    let keys = before.keys().chain(after.keys());
    keys.filter(|&key| before.get(key) != after.get(key)).map(|key| (key.clone(), json!(after.get(key)))).collect()
}

/// A taint's value. Kubernetes makes no difference between an empty one and none.
pub(super) fn value_of(taint: &Taint) -> &str {
    taint.value.as_deref().unwrap_or_default()
}
