//! Starts backups and defragmentations, and puts their results in the status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::Value;
use troupe_actors::{Error, Key};

use super::{Reconciliation, Site, restore::logged};
use crate::{
    agent::{Task, Upload},
    api::extended::LastBackup,
    backup::{BucketError, Contents, cipher, time_of},
    controllers::shoot::{
        credentials::ROOTS,
        manifests::{self, Addresses, Program, Record, Slot},
        object::{Inventory, Kind},
        pki::Roots,
        plan::{
            Problem,
            chores::{Chore, Needs},
            is_running,
            tasks::{self, Run, RunState},
        },
        report::{BACKUP_READY, ETCD_MAINTAINED},
        watch,
    },
};

const BACKUP_FAILED: &str = "BackupFailed";

impl Reconciliation<'_> {
    /// Returns what keeps a backup from being taken.
    pub(super) async fn do_chores(
        &mut self,
        site: &Site<'_>,
        seen: &mut Inventory,
        needs: Needs<'_>,
    ) -> Option<Problem> {
        let (mut problems, mut due) = (Vec::new(), needs.due());
        let mut is_free = true;
        if let Some(Run { name, began, state }) = Run::of(Slot::Chore, &self.home, seen, needs.now) {
            let chore = Chore::of_task(name);
            let failure =
                |why| Problem::new(if chore.is_backup() { BACKUP_FAILED } else { "DefragmentationFailed" }, why);
            let result = match state {
                RunState::Active(None) => Ok(false),
                RunState::Succeeded => self.collect(site, needs, &chore, Time(began)).await,
                RunState::Active(Some(why)) => Err((failure(format!("its Pod cannot start: {why}")), false)),
                RunState::Failed { why, may_retry } => Err((failure(why), may_retry)),
            };
            is_free = result.unwrap_or_else(|(problem, may_retry)| {
                // A backup that keeps failing must not starve defragmentation, nor the other way round.
                due.sort_by_key(|next| next.is_backup() == chore.is_backup());
                problems.push((chore.is_backup(), problem));
                may_retry
            });
            if is_free {
                _ = site.on_seed.apply(tasks::clear(Slot::Chore, &self.home, seen), &self.home, seen).await;
                is_free = seen.get(&Slot::Chore.id(Kind::Pod, &self.home)).is_none();
            }
        }
        let has_etcd = Program::MEMBERS.into_iter().any(|member| is_running(member, seen));
        for chore in due.iter().filter(|_| is_free && has_etcd) {
            match self.start(site, seen, chore).await {
                Ok(()) => break,
                Err(problem) => problems.push((chore.is_backup(), problem)),
            }
        }
        if seen.get(&Slot::Chore.id(Kind::Pod, &self.home)).is_some() {
            // Without the watch, the result is only seen later.
            _ = watch::pods(&site.on_seed, &self.home).await;
            self.has_work_left = true;
        }
        let problem = |is_backup| problems.iter().rfind(|(it, _)| *it == is_backup).map(|(_, problem)| problem.clone());
        // A request that can never be met is dropped. Not during a move, which would take that to mean it was met.
        if site.seed.extensions.backup.is_none()
            && self.report.extended.move_.is_none()
            && self.report.extended.backup.requested.take().is_some()
        {
            self.warn("OperationRefused", &format!("No backup is taken: {}", BucketError::None)).await;
        }
        let is_due = |is_backup| due.iter().any(|chore| chore.is_backup() == is_backup);
        self.report.warn_of(ETCD_MAINTAINED, problem(false), is_due(false));
        self.report_backups(site, needs, problem(true), is_due(true));
        problem(true)
    }

    pub(super) fn backups_fail(&self) -> bool {
        self.report.has_reason(BACKUP_READY, BACKUP_FAILED)
    }

    /// A failure stays in the condition while the next attempt runs.
    fn report_backups(&mut self, site: &Site, needs: Needs, problem: Option<Problem>, is_due: bool) {
        let (asked, last) = (&self.shoot.extensions.backup, &self.shoot.status_extensions.backup.last);
        let is_expected = asked.enabled.unwrap_or(asked.schedule.is_some() || asked.keep.is_some());
        let unmet = (is_expected && !needs.takes_backups).then(|| Problem::new("NoBucket", BucketError::None));
        let lateness = needs.lateness().filter(|_| needs.takes_backups && !site.blueprint.asleep);
        match (problem.or(unmet), last) {
            (None, _) if is_due && self.backups_fail() => {}
            (None, Some(last)) if lateness.is_none() && needs.takes_backups => {
                self.report.condition(BACKUP_READY, "True", "Fresh", &format!("The newest backup is {}", last.name));
            }
            (problem, _) => self.report.warn_of(BACKUP_READY, problem.or(lateness), false),
        }
    }

    /// Records a finished chore. Returns whether its Pod may be deleted, which is once the stored status has the result.
    async fn collect(
        &mut self,
        site: &Site<'_>,
        needs: Needs<'_>,
        chore: &Chore,
        began: Time,
    ) -> Result<bool, (Problem, bool)> {
        let (stored, now) = (&self.shoot.status_extensions, self.report.time());
        let Chore::Backup { name, reason } = chore else {
            let is_stored = stored.etcd.last_defragmentation_time.as_ref() >= Some(&began);
            if !is_stored {
                let etcd = &mut self.report.extended.etcd;
                (etcd.last_defragmentation_time, etcd.defragmentation_requested) = (Some(now.max(began)), None);
            }
            return Ok(is_stored);
        };
        let Some(cluster) =
            self.shoot.identity().filter(|_| stored.backup.last.as_ref().is_none_or(|last| last.name < *name))
        else {
            return Ok(true);
        };
        let prune = async {
            let bucket = self.bucket(site.seed).await?;
            // Credentials that may only add are no reason to doubt the backup.
            match bucket.prune(cluster, needs.backups_to_keep()).await.map_err(logged) {
                Ok(kept) => Ok(kept),
                Err(_) => bucket.backups(cluster).await,
            }
        };
        let available = prune.await.map_err(|error| {
            let must_make_room = needs.is_full || matches!(error, BucketError::None);
            (bucket_problem(error), must_make_room)
        })?;
        if !available.contains(name) {
            return Err((Problem::new(BACKUP_FAILED, "The bucket lacks the backup that was just written"), true));
        }
        let (backup, time) = (&mut self.report.extended.backup, time_of(name).map(Time));
        backup.requested.take_if(|requested| Some(&*requested) <= time.as_ref());
        backup.available = available[available.len().saturating_sub(u8::MAX.into())..].into();
        backup.last = Some(LastBackup { name: name.clone(), time, reason: reason.clone() });
        Ok(false)
    }

    async fn start(&self, site: &Site<'_>, seen: &mut Inventory, chore: &Chore) -> Result<(), Problem> {
        let (blueprint, record) = (site.blueprint, Record::read(&self.home, seen));
        let reason = if chore.is_backup() { BACKUP_FAILED } else { "DefragmentationFailed" };
        let addresses =
            Addresses::read(blueprint, seen).ok_or_else(|| Problem::new(reason, "The Shoot has no address"))?;
        let agent = tasks::agent(Slot::Chore, blueprint, &addresses, &record.members)?;
        let task = match chore {
            Chore::Backup { name, .. } => Task::Upload(self.upload(site, seen, &record, name).await?),
            Chore::Defragment => Task::Defragment { quota: manifests::quota(blueprint, seen, &record.members) },
        };
        let actions = tasks::start(seen, agent.on_etcd(&chore.task(), task));
        site.on_seed.apply(actions, &self.home, seen).await.map_err(|error| Problem::new(reason, error))
    }

    /// The cache keeps only the fields that are acted on.
    async fn whole_spec(&self) -> Result<Value, Error> {
        let shoot = self.controller.shoots.live::<Value>(self.cx, &Key::of(&**self.shoot)).await?;
        Ok(shoot.unwrap_or_default()["spec"].take())
    }

    async fn upload(&self, site: &Site<'_>, seen: &Inventory, record: &Record, name: &str) -> Result<Upload, Problem> {
        let failure = |why: &str| Problem::new(BACKUP_FAILED, why);
        let roots = seen.get(&self.home.id(Kind::Secret, ROOTS)).and_then(|secret| Roots::read(secret).ok());
        let roots = roots.filter(|roots| record.keys.as_ref().is_some_and(|known| roots.has_keys(known)));
        let roots = roots.ok_or_else(|| failure("The root keys are lost, and no backup is of use without them"))?;
        let (cluster, version) =
            record.cluster.as_ref().zip(record.version.clone()).ok_or_else(|| failure("The Shoot has not run"))?;
        let contents = Contents {
            namespace_uid: self.namespace_uid().await.map_err(|error| failure(&error.to_string()))?,
            spec: self.whole_spec().await.map_err(|error| failure(&error.to_string()))?,
            kubernetes_version: version,
            etcd_version: record.etcd_version.clone().unwrap_or_default(),
            revisions_added: record.revisions_added,
            roots: roots.stored(),
            renew_roots_after: roots.renew_after,
            data_key: cipher::random().map_err(|error| bucket_problem(error.into()))?,
        };
        let (bucket, us) = (self.bucket(site.seed).await.map_err(bucket_problem)?, self.as_owner(seen));
        match bucket.owner(cluster).await {
            Ok(Some(owner)) if owner == us => {}
            Ok(Some(owner)) if !owner.is(&us) && owner.expires.is_none() => {
                return Err(Problem::new(
                    "TakenOver",
                    "The cluster was restored elsewhere, and its backups are that copy's",
                ));
            }
            // Backups go on under a new master key.
            Ok(_) | Err(BucketError::Cipher(_)) => bucket.set_owner(cluster, &us).await.map_err(bucket_problem)?,
            Err(error) => return Err(bucket_problem(error)),
        }
        bucket.upload(cluster, name, &contents).await.map_err(bucket_problem)
    }
}

fn bucket_problem(error: BucketError) -> Problem {
    Problem::new(if matches!(error, BucketError::None) { "NoBucket" } else { BACKUP_FAILED }, logged(error))
}
