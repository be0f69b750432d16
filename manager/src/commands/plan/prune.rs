//! `--prune`: the objects that would be deleted because they are no longer in the files.

use anyhow::Result;
use serde_json::Value;

use super::report::{Action, Change, Difference};
use super::scope::Scope;
use crate::api::keys;
use crate::commands::cluster::Cluster;
use crate::commands::world::{Id, Kind, World};

/// The cluster's objects that match the selector. Nodes are not kept in Git.
pub(super) async fn candidates(cluster: &Cluster, scope: &Scope, world: &World, selector: &str) -> Result<Vec<Id>> {
    let is_known = |kind| kind != Kind::RolloutPolicy || world.hidden_policies.is_none();
    let mut ids = Vec::new();
    for kind in Kind::ALL.into_iter().filter(|&kind| kind != Kind::Node && scope.reads(kind) && is_known(kind)) {
        ids.extend(scope.list(cluster, kind, selector).await?.iter().map(|object| Id::of(kind, object)));
    }
    Ok(ids)
}

/// Removes an object from the world. The changes are its deletion, and that of the workloads which it owns.
pub(super) fn remove(world: &mut World, id: &Id) -> Vec<Change> {
    let Some(object) = world.objects.remove(id) else { return Vec::new() };
    let deletion = |pool: &str, kind, object: &Value| {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        Change::new(id, pool, Action::Delete, kind, name, Difference::new(Some(declared(object)), None))
    };
    let is_owned = |workload: &&Value| {
        let mut owners = workload["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        owners.any(|owner| owner["uid"] == object["metadata"]["uid"])
    };
    let mut changes = vec![deletion(if id.kind == Kind::NodePool { &id.name } else { "" }, id.kind.name(), &object)];
    let owned = world.owned.get(&id.namespace).into_iter();
    for (kind, all) in owned.flat_map(|it| [("Deployment", &it.deployments), ("StatefulSet", &it.stateful_sets)]) {
        let pool =
            |workload: &Value| workload["metadata"]["labels"][keys::POOL_NAME].as_str().unwrap_or_default().to_owned();
        changes.extend(all.iter().filter(is_owned).map(|workload| deletion(&pool(workload), kind, workload)));
    }
    changes
}

/// Without status and bookkeeping.
fn declared(object: &Value) -> Value {
    let mut object = object.clone();
    object.as_object_mut().map(|fields| fields.remove("status"));
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|field, _| ["name", "namespace", "labels"].contains(&&**field));
    }
    object
}
