//! One reconcile of one Shoot: read, plan and act until there is something to wait for.

mod checks;
mod chores;
mod deletion;
mod findings;
mod moving;
mod observe;
mod requests;
mod resources;
mod restore;
mod rotation;
mod updates;

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kube::{Resource, core::ObjectMeta};
use tracing::{Instrument, info_span};
use troupe_actors::{Context, Error, Key, Metadata};

use super::{
    Shoots, WRITE_FAILED,
    apply::{Cluster, ClusterError},
    blueprint::{Blueprint, Home},
    maintenance::is_free_to_update,
    manifests::{Record, resources::objection},
    object::Inventory,
    plan::{self, Intent, Problem, Stage, Step, chores::Needs},
    report::{Health, Outcome, Report},
    scheduling::{Permit, Verdict, Wait},
    watch,
};
use crate::{
    api::{
        ExtendedSeed, ExtendedShoot,
        extended::{MovePhase, SEED_IS_LOST},
    },
    updates::Update,
};

/// More steps than any plan has. Only something that undoes our writes can use them up.
const MOST_STEPS: usize = 30;
/// The reason of a wait that no operation explains.
const UNHEALTHY: &str = "Unhealthy";

/// Why a reconcile ends early.
pub(super) enum Halt {
    With(Outcome),
    /// The scheduler makes the Shoot wait.
    Turned(Wait),
    /// An object has changed since the reconcile read it.
    Stale,
    Error(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

pub(super) struct Reconciliation<'a> {
    controller: &'a Shoots,
    pub(super) shoot: &'a Arc<ExtendedShoot>,
    pub(super) cx: &'a Context,
    pub(super) report: Report<'a>,
    /// When a hibernation schedule next puts the Shoot to sleep or wakes it.
    pub(super) alarm: Option<Timestamp>,
    /// Until when the Shoot needs no check if it is hibernated. `None` if a change to it could go unseen.
    pub(super) rests_until: Option<Timestamp>,
    home: Home,
    /// The first thing that the Shoot's or the Seed's spec asks for and cannot get.
    objection: Option<Problem>,
    /// Kept until the status is written, so that the gate knows of work in flight.
    permit: Option<Permit<'a>>,
    may_write: bool,
    is_watched: bool,
    /// The reason of a backup that the plan waits for.
    awaited_backup: Option<String>,
    /// Whether a chore's Pod is on the Seed.
    has_work_left: bool,
}

/// A control plane's place on its Seed.
struct Site<'a> {
    seed: &'a ExtendedSeed,
    on_seed: Cluster<'a>,
    blueprint: &'a Blueprint,
    /// Whether backups are taken on a schedule, and before upgrades and restores.
    takes_backups: bool,
}

/// A Shoot's API server that has just answered.
struct Answer<'a> {
    server: Cluster<'a>,
    identity: String,
}

impl<'a> Reconciliation<'a> {
    pub(super) fn new(controller: &'a Shoots, shoot: &'a Arc<ExtendedShoot>, cx: &'a Context) -> Self {
        let report = Report::new(shoot, Timestamp::now());
        Self {
            controller,
            shoot,
            cx,
            report,
            alarm: None,
            rests_until: None,
            home: Home::of(shoot),
            objection: None,
            permit: None,
            may_write: false,
            is_watched: false,
            awaited_backup: None,
            has_work_left: false,
        }
    }

