//! Asks the controllers' own plan functions what they would do to a [`World`].

use std::collections::BTreeMap;

use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use troupe_actors::Controller;

use super::report::{Action, Change, Difference, Problem, Report};
use super::scope::Scope;
use crate::api::{NodePool, keys};
use crate::commands::cluster;
use crate::commands::world::{Id, Kind, LAST_APPLIED, Owned, World};
use crate::controllers::nodepool::{self, Attributes, NodeView, Pools};
use crate::fleet::{self, Flavor};

struct Prediction<'a> {
    world: &'a World,
    report: &'a mut Report,
}

pub(super) fn predict(world: &World, scope: &Scope, report: &mut Report) {
    let mut prediction = Prediction { world, report };
    for (id, why) in world.objects.iter().filter_map(|(id, object)| Some((id, cluster::why_unreadable(object)?))) {
        prediction.problem(id, format!("cannot be read: {why}"));
    }
    let mut pools: BTreeMap<_, _> = world.all(Kind::NodePool).map(|(id, pool)| (&*id.name, pool.clone())).collect();
    if scope.runs_nodepool(world) {
        // First, because daemons select on the type label that it adds.
        prediction.pools(&mut pools);
    } else if scope.controllers.is_on(Pools::NAME) {
        prediction.report.notes.push(nodepool::STANDING_DOWN.into());
    }
    prediction.fleets(&pools.into_values().collect::<Vec<_>>());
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
        let (is_paused, first) = (object.as_deref().is_some_and(is_paused), self.report.changes.len());
        let pool: Option<NodePool> = match object.as_deref() {
            Some(object) => match self.decode(id, object) {
                None => return,
                pool => pool,
            },
            None => None,
        };
        let plan = nodepool::plan(pool.as_ref(), nodes, self.world.pool_definition());
        let change = |kind, name: String, evicts_pods, before, after| Change {
            evicts_pods,
            ..Change::new(id, &id.name, Action::Change, kind, &name, Difference::new(Some(before), Some(after)))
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
        if is_paused {
            self.pause(id, first);
        }
    }

    fn fleets(&mut self, pools: &[Value]) {
        let (world, nothing) = (self.world, Owned::default());
        let (overriders, policies) = (world.copies(Kind::YurtAppOverrider), world.copies(Kind::RolloutPolicy));
        for (flavor, (id, object)) in
            Flavor::ALL.into_iter().flat_map(|it| world.all(Kind::of(it)).map(move |each| (it, each)))
        {
            if cluster::why_unreadable(object).is_some() {
                continue;
            }
            let is_named =
                |policy: &Value| policy["metadata"]["name"] == object["metadata"]["annotations"][keys::ROLLOUT_POLICY];
            let hidden = world.hidden_policies.as_deref().filter(|_| !policies.iter().any(is_named));
            let policies = hidden.map_or(Ok(&*policies), Err);
            let objects = fleet::Objects { pools, overriders: &overriders, policies, ..Default::default() };
            let preview =
                fleet::preview(flavor, object, &world.owned.get(&id.namespace).unwrap_or(&nothing).with(objects));
            if let Some(revision) = preview.revision.filter(|_| preview.new_revision) {
                self.report.notes.push(format!("{id} gets the new revision {revision}"));
            }
            preview.blocked.into_iter().for_each(|why| self.problem(id, why));
            preview.warnings.iter().for_each(|warning| self.report.warn(format!("{id}: {warning}")));
            self.report.notes.extend(preview.notes.iter().map(|note| format!("{id}: {note}")));
            let first = self.report.changes.len();
            preview.changes.into_iter().for_each(|change| self.workload(id, change));
            for change in &mut self.report.changes[first..] {
                change.is_held = match change.action {
                    Action::Delete => preview.holds_deletions,
                    action => action == Action::Wait && preview.holds_turns,
                };
            }
            if is_paused(object) {
                self.pause(id, first);
            }
        }
    }

    fn workload(&mut self, owner: &Id, change: fleet::Change) {
        if let Some(error) = &change.error {
            self.problem(owner, format!("pool {}: {error}", change.pool));
        }
        let action = match change.action {
            fleet::Action::Create => Action::Create,
            fleet::Action::Change => Action::Change,
            fleet::Action::Adopt => Action::Adopt,
            fleet::Action::Delete => Action::Delete,
            fleet::Action::Waiting => Action::Wait,
            fleet::Action::Error => return,
        };
        let difference = Difference::new(change.before, change.after);
        self.report.changes.push(Change {
            restarts_pods: change.restarts_pods,
            ..Change::new(owner, &change.pool, action, change.kind, &change.name, difference)
        });
    }

    /// Marks the changes from the `first` on as those of a paused object.
    fn pause(&mut self, id: &Id, first: usize) {
        self.report.changes[first..].iter_mut().for_each(|change| change.paused = true);
        match self.report.changes.len() > first {
            true => self.report.warn(format!("{id} is paused")),
            false => self.report.notes.push(format!("{id} is paused")),
        }
    }

    fn decode<T: DeserializeOwned>(&mut self, id: &Id, object: &Value) -> Option<T> {
        cluster::why_unreadable(object).is_none().then_some(())?;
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

fn is_paused(object: &Value) -> bool {
    ObjectMeta::deserialize(&object["metadata"]).is_ok_and(|metadata| troupe_actors::is_paused(&metadata))
}

/// The part of a node that a pool changes, without the annotations that only keep records.
fn as_node(attributes: &Attributes) -> Value {
    let mut annotations = attributes.annotations.clone();
    annotations.retain(|key, _| !keys::RESERVED_ANNOTATIONS.contains(&&**key));
    annotations.remove(LAST_APPLIED);
    json!({
        "metadata": {"labels": attributes.labels, "annotations": annotations},
        "spec": {"taints": attributes.taints},
    })
}
