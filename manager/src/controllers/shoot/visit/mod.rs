//! One reconcile of one Shoot: read, plan and act until there is something to wait for.

mod furnish;

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use tracing::{Instrument, info_span};
use troupe_actors::{Context, Error, Key, Metadata};

use super::{
    Shoots, WRITE_FAILED,
    admission::{Pass, Verdict, Wait},
    blueprint::{Blueprint, Home},
    credentials::contents,
    manifests::{Addresses, Program},
    object::{Inventory, Kind},
    pki::files_of,
    plan::{self, Action, Problem, Situation, Stage, Step},
    remote::{Remote, RemoteError},
    report::{Health, Outcome, Report, Rest},
    schedule,
};
use crate::{
    api::{AdvertisedAddress, Seed, Shoot},
    seeds::kubeconfig,
};

/// More steps than any plan has. Only something that undoes our writes can use them up.
const MOST_STEPS: usize = 20;

/// Why a visit ends early.
pub(super) enum Halt {
    With(Outcome),
    /// Admission has it wait.
    Turned(Wait),
    /// Something that it read has changed since.
    Stale,
    Error(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

pub(super) struct Visit<'a> {
    controller: &'a Shoots,
    pub(super) shoot: &'a Arc<Shoot>,
    pub(super) cx: &'a Context,
    pub(super) report: Report<'a>,
    /// When a hibernation schedule speaks next.
    pub(super) alarm: Option<Timestamp>,
    home: Home,
    /// Kept until the status is written, so that the gate knows of work in flight.
    pass: Option<Pass<'a>>,
    may_write: bool,
}

/// A Shoot's API server that has just answered.
struct Answer {
    server: Remote,
    identity: String,
}

impl<'a> Visit<'a> {
    pub(super) fn new(controller: &'a Shoots, shoot: &'a Arc<Shoot>, cx: &'a Context) -> Self {
        let report = Report::new(shoot, Timestamp::now());
        Self { controller, shoot, cx, report, alarm: None, home: Home::of(shoot), pass: None, may_write: false }
    }

    pub(super) async fn tend(&mut self) -> Result<Outcome, Halt> {
        let seed = self.admit().await?;
        let serves_as = self.controller.admission.serves_as(self.shoot);
        let (asleep, objection) = self.sleep(serves_as.as_deref());
        let blueprint = Blueprint::new(self.shoot, &seed, asleep).map_err(|why| failed("InvalidSpec", why))?;
        let (remote, mut seen) = self.look(&seed).await?;
        self.report.status.technical_id = Some(self.home.namespace.clone());
        let answer = self.ask(&seen).instrument(info_span!("probe")).await;

        let (known, now) = (self.report.status.cluster_identity.clone(), self.report.now);
        let identity = answer.as_ref().ok().map(|answer| answer.identity.as_str());
        let (known, serves_as) = (known.as_deref(), serves_as.as_deref());
        let next = |seed: &Inventory| {
            plan::plan(Situation { blueprint: &blueprint, seed, identity: known, answer: identity, serves_as, now })
        };
        let (rewrites, key) = (&self.controller.rewrites, Key::of(&**self.shoot));
        seen.rewrites = rewrites.borrow_mut().remove(&key).unwrap_or_default();
        let built = self.follow(next, &remote, &mut seen).await;
        rewrites.borrow_mut().insert(key, seen.rewrites.clone());
        self.note(&blueprint, &seen, answer.as_ref().err());

        // A revocation must not wait for the gate, for an operation, or for a controller manager that is down.
        let is_same_cluster = identity.is_some() && identity == self.report.status.cluster_identity.as_deref();
        let is_midway = built.is_err() && self.report.holds_turn();
        let furnished = match &answer {
            Ok(answer) if is_same_cluster && !asleep => {
                self.furnish(&blueprint, &seen, &answer.server, is_midway).instrument(info_span!("furnish")).await
            }
            _ => Ok(()),
        };
        both(built, furnished)?;
        if self.report.status.turn.is_none() {
            // Deletion takes a Shoot that never had a turn for one that has nothing on its Seed.
            self.take_turn().await?;
        }
        Ok(objection.map_or(if asleep { Outcome::Asleep } else { Outcome::Running }, Outcome::Failed))
    }

