//! Creating, repairing, upgrading, hibernating and waking are one walk from the namespace to the scheduler.

use k8s_openapi::jiff::Timestamp;

use super::{
    Action, Check, Problem, Stage, Step, change,
    health::{has_started, is_rolled_out},
    missing,
    teardown::stop,
};
use crate::{
    api::Shoot,
    controllers::shoot::{
        blueprint::{Blueprint, Home, Version},
        credentials::{ROOTS, bundles, contents, is_fresh},
        manifests::{self, Addresses, Program, RECORD, Record},
        object::{Inventory, Kind, Manifest, is_deleting},
        pki::Roots,
    },
};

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
        let roots = self.roots()?;
        let claim = self.claim()?;
        change(Stage::new(15, "the Services"), missing(seed, manifests::services(blueprint, seed)))?;
        let addresses = Addresses::read(blueprint, seed).ok_or(Step::Wait(Stage::new(20, "an address")))?;

        let keys = roots.fingerprint();
        let version = recorded(&blueprint.home, seed, "version");
        let record = Record { keys: &keys, cluster: self.identity, version, etcd: &addresses.etcd };
        let objects = [record.manifest(&blueprint.home)].into_iter().chain(manifests::policies(blueprint, &addresses));
        let secrets = self.secrets(&roots, &addresses);
        change(Stage::new(25, "the certificates"), missing(seed, objects).chain(secrets).chain(claim))?;

        if self.identity.is_none() {
            self.head_start(Program::Etcd, &[Program::ApiServer], &addresses)?;
            self.head_start(Program::ApiServer, &[Program::ControllerManager, Program::Scheduler], &addresses)?;
        }
        self.run(30, &[Program::Etcd], &addresses)?;
        self.run(50, &[Program::ApiServer], &addresses)?;
        if !blueprint.asleep {
            let version = blueprint.version.to_string();
            let record = Record { cluster: Some(self.answered(&addresses)?), version: Some(&version), ..record };
            change(Stage::new(75, "the record"), missing(seed, [record.manifest(&blueprint.home)]))?;
        }
        // Neither may be newer than the API server.
        self.run(80, &[Program::ControllerManager, Program::Scheduler], &addresses)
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
    fn head_start(self, leader: Program, followers: &[Program], addresses: &Addresses) -> Check {
        let Self { blueprint, seed, .. } = self;
        if !has_started(leader, &blueprint.home, seed) || !seed.has(&self.workload(leader, addresses)) {
            return Ok(());
        }
        let absent = followers.iter().filter(|program| seed.get(&program.id(&blueprint.home)).is_none());
        let workloads = absent.map(|&program| Action::Put(self.workload(program, addresses)));
        change(Stage::new(30, "the programs to start"), workloads)
    }

    fn workload(self, program: Program, addresses: &Addresses) -> Manifest {
        let secret = self.seed.get(&self.blueprint.home.id(Kind::Secret, program.name()));
        manifests::workload(program, self.blueprint, addresses, &secret.map(contents).unwrap_or_default())
    }

    fn run(self, progress: i32, programs: &[Program], addresses: &Addresses) -> Check {
        let Self { blueprint, seed, .. } = self;
        let names: Vec<_> = programs.iter().map(|program| program.name()).collect();
        let stage = Stage::new(progress, names.join(" and "));
        let workloads = programs.iter().map(|&program| self.workload(program, addresses));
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
