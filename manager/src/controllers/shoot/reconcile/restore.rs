//! Finds the backup that a restore names, and checks that this Shoot may have it.

use std::{sync::Arc, time::Duration};

use kube::ResourceExt;
use troupe_actors::Error;

use super::{Halt, Reconciliation, failed};
use crate::{
    api::{
        ExtendedSeed, ExtendedShoot,
        extended::{MovePhase, ORIGINAL_IS_GONE, RestoreState, RestoreStatus},
    },
    backup::{Bucket, BucketError, Contents, LATEST, Owner},
    controllers::shoot::{
        manifests::Record,
        object::{Inventory, Kind},
        pki::Roots,
        plan::{RESTORE_FAILED, Restore, Stage, moving, requests},
        report::Outcome,
    },
    seeds::root_cause,
};

const USUAL_DAYS_KEPT: u16 = 30;

impl Reconciliation<'_> {
    /// The backup to restore, until the record says that the data came from it.
    pub(super) async fn open_backup(&mut self, seen: &Inventory, record: &Record) -> Result<Option<Restore>, Halt> {
        let is_others = seen.get(&self.home.namespace_id()).is_some_and(|namespace| !self.home.may_use(namespace));
        if let Some(wanted) = requests::at_creation(self.shoot).filter(|_| record.cluster.is_none() && !is_others) {
            self.report.extended.restore = wanted;
            self.save().await?;
            return Err(Halt::Stale);
        }
        let wanted = self.shoot.status_extensions.restoring().filter(|it| record.restore.as_ref() != Some(&it.id));
        let Some(wanted @ RestoreStatus { id, cluster_identity: cluster, backup, seed_name, .. }) =
            wanted.filter(|_| !is_others)
        else {
            return Ok(None);
        };
        let Some(holder) = seed_name else {
            let (holder, backup) = self.look_up(wanted).await?;
            self.report.extended.restore = Some(RestoreStatus { seed_name: Some(holder), backup, ..wanted.clone() });
            self.save().await?;
            return Err(Halt::Stale);
        };
        // The Shoot may be half stopped by now, so a failed request is retried instead of failing the restore.
        let unusable = |error| match logged(error) {
            BucketError::Store(_) => {
                Halt::With(Outcome::Working(Stage::new(22, "the bucket, which is unreachable or refuses access")))
            }
            error => refusal(error),
        };
        let holder = self.seed(holder).ok_or_else(|| refusal(format!("the Seed {holder} with the bucket is gone")))?;
        let (bucket, namespace) = (self.bucket(&holder).await.map_err(unusable)?, self.namespace_uid().await?);
        let contents = bucket.contents(cluster, backup).await.map_err(unusable)?;
        let contents = contents.ok_or_else(|| refusal(format!("the backup {backup} is no longer there")))?;
        let may_have = |contents: &Contents| contents.namespace_uid == namespace || self.has_grant(cluster, &holder);
        if !may_have(&contents) {
            return Err(refusal(format!(
                "it was taken in another namespace. The Seed's administrator can allow that in spec.backup.grants, with \
                 the clusterIdentity {cluster} and the namespace {}",
                self.shoot.namespace().unwrap_or_default()
            )));
        }
        if contents.spec["networking"] != serde_json::json!(self.shoot.spec.networking) {
            return Err(refusal(format!(
                "the Shoot must have the same networking as the backup: {}",
                contents.spec["networking"]
            )));
        }
        self.become_owner(&bucket, cluster, seen, unusable).await?;

        // A damaged newest backup must not stand in the way of an older one.
        let (mut names, mut newest) = (bucket.backups(cluster).await.map_err(unusable)?, None);
        while let Some(name) = names.pop().filter(|name| newest.is_none() && name > backup) {
            newest = match bucket.contents(cluster, &name).await {
                Err(BucketError::Cipher(_)) => None,
                newest => newest.map_err(unusable)?.filter(may_have),
            };
        }
        let Contents { roots, renew_roots_after, revisions_added, .. } = newest.unwrap_or_else(|| contents.clone());
        let moving = self.shoot.status_extensions.move_.as_ref().filter(|moving| moving.id == *id);
        Ok(Some(Restore {
            id: id.clone(),
            cluster: cluster.clone(),
            newest_roots: Roots::of(roots, renew_roots_after).map_err(refusal)?,
            newest_revisions_added: revisions_added,
            download: bucket.download(cluster, backup, contents.data_key).await.map_err(unusable)?,
            contents,
            is_rollback: moving.is_none_or(|moving| moving.source_is_lost),
            may_switch: moving.is_none_or(|moving| moving.phase == MovePhase::Starting),
        }))
    }

    /// Finds the backup, and returns its Seed and its name. Every Seed's bucket is searched, because a cluster that has
    /// moved has backups in more than one.
    async fn look_up(&self, wanted: &RestoreStatus) -> Result<(String, String), Halt> {
        let RestoreStatus { cluster_identity: cluster, backup, .. } = wanted;
        let status = &self.shoot.status_extensions;
        let home = status.move_.as_ref().map(|moving| moving.from.as_str()).or(self.shoot.placed_on());
        let mut seeds: Vec<Arc<ExtendedSeed>> = self.controller.seeds.list().into_iter().flatten().collect();
        seeds.retain(|seed| seed.extensions.backup.is_some());
        seeds.sort_by_key(|seed| (seed.metadata.name.as_deref() != home, seed.name_any()));
        let (mut found, mut asked) = (None, Vec::new());
        for seed in &seeds {
            let place = seed.extensions.backup.as_ref().map(|it| (&it.provider_config, &it.credentials_ref));
            if asked.contains(&place) {
                continue;
            }
            asked.push(place);
            // Seeds may share a bucket and have keys of their own.
            let best = async {
                let bucket = self.bucket(seed).await?;
                let name = bucket.backups(cluster).await?.into_iter().rfind(|name| backup == LATEST || name == backup);
                let Some(name) = name else { return Ok(None) };
                let opens = bucket.contents(cluster, &name).await.is_ok();
                Ok(Some((name, opens)))
            };
            let best = match best.await.map_err(unusable) {
                Err(halt) if seed.metadata.name.as_deref() == home => return Err(halt),
                best => best.unwrap_or_default(),
            };
            if best.as_ref() > found.as_ref().map(|(_, best)| best) {
                found = best.map(|best| (seed.name_any(), best));
            }
        }
        // If the newest backup's bucket is unreachable, do not take an older backup for `latest`.
        let newest = status.backup.last.as_ref().filter(|_| backup == LATEST).map(|last| &last.name);
        let found = found.map(|(seed, (name, _))| (seed, name)).filter(|(_, name)| Some(name) >= newest);
        let backup = newest.unwrap_or(backup);
        found.ok_or_else(|| {
            refusal(format!("no reachable bucket of any Seed has the backup {backup} of the cluster {cluster}"))
        })
    }

    /// Makes this Shoot the owner of the cluster's backups. Refuses if another copy of the cluster may still be
    /// running, unless an annotation confirms that it is gone.
    async fn become_owner(
        &self,
        bucket: &Bucket,
        cluster: &str,
        seen: &Inventory,
        unusable: fn(BucketError) -> Halt,
    ) -> Result<(), Halt> {
        let _restoring = self.controller.restoring.lock().await;
        let us = self.as_owner(seen);
        let owner = match bucket.owner(cluster).await {
            Err(BucketError::Cipher(_)) => None,
            owner => owner.map_err(unusable)?,
        };
        if owner.as_ref().is_some_and(|owner| owner.is(&us) && owner.expires.is_none()) {
            return Ok(());
        }
        let holder = owner.as_ref().filter(|owner| owner.expires.is_none()).map(|owner| &owner.shoot);
        let is_rival = |other: &ExtendedShoot| {
            other.metadata.uid != self.shoot.metadata.uid
                && (other.identity() == Some(cluster) || other.metadata.uid.as_ref() == holder)
        };
        if self.controller.shoots.list().iter().flatten().any(|other| is_rival(other)) {
            return Err(refusal("another Shoot has that cluster. Delete that Shoot first"));
        }
        let is_free = owner.map_or(self.shoot.identity() == Some(cluster), |owner| owner.expires.is_some());
        if !is_free && self.shoot.annotations().get(ORIGINAL_IS_GONE).is_none_or(|gone| gone != cluster) {
            return Err(refusal(format!(
                "Troupe did not see the cluster being deleted, so it may still be running. If it is not, annotate this Shoot \
                 with {ORIGINAL_IS_GONE}={cluster}"
            )));
        }
        bucket.set_owner(cluster, &us).await.map_err(unusable)
    }

    /// Ends a restore that has worked, or one that has failed while the Shoot still has its own data.
    pub(super) async fn conclude_restore(&mut self, built: &Result<(), Halt>, takes_backups: bool) -> Result<(), Halt> {
        let Some(restore) = self.shoot.status_extensions.restoring() else {
            return Ok(());
        };
        let is_move = self.shoot.status_extensions.move_.as_ref().is_some_and(|moving| moving.id == restore.id);
        let has_data = self.shoot.identity().is_some() && !is_move;
        let (now, backup) = (self.report.time(), &restore.backup);
        match built {
            Ok(()) => {
                moving::finish(&mut self.report.extended, takes_backups, now);
                self.save().await?;
                self.tell(
                    if is_move { "Moved" } else { "Restored" },
                    &format!("The Shoot now runs on the data of the backup {backup}"),
                )
                .await;
            }
            Err(Halt::With(Outcome::Failed(problem))) if has_data && problem.reason == RESTORE_FAILED => {
                let message = Some(problem.message.clone());
                self.report.extended.restore =
                    Some(RestoreStatus { state: RestoreState::Failed, message, ..restore.clone() });
                self.save().await?;
                self.warn(RESTORE_FAILED, &problem.message).await;
            }
            Err(_) => return Ok(()),
        }
        Err(Halt::Stale)
    }

    /// Starts the retention period of a deleted cluster's backups. If this fails, the backups never expire.
    pub(super) async fn release_backups(&self) {
        let restore = self.shoot.status_extensions.restore.as_ref();
        let Some(cluster) = self.shoot.identity().or(restore.map(|restore| restore.cluster_identity.as_str())) else {
            return;
        };
        let seeds = self.shoot.placed_on().into_iter().chain(restore.and_then(|restore| restore.seed_name.as_deref()));
        for seed in seeds.filter_map(|name| self.seed(name)) {
            let Some(settings) = &seed.extensions.backup else { continue };
            let kept = Duration::from_secs(24 * 60 * 60) * settings.keep_deleted_days.unwrap_or(USUAL_DAYS_KEPT).into();
            let release = async {
                let bucket = self.bucket(&seed).await?;
                match bucket.owner(cluster).await?.filter(|it| it.shoot == self.home.uid && it.expires.is_none()) {
                    Some(owner) => {
                        let expires = self.report.now + kept;
                        bucket.set_owner(cluster, &Owner { expires: Some(expires), ..owner }).await?;
                        // Report the identity, since nothing else records it once the Shoot is gone.
                        tracing::info!(cluster, %expires, "the backups of a cluster that is gone are kept");
                        self.tell("BackupsKept", &format!("The backups of {cluster} stay until {expires:.0}")).await;
                        Ok(())
                    }
                    None => Ok(()),
                }
            };
            if let Err(error) = release.await {
                self.warn("BackupsKept", &format!("The backups of {cluster} will not expire: {}", logged(error))).await;
            }
        }
    }

    fn has_grant(&self, cluster: &str, holder: &ExtendedSeed) -> bool {
        let own = self.shoot.placed_on().and_then(|name| self.seed(name));
        let mut grants =
            own.as_deref().into_iter().chain([holder]).flat_map(|it| &it.extensions.backup).flat_map(|it| &it.grants);
        grants.any(|it| it.cluster_identity == cluster && Some(&it.namespace) == self.shoot.metadata.namespace.as_ref())
    }

    pub(super) async fn bucket(&self, seed: &ExtendedSeed) -> Result<Bucket, BucketError> {
        Bucket::open(seed.extensions.backup.as_ref().ok_or(BucketError::None)?, &self.controller.garden, self.cx).await
    }

    pub(super) fn as_owner(&self, seen: &Inventory) -> Owner {
        let namespace = seen.get(&self.home.namespace_id()).and_then(|it| it["metadata"]["uid"].as_str());
        Owner { shoot: self.home.uid.clone(), control_plane: namespace.unwrap_or_default().into(), expires: None }
    }

    /// The UID of the Shoot's namespace. A namespace that is recreated under the same name counts as another tenant's.
    pub(super) async fn namespace_uid(&self) -> Result<String, Error> {
        let id = Kind::Namespace.named("", &self.shoot.namespace().unwrap_or_default());
        let uid = self.garden().get(&id).await?.and_then(|it| Some(it["metadata"]["uid"].as_str()?.to_owned()));
        uid.ok_or_else(|| Error::retry("the Shoot's namespace is gone"))
    }
}

fn refusal(why: impl std::fmt::Display) -> Halt {
    failed(RESTORE_FAILED, format!("The backup is not restored: {why}"))
}

fn unusable(error: BucketError) -> Halt {
    refusal(logged(error))
}

/// Logs the error's cause, which may name the bucket and so must not be shown to the tenant.
pub(super) fn logged(error: BucketError) -> BucketError {
    if let BucketError::Store(cause) = &error {
        tracing::warn!(error = %cause, cause = root_cause(cause), "a request to a seed's bucket failed");
    }
    error
}
