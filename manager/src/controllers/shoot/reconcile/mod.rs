//! One reconcile of one Shoot: read, plan and act until there is something to wait for.

mod checks;
mod findings;
mod resources;

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use tracing::{Instrument, info_span};
use troupe_actors::{Context, Error, Key, Metadata};

use super::{
    Shoots, WRITE_FAILED,
    apply::{Cluster, ClusterError},
    blueprint::{Blueprint, Home},
    manifests::{Addresses, Program, resources::objection},
    object::{Inventory, Kind},
    pki::files_of,
    plan::{self, Action, Problem, Situation, Stage, Step},
    report::{Health, Outcome, Report, Rest},
    scheduling::{Permit, Verdict, Wait},
    watch,
};
use crate::{
    api::{AdvertisedAddress, ExtendedSeed, ExtendedShoot, Seed, Shoot},
    seeds,
};

/// More steps than any plan has. Only something that undoes our writes can use them up.
const MOST_STEPS: usize = 20;
/// The reason of a wait that no operation explains.
const UNHEALTHY: &str = "Unhealthy";

/// Why a reconcile ends early.
pub(super) enum Halt {
    With(Outcome),
    /// The scheduler has it wait.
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

pub(super) struct Reconciliation<'a> {
    controller: &'a Shoots,
    pub(super) shoot: &'a Arc<ExtendedShoot>,
    pub(super) cx: &'a Context,
    pub(super) report: Report<'a>,
    /// When a hibernation schedule speaks next.
    pub(super) alarm: Option<Timestamp>,
    /// Until when the Shoot needs no check if it is hibernated. `None` if a change to it could go unseen.
    pub(super) rests_until: Option<Timestamp>,
    home: Home,
    /// The first thing in the specs that cannot be had.
    objection: Option<Problem>,
    /// Kept until the status is written, so that the gate knows of work in flight.
    permit: Option<Permit<'a>>,
    may_write: bool,
    is_watched: bool,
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
        }
    }

    pub(super) async fn converge(&mut self) -> Result<Outcome, Halt> {
        let seed = self.admit().await?;
        let serves_as = self.controller.scheduler.serves_as(self.shoot);
        let findings = self.find(&seed, serves_as.as_deref()).await?;
        let (asleep, domain) = (findings.asleep, findings.domain.clone());
        let blueprint = Blueprint::new(self.shoot, &seed, &self.controller.versions, findings);
        let blueprint = blueprint.map_err(|why| failed("InvalidSpec", why))?;
        objection(&blueprint).into_iter().for_each(|why| self.object("InvalidResources", why));
        let (on_seed, mut seen) = self.observe(&seed).await?;
        self.report.status.technical_id = Some(self.home.namespace.clone());
        let answer = self.probe(&seen).instrument(info_span!("probe")).await;

        let (known, now) = (self.report.status.cluster_identity.clone(), self.report.now);
        let identity = answer.as_ref().ok().map(|answer| answer.identity.as_str());
        let (known, serves_as) = (known.as_deref(), serves_as.as_deref());
        let next = |seed: &Inventory| {
            plan::plan(Situation { blueprint: &blueprint, seed, identity: known, answer: identity, serves_as, now })
        };
        let (rewrites, key) = (&self.controller.rewrites, Key::of(&**self.shoot));
        seen.rewrites = rewrites.borrow_mut().remove(&key).unwrap_or_default();
        let built = self.follow(next, &on_seed, &mut seen).await;
        let causes = self.note(&blueprint, &seen, answer.as_ref().err());

        // A revocation must not wait for the gate, for an operation, or for a controller manager that is down.
        let is_same_cluster = identity.is_some() && identity == self.report.status.cluster_identity.as_deref();
        let is_midway = built.is_err() && self.report.holds_turn();
        let mut ensured = Ok(());
        if let Some(Answer { server, .. }) = answer.as_ref().ok().filter(|_| is_same_cluster && !asleep) {
            let span = info_span!("ensure_resources");
            ensured = self.ensure_resources(&blueprint, &mut seen, server, is_midway).instrument(span).await;
            self.report.obstacle = self.check_leaders(&seen, server).instrument(info_span!("check_leaders")).await;
        }
        rewrites.borrow_mut().insert(key, seen.rewrites.clone());
        verdict(built, &causes, self.report.obstacle.clone(), ensured)?;
        self.report.domain = domain;
        if self.report.status.turn.is_none() {
            // Deletion takes a Shoot that never had a turn for one that has nothing on its Seed.
            self.take_turn().await?;
        }
        if asleep {
            self.cx.close_cluster(&cluster_name(&Key::of(&**self.shoot)));
            self.rests_until = watch::next_renewal(&self.home, &seen).filter(|_| self.is_watched);
        }
        let objection = self.objection.take().or_else(|| plan::config_problem(&blueprint, &seen));
        Ok(objection.map_or(if asleep { Outcome::Asleep } else { Outcome::Running }, Outcome::Failed))
    }

    pub(super) async fn tear_down(&mut self) -> Result<(), Halt> {
        if self.report.status.turn.is_none() {
            return Ok(());
        }
        let seed = self.admit().await?;
        let (on_seed, mut seen) = self.observe(&seed).await?;
        let home = self.home.clone();
        let gone = self.follow(|seen| plan::teardown(&home, seen), &on_seed, &mut seen).await;
        let api_server = Some("the Shoot is being deleted".to_owned());
        self.report.health = Health::Checked { workloads: api_server.clone(), api_server };
        gone
    }

    /// Asks the Seed once to delete the namespace, and waits for nothing.
    pub(super) async fn walk_away(&self) {
        let delete = async {
            let seed = self.controller.seeds.get(&Key::new(None, self.shoot.placed_on()?))?.ok()?;
            let on_seed = self.connect(&seed).await.ok()?;
            let id = self.home.namespace_id();
            let mut seen = on_seed.read([id.clone()]).await.ok()?;
            let ours = seen.get(&id).is_some_and(|namespace| self.home.owns(namespace));
            on_seed.apply(Vec::from_iter(ours.then_some(Action::Delete(id))), &self.home, &mut seen).await.ok()
        };
        if self.report.status.turn.is_some() && delete.await.is_none() {
            tracing::warn!(
                technical_id = self.home.namespace,
                "deletion was forced, and may leave a namespace on the seed"
            );
        }
    }

    async fn admit(&mut self) -> Result<Arc<ExtendedSeed>, Halt> {
        let verdict = self.controller.scheduler.admit(self.shoot, self.cx).await?;
        if matches!(&verdict, Verdict::Wait(wait) if wait.reason == Wait::SEED_NOT_READY) {
            self.report.health = Health::Unknown;
        }
        Ok(self.permit.insert(heed(verdict)?).seed.clone())
    }

    async fn connect(&self, seed: &ExtendedSeed) -> Result<Cluster<'a>, seeds::Error> {
        let Shoots { connector, client, .. } = self.controller;
        Ok(Cluster { client, cx: connector.connect(seed, self.cx).await? })
    }

    /// Watches the control plane, and then reads it as it is now.
    async fn observe(&mut self, seed: &ExtendedSeed) -> Result<(Cluster<'a>, Inventory), Halt> {
        let permit = self.permit.as_ref().ok_or(Halt::Stale)?;
        let observe = async {
            let on_seed = permit.keeping_place(self.connect(seed)).await?;
            let watched = watch::control_plane(&on_seed, &self.home).await;
            if let Some(conditions) = watch::seed_conditions(seed, &watched) {
                // If this fails or another Shoot comes first, the next reconcile sees to it.
                _ = self.controller.seed_status.patch(self.cx, &seed.metadata, json!({"conditions": conditions})).await;
            }
            let mut seen = on_seed.read_home(&self.home).await?;
            if plan::lacks_etcd_pod(&self.home, &seen) {
                // The roles of the first release may not list Events.
                _ = on_seed.read_refusals(&self.home, &mut seen).await;
            }
            // A changed kubeconfig is used before it is probed, and any other cluster lacks our namespace too.
            if !seen.get(&self.home.namespace_id()).is_some_and(|namespace| self.home.owns(namespace))
                && let Some(probed) = seed.status.as_ref().and_then(|status| status.cluster_identity.as_ref())
                && on_seed.identity().await? != *probed
            {
                return Err(Error::retry("its kubeconfig leads to another cluster than the one that was probed"));
            }
            Ok((on_seed, seen, watched.is_ok()))
        };
        let (on_seed, seen, is_watched) = observe.instrument(info_span!("observe")).await.map_err(|error: Error| {
            // The cause may name the Seed's Secret or address, which are none of the tenant's business.
            tracing::warn!(%error, "cannot read from the seed");
            self.report.health = Health::Unknown;
            failed("SeedUnreachable", "The Seed cannot be read. Its status and the manager's log say why")
        })?;
        self.is_watched = is_watched;
        Ok((on_seed, seen))
    }

    /// Calls the API server at the address that users are given.
    async fn probe(&self, seen: &Inventory) -> Result<Answer<'a>, String> {
        let access = seen.get(&self.home.id(Kind::Secret, Shoot::ACCESS_SECRET));
        let access = access
            .filter(|_| plan::is_serving(Program::ApiServer, &self.home, seen))
            .ok_or("no API server is ready")?;
        let kubeconfig = files_of(access).remove(Seed::KUBECONFIG_KEY).unwrap_or_default();
        let name = cluster_name(&Key::of(&**self.shoot));
        let cx = self.cx.cluster_from_kubeconfig(&name, kubeconfig.as_bytes()).await;
        let cx = cx.map_err(|error| format!("Troupe's kubeconfig {}", error.problem()))?;
        let server = Cluster { client: &self.controller.client, cx };
        let identity = server.identity().await.map_err(|error| error.to_string())?;
        Ok(Answer { server, identity })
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
        let live = self.controller.shoots.live::<Metadata<ExtendedShoot>>(self.cx, &Key::of(&**self.shoot)).await;
        let version = live.map_err(Error::from)?.and_then(|live| live.metadata.resource_version);
        self.may_write = version == self.shoot.metadata.resource_version;
        if self.may_write { Ok(()) } else { Err(Halt::Stale) }
    }

    async fn keep_turn(&self) -> Result<(), Halt> {
        heed(self.permit.as_ref().ok_or(Halt::Stale)?.take_turn(self.cx).await?)
    }

    /// Puts in the status what the Seed shows, and returns the troubles whose cause is known.
    fn note(&mut self, blueprint: &Blueprint, seen: &Inventory, silence: Option<&String>) -> Vec<String> {
        let status = &mut self.report.status;
        if let Some(identity) = plan::recorded(&self.home, seen, "cluster") {
            status.cluster_identity = Some(identity.into());
        }
        if let Some(version) = plan::recorded(&self.home, seen, "version") {
            status.kubernetes_version = Some(version.into());
        }
        self.report.is_upgrade =
            status.kubernetes_version.as_ref().is_some_and(|ran| *ran != blueprint.version.to_string());
        if let Some(Addresses { advertised, external, .. }) = Addresses::read(blueprint, seen) {
            let addresses = [("external", &advertised), ("direct", &external)].into_iter();
            let addresses = addresses.take(if advertised == external { 1 } else { 2 });
            status.advertised_addresses =
                addresses.map(|(name, at)| AdvertisedAddress { name: name.into(), url: at.url() }).collect();
        }
        self.report.rest = Some(Rest { is_wanted: blueprint.asleep, is_reached: plan::is_stopped(&self.home, seen) });
        let troubles: Vec<_> = Program::CORE.into_iter().filter_map(|it| plan::trouble(it, &self.home, seen)).collect();
        let workloads =
            (!troubles.is_empty()).then(|| Vec::from_iter(troubles.iter().map(ToString::to_string)).join("; "));
        self.report.health = Health::Checked { api_server: silence.cloned(), workloads };
        troubles
            .iter()
            .filter(|trouble| trouble.cause.is_some() && !blueprint.asleep)
            .map(ToString::to_string)
            .collect()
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

/// Tells what matters most. An operation goes on whatever fails within the Shoot, but its status must say so.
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
