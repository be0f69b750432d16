//! The objects that the controllers look at, as plain JSON.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use kube::api::ApiResource;
use serde::Serialize;
use serde_json::Value;

use super::manifest::Manifest;
use crate::api::{NodePool, YurtAppDaemon, YurtAppOverrider};
use crate::controllers::nodepool::Definition;

/// The kinds that a file can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) enum Kind {
    NodePool,
    Node,
    YurtAppDaemon,
    YurtAppOverrider,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::NodePool, Self::Node, Self::YurtAppDaemon, Self::YurtAppOverrider];

    pub fn resource(self) -> ApiResource {
        match self {
            Self::NodePool => NodePool::api_resource(),
            Self::Node => ApiResource::erase::<Node>(&()),
            Self::YurtAppDaemon => YurtAppDaemon::api_resource(),
            Self::YurtAppOverrider => YurtAppOverrider::api_resource(),
        }
    }

    pub fn is_namespaced(self) -> bool {
        matches!(self, Self::YurtAppDaemon | Self::YurtAppOverrider)
    }

    pub fn our_crd(self) -> Option<CustomResourceDefinition> {
        match self {
            Self::NodePool => Some(NodePool::crd()),
            Self::Node => None,
            Self::YurtAppDaemon => Some(YurtAppDaemon::crd()),
            Self::YurtAppOverrider => Some(YurtAppOverrider::crd()),
        }
    }
}

/// Names one object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Id {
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

/// What a namespace's daemons may own.
#[derive(Debug, Default)]
pub(super) struct Owned {
    pub revisions: Vec<Value>,
    pub deployments: Vec<Value>,
    pub stateful_sets: Vec<Value>,
}

#[derive(Debug, Default)]
pub(super) struct World {
    pub objects: BTreeMap<Id, Value>,
    /// By namespace.
    pub owned: BTreeMap<String, Owned>,
    /// The cluster's CRDs. For one that is missing, ours is assumed.
    pub crds: BTreeMap<Kind, CustomResourceDefinition>,
    /// The objects that came from files.
    pub sources: BTreeMap<Id, Manifest>,
}

impl World {
    pub fn pool_definition(&self) -> Definition {
        let crd = self.crds.get(&Kind::NodePool);
        crd.map_or(Definition::Ours, |crd| Definition::of(&crd.metadata, crate::NAME))
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = (&Id, &Value)> {
        self.objects.iter().filter(move |(id, _)| id.kind == kind)
    }
}
