//! The objects that the controllers look at, as plain JSON: those of a cluster, with files applied to them.

mod admit;
mod apply;
mod files;
mod manifest;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use kube::api::ApiResource;
use serde::Serialize;
use serde_json::Value;

pub use self::apply::{LAST_APPLIED, Refused, Wanted};
pub use self::files::Files;
use self::manifest::Manifest;
use crate::api::{NodePool, RolloutPolicy, YurtAppDaemon, YurtAppOverrider, YurtAppSet};
use crate::controllers::nodepool::Definition;
use crate::fleet::{Flavor, Objects};

/// The kinds that a file can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Kind {
    NodePool,
    Node,
    YurtAppDaemon,
    YurtAppOverrider,
    YurtAppSet,
    RolloutPolicy,
}

impl Kind {
    pub const ALL: [Self; 6] = [
        Self::NodePool,
        Self::Node,
        Self::YurtAppDaemon,
        Self::YurtAppOverrider,
        Self::YurtAppSet,
        Self::RolloutPolicy,
    ];

    pub fn of(flavor: Flavor) -> Self {
        flavor.pick(Self::YurtAppDaemon, Self::YurtAppSet)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::NodePool => "NodePool",
            Self::Node => "Node",
            Self::YurtAppDaemon => "YurtAppDaemon",
            Self::YurtAppOverrider => "YurtAppOverrider",
            Self::YurtAppSet => "YurtAppSet",
            Self::RolloutPolicy => "RolloutPolicy",
        }
    }

    pub fn resource(self) -> ApiResource {
        match self {
            Self::NodePool => NodePool::api_resource(),
            Self::Node => ApiResource::erase::<Node>(&()),
            Self::YurtAppDaemon => YurtAppDaemon::api_resource(),
            Self::YurtAppOverrider => YurtAppOverrider::api_resource(),
            Self::YurtAppSet => YurtAppSet::api_resource(),
            Self::RolloutPolicy => RolloutPolicy::api_resource(),
        }
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(self, Self::NodePool | Self::Node)
    }

    pub fn our_crd(self) -> Option<CustomResourceDefinition> {
        match self {
            Self::NodePool => Some(NodePool::crd()),
            Self::Node => None,
            Self::YurtAppDaemon => Some(YurtAppDaemon::crd()),
            Self::YurtAppOverrider => Some(YurtAppOverrider::crd()),
            Self::YurtAppSet => Some(YurtAppSet::crd()),
            Self::RolloutPolicy => Some(RolloutPolicy::crd()),
        }
    }
}

/// Names one object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Id {
    pub kind: Kind,
    /// Empty for a kind that has none.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
}

impl Id {
    pub fn of(kind: Kind, object: &Value) -> Self {
        let text = |field| object["metadata"][field].as_str().unwrap_or_default().to_owned();
        Self { kind, namespace: text("namespace"), name: text("name") }
    }
}

impl std::fmt::Display for Id {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{:?} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}

/// What a namespace's daemons and sets may own.
#[derive(Debug, Default)]
pub struct Owned {
    pub revisions: Vec<Value>,
    pub deployments: Vec<Value>,
    pub stateful_sets: Vec<Value>,
}

impl Owned {
    pub fn with<'a>(&'a self, others: Objects<'a>) -> Objects<'a> {
        let Self { revisions, deployments, stateful_sets } = self;
        Objects { revisions, deployments, stateful_sets, ..others }
    }
}

#[derive(Debug, Default)]
pub struct World {
    pub objects: BTreeMap<Id, Value>,
    /// By namespace.
    pub owned: BTreeMap<String, Owned>,
    /// The cluster's CRDs. For one that is missing, ours is assumed.
    pub crds: BTreeMap<Kind, CustomResourceDefinition>,
    /// The objects that came from files.
    pub sources: BTreeMap<Id, Manifest>,
    /// Why the cluster's RolloutPolicies are unknown. It completes "the RolloutPolicy …".
    pub hidden_policies: Option<String>,
}

impl World {
    pub fn pool_definition(&self) -> Definition {
        let crd = self.crds.get(&Kind::NodePool);
        crd.map_or(Definition::Ours, |crd| Definition::of(&crd.metadata, crate::NAME))
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = (&Id, &Value)> {
        self.objects.iter().filter(move |(id, _)| id.kind == kind)
    }

    pub fn copies(&self, kind: Kind) -> Vec<Value> {
        self.all(kind).map(|(_, object)| object.clone()).collect()
    }
}
