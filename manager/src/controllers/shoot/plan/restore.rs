//! Restores a backup onto a new claim while whatever runs goes on, and then switches over with one write of the record.

use super::{Action, Check, Problem, Stage, Step, build::Situation, change, missing, teardown::stop};
use crate::{
    agent::{Download, Task},
    backup::Contents,
    controllers::shoot::{
        credentials::{ROOTS, roots_secret},
        manifests::{self, Addresses, Agent, Record},
        members::{Member, Members},
        object::Kind,
        pki::Roots,
        platform::Platform,
    },
};

pub(crate) const RESTORE_FAILED: &str = "RestoreFailed";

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
    /// Those of the newest backup, for a Shoot that has lost its own.
    pub(crate) newest_roots: Roots,
    pub(crate) download: Download,
    /// False only for the last backup of a move, after which nothing can have been revoked.
    pub(crate) is_rollback: bool,
    /// A move can be called off until its status says otherwise.
    pub(crate) may_switch: bool,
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
        let fill = |agent: Agent| agent.restoring(&task, restore.download.clone(), &name);
        self.task(Stage::new(22, "the backup to be fetched and checked"), (&task, RESTORE_FAILED), &addresses, fill)?;
        if !restore.may_switch {
            return Err(Step::Fetched);
        }
        if self.takes_backups && self.answer.is_some() && self.answer == self.identity {
            self.backup(23, format!("Before the restore {id}"))?;
        }
        stop(home, seed)?;

        // Keys that were rotated out since the backup stay out.
        let own = seed.get(&home.id(Kind::Secret, ROOTS)).and_then(|secret| Roots::read(secret).ok());
        let is_this_clusters = |own: &Roots| {
            record.cluster == restored.cluster && record.keys.as_ref().is_some_and(|known| own.has_keys(known))
        };
        let roots = own.filter(is_this_clusters).unwrap_or_else(|| restore.newest_roots.clone());
        let roots = roots.also_decrypting(&contents.roots);
        let restored = Record { keys: Some(roots.fingerprint()), ..restored };
        let objects = [roots_secret(home, &roots), restored.manifest(home, &addresses)];
        change(Stage::new(24, "the switch to the restored data"), missing(seed, objects))
    }

    /// Before any API server starts on restored data, so that a revoked credential never works again.
    pub(super) fn revoke(self, addresses: &Addresses, record: &Record) -> Check {
        if !record.must_revoke {
            return Ok(());
        }
        let (name, stage) =
            (format!("revoke-{}", record.members.claim(Member::A)), Stage::new(42, "old credentials to go"));
        let delete = |agent: Agent| agent.on_etcd(&name, Task::Delete { prefixes: REVOCABLE.map(String::from).into() });
        self.task(stage.clone(), (&name, "RevocationFailed"), addresses, delete)?;
        let record = Record { must_revoke: false, ..record.clone() };
        change(stage, [Action::Put(record.manifest(&self.blueprint.home, addresses))])
    }
}
