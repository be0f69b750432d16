//! One pool of a fleet: its current workloads, and the change that it needs.

use std::cmp::Reverse;
use std::rc::Rc;

use k8s_openapi::jiff::Timestamp;

use super::Release;
use super::revisions::History;
use crate::fleet::causes::Cause;
use crate::fleet::digest::Digest;
use crate::fleet::mistakes;
use crate::fleet::render::last_applied::{Digests, LastApplied, State, Turn};
use crate::fleet::render::{self, Placement, Recipe, Taint, names};
use crate::fleet::spec::{Pool, Spec};
use crate::fleet::view::{Health, SharedWorkload, Workload};

#[derive(Default)]
pub struct Site {
    pub name: Rc<str>,
    /// `None` unless the fleet selects the pool.
    pub pool: Option<Pool>,
    /// When the NodePool was created, as of the last time that it was seen.
    pool_created: Option<Timestamp>,
    /// Whether the NodePool was deleted along with its CRD.
    pub(super) has_vanished: bool,
    /// Whether it has never had a workload, and so may have no nodes yet.
    pub(super) is_new: bool,
    /// The pool's workloads that the fleet owns or may adopt.
    pub workloads: Vec<SharedWorkload>,
    pub(super) readings: Vec<Reading>,
    /// The attempt at which an update turned out to restart the pods.
    pub(super) restarts_at: Option<Digest>,
    /// Whether the workload was taken over with a pod template that does not match its revision.
    pub(super) is_unexplained: bool,
    /// Cached renders by recipe: the pod template's digest, or the error. They avoid rendering when only health
    /// changes.
    renders: Vec<(Digest, Result<Digest, String>)>,
    /// The cause that its Pods last reported.
    pub(super) cause: Option<Cause>,

    /// The workload to keep. This and the fields below are the result of the last assessment.
    pub workload: Option<SharedWorkload>,
    /// The workloads to delete.
    pub(super) surplus: Vec<SharedWorkload>,
    /// Why no workload can be rendered for the pool.
    pub(super) problem: Option<String>,
    /// A digest of everything that the pool's next write depends on. Health is not part of it.
    pub(super) attempt: Digest,
}

/// The summary of a pool that fleet-wide decisions and the status use.
#[derive(Clone, Copy, Debug, Default)]
pub struct Standing {
    pub is_selected: bool,
    pub need: Need,
    /// Whether, in addition to `need`, a workload must be repaired, recorded, adopted or deleted.
    pub needs_upkeep: bool,
    /// Whether the upkeep or update would restart the pods, and so must wait for a rollout place.
    pub needs_place: bool,
    pub is_refused: bool,
    pub(super) task: Option<Underway>,
    pub turn: Option<Turn>,
    pub is_repairing: bool,
    pub is_overridden: bool,
    pub is_on_target_revision: bool,
    pub has_workload: bool,
    pub is_updated: bool,
    pub is_available: bool,
    pub is_down: bool,
    pub is_past_deadline: bool,
    pub wave: u8,
    pub is_offline: bool,
    /// Whether the rollout neither changes it nor waits for it, because it is offline or skipped.
    pub is_passed_over: bool,
    /// When its turn began, in Unix seconds.
    pub(super) turn_began: Option<i64>,
    /// Whether it has been done since its turn began.
    pub was_done: bool,
    /// Whether its Pods may tell why it is not done.
    pub(super) is_suspect: bool,
    /// The sequence number of the last read of its Pods, or 0 if there was none since the pool changed.
    pub(super) diagnosed: u32,
    /// A bit for each container whose image its overrides set.
    pub masked_images: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub enum Need {
    #[default]
    Nothing,
    /// A change that leaves the pods as they are.
    Update,
    Restart,
    Create,
    /// A workload has no `LastApplied`, so it must be read in full to infer one.
    Inspect,
    /// The pool is not selected, so its workloads must be deleted.
    Retire,
    /// The pool was deleted along with its CRD, so its workloads are kept.
    Vanished,
    /// A terminating workload still has the name that the new one needs.
    Wait,
    Failed,
}

/// How a running task counts against the rollout's limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Underway {
    Turn,
    Repair,
    Other,
}

