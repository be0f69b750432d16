//! Plans a task for each pool that needs one, and records the results.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Instant;

use serde_json::Value;

use super::rollout::Rollout;
use super::site::{Need, Underway};
use super::{Fleet, Release, RevisionStep, Slot, Standing, Verb, inherit};
use crate::fleet::digest::Digest;
use crate::fleet::render::last_applied::Turn;
use crate::fleet::render::names;

#[derive(Default)]
pub struct Plan {
    /// Earlier revisions whose templates must be [set](Fleet::set_template) before the rest can be relied on.
    pub missing_templates: BTreeSet<String>,
    /// The revision to create. It comes first, and if it fails nothing else is done.
    pub provision: Option<Value>,
    /// Independent tasks. Retries of rejected writes come last.
    pub tasks: Vec<Task>,
    /// Numbers, adopts, marks and prunes revisions, when there is no task.
    pub tidy: Vec<RevisionStep>,
    /// Whether the plan depends on the workloads of pools that it does not write to.
    pub is_fleet_wide: bool,
    /// Whether the plan rolls a release back. That needs live reads first, since the cache may be stale.
    pub rolls_back: bool,
}

pub struct Task {
    pub pool: Rc<str>,
    pub action: Action,
    /// The inputs that the task was planned from, to detect that it has become stale.
    basis: (u64, Digest, bool),
}

pub enum Action {
    Inspect,
    Create(Option<Turn>),
    /// Creates the workload at the previous release, because the pool is still waiting for its turn.
    CreateAt(Rc<Release>),
    Restart(Option<Turn>),
    /// Updates, repairs or adopts the workload, without moving it to a new pod template.
    Maintain(Restarts),
    Retire,
}

/// What becomes of an update that turns out to restart the pods.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Restarts {
    Freely,
    /// It is sent, and holds a rollout place until the new pods are available.
    InItsPlace,
    /// It is not sent until the pool has a place.
    Never,
}

impl Plan {
    pub fn is_empty(&self) -> bool {
        self.missing_templates.is_empty() && self.provision.is_none() && self.tasks.is_empty() && self.tidy.is_empty()
    }
}

impl Task {
    pub fn verb(&self) -> Verb {
        match self.action {
            Action::Create(_) | Action::CreateAt(_) => Verb::Create,
            Action::Retire => Verb::Delete,
            _ => Verb::Update,
        }
    }
}

impl Fleet {
    pub fn plan(&self, now: Instant) -> Plan {
        if let Some(revision) = self.awaited_template() {
            return Plan { missing_templates: [revision.into()].into(), ..Plan::default() };
        }
        let (due, is_held) = (self.refusals.due(now), self.overriding.hold().is_some());
        let is_ready = |Slot { standing, site }: &&Slot| {
            standing.has_work()
                && (!is_held || standing.need == Need::Create)
                && standing.task.is_none()
                && (!standing.is_refused || due.contains_key(&*site.name))
        };
        // Turns cannot be assigned until every workload has been inspected.
        let has_unread = self.has_unread_workloads();
        let is_next = |slot: &&Slot| is_ready(slot) && (!has_unread || slot.standing.need == Need::Inspect);
        // Rejected pools go to the back of the queue, or they would take the free place every time.
        let refused = self.slots.iter().filter(|slot| slot.standing.is_refused).take(self.counts.refused);
        let mut retries: Vec<_> = refused.filter(is_next).collect();
        retries.sort_by_key(|slot| due.get(&*slot.site.name));

        let mut plan = Plan { provision: self.history.provision(&self.spec), ..Plan::default() };
        let mut rollout = Rollout::of(self);
        let with_work = self.slots.iter().filter(|slot| slot.standing.has_work()).take(self.counts.with_work);
        for slot in with_work.filter(|slot| !slot.standing.is_refused && is_next(slot)).chain(retries) {
            if let Some(action) = rollout.action(slot, &mut plan.missing_templates) {
                plan.tasks.push(self.task(slot, action));
            }
        }
        if plan.tasks.iter().any(|task| matches!(task.action, Action::Inspect)) {
            plan.missing_templates.extend(inherit::candidates(&self.history).map(String::from));
        }
        plan.missing_templates.retain(|revision| self.history.lacks_template(revision));
        if plan.is_empty() {
            plan.tidy = self.history.claim(&self.spec);
        }
        if let Some(progress) = self.stage.record.as_ref().filter(|_| plan.is_empty()) {
            plan.tidy.extend(self.history.record(progress));
            plan.rolls_back = progress.rolled_back.is_some() && self.rolled_back().is_none();
        }
        // Writing a revision triggers another plan, which will have the revision's new resource version.
        if plan.is_empty() {
            plan.tidy = self.history.tidy(&self.spec, rollout.finished(), |revision| self.is_in_use(revision));
        }
        plan.is_fleet_wide = rollout.has_given_places || plan.provision.is_some() || !plan.tidy.is_empty();
        plan
    }

    /// Whether workloads are about to be inspected.
    pub fn has_unread_workloads(&self) -> bool {
        let is_unread = |slot: &Slot| slot.standing.need == Need::Inspect && !slot.standing.is_refused;
        self.counts.to_inspect > 0 && self.slots.iter().any(is_unread) && self.overriding.hold().is_none()
    }

