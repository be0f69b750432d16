//! Plans a control plane. Creating, repairing, upgrading, hibernating and waking all run the same sequence of checks,
//! from the namespace to kube-scheduler. The first check that does not pass gives the next step.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::{
    Action, Check, Restore, Stage, Step,
    causes::{is_full, trouble},
    change,
    chores::BEFORE,
    configs,
    health::{has_no_reconciler, has_started, is_rolled_out, is_serving, quota_flag},
    missing, tasks,
    teardown::{stop, stop_serving},
};
use crate::controllers::shoot::{
    blueprint::Blueprint,
    credentials::{bundles, contents},
    manifests::{self, AGENTS, Addresses, PULL_SECRET, Program, Recipe, Record, SECRET_DIGEST, Slot},
    object::{Inventory, Kind, Manifest, SOURCE, annotation, is_deleting},
    pki::Roots,
    platform::Platform,
};

/// How long a renewal may be postponed. A certificate is due 73 days before it expires, and is renewed at the latest
/// when 30 are left.
const LONGEST_HOLD: Duration = Duration::from_secs(43 * 24 * 60 * 60);

/// The inputs to a plan, besides the objects on the Seed.
#[derive(Clone, Copy)]
pub(crate) struct Intent<'a> {
    pub(crate) blueprint: &'a Blueprint,
    /// The cluster's identity according to the Shoot's status.
    pub(crate) identity: Option<&'a str>,
    /// The identity that the API server gave just now, if it answered.
    pub(crate) answer: Option<&'a str>,
    /// A Seed that the Shoot serves as.
    pub(crate) serves_as: Option<&'a str>,
    pub(crate) holds_turn: bool,
    /// Whether programs may be restarted for changes that the owner did not ask for.
    pub(crate) may_update: bool,
    pub(crate) takes_backups: bool,
    /// The reason for which the newest backup was taken.
    pub(crate) last_backup: Option<&'a str>,
    pub(crate) restore: Option<&'a Restore>,
    /// The ID of the move, if the control plane must stop on this Seed because it is moving away.
    pub(crate) departure: Option<&'a str>,
    pub(crate) now: Timestamp,
}

#[derive(Clone, Copy)]
pub(super) struct Situation<'a> {
    pub(super) blueprint: &'a Blueprint,
    pub(super) seed: &'a Inventory,
    pub(super) record: &'a Record,
    /// The cluster's identity according to the record, or else to the status.
    pub(super) identity: Option<&'a str>,
    pub(super) now: Timestamp,
    pub(super) intent: &'a Intent<'a>,
}

impl<'a> std::ops::Deref for Situation<'a> {
    type Target = Intent<'a>;

    fn deref(&self) -> &Intent<'a> {
        self.intent
    }
}

pub(crate) fn plan(intent: &Intent, seed: &Inventory) -> Step {
    let Intent { blueprint, now, .. } = *intent;
    let record = &Record::read(&blueprint.home, seed);
    let identity = record.cluster.as_deref().or(intent.identity);
    Situation { blueprint, seed, record, identity, now, intent }.walk().err().unwrap_or(Step::Done)
}

pub(crate) fn last_backup_of(move_id: &str) -> String {
    format!("For the move {move_id}")
}

