//! What a manager with the same flags would look at, read with `get` and `list` alone.

use std::collections::BTreeSet;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ApiResource;
use serde_json::Value;
use troupe_actors::Controller;
use troupe_actors::config::Selection;

use crate::commands::cluster::{Cluster, code_of};
use crate::commands::world::{Id, Kind, World};
use crate::controllers::nodepool::{Definition, Pools};
use crate::controllers::yurtappdaemon::Daemons;
use crate::controllers::yurtappset::Sets;

const NAMESPACES_AT_ONCE: usize = 4;

pub(super) struct Scope {
    pub controllers: Selection,
    /// Empty means all.
    pub namespaces: Vec<String>,
}

impl Scope {
    pub fn reads(&self, kind: Kind) -> bool {
        let (pools, daemons) = (self.controllers.is_on(Pools::NAME), self.controllers.is_on(Daemons::NAME));
        let sets = self.controllers.is_named(Sets::NAME);
        match kind {
            Kind::NodePool => pools || daemons || sets,
            Kind::Node => pools,
            Kind::YurtAppDaemon | Kind::YurtAppOverrider => daemons,
            Kind::YurtAppSet => sets,
            Kind::RolloutPolicy => daemons || sets,
        }
    }

    pub fn watches(&self, id: &Id) -> bool {
        let is_anywhere = self.namespaces.is_empty() || !id.kind.is_namespaced();
        self.reads(id.kind) && (is_anywhere || self.namespaces.contains(&id.namespace))
    }

    pub fn runs_nodepool(&self, world: &World) -> bool {
        match world.pool_definition() {
            Definition::Ours => self.controllers.is_on(Pools::NAME),
            Definition::Foreign => self.controllers.is_named(Pools::NAME),
        }
    }

    /// `added` are the files' objects, whose workloads may exist already.
    pub async fn read(&self, cluster: &Cluster, added: &[Id], notes: &mut Vec<String>) -> Result<World> {
        let mut world = World::default();
        for kind in Kind::ALL.into_iter().filter(|&kind| self.reads(kind)) {
            if kind != Kind::Node {
                world.crds.extend(crd(cluster, kind, notes).await?.map(|crd| (kind, crd)));
            } else if !self.runs_nodepool(&world) {
                continue;
            }
            match self.list(cluster, kind, "").await {
                Err(error) if kind == Kind::RolloutPolicy && code_of(&error) == Some(403) => {
                    world.hidden_policies = Some(format!("may not be read ({})", error.root_cause()));
                }
                listed => world.objects.extend(listed?.into_iter().map(|object| (Id::of(kind, &object), object))),
            }
        }
        let owners =
            world.objects.keys().chain(added).filter(|id| matches!(id.kind, Kind::YurtAppDaemon | Kind::YurtAppSet));
        let namespaces: BTreeSet<_> = owners.map(|id| id.namespace.clone()).collect();
        // An object with a namespace that cannot exist is refused when it is applied.
        let namespaces = namespaces.into_iter().filter(|name| crate::api::syntax::is_subdomain(name));
        let read = async |namespace: String| cluster.owned_in(&namespace).await.map(|owned| (namespace, owned));
        world.owned = stream::iter(namespaces).map(read).buffered(NAMESPACES_AT_ONCE).try_collect().await?;
        Ok(world)
    }

    pub async fn list(&self, cluster: &Cluster, kind: Kind, selector: &str) -> Result<Vec<Value>> {
        let mut namespaces: Vec<_> = self.namespaces.iter().map(|name| Some(&**name)).collect();
        if namespaces.is_empty() || !kind.is_namespaced() {
            namespaces = vec![None];
        }
        let mut all = Vec::new();
        for namespace in namespaces {
            all.extend(cluster.list(&kind.resource(), namespace, selector).await?);
        }
        Ok(all)
    }
}

async fn crd(cluster: &Cluster, kind: Kind, notes: &mut Vec<String>) -> Result<Option<CustomResourceDefinition>> {
    let ApiResource { plural, group, .. } = kind.resource();
    let name = format!("{plural}.{group}");
    match cluster.get(&ApiResource::erase::<CustomResourceDefinition>(&()), None, &name).await {
        Err(error) if code_of(&error) == Some(403) => {
            // Nobody else defines a RolloutPolicy.
            let note = format!("no permission to get the CRD {name}, so it is taken to be Troupe's");
            notes.extend((kind != Kind::RolloutPolicy).then_some(note));
            Ok(None)
        }
        found => Ok(found?.map(serde_json::from_value).transpose()?),
    }
}
