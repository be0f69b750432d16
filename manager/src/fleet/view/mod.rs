//! What is cached of workloads and revisions: digests, and no specs.

mod revision;
mod workload;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

pub use revision::{ISSUED, Mark, PROGRESS, Progress, ROLLED_OUT, Revision};
pub use workload::{Deployments, Health, SharedWorkload, StatefulSets, Workload};

/// The metadata that the views read. `managedFields`, half of a workload's bytes, are skipped unparsed.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    generation: Option<i64>,
    creation_timestamp: Option<Time>,
    deletion_timestamp: Option<Time>,
    owner_references: Option<Vec<OwnerReference>>,
    labels: Value,
    annotations: Value,
}

impl Metadata {
    fn has_controller(&self) -> bool {
        let mut owners = self.owner_references.iter().flatten();
        owners.any(|owner| owner.controller == Some(true))
    }

    /// Labels are kept only for an orphan that a daemon may want to adopt.
    fn slim(self, is_of_a_daemon: bool) -> ObjectMeta {
        let is_adoptable = is_of_a_daemon && !self.has_controller();
        ObjectMeta {
            labels: is_adoptable.then(|| Deserialize::deserialize(self.labels).unwrap_or_default()),
            owner_references: self.owner_references.map(|mut owners| {
                owners.shrink_to_fit();
                owners
            }),
            name: self.name,
            namespace: self.namespace,
            uid: self.uid,
            resource_version: self.resource_version,
            creation_timestamp: self.creation_timestamp,
            deletion_timestamp: self.deletion_timestamp,
            ..ObjectMeta::default()
        }
    }
}

/// Null for JSON that is nested too deeply to parse.
fn parse(raw: &RawValue) -> Value {
    serde_json::from_str(raw.get()).unwrap_or_default()
}