    pub(super) async fn tear_down(&mut self) -> Result<(), Halt> {
        if self.report.status.turn.is_none() {
            return Ok(());
        }
        let seed = self.admit().await?;
        let (remote, mut seen) = self.look(&seed).await?;
        let home = self.home.clone();
        let gone = self.follow(|seen| plan::teardown(&home, seen), &remote, &mut seen).await;
        let api_server = Some("the Shoot is being deleted".to_owned());
        self.report.health = Health::Checked { workloads: api_server.clone(), api_server };
        gone
    }

    /// Asks the Seed once to delete the namespace, and waits for nothing.
    pub(super) async fn walk_away(&self) {
        let delete = async {
            let seed = self.controller.seeds.get(&Key::new(None, self.shoot.placed_on()?))?.ok()?;
            let remote = Remote(self.controller.reach.client(&seed, self.cx).await.ok()?);
            let id = self.home.namespace_id();
            let mut seen = remote.read([id.clone()]).await.ok()?;
            let ours = seen.get(&id).is_some_and(|namespace| self.home.owns(namespace));
            remote.apply(Vec::from_iter(ours.then_some(Action::Delete(id))), &self.home, &mut seen).await.ok()
        };
        if self.report.status.turn.is_some() && delete.await.is_none() {
            tracing::warn!(
                technical_id = self.home.namespace,
                "deletion was forced, and may leave a namespace on the seed"
            );
        }
    }

    async fn admit(&mut self) -> Result<Arc<Seed>, Halt> {
        let verdict = self.controller.admission.admit(self.shoot, self.cx).await?;
        if matches!(&verdict, Verdict::Wait(wait) if wait.reason == Wait::SEED_NOT_READY) {
            self.report.health = Health::Unknown;
        }
        Ok(self.pass.insert(heed(verdict)?).seed.clone())
    }

    /// Whether to sleep, and what is wrong with the schedules. A bad one leaves the Shoot as it is.
    fn sleep(&mut self, serves_as: Option<&str>) -> (bool, Option<Problem>) {
        let status = &mut self.report.status;
        let (asleep, objection) =
            match schedule::decide(&self.shoot.spec.hibernation, status.hibernation.as_ref(), self.report.now) {
                Ok(sleep) => {
                    (status.hibernation, self.alarm) = (sleep.memory, sleep.next);
                    (sleep.asleep, None)
                }
                Err(why) => (status.hibernated, Some(Problem::new("InvalidSchedule", why))),
            };
        self.report.keep_awake_for(serves_as.filter(|_| asleep));
        (asleep && serves_as.is_none(), objection)
    }

    async fn look(&mut self, seed: &Seed) -> Result<(Remote, Inventory), Halt> {
        let look = async {
            let remote = Remote(self.controller.reach.client(seed, self.cx).await?);
            let seen = remote.read_home(&self.home).await?;
            // A changed kubeconfig is used before it is probed, and any other cluster lacks our namespace too.
            if !seen.get(&self.home.namespace_id()).is_some_and(|namespace| self.home.owns(namespace))
                && let Some(probed) = seed.status.as_ref().and_then(|status| status.cluster_identity.as_ref())
                && remote.identity().await? != *probed
            {
                return Err(Error::retry("its kubeconfig leads to another cluster than the one that was probed"));
            }
            Ok((remote, seen))
        };
        look.instrument(info_span!("observe")).await.map_err(|error: Error| {
            // The cause may name the Seed's Secret or address, which are none of the tenant's business.
            tracing::warn!(%error, "cannot read from the seed");
            self.report.health = Health::Unknown;
            failed("SeedUnreachable", "The Seed cannot be read. Its status and the manager's log say why")
        })
    }

    /// Calls the API server at the address that users are given.
    async fn ask(&self, seen: &Inventory) -> Result<Answer, String> {
        let access = seen.get(&self.home.id(Kind::Secret, Shoot::ACCESS_SECRET));
        let access = access
            .filter(|_| plan::is_serving(Program::ApiServer, &self.home, seen))
            .ok_or("no API server is ready")?;
        let configure = || kubeconfig::parse(files_of(access).get(Seed::KUBECONFIG_KEY).map_or(&[], String::as_bytes));
        let client = self.cx.other_cluster(&format!("shoot/{}", self.home.uid), &contents(access), configure).await;
        let server = Remote(client.map_err(|refusal| format!("Troupe's kubeconfig {refusal}"))?);
        let identity = server.identity().await.map_err(|error| error.to_string())?;
        Ok(Answer { server, identity })
    }

