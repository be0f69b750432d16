//! From a template to the workload of one pool.

mod apply;
pub mod last_applied;
pub mod names;
pub mod overrides;
mod patch;
pub mod values;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::overrides::Applied;
use super::Flavor;
use super::digest::Digest;
use super::json::{self, ANNOTATIONS, LABELS, POD_LABELS, POD_SPEC};
use super::template::{Template, defaults};
use crate::api::keys;

/// Kubernetes keeps this annotation up to date. In a template it can only have been pasted by mistake.
const DEPLOYMENT_REVISION: &str = "deployment.kubernetes.io/revision";

#[cfg(test)]
thread_local!(pub static RENDERS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });

/// A pool's taint, without the value, which the toleration for it ignores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Taint {
    pub key: String,
    pub effect: String,
}

impl Taint {
    pub fn toleration(&self) -> Value {
        json!({"key": self.key, "operator": "Exists", "effect": self.effect})
    }

    /// Whether the pods of a workload or template tolerate it, whatever its value.
    pub fn is_tolerated_by(&self, workload: &Value) -> bool {
        let fits = |given: &Value, own: &str| given.is_null() || given == own;
        let tolerations = json::items(&json::at(workload, POD_SPEC)["tolerations"]);
        tolerations
            .iter()
            .any(|t| t["operator"] == "Exists" && fits(&t["key"], &self.key) && fits(&t["effect"], &self.effect))
    }
}

/// All that a pool's workload depends on.
#[derive(Clone, Copy)]
pub struct Recipe<'a> {
    /// The name of the daemon or set.
    pub owner: &'a str,
    /// The name of the template's ControllerRevision.
    pub revision: &'a str,
    pub template: &'a Template,
    pub pool: &'a str,
    pub taints: &'a [Taint],
    pub overrides: &'a Applied,
}

/// What becomes of the template's own `nodeSelector` and required node affinity.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Placement {
    Kept,
    /// They are dropped, as OpenYurt did. Its pods keep that placement until they restart for another reason.
    Dropped,
}

impl Recipe<'_> {
    /// A digest of everything in the recipe except the taints. It is much cheaper than rendering.
    pub fn inputs(&self) -> Digest {
        let digest = Digest::of(&(self.revision, self.template.id.whole, self.pool, &self.overrides.changes));
        if self.overrides.values.is_empty() { digest } else { Digest::of(&(digest, &self.overrides.values)) }
    }

    /// The workload's labels, annotations and `spec`, in normal form. Both revision labels are empty, so that the
    /// pod templates of two revisions are equal unless their pods differ.
    pub fn render(&self, placement: Placement) -> Result<Value, String> {
        #[cfg(test)]
        RENDERS.set(RENDERS.get() + 1);
        let given = &self.template.json;
        let mut workload = Value::from_iter([("spec", given["spec"].clone())]);
        for path in [LABELS, ANNOTATIONS] {
            let fields = json::at(given, path).as_object().cloned();
            *json::object(&mut workload, path) = fields.unwrap_or_default();
        }
        json::set(&mut workload, ANNOTATIONS, keys::REF_NODE_POOL, self.pool);
        json::remove(&mut workload, ANNOTATIONS, last_applied::ANNOTATION);
        for path in [LABELS, POD_LABELS] {
            json::set(&mut workload, path, keys::POOL_NAME, self.pool);
            json::set(&mut workload, path, keys::REVISION, "");
        }
        if self.template.id.flavor == Flavor::Set {
            json::set(&mut workload, LABELS, keys::REF_SET, self.owner);
        }
        let selector = ["spec", "selector", "matchLabels"];
        json::set(&mut workload, &selector, keys::POOL_NAME, self.pool);
        self.pin(&mut workload, placement);

        apply::apply(self, &mut workload)?;
        json::remove(&mut workload, ANNOTATIONS, DEPLOYMENT_REVISION);
        defaults::of_workload(self.template.kind(), &mut workload);
        Ok(workload)
    }

    fn pin(&self, workload: &mut Value, placement: Placement) {
        const NODE_AFFINITY: &[&str] = &["spec", "template", "spec", "affinity", "nodeAffinity"];
        const NODE_SELECTOR: &[&str] = &["spec", "template", "spec", "nodeSelector"];
        if placement == Placement::Dropped {
            json::remove(workload, POD_SPEC, "nodeSelector");
            json::remove(workload, NODE_AFFINITY, "requiredDuringSchedulingIgnoredDuringExecution");
        }
        json::set(workload, NODE_SELECTOR, keys::NODE_POOL, self.pool);

        let own = json::items(&json::at(workload, POD_SPEC)["tolerations"]);
        // Sets add no tolerations, though the record of a workload adopted from a daemon may list taints.
        let taints = self.taints.iter().filter(|_| self.template.id.flavor == Flavor::Daemon);
        let all = own.iter().cloned().chain(taints.map(Taint::toleration));
        let all: Value = all.collect();
        json::set(workload, POD_SPEC, "tolerations", all);
    }
}

/// The digest of a rendered workload's pod template.
pub fn pods_digest(rendered: &Value) -> Digest {
    Digest::of(&rendered["spec"]["template"])
}
