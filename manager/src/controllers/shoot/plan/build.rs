//! Creating, repairing, upgrading, hibernating and waking are one walk from the namespace to the scheduler.

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::{
    Action, Check, Problem, Stage, Step, change, configs,
    health::{has_no_reconciler, has_started, is_rolled_out, is_serving},
    missing,
    teardown::stop,
};
use crate::{
    api::Shoot,
    controllers::shoot::{
        blueprint::{Blueprint, Home, Version},
        credentials::{ROOTS, bundles, contents, is_fresh},
        manifests::{self, AGENTS, Addresses, PULL_SECRET, Program, RECORD, Recipe, Record},
        object::{Inventory, Kind, Manifest, SOURCE, annotation, is_deleting},
        pki::Roots,
    },
};

/// Its record does not say so.
const FIRST_RELEASES_ETCD: &str = "3.5.21-0";

#[derive(Clone, Copy)]
pub(crate) struct Situation<'a> {
    pub(crate) blueprint: &'a Blueprint,
    pub(crate) seed: &'a Inventory,
    /// The cluster's identity according to the Shoot's status.
    pub(crate) identity: Option<&'a str>,
    /// The identity that the API server gave just now, if it answered.
    pub(crate) answer: Option<&'a str>,
    /// A Seed that the Shoot serves as.
    pub(crate) serves_as: Option<&'a str>,
    pub(crate) now: Timestamp,
}

pub(crate) fn plan(situation: Situation) -> Step {
    let identity = recorded(&situation.blueprint.home, situation.seed, "cluster").or(situation.identity);
    Situation { identity, ..situation }.walk().err().unwrap_or(Step::Done)
}

/// An entry of the record on the Seed.
pub(crate) fn recorded<'a>(home: &Home, seed: &'a Inventory, key: &str) -> Option<&'a str> {
    seed.get(&home.id(Kind::ConfigMap, RECORD))?["data"][key].as_str().filter(|value| !value.is_empty())
}

