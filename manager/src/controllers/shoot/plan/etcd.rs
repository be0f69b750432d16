//! Restarts, adds and replaces etcd's members, one at a time and never at the cost of the quorum.

use serde_json::Value;

use super::{
    Action, Check, Problem, Stage, Step,
    build::Situation,
    causes::has_lost_data,
    change,
    health::{is_rolled_out, is_serving},
    missing,
    teardown::stop_programs,
};
use crate::{
    agent::Task,
    controllers::shoot::{
        manifests::{self, Program, Recipe, Record, resources::bytes},
        members::{Member, Role},
        object::{Id, Kind, MANAGED_BY, Manifest, covers, digest, is_deleting},
    },
};

const WAY_OUT: &str = "If they cannot come back, delete any Node that is gone, and run `troupe shoot restore`. To \
                       save a surviving member's data, first annotate the Shoot with troupe.dev/operation=backup";

impl Situation<'_> {
    /// Blocks if the claims with etcd's data are being deleted. A deleted claim lasts only while a scheduled Pod uses
    /// it, so that Pod must not be restarted unless a majority of members have intact volumes.
    pub(super) fn claim_in_peril(self) -> Check {
        let is_in_peril = |member: &Member| {
            let is_held = |pod: &Value| Program::Etcd(*member).runs_in(pod) && pod["spec"]["nodeName"].is_string();
            self.seed.get(&self.claim_of(*member)).is_some_and(is_deleting) && self.seed.all(Kind::Pod).any(is_held)
        };
        let in_peril = self.record.members.voters().into_iter().find(is_in_peril);
        let Some(member) = in_peril.filter(|_| self.identity.is_some() && !self.has_majority(|it| !self.is_lost(it)))
        else {
            return Ok(());
        };
        let message = format!(
            "The {} on the Seed is being deleted, and etcd's data will be lost when etcd's Pod is deleted. Take a \
             backup or a snapshot, and then restore it",
            self.claim_of(member)
        );
        Err(Step::Blocked(Problem::new("VolumeInPeril", message)))
    }

    /// The action that creates the first claim, if it does not exist yet. Blocks if a majority of volumes are lost.
    pub(super) fn claim(self) -> Check<Option<Action>> {
        let (members, id) = (&self.record.members, self.claim_of(Member::A));
        if self.identity.is_none() {
            let claim = manifests::claim(self.blueprint, self.seed, members, &id.name);
            return Ok(self.seed.get(&id).is_none().then_some(Action::Put(claim)));
        }
        match members.voters() {
            _ if self.has_majority(|member| !self.is_lost(member)) => Ok(None),
            voters if voters.len() == 1 => {
                Err(self.lost("VolumeLost", &format!("The {id} on the Seed is lost, with etcd's data")))
            }
            voters => Err(quorum_lost(voters.into_iter().filter(|&it| self.is_lost(it)), "lost their volumes")),
        }
    }

    /// Updates the voting members, and returns whether all are running. One may be down while the others have a quorum.
    pub(super) fn etcd(self, recipe: Recipe) -> Check<bool> {
        let Self { blueprint, seed, record, .. } = self;
        let (voters, stage) = (record.members.voters(), Stage::new(30, "etcd"));
        let intact = Vec::from_iter(voters.iter().copied().filter(|&member| !self.is_lost(member)));
        // Start a stopped learner too. etcd may have promoted it before the record said so, and then needs it for
        // quorum.
        let is_stopped_learner = |member: &Member| {
            let workload = seed.get(&Program::Etcd(*member).id(&blueprint.home));
            record.members.role(*member) == Some(Role::Learner)
                && !self.is_lost(*member)
                && workload.is_some_and(|workload| workload["spec"]["replicas"] == 0)
        };
        let members = intact.iter().copied().chain(Member::ALL.into_iter().filter(is_stopped_learner));
        let outdated = members.filter_map(|member| Some((member, self.outdated(Program::Etcd(member), recipe)?)));
        let (mut serving, idle): (Vec<_>, Vec<_>) =
            outdated.partition(|(member, _)| is_serving(Program::Etcd(*member), &blueprint.home, seed));
        // An unready member may be about to recover, so its new template needs a preflight too.
        if self.identity.is_some() && !blueprint.asleep && idle.iter().any(|(_, workload)| self.needs_trial(workload)) {
            self.preflight(28, recipe)?;
        }
        change(stage.clone(), idle.into_iter().map(|(_, workload)| Action::Put(workload)))?;
        if blueprint.asleep {
            return Ok(true);
        }

        // With two voters, restarting either loses the quorum, so the third must join first.
        if let Some((member, workload)) = serving.pop().filter(|_| intact.len() == voters.len() && voters.len() != 2) {
            if !voters.iter().all(|&other| other == member || self.runs(other)) {
                return Err(self.await_quorum(stage));
            }
            if self.needs_trial(&workload) {
                self.preflight(28, recipe)?;
            }
            self.await_chore(stage.progress)?;
            return Err(Step::Change(stage, vec![Action::Put(workload)]));
        }
        if self.has_majority(|member| self.runs(member)) { Ok(self.all_run()) } else { Err(self.await_quorum(stage)) }
    }

    /// Adds the members that are lacking, and replaces one that has lost its data.
    pub(super) fn grow(self, recipe: Recipe, record: &Record) -> Check {
        let Self { blueprint, seed, .. } = self;
        let (members, addresses) = (&record.members, recipe.addresses);
        let is_due = |member: &Member| members.role(*member) != Some(Role::Voter) || self.is_lost(*member);
        let Some(member) = Member::ALL.into_iter().find(is_due).filter(|_| blueprint.tolerance.is_some()) else {
            return Ok(());
        };
        let others = Vec::from_iter(members.voters().into_iter().filter(|&other| other != member));
        let progress = 82 + 4 * i32::from(member == Member::C);
        let stage = |step, what| Stage::new(progress + step, format!("{} {what}", member.name()));
        if !others.iter().all(|&other| self.runs(other)) {
            return Err(self.await_quorum(Stage::new(progress, "etcd")));
        }
        let (program, claim, peer) = (Program::Etcd(member), members.claim(member), addresses.peer_url(member));
        let (role, claim) = match members.role(member) {
            Some(Role::Joining) => {
                stop_programs(progress, &[program], &blueprint.home, seed)?;
                let new = manifests::claim(blueprint, seed, members, claim);
                change(stage(1, "to get a volume"), seed.get(&new.id).is_none().then_some(Action::Put(new)))?;
                let voters = others.iter().map(|&it| (it.name().into(), addresses.peer_url(it))).collect();
                let name = format!("admit-{claim}");
                let admit = |agent: manifests::Agent| agent.on_etcd(&name, Task::Admit { peer, voters });
                self.task(stage(1, "to be admitted"), (&name, "MemberNotAdded"), addresses, admit)?;
                (Role::Learner, claim.to_owned())
            }
            Some(Role::Learner) if !self.is_lost(member) => {
                change(stage(2, "to start"), missing(seed, [self.workload(program, recipe)]))?;
                let name = format!("promote-{claim}");
                let promote = |agent: manifests::Agent| agent.on_etcd(&name, Task::Promote { peer });
                self.task(stage(3, "to catch up"), (&name, "MemberNotAdded"), addresses, promote)?;
                (Role::Voter, claim.to_owned())
            }
            _ => {
                super::tasks::agent(manifests::Slot::Step, blueprint, addresses, members).map_err(Step::Blocked)?;
                if members.is_lone() {
                    // Two members are less available than one, so there must be room for three.
                    self.preflight(progress - 1, recipe)?;
                }
                (Role::Joining, format!("{}-{:.6}", member.name(), digest(format!("{claim}{}", self.now))))
            }
        };
        let record = Record { members: members.with(member, role, &claim), ..record.clone() };
        Err(Step::Change(stage(0, "to join"), vec![Action::Put(record.manifest(&blueprint.home, addresses))]))
    }

    pub(super) fn await_members(self) -> Check {
        let down =
            Vec::from_iter(self.record.members.voters().into_iter().filter(|&it| !self.runs(it)).map(Member::name));
        if down.is_empty() { Ok(()) } else { Err(Step::Wait(Stage::new(90, down.join(" and ")))) }
    }

    /// Only the owner's own `volumeSize` makes a claim grow.
    pub(super) fn resize(self) -> Vec<Action> {
        let size = &self.blueprint.storage_size;
        let is_small = |id: &Id| {
            let claim = self.seed.get(id).filter(|claim| claim["status"]["phase"] == "Bound");
            claim.and_then(manifests::request).is_some_and(|request| bytes(request) < bytes(size))
        };
        let claims = self.record.members.iter().map(|(member, _)| self.claim_of(member));
        claims
            .filter(|id| self.blueprint.grows_volumes && is_small(id))
            .map(|id| Action::Resize(id, size.clone()))
            .collect()
    }

    /// Claims that a restore or a new member has superseded. They are deleted only once their replacement serves.
    pub(super) fn old_claims(self) -> Vec<Id> {
        let is_old = |(id, live): &(&Id, &Value)| {
            id.kind == Kind::PersistentVolumeClaim
                && id.name.starts_with(Member::A.name())
                && live["metadata"]["labels"][MANAGED_BY] == crate::NAME
                && !is_deleting(live)
                && self.record.members.iter().all(|(_, member)| member.claim != id.name)
        };
        self.seed.iter().filter(is_old).map(|(id, _)| id.clone()).collect()
    }

    fn needs_trial(self, wanted: &Manifest) -> bool {
        let live = self.seed.get(&wanted.id).map(|live| &live["spec"]).filter(|live| live["replicas"] != 0);
        live.is_some_and(|live| !starts_alike(&live["template"]["spec"], &wanted.body["spec"]["template"]["spec"]))
    }

    fn preflight(self, progress: i32, recipe: Recipe) -> Check {
        let trial = manifests::workload(Program::Preflight, recipe, "");
        let stage = Stage::new(progress, "a trial Pod to show that the new etcd can be pulled and scheduled");
        let has_passed = self.seed.get(&trial.id).is_some_and(is_rolled_out);
        change(stage.clone(), missing(self.seed, [trial]))?;
        if has_passed { Ok(()) } else { Err(Step::Wait(stage)) }
    }

    /// Waits for members, or reports a lost quorum. During an operation it always waits, because no starting member is
    /// ready until a majority is up.
    fn await_quorum(self, stage: Stage) -> Step {
        let voters = self.record.members.voters();
        let is_down = |member: &Member| !is_serving(Program::Etcd(*member), &self.blueprint.home, self.seed);
        if self.holds_turn || voters.len() == 1 || self.has_majority(|member| !is_down(&member)) {
            return Step::Wait(stage);
        }
        quorum_lost(voters.into_iter().filter(is_down), "are not ready")
    }

    fn claim_of(self, member: Member) -> Id {
        self.blueprint.home.id(Kind::PersistentVolumeClaim, self.record.members.claim(member))
    }

    /// Whether a member has lost its data. A single member with an emptied volume does not count, and is only reported,
    /// since no peer could refill it.
    fn is_lost(self, member: Member) -> bool {
        let members = &self.record.members;
        let claim = self.seed.get(&self.claim_of(member));
        claim.is_none_or(|claim| is_deleting(claim) || claim["status"]["phase"] == "Lost")
            || members.voters().len() > 1
                && members.role(member) == Some(Role::Voter)
                && has_lost_data(member, self.seed)
    }

    fn runs(self, member: Member) -> bool {
        self.seed.get(&Program::Etcd(member).id(&self.blueprint.home)).is_some_and(is_rolled_out)
    }

    fn all_run(self) -> bool {
        self.record.members.voters().into_iter().all(|member| self.runs(member) && !self.is_lost(member))
    }

    fn has_majority(self, test: impl Fn(Member) -> bool) -> bool {
        let voters = self.record.members.voters();
        voters.iter().filter(|&&member| test(member)).count() * 2 > voters.len()
    }
}

fn quorum_lost(members: impl Iterator<Item = Member>, how: &str) -> Step {
    let names = Vec::from_iter(members.map(Member::name)).join(", ");
    Step::Blocked(Problem::new("QuorumLost", format!("etcd has no quorum, since {names} {how}. {WAY_OUT}")))
}

/// Whether the Pod specs are so alike that `live` having started proves that `wanted` will start too.
fn starts_alike(live: &Value, wanted: &Value) -> bool {
    let fields =
        ["affinity", "imagePullSecrets", "nodeSelector", "priorityClassName", "securityContext", "tolerations"];
    let has_same = |field: &&str| covers(&live[field], &wanted[field]);
    let lost_a_secret = wanted["imagePullSecrets"].is_null() && !live["imagePullSecrets"].is_null();
    live["containers"][0]["image"] == wanted["containers"][0]["image"] && fields.iter().all(has_same) && !lost_a_secret
}
