//! What the controller would do, for `troupe plan`.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use kube::api::ObjectMeta;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use troupe_actors::{Cached, Unreadable};

use super::json::{self, ANNOTATIONS};
use super::plan::{self, Effect, Fleet, Need, Slot, Step, Task};
use super::render::{last_applied, names};
use super::spec::{self, Owner};
use super::template::{Kind, Template, defaults};
use super::view::{Revision, SharedWorkload, Workload};
use crate::api::YurtAppDaemon;

/// Whole objects, from any namespace and in any order.
#[derive(Default)]
pub struct Objects<'a> {
    pub pools: &'a [Value],
    pub overriders: &'a [Value],
    pub revisions: &'a [Value],
    pub deployments: &'a [Value],
    pub stateful_sets: &'a [Value],
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    /// The revision of the daemon's template.
    pub revision: Option<String>,
    /// Whether that revision would be created.
    pub new_revision: bool,
    /// Why no existing workload would change.
    pub blocked: Option<String>,
    pub warnings: Vec<String>,
    /// In order of pool. Pools that stay as they are have none.
    pub changes: Vec<Change>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub pool: String,
    pub action: Action,
    pub kind: &'static str,
    pub name: String,
    /// Like `after`, without status and bookkeeping, and so ready to be compared.
    pub before: Option<Value>,
    pub after: Option<Value>,
    pub restarts_pods: bool,
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Create,
    Change,
    /// The workload is taken over, and its spec stays as it is.
    Adopt,
    Delete,
    /// The change comes when the pool has its turn.
    Waiting,
    Error,
}

pub fn preview(daemon: &Value, objects: &Objects) -> Preview {
    try_preview(daemon, objects).unwrap_or_else(|why| Preview { blocked: Some(why), ..Preview::default() })
}

fn try_preview(daemon: &Value, objects: &Objects) -> Result<Preview, String> {
    let owner: YurtAppDaemon = serde_path_to_error::deserialize(daemon).map_err(|e| e.to_string())?;
    if owner.metadata.deletion_timestamp.is_some() {
        return Ok(Preview::default());
    }
    let near = Near::new(owner.metadata.namespace.as_deref(), objects).map_err(|e| e.to_string())?;
    let spec = owner.spec(&spec::overriders_of(&owner, decode(near.overriders.iter().copied())))?;
    let mut fleet = Fleet::new(Rc::new(spec), near.revisions(), owner.status())?;
    fleet.set_pools(&decode(objects.pools.iter()));
    fleet.set_workloads(near.workloads());
    owner.status().into_iter().for_each(|status| fleet.recall(status));
    let plan = near.plan(&mut fleet, &owner, Instant::now());

    let mut tasks: Vec<_> = plan.tasks.into_iter().map(|task| (task, false)).collect();
    let is_going = |slot: &Slot| {
        tasks.iter().any(|(task, _)| task.pool == slot.site.name && matches!(task.action, plan::Action::Restart(_)))
    };
    let waiting = fleet.slots.iter().filter(|slot| slot.standing.need == Need::Restart && !is_going(slot));
    let waiting = waiting.filter(|_| fleet.overriding.hold().is_none());
    let waiting: Vec<_> = waiting.map(|slot| (fleet.task(slot, plan::Action::Restart(None)), true)).collect();
    tasks.extend(waiting);

    let failed = fleet.slots.iter().filter_map(|slot| Some(Change::failure(&fleet, slot, fleet.failure(slot)?.1)));
    let mut changes: Vec<_> = failed.collect();
    for (task, is_waiting) in tasks {
        let live = near.whole(&fleet, &task);
        let steps = fleet.steps(&task, live);
        let Some(slot) = fleet.slot(&task.pool) else { continue };
        match steps {
            Err(why) => changes.push(Change::failure(&fleet, slot, &why)),
            Ok(steps) if is_waiting => changes.extend(steps.into_iter().take(1).filter_map(|step| {
                Some(Change { action: Action::Waiting, restarts_pods: true, ..Change::of(slot, step, &near)? })
            })),
            Ok(steps) => changes.extend(steps.into_iter().filter_map(|step| Change::of(slot, step, &near))),
        }
    }
    changes.sort_by(|a, b| a.pool.cmp(&b.pool));
    let warnings = fleet.warnings().into_iter().map(|warning| warning.message);
    Ok(Preview {
        new_revision: plan.provision.is_some(),
        blocked: fleet.overriding.hold().map(|(_, message)| message),
        warnings: warnings.chain(fleet.spec.overrider_notes().into_iter().map(|(_, note)| note)).collect(),
        revision: Some(fleet.history.name),
        changes,
    })
}