impl Situation<'_> {
    fn walk(self) -> Check {
        let Self { blueprint, seed, .. } = self;
        self.namespace()?;
        self.claim_in_peril()?;
        // Before any other loss is looked for, since a restore needs a stopped control plane.
        if blueprint.asleep {
            stop(&blueprint.home, seed)?;
        }
        self.version()?;
        self.etcd_version()?;
        let roots = self.roots()?;
        let claim = self.claim()?;
        change(Stage::new(15, "the Services"), missing(seed, manifests::services(blueprint, seed)))?;
        let addresses = Addresses::read(blueprint, seed).ok_or(Step::Wait(Stage::new(20, "an address")))?;
        if blueprint.konnectivity && addresses.tunnel.is_none() {
            return Err(Step::Wait(Stage::new(20, "an address for Konnectivity")));
        }

        let keys = roots.fingerprint();
        let version = recorded(&blueprint.home, seed, "version");
        let (last_good, in_force) = (configs::last_good(blueprint, seed), configs::in_force(blueprint, seed));
        let record = Record {
            etcd_version: self.etcd_that_ran(),
            keys: &keys,
            cluster: self.identity,
            version,
            etcd: &addresses.etcd,
            configs: &last_good,
        };
        let mut objects = vec![record.manifest(&blueprint.home), manifests::probes(&blueprint.home)];
        objects.extend(manifests::policies(blueprint, &addresses).into_iter().chain(blueprint.pull_secret.clone()));
        let files = configs::keep(blueprint, seed).into_iter().chain(self.secrets(&roots, &addresses));
        change(Stage::new(25, "the certificates"), missing(seed, objects).chain(files).chain(claim))?;

        let recipe = Recipe { blueprint, addresses: &addresses, configs: &in_force, is_first_release: false };
        if self.identity.is_none() {
            self.head_start(Program::Etcd, &[Program::ApiServer], recipe)?;
            self.head_start(Program::ApiServer, &[Program::ControllerManager, Program::Scheduler], recipe)?;
        }
        self.run(30, &[Program::Etcd], recipe)?;
        let record = Record { etcd_version: Some(&blueprint.release.etcd), ..record };
        if !blueprint.asleep && version.is_some() {
            change(Stage::new(40, "the record"), missing(seed, [record.manifest(&blueprint.home)]))?;
        }
        // Nothing waits for it, since it is not ready before a node has joined.
        let tunnel = blueprint.konnectivity.then(|| self.workload(Program::Konnectivity, recipe));
        change(Stage::new(45, Program::Konnectivity.name()), missing(seed, tunnel))?;
        self.run(50, &[Program::ApiServer], recipe)?;
        self.outlast_first_release()?;
        if !blueprint.asleep {
            let (cluster, version) = (Some(self.answered(&addresses)?), blueprint.version.to_string());
            let record = Record { cluster, version: Some(&version), configs: &in_force, ..record };
            change(Stage::new(75, "the record"), missing(seed, [record.manifest(&blueprint.home)]))?;
        }
        // Neither may be newer than the API server.
        self.run(80, &[Program::ControllerManager, Program::Scheduler], recipe)?;
        change(Stage::new(95, "what is no longer asked for to go"), self.surplus())
    }

    fn namespace(self) -> Check {
        let home = &self.blueprint.home;
        let name = &home.namespace;
        let is_abandoned = self.identity.is_some() && self.identity == self.blueprint.abandon.as_deref();
        match self.seed.get(&home.namespace_id()) {
            Some(namespace) if !home.may_use(namespace) => {
                let message = format!(
                    "The namespace {name} on the Seed is not this Shoot's. To hand it over, the Seed's administrator \
                     annotates it with {}={}",
                    Shoot::ADOPT,
                    home.uid
                );
                return Err(Step::Blocked(Problem::new("NamespaceTaken", message)));
            }
            Some(namespace) if is_deleting(namespace) && (is_abandoned || self.identity.is_none()) => {
                return Err(Step::Wait(Stage::new(2, "the old namespace to go")));
            }
            Some(_) if is_abandoned => return Err(self.abandon()),
            None if is_abandoned => return Err(self.unless_hosting(Step::Forget)),
            namespace if namespace.is_none_or(is_deleting) && self.identity.is_some() => {
                return Err(self.lost("NamespaceLost", &format!("The namespace {name} on the Seed was deleted")));
            }
            _ => {}
        }
        change(Stage::new(5, "the namespace"), missing(self.seed, [manifests::namespace(home)]))
    }

    /// The schema sees to this, except for a Shoot that adopts another's data.
    fn version(self) -> Check {
        let wanted = self.blueprint.version;
        match recorded(&self.blueprint.home, self.seed, "version").and_then(Version::parse) {
            Some(stored) if wanted < stored || wanted.minor > stored.minor + 1 => Err(Step::Blocked(Problem::new(
                "VersionSkew",
                format!("The data was written by Kubernetes {stored}, which cannot be followed by {wanted}"),
            ))),
            _ => Ok(()),
        }
    }

    /// The offered versions are configuration, and etcd damages its data if it skips a minor version or goes back.
    fn etcd_version(self) -> Check {
        let minor = |tag: &str| tag.split('.').nth(1)?.parse::<u32>().ok();
        let wanted = &self.blueprint.release.etcd;
        match self.etcd_that_ran().and_then(|tag| Some((tag, minor(tag)?, minor(wanted)?))) {
            Some((tag, old, new)) if new < old || new > old + 1 => Err(Step::Blocked(Problem::new(
                "VersionSkew",
                format!("The data was written by etcd {tag}, which cannot be followed by {wanted}"),
            ))),
            _ => Ok(()),
        }
    }

    fn etcd_that_ran(&self) -> Option<&str> {
        let entry = |key| recorded(&self.blueprint.home, self.seed, key);
        entry("etcd-version").or(entry("version").and(Some(FIRST_RELEASES_ETCD)))
    }

    /// One that keeps the endpoints itself empties them as it stops, and only a reconcile puts them back.
    fn outlast_first_release(self) -> Check {
        let is_going = |pod: &&Value| {
            let deadline = pod["metadata"]["deletionTimestamp"].as_str().and_then(|time| time.parse().ok());
            Program::ApiServer.runs_in(pod) && deadline > Some(self.now)
        };
        let is_clear = self.seed.all(Kind::Pod).filter(is_going).all(|pod| has_no_reconciler(&pod["spec"]));
        if is_clear { Ok(()) } else { Err(Step::Wait(Stage::new(60, "the old API server to stop"))) }
    }

    fn surplus(self) -> Vec<Action> {
        let Self { blueprint, seed, .. } = self;
        let mut unwanted = Vec::new();
        if !blueprint.konnectivity {
            let kinds = [Kind::Deployment, Kind::Service, Kind::Secret, Kind::NetworkPolicy];
            unwanted.extend(kinds.map(|kind| blueprint.home.id(kind, Program::Konnectivity.name())));
            unwanted.push(blueprint.home.id(Kind::Service, AGENTS));
        }
        unwanted.extend((!blueprint.uses_pull_secret).then(|| blueprint.home.id(Kind::Secret, PULL_SECRET)));
        let is_ours = |live: &Value| annotation(live, SOURCE).is_some() && !is_deleting(live);
        let there = unwanted.into_iter().filter(|id| seed.get(id).is_some_and(is_ours));
        there.map(Action::Delete).chain(configs::surplus(blueprint, seed)).collect()
    }

    fn roots(self) -> Check<Roots> {
        let home = &self.blueprint.home;
        let (id, stage) = (home.id(Kind::Secret, ROOTS), Stage::new(10, "the root keys"));
        let fingerprint = recorded(home, self.seed, "keys");
        let lost = |how: &str| self.lost("KeysLost", &format!("The {id} on the Seed {how}"));
        let Some(secret) = self.seed.get(&id) else {
            let has_volume = self.seed.get(&manifests::claim(self.blueprint).id).is_some();
            let were_used = self.identity.is_some() || fingerprint.is_some() || has_volume;
            return Err(if were_used {
                lost("is missing, with the authorities and the encryption key")
            } else {
                Step::Change(stage, vec![Action::GenerateRoots])
            });
        };
        let roots = Roots::read(secret).map_err(|error| lost(&format!("is damaged: {error}")))?;
        if fingerprint.is_some_and(|known| known != roots.fingerprint()) {
            return Err(lost("holds other keys than this cluster's"));
        }
        change(stage, (!is_fresh(secret, self.now)).then_some(Action::RenewRoots))?;
        Ok(roots)
    }

    /// A claim that was deleted lasts as long as a Pod on a node has it, so that Pod must stay.
    fn claim_in_peril(self) -> Check {
        let id = manifests::claim(self.blueprint).id;
        let is_held =
            self.seed.all(Kind::Pod).any(|pod| Program::Etcd.runs_in(pod) && pod["spec"]["nodeName"].is_string());
        if !(is_held && self.identity.is_some() && self.seed.get(&id).is_some_and(is_deleting)) {
            return Ok(());
        }
        let message = format!(
            "The {id} on the Seed is being deleted, and etcd's data goes with it once etcd's Pod does. Take a \
             snapshot, and then delete that Pod"
        );
        Err(Step::Blocked(Problem::new("VolumeInPeril", message)))
    }

    /// The action that makes the claim, if it is yet to be made.
    fn claim(self) -> Check<Option<Action>> {
        let claim = manifests::claim(self.blueprint);
        let live = self.seed.get(&claim.id);
        let is_lost = live.is_none_or(|live| is_deleting(live) || live["status"]["phase"] == "Lost");
        if is_lost && self.identity.is_some() {
            return Err(self.lost("VolumeLost", &format!("The {} on the Seed is lost, with etcd's data", claim.id)));
        }
        Ok(live.is_none().then_some(Action::Put(claim)))
    }

    fn secrets(self, roots: &Roots, addresses: &Addresses) -> impl Iterator<Item = Action> {
        let due = bundles(self.blueprint, addresses).into_iter().filter(move |bundle| {
            let live = self.seed.get(&bundle.id);
            !live.is_some_and(|live| bundle.is_current(live, &self.blueprint.home, roots, self.now))
        });
        due.map(Action::Issue)
    }

    /// A new cluster has no data to protect and no older release to outlast, so its programs start side by side.
    /// Each still waits for the process before it: an image or a volume can take longer than they keep trying.
    fn head_start(self, leader: Program, followers: &[Program], recipe: Recipe) -> Check {
        let Self { blueprint, seed, .. } = self;
        if !has_started(leader, &blueprint.home, seed) || !seed.has(&self.workload(leader, recipe)) {
            return Ok(());
        }
        let absent = followers.iter().filter(|program| seed.get(&program.id(&blueprint.home)).is_none());
        let workloads = absent.map(|&program| Action::Put(self.workload(program, recipe)));
        change(Stage::new(30, "the programs to start"), workloads)
    }

    /// An upgrade of Troupe restarts nothing: a workload of the first release stays until it changes or fails.
    fn workload(self, program: Program, recipe: Recipe) -> Manifest {
        let Self { blueprint, seed, .. } = self;
        let secret = seed.get(&blueprint.home.id(Kind::Secret, program.name())).map(contents).unwrap_or_default();
        let first = manifests::workload(program, Recipe { is_first_release: true, ..recipe }, &secret);
        let stays = seed.has(&first) && (blueprint.asleep || is_serving(program, &blueprint.home, seed));
        if stays { first } else { manifests::workload(program, recipe, &secret) }
    }

    fn run(self, progress: i32, programs: &[Program], recipe: Recipe) -> Check {
        let Self { blueprint, seed, .. } = self;
        let names: Vec<_> = programs.iter().map(|program| program.name()).collect();
        let stage = Stage::new(progress, names.join(" and "));
        let workloads = programs.iter().map(|&program| self.workload(program, recipe));
        change(stage.clone(), missing(seed, workloads))?;
        let runs = |program: &Program| seed.get(&program.id(&blueprint.home)).is_some_and(is_rolled_out);
        if blueprint.asleep || programs.iter().all(runs) { Ok(()) } else { Err(Step::Wait(stage)) }
    }

    fn answered(&self, addresses: &Addresses) -> Check<&str> {
        let url = addresses.external.url();
        match (self.answer, self.identity) {
            (None, _) => Err(Step::Wait(Stage::new(70, format!("an answer from {url}")))),
            (Some(answer), Some(identity)) if answer != identity => {
                Err(self.lost("DataLost", &format!("etcd holds the cluster {answer} in place of {identity}")))
            }
            (Some(answer), _) => Ok(answer),
        }
    }

    /// The annotation names what is given up, so one that is left in place can do no more harm.
    fn lost(self, reason: &'static str, what: &str) -> Step {
        let name = self.identity.unwrap_or(&self.blueprint.home.uid);
        if self.blueprint.abandon.as_deref() == Some(name) {
            return self.abandon();
        }
        let advice =
            format!("Restore it, or annotate the Shoot with {}={name} for an empty cluster", Shoot::START_AFRESH);
        Step::Blocked(Problem::new(reason, format!("{what}. {advice}")))
    }

    fn abandon(self) -> Step {
        let delete = Action::Delete(self.blueprint.home.namespace_id());
        self.unless_hosting(Step::Change(Stage::new(1, "the old namespace to go"), vec![delete]))
    }

    /// Starting afresh would take the Shoots on this one with it.
    fn unless_hosting(self, step: Step) -> Step {
        self.serves_as.map_or(step, |seed| {
            let message = format!(
                "The Shoot serves as the Seed {seed}, so it cannot start afresh. Delete that Seed, or remove the \
                 annotation {}",
                Shoot::START_AFRESH
            );
            Step::Blocked(Problem::new("ServesAsSeed", message))
        })
    }
}
