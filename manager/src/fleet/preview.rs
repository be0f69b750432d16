//! What the controller would do, for `troupe plan`.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

use super::json::{self, ANNOTATIONS};
use super::offline::{Near, Objects, Offline};
use super::plan::{self, Effect, Fleet, Need, Phase, Slot, Step};
use super::render::{last_applied, names};
use super::status::rollout;
use super::template::{Kind, defaults};
use super::view::Workload;
use super::{Flavor, mistakes};

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    /// The revision of the owner's template.
    pub revision: Option<String>,
    /// Whether that revision would be created.
    pub new_revision: bool,
    /// Why no existing workload would change.
    pub blocked: Option<String>,
    /// Likely mistakes, and anything that holds the changes back.
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    /// Whether the deletions wait for a user's action.
    pub holds_deletions: bool,
    /// Whether the waiting pools need a user's action to get their turn.
    pub holds_turns: bool,
    /// The changes, sorted by pool. Unchanged pools have none.
    pub changes: Vec<Change>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub pool: String,
    pub action: Action,
    pub kind: &'static str,
    pub name: String,
    /// The live object. Like `after`, it has no status or bookkeeping fields, so that the two can be diffed.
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

pub fn preview(flavor: Flavor, owner: &Value, objects: &Objects) -> Preview {
    if !owner["metadata"]["deletionTimestamp"].is_null() {
        return Preview::default();
    }
    Offline::new(flavor, owner, objects)
        .map_or_else(|why| Preview { blocked: Some(why), ..Preview::default() }, preview_of)
}

fn preview_of(Offline { near, mut fleet, plan, .. }: Offline) -> Preview {
    let is_last_step = |task: &&plan::Task| matches!(task.action, plan::Action::Restart(_) | plan::Action::Retire);
    let going: BTreeSet<_> = plan.tasks.iter().filter(is_last_step).map(|task| task.pool.clone()).collect();
    let waiting =
        fleet.slots.iter().filter(|slot| !going.contains(&slot.site.name) && fleet.overriding.hold().is_none());
    let waiting = waiting.filter_map(|slot| match slot.standing.need {
        Need::Restart => Some((fleet.task(slot, plan::Action::Restart(None)), true)),
        Need::Retire => Some((fleet.task(slot, plan::Action::Retire), false)),
        _ => None,
    });
    let tasks: Vec<_> = plan.tasks.into_iter().map(|task| (task, false)).chain(waiting).collect();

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
    let mut warnings = mistakes::all(&fleet);
    let overriders = fleet.spec.overrider_notes().into_iter().map(|(_, note)| note);
    warnings.extend(overriders.filter(|note| !fleet.spec.mistakes.contains(note)));
    warnings.extend(rollout::obstacle(&fleet).map(|(_, message)| message));
    let notes = fleet.warnings().into_iter().map(|warning| warning.message);
    Preview {
        new_revision: plan.provision.is_some(),
        blocked: fleet.overriding.hold().map(|(_, message)| message),
        notes: notes.chain(rollout::gate(&fleet).map(|(_, message)| message)).collect(),
        warnings,
        holds_deletions: fleet.deletions.held().is_some() || fleet.spec.lacks_policy(),
        holds_turns: !matches!(fleet.stage.phase, Phase::Rolling | Phase::Soaking(_)),
        revision: Some(fleet.history.name),
        changes,
    }
}

impl Change {
    /// `None` for a step that writes nothing.
    fn of(slot: &Slot, step: Step, near: &Near) -> Option<Self> {
        let live = |workload: &Workload| near.workload(workload).map(|whole| shown(workload.kind, whole.clone()));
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
            name: workload
                .map_or_else(|| names::workload(fleet.spec.flavor, fleet.spec.name(), &site.name), |w| w.name().into()),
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