impl Situation<'_> {
    fn walk(self) -> Check {
        let Self { blueprint, seed, .. } = self;
        let home = &blueprint.home;
        self.namespace()?;
        if let Some(restore) = self.restore.filter(|restore| self.record.restore.as_ref() != Some(&restore.id)) {
            return self.restore(restore);
        }
        let last_backup = self.departure.map(last_backup_of);
        if last_backup.is_some() && last_backup.as_deref() == self.last_backup {
            return stop(home, seed);
        }
        self.claim_in_peril()?;
        // Hibernate before checking for other losses, since a manual restore needs a stopped control plane.
        if blueprint.asleep {
            stop_serving(home, seed)?;
            self.await_chore(50)?;
            stop(home, seed)?;
        }
        self.versions()?;
        let roots = self.roots()?;
        let claim = self.claim()?;
        let addresses = self.addresses()?;

        let in_force = configs::in_force(blueprint, seed);
        let mut record = Record {
            keys: Some(roots.fingerprint()),
            cluster: self.identity.map(String::from),
            platform: Some(Platform::of(blueprint)),
            // Forget the old digest, so that reverting a half-applied change also counts as a change.
            asked: self
                .record
                .asked
                .clone()
                .map(|asked| if asked == blueprint.asked() { asked } else { "changing".into() }),
            ..self.record.clone()
        };
        let save = |progress, record: &Record| {
            change(Stage::new(progress, "the record"), missing(seed, [record.manifest(home, &addresses)]))
        };
        let mut objects = vec![record.manifest(home, &addresses), manifests::probes(home)];
        objects.extend(manifests::policies(blueprint, &addresses).into_iter().chain(blueprint.pull_secret.clone()));
        let files = configs::keep(blueprint, seed).into_iter().chain(self.secrets(&roots, &addresses));
        change(Stage::new(25, "the certificates"), missing(seed, objects).chain(files).chain(claim))?;

        let recipe = Recipe {
            blueprint,
            addresses: &addresses,
            configs: &in_force,
            members: &self.record.members,
            quota: manifests::quota(blueprint, seed, &self.record.members),
            is_rotating: roots.rotation().is_some(),
            is_first_release: false,
        };
        if self.identity.is_none() {
            self.head_start(Program::ETCD, &[Program::ApiServer], recipe)?;
            self.head_start(Program::ApiServer, &[Program::ControllerManager, Program::Scheduler], recipe)?;
        }
        self.back_up_before_upgrade()?;
        if is_full(None, &Vec::from_iter(trouble(Program::ApiServer, home, seed).and_then(|it| it.cause))) {
            change(Stage::new(27, "the volumes to grow"), self.resize())?;
        }
        if self.etcd(recipe)? && !blueprint.asleep {
            record.etcd_version = Some(blueprint.release.etcd.clone());
            record.version.iter().try_for_each(|_| save(40, &record))?;
        }
        if let Some(reason) = last_backup {
            stop_serving(home, seed)?;
            return self.backup(45, reason);
        }
        self.revoke(&addresses, &record)?;
        // Do not wait for Konnectivity's server, which is not ready until a node has joined.
        let tunnel = self.outdated(Program::Konnectivity, recipe).filter(|_| blueprint.konnectivity);
        change(Stage::new(45, Program::Konnectivity.name()), tunnel.map(Action::Put))?;
        self.run(50, &[Program::ApiServer], recipe)?;
        self.outlast_first_release()?;
        if !blueprint.asleep {
            record.cluster = Some(self.answered(&addresses)?.into());
            (record.version, record.configs) = (Some(blueprint.version.to_string()), in_force.clone());
            save(75, &record)?;
        }
        // Neither may be newer than the API server.
        self.run(80, &[Program::ControllerManager, Program::Scheduler], recipe)?;
        if !blueprint.asleep {
            self.grow(recipe, &record)?;
            self.await_members()?;
        }
        let budgets = manifests::disruption_budgets(blueprint).filter(|_| record.members.has_grown);
        change(Stage::new(92, "the disruption budgets"), missing(seed, budgets))?;
        change(Stage::new(93, "unneeded objects to be deleted"), self.surplus())?;
        change(Stage::new(94, "the volumes to grow"), self.resize())?;
        save(95, &Record { asked: Some(blueprint.asked()), ..record })
    }

    /// Makes the Services, and waits for the Seed to give them addresses.
    pub(super) fn addresses(self) -> Check<Addresses> {
        let Self { blueprint, seed, record, .. } = self;
        change(Stage::new(15, "the Services"), missing(seed, manifests::services(blueprint, seed, &record.members)))?;
        let addresses = Addresses::read(blueprint, seed).ok_or(Step::Wait(Stage::new(20, "an address")))?;
        if blueprint.konnectivity && addresses.tunnel.is_none() {
            return Err(Step::Wait(Stage::new(20, "an address for Konnectivity")));
        }
        Ok(addresses)
    }

    /// Requires a backup before an upgrade begins, as soon as etcd serves. For a Shoot that is waking, that is after
    /// etcd has started. Data that was just restored already has a backup.
    fn back_up_before_upgrade(self) -> Check {
        let Self { blueprint, seed, record, .. } = self;
        let has_begun = |program: Program, tag: &str| {
            seed.get(&program.id(&blueprint.home)).is_some_and(|workload| {
                let image = workload["spec"]["template"]["spec"]["containers"][0]["image"].as_str().unwrap_or_default();
                workload["spec"]["replicas"] != 0 && image.ends_with(&format!(":{tag}"))
            })
        };
        let (kubernetes, etcd) = (blueprint.version.to_string(), &blueprint.release.etcd);
        let upgrade = if record.version.as_ref().is_some_and(|ran| *ran != kubernetes) {
            (!has_begun(Program::ApiServer, &format!("v{kubernetes}"))).then_some(kubernetes)
        } else {
            let is_new = record.etcd_version.as_ref().is_some_and(|ran| ran != etcd);
            (is_new && !Program::MEMBERS.into_iter().any(|it| has_begun(it, etcd))).then(|| format!("etcd {etcd}"))
        };
        let serves = Program::MEMBERS.into_iter().any(|member| is_serving(member, &blueprint.home, seed));
        let is_restored = record.must_revoke || seed.get(&Program::ApiServer.id(&blueprint.home)).is_none();
        match upgrade.filter(|_| self.takes_backups && serves && !is_restored && self.departure.is_none()) {
            Some(upgrade) => self.backup(26, format!("{BEFORE} upgrade to {upgrade}")),
            None => Ok(()),
        }
    }

    /// Waits for an API server Pod of Troupe 0.1.0 to stop. Such a Pod manages the endpoints of the Service
    /// `kubernetes` itself and empties them as it stops, and only a later reconcile puts them back.
    fn outlast_first_release(self) -> Check {
        let is_going = |pod: &&Value| Program::ApiServer.runs_in(pod) && super::health::is_stopping(pod, self.now);
        let is_clear = self.seed.all(Kind::Pod).filter(is_going).all(|pod| has_no_reconciler(&pod["spec"]));
        if is_clear { Ok(()) } else { Err(Step::Wait(Stage::new(60, "the old API server to stop"))) }
    }

    fn surplus(self) -> Vec<Action> {
        let Self { blueprint, seed, .. } = self;
        let home = &blueprint.home;
        let mut unwanted = Vec::new();
        if !blueprint.konnectivity {
            let kinds = [Kind::Deployment, Kind::Service, Kind::Secret, Kind::NetworkPolicy, Kind::PodDisruptionBudget];
            unwanted.extend(kinds.map(|kind| home.id(kind, Program::Konnectivity.name())));
            unwanted.push(home.id(Kind::Service, AGENTS));
        }
        if blueprint.tolerance.is_none() {
            unwanted.extend(Program::MEMBERS[1..].iter().map(|member| home.id(Kind::Service, member.name())));
        }
        unwanted.extend((!blueprint.uses_pull_secret).then(|| home.id(Kind::Secret, PULL_SECRET)));
        let is_ours = |live: &Value| annotation(live, SOURCE).is_some() && !is_deleting(live);
        unwanted.retain(|id| seed.get(id).is_some_and(is_ours));
        if !blueprint.asleep {
            unwanted.extend(self.old_claims());
        }
        // Scale the preflight to zero: Troupe 0.1.0's RBAC roles do not allow deleting a Deployment.
        let trial =
            Some(Program::Preflight.id(home)).filter(|id| seed.get(id).is_some_and(|it| it["spec"]["replicas"] != 0));
        let unwanted = unwanted.into_iter().map(Action::Delete).chain(trial.map(Action::Stop));
        tasks::clear(Slot::Step, home, seed)
            .into_iter()
            .chain(unwanted)
            .chain(configs::surplus(blueprint, seed))
            .collect()
    }

    /// The time against which renewals are checked. Renewal restarts programs, so it is postponed like any update, but
    /// by at most [`LONGEST_HOLD`].
    pub(super) fn renewal_clock(self) -> Timestamp {
        if self.may_update || self.blueprint.asleep { self.now } else { self.now - LONGEST_HOLD }
    }

    fn secrets(self, roots: &Roots, addresses: &Addresses) -> impl Iterator<Item = Action> {
        let due = bundles(self.blueprint, addresses).into_iter().filter(move |bundle| {
            let live = self.seed.get(&bundle.id);
            !live.is_some_and(|live| bundle.is_current(live, &self.blueprint.home, roots, self.renewal_clock()))
        });
        due.map(Action::Issue)
    }

    /// Starts `followers` once `leader` has a running process, without waiting for it to be ready. A new cluster has no
    /// data to protect and no older release to replace, so this is safe. Starting them sooner is not: an image or a
    /// volume can take longer than they keep retrying.
    fn head_start(self, leader: Program, followers: &[Program], recipe: Recipe) -> Check {
        let Self { blueprint, seed, .. } = self;
        if !has_started(leader, &blueprint.home, seed) || !seed.has(&self.workload(leader, recipe)) {
            return Ok(());
        }
        let absent = followers.iter().filter(|program| seed.get(&program.id(&blueprint.home)).is_none());
        let workloads = absent.map(|&program| Action::Put(self.workload(program, recipe)));
        change(Stage::new(30, "the programs to start"), workloads)
    }

    /// The desired workload. One that Troupe 0.1.0 made is kept as it is until its settings change or it fails.
    pub(super) fn workload(self, program: Program, recipe: Recipe) -> Manifest {
        let Self { blueprint, seed, .. } = self;
        let secret = seed.get(&blueprint.home.id(Kind::Secret, program.binary())).map(contents).unwrap_or_default();
        let first = manifests::workload(program, Recipe { is_first_release: true, ..recipe }, &secret);
        let is_enlarged = program == Program::ETCD && blueprint.grows_volumes;
        let stays =
            !is_enlarged && seed.has(&first) && (blueprint.asleep || is_serving(program, &blueprint.home, seed));
        if stays { first } else { manifests::workload(program, recipe, &secret) }
    }

    /// The workload to write. `None` if it is up to date, or differs only by changes that must wait for the Shoot's
    /// update.
    pub(super) fn outdated(self, program: Program, recipe: Recipe) -> Option<Manifest> {
        let Self { blueprint, seed, record, .. } = self;
        let wanted = self.workload(program, recipe);
        let is_unasked = |live: &Value| {
            let secret = |workload: &Value| annotation(&workload["spec"]["template"], SECRET_DIGEST).map(String::from);
            // An unchanged source digest means that someone edited it on the Seed, which is reverted at once.
            annotation(live, SOURCE) != annotation(&wanted.body, SOURCE)
                && secret(live) == secret(&wanted.body)
                && (!blueprint.grows_volumes || quota_flag(live) == quota_flag(&wanted.body))
                && live["spec"]["replicas"] == wanted.body["spec"]["replicas"]
                && record.asked.as_ref().is_none_or(|asked| *asked == blueprint.asked())
        };
        let is_held = !self.may_update
            && is_serving(program, &blueprint.home, seed)
            && seed.get(&wanted.id).is_some_and(is_unasked);
        (!is_held && !seed.has(&wanted)).then_some(wanted)
    }

    fn run(self, progress: i32, programs: &[Program], recipe: Recipe) -> Check {
        let Self { blueprint, seed, .. } = self;
        let names: Vec<_> = programs.iter().map(|program| program.name()).collect();
        let stage = Stage::new(progress, names.join(" and "));
        change(stage.clone(), programs.iter().filter_map(|&program| self.outdated(program, recipe)).map(Action::Put))?;
        let runs = |program: &Program| seed.get(&program.id(&blueprint.home)).is_some_and(is_rolled_out);
        if blueprint.asleep || programs.iter().all(runs) { Ok(()) } else { Err(Step::Wait(stage)) }
    }
}
