//! Restores a backup onto a new claim while whatever runs goes on, and then switches over with one write of the record.

use super::{
    Action, Check, Problem, Stage, Step, build::Situation, change, chores::BEFORE, health::is_running, missing,
    teardown::stop,
};
use crate::{
    agent::{Download, Task},
    backup::Contents,
    controllers::shoot::{
        credentials::{ROOTS, roots_secret},
        manifests::{self, Addresses, Agent, Program, Record},
        members::{Member, Members},
        object::Kind,
        pki::Roots,
        platform::Platform,
    },
};

pub(crate) const RESTORE_FAILED: &str = "RestoreFailed";

/// More than a cluster writes between a backup and its restore.
const REVISION_STEP: u64 = 1_000_000_000;

/// The accounts behind the kubeconfigs that Troupe publishes, and bootstrap tokens.
const REVOCABLE: [&str; 3] = [
    "/registry/serviceaccounts/kube-system/troupe-admin",
    "/registry/serviceaccounts/kube-system/troupe-access-",
    "/registry/secrets/kube-system/bootstrap-token-",
];

/// A backup that has been opened, and that this Shoot may restore.
pub(crate) struct Restore {
    pub(crate) id: String,
    pub(crate) cluster: String,
    pub(crate) contents: Contents,
    /// The root keys of the newest backup, for a Shoot that has lost its own.
    pub(crate) newest_roots: Roots,
    pub(crate) newest_revisions_added: u64,
    pub(crate) download: Download,
    /// False only for the last backup of a move, after which nothing can have been revoked.
    pub(crate) is_rollback: bool,
    /// False while a move can still be called off.
    pub(crate) may_switch: bool,
}

/// Whether the API server that gave this `answer` runs on the restore's data, which ends the restore.
///
/// The rest of the plan may take long or never finish, as when three members do not fit on a Seed with two nodes.
pub(crate) fn serves_restore(id: &str, record: &Record, answer: Option<&str>) -> bool {
    record.restore.as_deref() == Some(id) && answer.is_some() && answer == record.cluster.as_deref()
}

impl Situation<'_> {
    pub(super) fn restore(self, restore: &Restore) -> Check {
        let Self { blueprint, seed, record, .. } = self;
        let (home, Restore { id, contents, .. }) = (&blueprint.home, restore);
        let name = format!("{}-{id}", Member::A.name());
        let restored = Record {
            cluster: Some(restore.cluster.clone()),
            version: Some(contents.kubernetes_version.clone()),
            etcd_version: Some(contents.etcd_version.clone()),
            members: Members::lone(&name),
            platform: Some(Platform::of(blueprint)),
            restore: Some(id.clone()),
            // Beyond every earlier restore too, which the backup may predate.
            revisions_added: record.revisions_added.max(restore.newest_revisions_added) + REVISION_STEP,
            must_revoke: restore.is_rollback,
            ..record.clone()
        };
        let refused = |step| match step {
            Step::Blocked(problem) => Step::Blocked(Problem { reason: RESTORE_FAILED, ..problem }),
            other => other,
        };
        Situation { record: &restored, ..self }.versions().map_err(refused)?;
        let addresses = self.addresses()?;

        let claim = manifests::claim(blueprint, seed, &record.members, &name);
        let claim = seed.get(&claim.id).is_none().then_some(Action::Put(claim));
        change(Stage::new(21, "a new volume"), missing(seed, blueprint.pull_secret.clone()).chain(claim))?;
        let task = format!("restore-{id}");
        let bump = restored.revisions_added.saturating_sub(contents.revisions_added);
        let fill = |agent: Agent| agent.restoring(&task, restore.download.clone(), &name, bump);
        self.task(Stage::new(22, "the backup to be fetched and checked"), (&task, RESTORE_FAILED), &addresses, fill)?;
        if !restore.may_switch {
            return Err(Step::Fetched);
        }
        let own = seed.get(&home.id(Kind::Secret, ROOTS)).and_then(|secret| Roots::read(secret).ok());
        let is_this_clusters = |own: &Roots| {
            record.cluster == restored.cluster && record.keys.as_ref().is_some_and(|known| own.has_keys(known))
        };
        let own = own.filter(is_this_clusters);
        if self.takes_backups && own.is_some() && self.has_data_to_save() {
            self.backup(23, format!("{BEFORE} restore {id}"))?;
        }
        stop(home, seed)?;

        // Keys that were rotated out since the backup stay out.
        let roots = own.unwrap_or_else(|| restore.newest_roots.clone());
        let roots = roots.also_decrypting(&contents.roots);
        let restored = Record { keys: Some(roots.fingerprint()), ..restored };
        let objects = [roots_secret(home, &roots), restored.manifest(home, &addresses)];
        change(Stage::new(24, "the switch to the restored data"), missing(seed, objects))
    }

    /// A backup needs one member, and neither a quorum nor an API server. Once the API server has been stopped, it is too
    /// late to ask whose data that is.
    fn has_data_to_save(self) -> bool {
        let api_server = self.seed.get(&Program::ApiServer.id(&self.blueprint.home));
        api_server.is_none_or(|deployment| deployment["spec"]["replicas"] != 0)
            && self.answer.is_none_or(|answer| Some(answer) == self.identity)
            && Program::MEMBERS.into_iter().any(|member| is_running(member, self.seed))
    }

    /// Deletes old credentials from restored data before any API server starts, so that a revoked one never works again.
    pub(super) fn revoke(self, addresses: &Addresses, record: &Record) -> Check {
        if !record.must_revoke {
            return Ok(());
        }
        let (name, stage) =
            (format!("revoke-{}", record.members.claim(Member::A)), Stage::new(42, "old credentials to be revoked"));
        let delete = |agent: Agent| agent.on_etcd(&name, Task::Delete { prefixes: REVOCABLE.map(String::from).into() });
        self.task(stage.clone(), (&name, "RevocationFailed"), addresses, delete)?;
        let record = Record { must_revoke: false, ..record.clone() };
        change(stage, [Action::Put(record.manifest(&self.blueprint.home, addresses))])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restore_ends_when_the_restored_cluster_answers_from_its_data() {
        let record = Record { cluster: Some("ours".into()), restore: Some("second".into()), ..Record::default() };
        let cases = [("second", Some("ours")), ("third", Some("ours")), ("second", Some("theirs")), ("second", None)];
        assert_eq!(cases.map(|(id, answer)| serves_restore(id, &record, answer)), [true, false, false, false]);
    }
}
