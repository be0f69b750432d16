//! What is remembered of a pool between its reconciles, so that each does not repeat the last.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use super::attributes::Attributes;
use super::plan::Change;
use super::status::Trouble;

/// How long to wait before rewriting a node that admission mutated. No event signals that the webhook is gone.
pub(super) const ALTERED_FOR: Duration = Duration::from_mins(5);

#[derive(Default)]
pub(super) struct Memory {
    /// What its last Event said.
    pub trouble: Option<Trouble>,
    /// When the pool was created, as of the last time that it was seen.
    pub created: Option<Timestamp>,
    /// The nodes that already have a `NodePoolNotFound` Event.
    pub warned: BTreeSet<String>,
    /// By name.
    altered: BTreeMap<String, Altered>,
}

/// A node that admission mutated when it was written. Writing it again would change nothing, or loop for ever.
struct Altered {
    /// The digest of the node's actual and desired attributes.
    digest: u64,
    at: Instant,
    detail: String,
}

impl Memory {
    /// Notes what the server made of a change.
    pub fn stored(&mut self, change: &Change, stored: &Attributes) {
        let (name, wanted) = (change.node.name_any(), change.applied_to(stored));
        if wanted == *stored {
            self.altered.remove(&name);
        } else {
            let detail = format!("admission changed {} on the node {name}", wanted.differences(stored).join(", "));
            self.altered.insert(name, Altered { digest: digest(stored, &wanted), at: Instant::now(), detail });
        }
    }

    /// Leaves out the changes that admission has lately undone, and forgets those that are no longer needed.
    pub fn worth_sending<'a>(&mut self, changes: &[Change<'a>]) -> Vec<Change<'a>> {
        let (mut earlier, mut changes) = (std::mem::take(&mut self.altered), changes.to_vec());
        changes.retain(|change| {
            let holds = |(_, it): &(String, Altered)| {
                it.at.elapsed() < ALTERED_FOR && it.digest == digest(&change.node.attributes(), &change.after())
            };
            let known = earlier.remove_entry(&change.node.name_any()).filter(holds);
            known.map(|(name, altered)| self.altered.insert(name, altered)).is_none()
        });
        changes
    }

    pub fn alterations(&self) -> Vec<String> {
        self.altered.values().map(|altered| altered.detail.clone()).collect()
    }
}

fn digest(has: &Attributes, should_have: &Attributes) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(json!([has, should_have]).to_string())
}