/// The objects of one namespace with their views. They stand in for both the caches and the server.
pub(super) struct Near<'a> {
    pub overriders: Vec<&'a Value>,
    revisions: Vec<(Arc<Revision>, &'a Value)>,
    workloads: Vec<(SharedWorkload, &'a Value)>,
}

impl<'a> Near<'a> {
    pub fn new(namespace: Option<&str>, objects: &Objects<'a>) -> serde_json::Result<Self> {
        let near = |all: &'a [Value]| {
            all.iter().filter(move |it| namespace.is_none_or(|own| it["metadata"]["namespace"] == own))
        };
        let kinds = [(Kind::Deployment, objects.deployments), (Kind::StatefulSet, objects.stateful_sets)];
        let workloads =
            kinds.into_iter().flat_map(|(kind, all)| near(all).map(move |it| Ok((Workload::of(kind, it)?, it))));
        let revisions = near(objects.revisions).map(|it| Ok((serde_json::from_str(&it.to_string())?, it)));
        Ok(Self {
            overriders: near(objects.overriders).collect(),
            revisions: revisions.collect::<serde_json::Result<_>>()?,
            workloads: workloads.collect::<serde_json::Result<_>>()?,
        })
    }

    pub fn revisions(&self) -> Vec<Arc<Revision>> {
        self.revisions.iter().map(|(revision, _)| revision.clone()).collect()
    }

    pub fn workloads(&self) -> Vec<SharedWorkload> {
        self.workloads.iter().map(|(workload, _)| workload.clone()).collect()
    }

    /// The first plan that has more to do than to read.
    pub fn plan(&self, fleet: &mut Fleet, owner: &impl Owner, now: Instant) -> plan::Plan {
        loop {
            while fleet.assess_next() {}
            fleet.review(owner.status());
            let plan = fleet.plan(now);
            for name in &plan.missing_templates {
                let revision = self.revisions.iter().find(|(revision, _)| revision.name() == name);
                fleet
                    .set_template(name, revision.and_then(|(_, whole)| Template::from_revision(whole["data"].clone())));
            }
            if !plan.missing_templates.is_empty() {
                continue;
            }
            if !fleet.has_unread_workloads() {
                return plan;
            }
            for task in &plan.tasks {
                match fleet.steps(task, self.whole(fleet, task)) {
                    Ok(_) => fleet.succeed(task, now),
                    Err(why) => fleet.refuse(task, task.verb(), &why, now),
                }
            }
        }
    }

    /// What a task reads.
    fn whole(&self, fleet: &Fleet, task: &Task) -> Vec<Value> {
        let workloads = fleet.slot(&task.pool).into_iter().flat_map(|slot| &slot.site.workloads);
        workloads.filter_map(|workload| self.find(workload)).collect()
    }

    fn find(&self, wanted: &Workload) -> Option<Value> {
        let mut all = self.workloads.iter();
        all.find(|(it, _)| (it.kind, it.name()) == (wanted.kind, wanted.name())).map(|(_, whole)| (*whole).clone())
    }
}

pub(super) fn decode<'a, K: DeserializeOwned>(objects: impl Iterator<Item = &'a Value>) -> Vec<Cached<K>> {
    let decode = |object: &Value| {
        K::deserialize(object).map(Arc::new).map_err(|why| {
            let metadata = ObjectMeta::deserialize(&object["metadata"]).unwrap_or_default();
            Arc::new(Unreadable::new(metadata, why.to_string()))
        })
    };
    objects.map(decode).collect()
}

impl Change {
    /// `None` for a step that writes nothing.
    fn of(slot: &Slot, step: Step, near: &Near) -> Option<Self> {
        let live = |workload: &Workload| near.find(workload).map(|whole| shown(workload.kind, whole));
        let (action, kind, before, after, restarts_pods) = match step {
            Step::Create(kind, body, _) => {
                (Action::Create, kind, None, Some(shown(kind, body)), slot.standing.has_workload)
            }
            Step::Delete(of) => (Action::Delete, of.kind, live(&of), None, false),
            Step::Update(edit) if edit.is_idle() => return None,
            Step::Update(edit) => {
                let of = &edit.workload;
                let (before, after) = (live(of), shown(of.kind, edit.body()));
                let is_new_to_us = of.last_applied.is_none() || of.metadata.labels.is_some();
                let keeps_spec = before.as_ref().is_some_and(|before| before["spec"] == after["spec"]);
                let action = if is_new_to_us && keeps_spec { Action::Adopt } else { Action::Change };
                (action, of.kind, before, Some(after), matches!(edit.effect, Effect::RestartPods | Effect::RepairPods))
            }
        };
        let named = after.as_ref().or(before.as_ref());
        Some(Self {
            pool: slot.site.name.to_string(),
            action,
            kind: kind.name(),
            name: named.map_or("", |object| json::text(&object["metadata"]["name"])).into(),
            restarts_pods,
            before,
            after,
            error: None,
        })
    }

    fn failure(fleet: &Fleet, Slot { site, .. }: &Slot, why: &str) -> Self {
        let workload = site.workload.as_deref();
        Self {
            pool: site.name.to_string(),
            action: Action::Error,
            kind: workload.map_or(fleet.spec.template.kind(), |w| w.kind).name(),
            name: workload.map_or_else(|| names::workload(fleet.spec.name(), &site.name), |w| w.name().into()),
            before: None,
            after: None,
            restarts_pods: false,
            error: Some(why.into()),
        }
    }
}

fn shown(kind: Kind, mut workload: Value) -> Value {
    json::set(&mut workload, &[], "apiVersion", "apps/v1");
    json::set(&mut workload, &[], "kind", kind.name());
    json::remove(&mut workload, &[], "status");
    json::remove(&mut workload, ANNOTATIONS, last_applied::ANNOTATION);
    for name in ["managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"] {
        json::remove(&mut workload, &["metadata"], name);
    }
    defaults::of_workload(kind, &mut workload);
    workload
}