/// A `LastApplied` held in memory, for a workload whose own annotation is missing or out of date.
pub(super) struct Reading {
    /// The reading holds while the workload has this [fingerprint](Workload::fingerprint).
    pub of: Digest,
    pub last_applied: LastApplied,
    pub digests: Digests,
    /// Whether it still has to be written to the workload's annotation.
    pub is_unwritten: bool,
    /// Whether the pod template is not what its revision gives.
    pub is_unexplained: bool,
}

/// How a workload was rendered and what it looks like now, from a reading or else from its annotation.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub state: &'a State,
    pub digests: Digests,
    pub reading: Option<&'a Reading>,
}

impl Standing {
    /// Whether the pool needs a task, now or when it is allowed one.
    pub(super) fn has_work(&self) -> bool {
        match self.need {
            Need::Nothing => self.needs_upkeep,
            Need::Update | Need::Restart | Need::Create | Need::Inspect | Need::Retire => true,
            Need::Vanished | Need::Wait | Need::Failed => false,
        }
    }

    pub fn is_done(&self) -> bool {
        self.is_updated && self.is_available
    }

    /// Whether the pool has had its turn in the rollout with this number.
    pub fn had_turn(&self, rollout: u32) -> bool {
        matches!(self.turn, Some(Turn::Rollout(number)) if number >= rollout)
    }

    /// Carries over from the previous standing the fields that an assessment cannot compute.
    pub(super) fn after(self, old: &Self) -> Self {
        let is_same_turn = (self.turn, self.turn_began) == (old.turn, old.turn_began);
        Self {
            task: old.task,
            is_passed_over: old.is_passed_over,
            was_done: self.was_done || (is_same_turn && old.was_done),
            ..self
        }
    }
}

impl Site {
    pub(super) fn new(name: &str) -> Self {
        Self { name: name.into(), is_new: true, ..Self::default() }
    }

    /// Says whether anything changed, as does [`Self::set_workloads`].
    pub(super) fn set_pool(&mut self, pool: Option<Pool>, exists: bool, created: Option<Timestamp>) -> bool {
        let has_changed = pool.as_ref().map(|it| &it.traits) != self.pool.as_ref().map(|it| &it.traits)
            || (self.has_vanished && exists);
        self.has_vanished &= !exists;
        self.pool_created = created.or(self.pool_created);
        self.pool = pool;
        has_changed
    }

    pub(super) fn set_workloads(&mut self, mut workloads: Vec<SharedWorkload>) -> bool {
        workloads.sort_by(|a, b| (a.name(), a.kind).cmp(&(b.name(), b.kind)));
        workloads.shrink_to_fit();
        let old = std::mem::replace(&mut self.workloads, workloads);
        !old.iter().map(|workload| &**workload).eq(self.workloads.iter().map(|workload| &**workload))
    }

    /// The latest time at which the NodePool is known to have existed with the CRD that it then had.
    pub fn known_since(&self) -> Option<Timestamp> {
        let created = self.workloads.iter().filter_map(|workload| workload.metadata.creation_timestamp.as_ref());
        created.map(|time| time.0).chain(self.pool_created).max()
    }

    pub(super) fn taints(&self) -> &[Taint] {
        self.pool.as_ref().map_or(&[], |pool| &pool.traits.taints)
    }

    pub(super) fn record<'a>(&'a self, workload: &'a Workload) -> Option<Record<'a>> {
        match self.readings.iter().find(|reading| reading.of == workload.fingerprint) {
            Some(reading) => {
                Some(Record { state: &reading.last_applied.state, digests: reading.digests, reading: Some(reading) })
            }
            None => {
                workload.last_applied.as_ref().map(|it| Record { state: &it.state, digests: it.digests, reading: None })
            }
        }
    }

    /// How the kept workload was rendered.
    pub fn state(&self) -> Option<&State> {
        Some(self.record(self.workload.as_ref()?)?.state)
    }

