//! The annotation that records how a workload was rendered.
//!
//! It is written in the same request as the spec that it describes, so no crash can separate the two. With it, a
//! workload is known to be up to date and unedited from digests alone, without rendering it.

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::overrides::Applied;
use super::{DEPLOYMENT_REVISION, Placement, Taint};
use crate::api::keys;
use crate::fleet::digest::Digest;
use crate::fleet::json::{self, ANNOTATIONS, LABELS, POD_ANNOTATIONS, POD_LABELS};
use crate::fleet::template::{Kind, defaults};

pub const ANNOTATION: &str = "troupe.dev/rendered";

/// `kubectl rollout restart` may change it even where the template sets it.
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LastApplied {
    pub state: State,
    pub keys: Keys,
    /// The pods' revision label. It changes only when they restart anyway, so it may name an earlier revision.
    pub pod_revision: String,
    /// The overrides that were applied. No revision holds them, and they are needed to repair a pool that waits for its
    /// turn.
    #[serde(flatten)]
    pub overrides: Applied,
    /// Present while the pods are still those that were taken over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub legacy: Option<Legacy>,
    /// The generation that the write gives the workload. Set only if admission may mutate the write unpredictably.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generation: Option<i64>,
}

/// How pods created by OpenYurt differ from those that Troupe would render. A repair preserves these differences.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Legacy {
    pub placement: Placement,
    /// The pods' tolerations, including those for taints that have since been removed.
    pub tolerations: Vec<Value>,
}

/// The part of a `LastApplied` that is cached.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub revision: String,
    /// [`Recipe::inputs`](super::Recipe::inputs).
    pub inputs: Digest,
    /// The digest of the recipe's pod template. If a new recipe has a different one, the pods must restart.
    pub pods: Digest,
    /// The digests that the workload has as long as nobody edits it.
    pub expect: Digests,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub taints: Box<[Taint]>,
    /// Set when the pods last restarted under a limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<Turn>,
    /// When that turn began, if a policy gives it a deadline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// Whether the pods last restarted to be repaired, and took a place for that.
    #[serde(default, rename = "repair", skip_serializing_if = "std::ops::Not::not")]
    pub is_repair: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Turn {
    /// The staged rollout with this number waits for the pool.
    Rollout(u32),
    /// The pool was down, and nothing waits for it.
    Excused,
}

/// The keys that the daemon set. Only these are compared, repaired and removed. All others belong to other tools.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Keys {
    labels: Vec<String>,
    annotations: Vec<String>,
    pod_labels: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pod_annotations: Vec<String>,
    pub replicas: bool,
}

/// Digests of what a daemon controls in a workload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Digests {
    /// The pod template.
    pub pods: Digest,
    /// What can be repaired without a restart.
    pub rest: Digest,
}

impl LastApplied {
    /// An annotation that does not parse counts as none, and the workload is then judged by its content.
    pub fn read(workload: &Value) -> Option<Self> {
        serde_json::from_str(json::at(workload, ANNOTATIONS)[ANNOTATION].as_str()?).ok()
    }

    pub fn write(&self, workload: &mut Value) {
        let text = serde_json::to_string(self).expect("plain data always serializes");
        json::set(workload, ANNOTATIONS, ANNOTATION, text);
    }

    /// Whether nobody has changed the spec of this whole workload since it was written with this record.
    pub fn has_written_the_spec_of(&self, workload: &Value) -> bool {
        let metadata = &workload["metadata"];
        // A copy that someone else created also has generation 1, so check the field managers.
        let is_fresh = || match json::items(&metadata["managedFields"]) {
            [] => false,
            entries => {
                let mut of_the_spec = entries.iter().filter(|entry| !entry["fieldsV1"]["f:spec"].is_null());
                of_the_spec.all(|entry| entry["manager"] == crate::NAME)
            }
        };
        match metadata["generation"].as_i64() {
            Some(1) => is_fresh(),
            generation => generation.is_some() && generation == self.generation,
        }
    }

    /// Whether the pod template is as it was rendered, ignoring other tools' labels and annotations.
    pub fn has_rendered_the_pods_of(&self, kind: Kind, workload: &Value) -> bool {
        let mut ours = Value::Null;
        json::set(&mut ours, &["spec"], "template", workload["spec"]["template"].clone());
        for (path, own) in [(POD_LABELS, &self.keys.pod_labels), (POD_ANNOTATIONS, &self.keys.pod_annotations)] {
            json::object(&mut ours, path).retain(|key, _| own.contains(key));
        }
        json::set(&mut ours, POD_LABELS, keys::REVISION, "");
        defaults::of_workload(kind, &mut ours);
        super::pods_digest(&ours) == self.state.pods
    }
}

/// Whether Troupe, Kubernetes or kubectl keeps its own records under this annotation.
pub fn is_bookkeeping(key: &str) -> bool {
    [ANNOTATION, DEPLOYMENT_REVISION, RESTARTED_AT].contains(&key)
}

impl Keys {
    pub fn of(rendered: &Value) -> Self {
        let keys = |path| json::fields(json::at(rendered, path)).map(|(key, _)| key.clone());
        Self {
            labels: keys(LABELS).collect(),
            annotations: keys(ANNOTATIONS).collect(),
            pod_labels: keys(POD_LABELS).collect(),
            pod_annotations: keys(POD_ANNOTATIONS).collect(),
            replicas: !rendered["spec"]["replicas"].is_null(),
        }
    }

    /// Each map's path, and the daemon's keys in it.
    pub fn by_path(&self) -> [(&'static [&'static str], &[String]); 4] {
        [
            (LABELS, &self.labels),
            (ANNOTATIONS, &self.annotations),
            (POD_LABELS, &self.pod_labels),
            (POD_ANNOTATIONS, &self.pod_annotations),
        ]
    }

    /// Whether the pod template has a label or annotation that the daemon did not set.
    pub fn miss_some_of_the_pods(&self, workload: &Value) -> bool {
        [(POD_LABELS, &self.pod_labels), (POD_ANNOTATIONS, &self.pod_annotations)].into_iter().any(|(path, own)| {
            json::fields(json::at(workload, path)).any(|(key, _)| !own.contains(key) && !is_bookkeeping(key))
        })
    }

    /// The digests of a workload in normal form.
    pub fn digests(&self, workload: &Value) -> Digests {
        let [labels, annotations, pod_labels, pod_annotations] = self.by_path().map(|(path, keys)| {
            let (map, keys) = (json::at(workload, path), keys.iter());
            let compared = keys.filter(|key| *key != RESTARTED_AT);
            compared.map(|key| &map[key]).collect::<Vec<_>>()
        });
        let is_compared = |(name, _): &(&String, &Value)| match name.as_str() {
            "template" | "selector" => false,
            "replicas" => self.replicas,
            _ => true,
        };
        let rest: Vec<_> = json::fields(&workload["spec"]).filter(is_compared).collect();
        Digests {
            pods: Digest::of(&(pod_labels, pod_annotations, json::at(workload, json::POD_SPEC))),
            rest: Digest::of(&(labels, annotations, rest)),
        }
    }
}