    /// Whether a workload or template must be read before the status can be computed.
    pub fn is_unclear(&self) -> bool {
        self.has_unread_workloads() || self.awaited_template().is_some()
    }

    pub fn is_busy(&self) -> bool {
        self.counts.with_task > 0
    }

    pub fn first_refusal(&self) -> Option<String> {
        let slot = self.slots.iter().filter(|slot| slot.standing.is_refused).take(self.counts.refused).next()?;
        self.failure(slot).map(|(_, why)| format!("pool {}: {why}", slot.site.name))
    }

    /// When a pool that was refused may try again.
    pub fn next_retry(&self, now: Instant) -> Option<Instant> {
        self.refusals.next_due(now)
    }

    /// Marks the task as running. No other task is planned for its pool until it is [finished](Self::finish).
    pub fn begin(&mut self, task: &Task) {
        let underway = match task.action {
            Action::Create(Some(Turn::Rollout(_))) | Action::Restart(Some(Turn::Rollout(_))) => Underway::Turn,
            Action::Maintain(Restarts::InItsPlace) => Underway::Repair,
            _ => Underway::Other,
        };
        self.set_underway(task, Some(underway));
    }

    /// Whether the inputs that the task was planned from are unchanged.
    pub fn still_wants(&mut self, task: &Task) -> bool {
        if self.unassessed.contains(&task.pool) {
            self.assess(&task.pool);
        }
        self.slot(&task.pool).is_some_and(|slot| self.basis(slot) == task.basis)
    }

    pub fn finish(&mut self, task: &Task) {
        self.set_underway(task, None);
    }

    /// Records that all of the task's steps succeeded. The fleet must already have their results.
    pub fn succeed(&mut self, task: &Task, now: Instant) {
        let is_parked = self.slot(&task.pool).is_some_and(|slot| slot.site.restarts_at == Some(task.basis.1));
        let is_parked = is_parked && matches!(task.action, Action::Maintain(Restarts::Never));
        let Ok(index) = self.position(&task.pool) else { return };
        self.slots[index].site.assess(&self.spec, &self.history, &self.target);
        // If admission undid the whole write, back off rather than send it again for ever.
        if !is_parked && self.slots[index].site.attempt == task.basis.1 {
            return self.refuse(task, task.verb(), "the API server accepted the write, but admission undid it", now);
        }
        self.refusals.succeed(&task.pool, now);
        self.assess(&task.pool);
    }

    pub fn refuse(&mut self, task: &Task, verb: Verb, message: &str, now: Instant) {
        let message = crate::fleet::json::clip(message, 2000);
        self.assess(&task.pool);
        let Some(Slot { site, .. }) = self.slot(&task.pool) else { return };
        let own_name = names::workload(self.spec.flavor, self.spec.name(), &task.pool);
        let names = site.workloads.iter().map(|workload| workload.name()).chain([&*own_name]);
        let cause = names.fold(message.to_owned(), |message, name| message.replace(name, ""));
        let words = cause.split(|c: char| !c.is_alphanumeric() && c != '-' && c != '.');
        let cause = Digest::of(&words.filter(|word| *word != &*task.pool).collect::<Vec<_>>());
        let attempt = site.attempt;
        self.refusals.refuse(&task.pool, attempt, verb, message, cause, now);
        self.assess(&task.pool);
    }

    /// Which kind of write fails for the pool, and why.
    pub fn failure<'a>(&'a self, Slot { standing, site }: &'a Slot) -> Option<(Verb, &'a str)> {
        match standing.need {
            Need::Failed => {
                Some((if standing.has_workload { Verb::Update } else { Verb::Create }, site.problem.as_ref()?))
            }
            _ if standing.is_refused => self.refusals.get(&site.name).map(|it| (it.verb, &*it.message)),
            _ => None,
        }
    }

    /// Records that the task's pool may have been deleted along with its CRD, so its workloads are kept.
    pub fn vanish(&mut self, task: &Task) {
        self.change(&task.pool, false, |site| !std::mem::replace(&mut site.has_vanished, true));
    }

    pub fn task(&self, slot: &Slot, action: Action) -> Task {
        Task { pool: slot.site.name.clone(), action, basis: self.basis(slot) }
    }

    fn basis(&self, slot: &Slot) -> (u64, Digest, bool) {
        (self.epoch, slot.site.attempt, slot.standing.is_down)
    }

    fn set_underway(&mut self, task: &Task, underway: Option<Underway>) {
        if let Ok(index) = self.position(&task.pool) {
            let standing = &mut self.slots[index].standing;
            self.counts.set(standing, Standing { task: underway, ..*standing });
        }
    }

    /// Whether the revision may still be needed to repair a workload, or to infer how one was rendered.
    fn is_in_use(&self, revision: &str) -> bool {
        let is_openyurts = self.history.find(revision).is_some_and(|revision| !revision.is_issued);
        // Search from the end, where the pools that still wait for their turn are.
        let mut workloads = self.slots.iter().rev().flat_map(|slot| &slot.site.workloads);
        workloads.any(|it| it.last_applied.as_ref().map_or(is_openyurts, |it| it.state.revision == revision))
    }
}