    /// Whether any workload of the pool, kept or surplus, was rendered from this revision.
    pub fn runs(&self, revision: &str) -> bool {
        self.workloads.iter().filter_map(|workload| self.record(workload)).any(|it| it.state.revision == revision)
    }

    pub(super) fn note(&mut self, reading: Reading) {
        self.readings.retain(|other| other.of != reading.of);
        self.readings.push(reading);
    }

    pub(super) fn assess(&mut self, spec: &Spec, history: &History, target: &Release) -> Standing {
        let fingerprints: Vec<_> = self.workloads.iter().map(|workload| workload.fingerprint).collect();
        self.readings.retain(|reading| fingerprints.contains(&reading.of));
        self.is_new &= self.workloads.is_empty();
        let overrides = target.applied_to(self, spec);
        let (name, taints) = (self.name.clone(), self.taints().to_vec());
        let (none, earlier) = (Default::default(), self.workload.as_ref().map(|workload| workload.fingerprint));
        let newest = Recipe { taints: &taints, ..target.recipe(spec, &name, overrides.as_ref().unwrap_or(&none)) };

        let mut renders = Renders { earlier: std::mem::take(&mut self.renders), used: Vec::new() };
        let need = self.choose(spec, &newest, &mut renders);
        let problem =
            self.pool.as_ref().and_then(|pool| pool.traits.problem.clone().or(overrides.as_ref().err().cloned()));
        self.problem = problem.or_else(|| {
            // Only overrides can make a render fail.
            let may_fail =
                matches!(need, Need::Restart | Need::Create | Need::Inspect) && !newest.overrides.changes.is_empty();
            may_fail.then(|| renders.pods(&newest).err()).flatten().map(|why| spec.blame(&why))
        });
        self.renders = renders.used;
        self.is_unexplained &= need != Need::Restart;

        let record = self.workload.as_ref().and_then(|workload| self.record(workload));
        let needs_upkeep = record.zip(self.workload.as_ref()).is_some_and(|(record, workload)| {
            // A pool that waits for its turn is repaired at its old revision, so that revision must still exist.
            let can_repair = need != Need::Restart || history.find(&record.state.revision).is_some();
            (record.digests != record.state.expect && can_repair)
                || record.reading.is_some_and(|reading| reading.is_unwritten)
                || !spec.owns(&workload.metadata)
                || !self.surplus.is_empty()
        });
        let attempt = Digest::of(&(newest.inputs(), &taints, fingerprints, need, needs_upkeep, self.surplus.len()));
        let health = self.workload.as_ref().map(|workload| workload.health);
        let (traits, state) = (self.pool.as_ref().map(|pool| &pool.traits), record.map(|record| record.state));
        let is_offline = traits.is_some_and(|traits| traits.is_offline);
        // Pods are not worth listing until the workload's controller has observed the new spec.
        let is_suspect = self.workload.as_ref().is_some_and(|it| {
            let is_done = it.health.is_updated() && it.health.is_available();
            !is_done
                && !is_offline
                && it.replica_failure.is_none()
                && (it.health.observed || spec.pace.policy().is_some())
        });
        let standing = Standing {
            is_past_deadline: health.is_some_and(|it| it.is_past_deadline && it.observed),
            wave: traits.map_or(0, |traits| traits.wave as u8),
            is_offline,
            turn_began: state.and_then(|state| state.since).map(|since| since.as_second()),
            was_done: health.is_some_and(|it| it.has_rolled_out()),
            is_suspect,
            masked_images: mistakes::masked_by(newest.template, &newest.overrides.changes),
            is_selected: self.pool.is_some(),
            need: if self.problem.is_some() { Need::Failed } else { need },
            needs_upkeep,
            needs_place: self.restarts_at == Some(attempt),
            turn: record.and_then(|record| record.state.turn),
            is_repairing: record.is_some_and(|it| it.state.is_repair) && health.is_some_and(|it| !it.has_rolled_out()),
            is_overridden: (self.workloads.iter())
                .any(|it| it.last_applied.as_ref().is_some_and(|it| it.is_overridden)),
            is_on_target_revision: record.is_some_and(|record| record.state.revision == newest.revision),
            has_workload: health.is_some(),
            is_updated: health.as_ref().is_some_and(Health::is_updated),
            is_available: health.as_ref().is_some_and(Health::is_available),
            is_down: health.as_ref().is_some_and(Health::is_down),
            ..Standing::default()
        };
        self.attempt = attempt;
        self.cause.take_if(|_| !is_suspect || earlier != self.workload.as_ref().map(|workload| workload.fingerprint));
        standing
    }

