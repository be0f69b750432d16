//! A daemon's workload template, in normal form.

mod check;
pub mod defaults;
mod quantity;
pub mod selector;

use std::fmt;

use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

pub use self::check::Readings;
use super::digest::Digest;
use super::json;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Deployment,
    StatefulSet,
}

impl Kind {
    pub const ALL: [Self; 2] = [Self::Deployment, Self::StatefulSet];

    pub fn name(self) -> &'static str {
        match self {
            Self::Deployment => "Deployment",
            Self::StatefulSet => "StatefulSet",
        }
    }

    /// Its field in `workloadTemplate`.
    pub fn field(self) -> &'static str {
        match self {
            Self::Deployment => "deploymentTemplate",
            Self::StatefulSet => "statefulSetTemplate",
        }
    }

    /// The field of its `spec` that says how pods are replaced.
    pub fn strategy(self) -> &'static str {
        match self {
            Self::Deployment => "strategy",
            Self::StatefulSet => "updateStrategy",
        }
    }

    /// Passes a workload through Kubernetes' types, which refuse wrong values and drop unknown fields.
    pub fn round_trip(self, workload: &Value) -> Result<Value, String> {
        fn through<K: Serialize + DeserializeOwned>(workload: &Value) -> Result<Value, String> {
            let typed: K = serde_path_to_error::deserialize(workload).map_err(|e| e.to_string())?;
            serde_json::to_value(typed).map_err(|e| e.to_string())
        }
        match self {
            Self::Deployment => through::<Deployment>(workload),
            Self::StatefulSet => through::<StatefulSet>(workload),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Clone, Debug)]
pub struct Template {
    /// `metadata` and `spec`, with the daemon's selector as `spec.selector`.
    pub json: Value,
    pub id: Identity,
}

/// What tells templates apart, and is all that the cache keeps of a revision's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Identity {
    pub kind: Kind,
    /// All but the selector.
    pub whole: Digest,
    /// A revision lacks it if OpenYurt made it while its webhook was off.
    pub selector: Option<Digest>,
    /// The fields of `spec` that an update may not change.
    pub fixed: Digest,
}

impl Template {
    fn new(kind: Kind, mut json: Value) -> Self {
        defaults::of_template(kind, &mut json);
        let selector = json::remove(&mut json, &["spec"], "selector");
        let spec = &json["spec"];
        let fixed: &[&str] = match kind {
            Kind::Deployment => &["paused", "progressDeadlineSeconds"],
            Kind::StatefulSet => &[
                "ordinals",
                "persistentVolumeClaimRetentionPolicy",
                "podManagementPolicy",
                "serviceName",
                "volumeClaimTemplates",
            ],
        };
        let fixed = fixed.iter().chain(&["minReadySeconds", "revisionHistoryLimit"]);
        let id = Identity {
            kind,
            whole: Digest::of(&(kind.name(), &json)),
            selector: selector.as_ref().map(Digest::of),
            fixed: Digest::of(&fixed.map(|name| &spec[name]).collect::<Vec<_>>()),
        };
        json::set(&mut json, &["spec"], "selector", selector);
        Self { json, id }
    }

    /// The template in a ControllerRevision's `data`, if that is a daemon's.
    pub fn from_revision(mut data: Value) -> Option<Self> {
        Kind::ALL.into_iter().find_map(|kind| {
            let json = json::remove(&mut data, &["spec", "workloadTemplate"], kind.field())?;
            Some(Self::new(kind, json))
        })
    }

    /// A ControllerRevision's `data`, as OpenYurt writes it.
    pub fn to_revision(&self) -> Value {
        let mut template = self.json.clone();
        for path in [&["metadata"][..], &["spec", "template", "metadata"]] {
            json::set(&mut template, path, "creationTimestamp", Value::Null);
        }
        json!({"spec": {"workloadTemplate": {"$patch": "replace", self.kind().field(): template}}})
    }

    pub fn kind(&self) -> Kind {
        self.id.kind
    }

    /// The template as OpenYurt would have stored it, given the JSON pointers of its unknown fields.
    pub fn without(&self, pointers: &[String]) -> Self {
        let mut json = self.json.clone();
        for (parent, name) in pointers.iter().filter_map(|p| p.rsplit_once('/')) {
            if let Some(parent) = json.pointer_mut(parent) {
                json::remove(parent, &[], name);
            }
        }
        Self::new(self.kind(), json)
    }
}