    pub(super) async fn converge(&mut self) -> Result<Outcome, Halt> {
        let (shoot, key) = (self.shoot, Key::of(&**self.shoot));
        let stored = &shoot.status_extensions;
        self.take_request().await?;
        self.steer_move().await?;
        self.leave_old_seeds().await;
        self.turn_back().await?;
        let seed = self.admit().await?;
        let serves_as = self.controller.scheduler.serves_as(shoot);
        let findings = self.find(&seed, serves_as.as_deref()).await?;
        let (asleep, domain) = (findings.asleep, findings.domain.clone());
        let newest = Blueprint::new(shoot, &seed, &self.controller.versions, findings);
        let mut newest = newest.map_err(|why| failed("InvalidSpec", why))?;
        objection(&newest).into_iter().for_each(|why| self.object("InvalidResources", why));
        let (on_seed, mut seen) = self.observe(&seed).await?;
        self.report.status.technical_id = Some(self.home.namespace.clone());
        let answer = self.probe(&seen).instrument(info_span!("probe")).await;

        let record = Record::read(&self.home, &seen);
        if !record.members.is_lone() {
            // The schema keeps a tolerance from being removed, but a Shoot that adopts another's data may lack one.
            newest.tolerance.get_or_insert_default();
        }
        let may_update =
            record.cluster.is_none() || !asleep && Update::of(shoot.status.as_ref()).is_some_and(Update::has_begun);
        let held = record.platform.clone().filter(|_| !may_update).map(|platform| platform.under(&newest));
        let takes_backups = seed.extensions.backup.is_some() && shoot.extensions.backup.enabled != Some(false);
        let site = Site { seed: &seed, on_seed, blueprint: held.as_ref().unwrap_or(&newest), takes_backups };
        let (restore, opened) = match self.open_backup(&seen, &record).await {
            Ok(restore) => (restore, Ok(())),
            Err(halt @ Halt::With(_)) => (None, Err(halt)),
            Err(halt) => return Err(halt),
        };
        let intent = Intent {
            blueprint: site.blueprint,
            identity: shoot.identity(),
            answer: answer.as_ref().ok().map(|answer| answer.identity.as_str()),
            serves_as: serves_as.as_deref(),
            holds_turn: self.report.holds_turn(),
            may_update,
            takes_backups,
            last_backup: stored.backup.last.as_ref().map(|last| last.reason.as_str()),
            restore: restore.as_ref(),
            departure: stored.move_.as_ref().filter(|it| it.phase == MovePhase::Stopping).map(|it| it.id.as_str()),
            now: self.report.now,
        };
        seen.rewrites = self.controller.rewrites.borrow_mut().remove(&key).unwrap_or_default();
        let built = match opened {
            Ok(()) => self.follow(|seen| plan::plan(&intent, seen), &site.on_seed, &mut seen).await,
            refused => refused,
        };
        let mut causes = self.note(site.blueprint, &seen, answer.as_ref().err());
        self.controller.rewrites.borrow_mut().insert(key.clone(), seen.rewrites.clone());
        if built.is_ok() && intent.departure.is_some() {
            self.turn_to(plan::moving::arrive(shoot, false)).await?;
        }
        let serves_restored = stored.restoring().is_some_and(|it| plan::serves_restore(&it.id, &record, intent.answer));
        self.conclude_restore(if serves_restored { &Ok(()) } else { &built }, takes_backups).await?;
        let state = updates::state_of(&built, !causes.is_empty());
        if let Some(state) = state {
            let free = Intent { blueprint: &newest, may_update: true, ..intent };
            let lacks_backup = takes_backups && newest.release != site.blueprint.release && self.backups_fail();
            let may_begin = !may_update && is_free_to_update(shoot, asleep, lacks_backup);
            self.pace(&seed, state, &causes, || may_begin && matches!(plan::plan(&free, &seen), Step::Change(..)));
        }

        // A revocation must not wait for the gate, for an operation, or for a controller manager that is down.
        let is_sound =
            intent.answer.is_some() && intent.answer == self.report.status.cluster_identity.as_deref() && !asleep;
        let is_midway = built.is_err() && self.report.holds_turn();
        let mut within = Ok(());
        if let Some(Answer { server, .. }) = answer.as_ref().ok().filter(|_| is_sound) {
            let span = info_span!("ensure_resources");
            within = self.ensure_resources(site.blueprint, &mut seen, server, is_midway).instrument(span).await;
            self.report.obstacle = self.check_leaders(&seen, server).instrument(info_span!("check_leaders")).await;
            if built.is_ok() && within.is_ok() {
                within = self.rotate(&site, &mut seen, server).await;
            }
        }
        if state.is_some() && shoot.identity().is_some() {
            let (awaited, obstacle) = (self.awaited_backup.take(), self.report.obstacle.as_ref());
            let is_settled = built.is_ok() && within.is_ok() && is_sound;
            let needs = Needs {
                shoot,
                takes_backups,
                awaited: awaited.as_deref(),
                is_sound: is_sound && !matches!(within, Err(Halt::With(Outcome::Working(_)))),
                is_foreign: intent.answer.is_some() && intent.answer != shoot.identity(),
                settled_since: plan::defragmented_since(site.blueprint, &seen).filter(|_| is_settled),
                is_full: plan::is_full(obstacle, &causes),
                now: self.report.now,
            };
            let problem = self.do_chores(&site, &mut seen, needs).instrument(info_span!("chores")).await;
            causes.extend(problem.filter(|_| awaited.is_some()).map(|problem| problem.message));
        }
        self.controller.rewrites.borrow_mut().insert(key.clone(), seen.rewrites.clone());
        verdict(built, &causes, self.report.obstacle.clone(), within)?;
        self.report.extended.domain = domain;
        if self.report.status.turn.is_none() {
            // Deletion takes a Shoot that never had a turn for one that has nothing on its Seed.
            self.take_turn().await?;
        }
        if let Some(moving) = &stored.move_ {
            return Ok(Outcome::Pending(Problem::new(
                "Moving",
                format!("The move to {} waits for a backup", moving.to),
            )));
        }
        if asleep {
            self.cx.close_cluster(&cluster_name(&key));
            let may_rest = self.is_watched && !self.has_work_left && self.report.extended.left_on_seeds.is_empty();
            self.rests_until = watch::next_renewal(&self.home, &seen).filter(|_| may_rest);
        }
        let objection = self.objection.take().or_else(|| plan::config_problem(site.blueprint, &seen));
        Ok(objection.map_or(if asleep { Outcome::Asleep } else { Outcome::Running }, Outcome::Failed))
    }