    /// Chooses the workload to keep and those to delete, and returns what the pool needs.
    fn choose(&mut self, spec: &Spec, newest: &Recipe, renders: &mut Renders) -> Need {
        let (leaving, mut present): (Vec<_>, Vec<_>) =
            self.workloads.iter().cloned().partition(|workload| workload.metadata.deletion_timestamp.is_some());
        let mut need_of = |workload: &Workload| match self.record(workload) {
            Some(record) => compare(newest, workload, record.state, renders),
            None => Need::Inspect,
        };
        let need = if self.pool.is_some() {
            // If the pool has a workload that we own, ignore orphans: they may belong to someone else.
            if present.iter().any(|workload| spec.owns(&workload.metadata)) {
                present.retain(|workload| spec.owns(&workload.metadata));
            }
            present.sort_by_cached_key(|workload| {
                let reading = self.record(workload).and_then(|record| record.reading);
                let demerit = (workload.kind != newest.template.kind(), need_of(workload));
                let is_unexplained = reading.is_some_and(|reading| reading.is_unexplained);
                let merit = Reverse((workload.health.available, workload.last_applied.is_some()));
                (demerit, is_unexplained, merit, workload.metadata.creation_timestamp.clone())
            });
            match present.first() {
                _ if present.iter().any(|workload| self.record(workload).is_none()) => Need::Inspect,
                Some(workload) => need_of(workload),
                None if leaving.iter().any(|it| it.name() == names::workload(spec.flavor, spec.name(), &self.name)) => {
                    Need::Wait
                }
                None => Need::Create,
            }
        } else if !present.iter().any(|workload| spec.owns(&workload.metadata)) {
            Need::Nothing
        } else if self.has_vanished {
            Need::Vanished
        } else {
            Need::Retire
        };
        self.workload = (self.pool.is_some() && !present.is_empty()).then(|| present.remove(0));
        present.retain(|workload| spec.owns(&workload.metadata) && (self.pool.is_none() || !spec.lacks_policy()));
        present.shrink_to_fit();
        self.surplus = present;
        need
    }
}

fn compare(newest: &Recipe, workload: &Workload, state: &State, renders: &mut Renders) -> Need {
    // A toleration that is no longer needed is not worth a restart.
    let tolerates = (newest.taints.iter())
        .all(|taint| state.taints.contains(taint) || taint.is_tolerated_by(&newest.template.json));
    let fits = tolerates && workload.kind == newest.template.kind();
    if fits && state.inputs == newest.inputs() {
        Need::Nothing
    } else if fits && renders.pods(&Recipe { taints: &state.taints, ..*newest }) == Ok(state.pods) {
        Need::Update
    } else {
        Need::Restart
    }
}

/// The renders of a pool's last assessment, and those that this one has used.
struct Renders {
    earlier: Vec<(Digest, Result<Digest, String>)>,
    used: Vec<(Digest, Result<Digest, String>)>,
}

impl Renders {
    fn pods(&mut self, recipe: &Recipe) -> Result<Digest, String> {
        let key = Digest::of(&(recipe.inputs(), recipe.taints));
        let known = self.used.iter().chain(&self.earlier).find(|(of, _)| *of == key).map(|(_, pods)| pods.clone());
        let pods = known.unwrap_or_else(|| Ok(render::pods_digest(&recipe.render(Placement::Kept)?)));
        if self.used.iter().all(|(of, _)| *of != key) {
            self.used.push((key, pods.clone()));
        }
        pods
    }
}
