//! A fleet's workload template, in normal form.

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
use super::{Flavor, json};
use crate::api::WorkloadTweak;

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
    /// A set's tweaks, which are part of its revisions.
    pub tweaks: Vec<WorkloadTweak>,
    pub id: Identity,
}

/// Digests that identify a template. The cache keeps these in place of a revision's template.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Identity {
    pub flavor: Flavor,
    pub kind: Kind,
    /// The digest of everything except the selector.
    pub whole: Digest,
    /// A revision lacks it if OpenYurt made it while its webhook was off.
    pub selector: Option<Digest>,
    /// The fields of `spec` that an update may not change.
    pub fixed: Digest,
}

impl Template {
    fn new(flavor: Flavor, kind: Kind, mut json: Value, tweaks: Vec<WorkloadTweak>) -> Self {
        defaults::of_template(flavor, kind, &mut json);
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
        let fixed =
            fixed.iter().chain(&["minReadySeconds", "revisionHistoryLimit"]).filter(|_| flavor == Flavor::Daemon);
        let id = Identity {
            flavor,
            kind,
            whole: if tweaks.is_empty() {
                Digest::of(&(kind.name(), &json))
            } else {
                Digest::of(&(kind.name(), &json, &tweaks))
            },
            selector: selector.as_ref().map(Digest::of),
            fixed: Digest::of(&fixed.map(|name| &spec[name]).collect::<Vec<_>>()),
        };
        json::set(&mut json, &["spec"], "selector", selector);
        Self { json, tweaks, id }
    }

    /// The template in a ControllerRevision's `data`, if that is a fleet's.
    pub fn from_revision(mut data: Value) -> Option<Self> {
        let tweaks = json::remove(&mut data, &["spec", "workload"], "workloadTweaks");
        let tweaks: Option<_> = serde_json::from_value(tweaks.unwrap_or_default()).ok()?;
        let places = Flavor::ALL.into_iter().flat_map(|flavor| Kind::ALL.map(|kind| (flavor, kind)));
        let (flavor, kind, json) = places.into_iter().find_map(|(flavor, kind)| {
            Some((flavor, kind, json::remove(&mut data, Self::path(flavor), kind.field())?))
        })?;
        Some(Self::new(flavor, kind, json, tweaks.unwrap_or_default()))
    }

    /// The path to the template, both in an owner and in the `data` of its revisions.
    pub fn path(flavor: Flavor) -> &'static [&'static str] {
        flavor.pick(&["spec", "workloadTemplate"][..], &["spec", "workload", "workloadTemplate"])
    }

    /// The containers, followed by the init containers.
    pub fn containers(&self) -> impl Iterator<Item = &Value> {
        ["containers", "initContainers"]
            .into_iter()
            .flat_map(|list| json::items(&json::at(&self.json, json::POD_SPEC)[list]))
    }

    /// A ControllerRevision's `data`, as OpenYurt writes it.
    pub fn to_revision(&self) -> Value {
        let mut template = self.json.clone();
        for path in [&["metadata"][..], &["spec", "template", "metadata"]] {
            json::set(&mut template, path, "creationTimestamp", Value::Null);
        }
        let (mut data, path) = (Value::Null, Self::path(self.id.flavor));
        json::set(&mut data, path, self.kind().field(), template);
        json::set(&mut data, &path[..2], "$patch", "replace");
        if !self.tweaks.is_empty() {
            json::set(&mut data, &path[..2], "workloadTweaks", json!(self.tweaks));
        }
        data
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
        Self::new(self.id.flavor, self.kind(), json, self.tweaks.clone())
    }
}