    async fn follow(
        &mut self,
        next: impl Fn(&Inventory) -> Step,
        remote: &Remote,
        seen: &mut Inventory,
    ) -> Result<(), Halt> {
        for _ in 0..MOST_STEPS {
            match next(seen) {
                Step::Change(stage, actions) => {
                    self.take_turn().await?;
                    let applied =
                        remote.apply(actions, &self.home, seen).instrument(info_span!("apply", step = stage.subject));
                    applied.await.map_err(|error| refused(WRITE_FAILED, error))?;
                }
                Step::Wait(stage) if self.report.holds_turn() => {
                    // The gate takes back a turn that makes no progress.
                    self.keep_turn().await?;
                    self.controller.lookouts.post(Key::of(&**self.shoot), remote, &self.home, seen);
                    return Err(Halt::With(Outcome::Working(stage)));
                }
                Step::Wait(stage) => {
                    return Err(failed("Unhealthy", format!("Waiting for {}", stage.subject)));
                }
                Step::Blocked(problem) => return Err(Halt::With(Outcome::Failed(problem))),
                Step::Forget => {
                    self.take_turn().await?;
                    self.report.status.cluster_identity = None;
                    return Err(Halt::With(Outcome::Working(Stage { progress: 3, subject: "a new namespace".into() })));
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
        // A stale spec could undo an upgrade, and a stale status delete the wrong cluster.
        let live = self.controller.shoots.live::<Metadata<Shoot>>(self.cx, &Key::of(&**self.shoot)).await;
        let version = live.map_err(Error::from)?.and_then(|live| live.metadata.resource_version);
        self.may_write = version == self.shoot.metadata.resource_version;
        if self.may_write { Ok(()) } else { Err(Halt::Stale) }
    }

    async fn keep_turn(&self) -> Result<(), Halt> {
        heed(self.pass.as_ref().ok_or(Halt::Stale)?.take_turn(self.cx).await?)
    }

    /// Puts in the status what the Seed shows.
    fn note(&mut self, blueprint: &Blueprint, seen: &Inventory, silence: Option<&String>) {
        let status = &mut self.report.status;
        if let Some(identity) = plan::recorded(&self.home, seen, "cluster") {
            status.cluster_identity = Some(identity.into());
        }
        if let Some(version) = plan::recorded(&self.home, seen, "version") {
            status.kubernetes_version = Some(version.into());
        }
        if let Some(addresses) = Addresses::read(blueprint, seen) {
            status.advertised_addresses =
                vec![AdvertisedAddress { name: "external".into(), url: addresses.external.url() }];
        }
        self.report.rest = Some(Rest { is_wanted: blueprint.asleep, is_reached: plan::is_stopped(&self.home, seen) });
        let troubles = plan::troubles(&self.home, seen);
        let workloads = (!troubles.is_empty()).then(|| troubles.join("; "));
        self.report.health = Health::Checked { api_server: silence.cloned(), workloads };
    }
}

pub(super) fn outcome_of(wait: &Wait) -> Outcome {
    let problem = Problem::new(wait.reason, &wait.message);
    if wait.is_error { Outcome::Failed(problem) } else { Outcome::Pending(problem) }
}

/// An operation goes on after a failed revocation, but its status must tell of that.
fn both(built: Result<(), Halt>, furnished: Result<(), Halt>) -> Result<(), Halt> {
    match (built, furnished) {
        (Err(Halt::With(Outcome::Working(stage))), Err(Halt::With(Outcome::Failed(problem)))) => {
            let subject = format!("{}. Meanwhile {}: {}", stage.subject, problem.reason, problem.message);
            Err(Halt::With(Outcome::Working(Stage { subject, ..stage })))
        }
        (built, furnished) => built.and(furnished),
    }
}

fn heed<T>(verdict: Verdict<T>) -> Result<T, Halt> {
    match verdict {
        Verdict::Go(pass) => Ok(pass),
        Verdict::Recorded => Err(Halt::Stale),
        Verdict::Wait(wait) => Err(Halt::Turned(wait)),
    }
}

fn failed(reason: &'static str, message: impl ToString) -> Halt {
    Halt::With(Outcome::Failed(Problem::new(reason, message)))
}

fn refused(reason: &'static str, error: RemoteError) -> Halt {
    if error.is_conflict() { Halt::Stale } else { failed(reason, error) }
}