    async fn admit(&mut self) -> Result<Arc<ExtendedSeed>, Halt> {
        let mut verdict = self.controller.scheduler.admit(self.shoot, self.cx).await?;
        if let Verdict::Wait(wait @ Wait { reason: Wait::SEED_NOT_READY, .. }) = &mut verdict {
            self.report.health = Health::Unknown;
            if self.shoot.spec.seed_name.is_some() && self.shoot.spec.seed_name.as_deref() != self.shoot.placed_on() {
                wait.message += &format!(". The Shoot can leave it once its administrator has set {SEED_IS_LOST}");
            }
        }
        Ok(self.permit.insert(heed(verdict)?).seed.clone())
    }

    async fn follow(
        &mut self,
        next: impl Fn(&Inventory) -> Step,
        on_seed: &Cluster<'_>,
        seen: &mut Inventory,
    ) -> Result<(), Halt> {
        for _ in 0..MOST_STEPS {
            match next(seen) {
                Step::Change(stage, actions) => {
                    self.take_turn().await?;
                    let applied =
                        on_seed.apply(actions, &self.home, seen).instrument(info_span!("apply", step = stage.subject));
                    applied.await.map_err(|error| refused(WRITE_FAILED, error))?;
                }
                Step::Wait(stage) if self.report.holds_turn() => {
                    // The gate takes back a turn that makes no progress.
                    self.keep_turn().await?;
                    // Without the watch, the next reconcile only comes later.
                    _ = watch::pods(on_seed, &self.home).await;
                    return Err(Halt::With(Outcome::Working(stage)));
                }
                Step::Wait(stage) => {
                    return Err(failed(UNHEALTHY, format!("Waiting for {}", stage.subject)));
                }
                Step::Blocked(problem) => return Err(Halt::With(Outcome::Failed(problem))),
                Step::Forget => {
                    self.take_turn().await?;
                    self.release_backups().await;
                    self.report.status.cluster_identity = None;
                    self.report.extended = plan::moving::afresh(self.shoot);
                    return Err(Halt::With(Outcome::Working(Stage { progress: 3, subject: "a new namespace".into() })));
                }
                Step::Backup(stage, reason) => {
                    self.awaited_backup = Some(reason);
                    return Err(Halt::With(Outcome::Working(stage)));
                }
                Step::Fetched => {
                    self.report.extended.move_.iter_mut().for_each(|moving| moving.phase = MovePhase::Starting);
                    self.save().await?;
                    return Err(Halt::Stale);
                }
                Step::Done => return Ok(()),
            }
        }
        Err(failed(WRITE_FAILED, "Something on the Seed undoes what is written there"))
    }

