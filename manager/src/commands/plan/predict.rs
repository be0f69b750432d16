//! Asks the controllers' own plan functions what they would do to a [`World`].

use std::collections::BTreeMap;

use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use troupe_actors::Controller;

use super::Scope;
use super::report::{Action, Change, Difference, Problem, Report};
use super::world::{Id, Kind, Owned, World};
use crate::api::{NodePool, keys};
use crate::controllers::nodepool::{self, Attributes, NodeView, Pools};
use crate::fleet as daemon;

struct Prediction<'a> {
    world: &'a World,
    report: &'a mut Report,
}

pub(super) fn predict(world: &World, scope: &Scope, report: &mut Report) {
    let mut prediction = Prediction { world, report };
    let mut pools: BTreeMap<_, _> = world.all(Kind::NodePool).map(|(id, pool)| (&*id.name, pool.clone())).collect();
    if scope.runs_nodepool(world) {
        // First, because daemons select on the type label that it adds.
        prediction.pools(&mut pools);
    } else if scope.controllers.is_on(Pools::NAME) {
        prediction.report.notes.push(nodepool::STANDING_DOWN.into());
    }
    prediction.daemons(&pools.into_values().collect::<Vec<_>>());
}

impl Prediction<'_> {
    fn pools(&mut self, pools: &mut BTreeMap<&str, Value>) {
        let world = self.world;
        let nodes: Vec<NodeView> = world.all(Kind::Node).filter_map(|(id, node)| self.decode(id, node)).collect();
        let mut homes: BTreeMap<String, Vec<_>> = pools.keys().map(|&name| (name.into(), Vec::new())).collect();
        for node in &nodes {
            if let Some(home) = node.home() {
                homes.entry(home.into()).or_default().push(node);
            }
        }
        for (name, nodes) in homes {
            let pool = pools.get_mut(&*name);
            self.pool(&Id { kind: Kind::NodePool, namespace: String::new(), name }, pool, &nodes);
        }
    }

    fn pool(&mut self, id: &Id, object: Option<&mut Value>, nodes: &[&NodeView]) {
        let pool: Option<NodePool> = match object.as_deref() {
            Some(object) if self.is_paused(id, object) => return,
            Some(object) => match self.decode(id, object) {
                None => return,
                pool => pool,
            },
            None => None,
        };
        let plan = nodepool::plan(pool.as_ref(), nodes, self.world.pool_definition());
        let change = |kind, name, evicts_pods, before, after| Change {
            cause: id.clone(),
            pool: id.name.clone(),
            action: Action::Change,
            kind,
            name,
            restarts_pods: false,
            evicts_pods,
            difference: Difference::new(Some(before), Some(after)),
        };
        if let (Some(label), Some(object), Some(pool)) = (plan.type_label, object, &pool) {
            let before = json!({"metadata": {"labels": pool.labels()}});
            object["metadata"]["labels"][keys::POOL_TYPE] = label.into();
            let after = json!({"metadata": {"labels": object["metadata"]["labels"]}});
            self.report.changes.push(change("NodePool", id.name.clone(), false, before, after));
        }
        for each in plan.changes {
            let (before, after) = (as_node(&each.node.attributes()), as_node(&each.after()));
            self.report.changes.push(change("Node", each.node.name_any(), each.evicts_pods(), before, after));
        }
        plan.errors.into_iter().for_each(|error| self.problem(id, error));
    }

    fn daemons(&mut self, pools: &[Value]) {
        let (world, nothing) = (self.world, Owned::default());
        let overriders: Vec<_> = world.all(Kind::YurtAppOverrider).map(|(_, object)| object.clone()).collect();
        for (id, object) in world.all(Kind::YurtAppDaemon) {
            if self.is_paused(id, object) {
                continue;
            }
            let Owned { revisions, deployments, stateful_sets } = world.owned.get(&id.namespace).unwrap_or(&nothing);
            let objects = daemon::Objects { pools, overriders: &overriders, revisions, deployments, stateful_sets };
            let preview = daemon::preview(object, &objects);
            if let Some(revision) = preview.revision.filter(|_| preview.new_revision) {
                self.report.notes.push(format!("{id} gets the new revision {revision}"));
            }
            preview.blocked.into_iter().for_each(|why| self.problem(id, why));
            self.report.notes.extend(preview.warnings.iter().map(|warning| format!("{id}: {warning}")));
            preview.changes.into_iter().for_each(|change| self.workload(id, change));
        }
    }

    fn workload(&mut self, daemon: &Id, change: daemon::Change) {
        if let Some(error) = &change.error {
            self.problem(daemon, format!("pool {}: {error}", change.pool));
        }
        let action = match change.action {
            daemon::Action::Create => Action::Create,
            daemon::Action::Change => Action::Change,
            daemon::Action::Adopt => Action::Adopt,
            daemon::Action::Delete => Action::Delete,
            daemon::Action::Waiting => Action::Wait,
            daemon::Action::Error => return,
        };
        self.report.changes.push(Change {
            cause: daemon.clone(),
            pool: change.pool,
            action,
            kind: change.kind,
            name: change.name,
            restarts_pods: change.restarts_pods,
            evicts_pods: false,
            difference: Difference::new(change.before, change.after),
        });
    }

    fn is_paused(&mut self, id: &Id, object: &Value) -> bool {
        let paused =
            ObjectMeta::deserialize(&object["metadata"]).is_ok_and(|metadata| troupe_actors::is_paused(&metadata));
        self.report.notes.extend(paused.then(|| format!("{id} is paused")));
        paused
    }

    fn decode<T: DeserializeOwned>(&mut self, id: &Id, object: &Value) -> Option<T> {
        T::deserialize(object).map_err(|error| self.problem(id, format!("cannot be read: {error}"))).ok()
    }

    /// Where in a file to look: at the field that the message begins with, or else at the daemon's overrider.
    fn source(&self, id: &Id, message: &str) -> Option<String> {
        let World { sources, objects, .. } = self.world;
        let overrider = sources.iter().find(|(other, _)| {
            (id.kind, other.kind) == (Kind::YurtAppDaemon, Kind::YurtAppOverrider)
                && other.namespace == id.namespace
                && objects[other]["subject"]["name"] == *id.name
        });
        let field = message.split([' ', ':']).next().unwrap_or_default();
        let steps = field.trim_start_matches("spec.").split(['.', '[', ']']).filter(|step| !step.is_empty());
        let path: Vec<_> = ["spec"].into_iter().chain(steps).map(String::from).collect();
        let own = sources.get(id).map(|manifest| manifest.place(&path));
        own.or_else(|| Some(overrider?.1.place(&[])))
    }

    fn problem(&mut self, id: &Id, message: String) {
        let source = self.source(id, &message);
        self.report.problems.push(Problem { object: id.clone(), message, source });
    }
}

/// The part of a node that a pool changes, without the annotations that only keep records.
fn as_node(attributes: &Attributes) -> Value {
    let mut annotations = attributes.annotations.clone();
    annotations.retain(|key, _| !keys::RESERVED_ANNOTATIONS.contains(&&**key));
    annotations.remove(super::apply::LAST_APPLIED);
    json!({
        "metadata": {"labels": attributes.labels, "annotations": annotations},
        "spec": {"taints": attributes.taints},
    })
}