    async fn take_turn(&mut self) -> Result<(), Halt> {
        if self.may_write {
            return Ok(());
        }
        if let Some(problem) = self.report.cooling_off() {
            return Err(Halt::With(Outcome::Failed(problem)));
        }
        self.keep_turn().await?;
        self.may_write = self.is_current().await?;
        if self.may_write { Ok(()) } else { Err(Halt::Stale) }
    }

    /// A stale spec could undo an upgrade, and a stale status delete the wrong cluster.
    async fn is_current(&self) -> Result<bool, Error> {
        let live = self.controller.shoots.live::<Metadata<ExtendedShoot>>(self.cx, &Key::of(&**self.shoot)).await?;
        Ok(live.and_then(|live| live.metadata.resource_version) == self.shoot.metadata.resource_version)
    }

    /// Writes the status as it is so far, for a step that must be on record before the next is taken.
    async fn save(&self) -> Result<ObjectMeta, Error> {
        match self.report.to_write() {
            Some(status) => Ok(self.controller.status.replace(self.cx, &self.shoot.metadata, status).await?),
            None => Ok(self.shoot.metadata.clone()),
        }
    }

    async fn tell(&self, reason: &str, message: &str) {
        self.controller.events.normal(self.cx, &self.shoot.object_ref(&()), reason, message).await;
    }

    async fn warn(&self, reason: &str, message: &str) {
        self.controller.events.warning(self.cx, &self.shoot.object_ref(&()), reason, message).await;
    }

    async fn keep_turn(&self) -> Result<(), Halt> {
        heed(self.permit.as_ref().ok_or(Halt::Stale)?.take_turn(self.cx).await?)
    }
}

/// The name of a Shoot's own cluster in status, metrics and traces.
pub(super) fn cluster_name(shoot: &Key<ExtendedShoot>) -> String {
    format!("shoot/{shoot}")
}

pub(super) fn outcome_of(wait: &Wait) -> Outcome {
    let problem = Problem::new(wait.reason, &wait.message);
    if wait.is_error { Outcome::Failed(problem) } else { Outcome::Pending(problem) }
}

/// Picks the outcome to report. A failure within the Shoot does not stop an operation, but is added to its message.
fn verdict(
    built: Result<(), Halt>,
    causes: &[String],
    obstacle: Option<Problem>,
    ensured: Result<(), Halt>,
) -> Result<(), Halt> {
    let explained = |text: String| causes.iter().fold(text, |text, cause| format!("{text}. {cause}"));
    let has_obstacle = obstacle.is_some();
    // An obstacle is the reason why all else fails.
    let within = obstacle.map_or(ensured, |problem| Err(Halt::With(Outcome::Failed(problem))));
    match (built, within) {
        (Err(Halt::With(Outcome::Working(stage))), within) => {
            let mut subject = explained(stage.subject);
            if let Err(Halt::With(Outcome::Failed(problem))) = within {
                subject = format!("{subject}. Meanwhile {}: {}", problem.reason, problem.message);
            }
            Err(Halt::With(Outcome::Working(Stage { subject, ..stage })))
        }
        (Err(Halt::With(Outcome::Failed(problem))), within) if problem.reason == UNHEALTHY => {
            if has_obstacle {
                within
            } else {
                Err(failed(UNHEALTHY, explained(problem.message)))
            }
        }
        (built, within) => built.and(within),
    }
}

fn heed<T>(verdict: Verdict<T>) -> Result<T, Halt> {
    match verdict {
        Verdict::Go(permit) => Ok(permit),
        Verdict::Recorded => Err(Halt::Stale),
        Verdict::Wait(wait) => Err(Halt::Turned(wait)),
    }
}

fn failed(reason: &'static str, message: impl ToString) -> Halt {
    Halt::With(Outcome::Failed(Problem::new(reason, message)))
}

fn refused(reason: &'static str, error: ClusterError) -> Halt {
    if error.is_conflict() { Halt::Stale } else { failed(reason, error) }
}
