//! The metrics about Shoots. Only the leader reports them.

use troupe_actors::{
    Controller, Key, Setup,
    prometheus::{IntGaugeVec, Opts},
};

use super::{
    news,
    report::{BACKUP_READY, Report},
};
use crate::{api::ExtendedShoot, census::Census, updates::UP_TO_DATE};

pub(super) struct Metrics {
    health: Census<ExtendedShoot>,
    backups: Census<ExtendedShoot>,
    updates: Census<ExtendedShoot>,
    last_backup: IntGaugeVec,
}

impl Metrics {
    pub(super) fn new<C: Controller>(s: &mut Setup<C>) -> Self {
        let opts = Opts::new("troupe_shoot_last_backup_timestamp_seconds", "When a Shoot's newest backup began.");
        let last_backup = s.metric(IntGaugeVec::new(opts, &["namespace", "shoot"]));
        let gauge = last_backup.clone();
        s.on_term_end(move |_| gauge.reset());
        Self {
            health: Census::new(s, "troupe_shoots", "Shoots, by whether they are free of errors and by the reason."),
            backups: Census::new(s, "troupe_shoot_backups", "Shoots with backups, by BackupReady and its reason."),
            updates: Census::new(s, "troupe_shoot_updates", "Shoots that lack a change, by the reason of UpToDate."),
            last_backup,
        }
    }

    pub(super) fn count(&self, key: Key<ExtendedShoot>, report: &Report) {
        let condition = |type_| report.status.conditions.iter().find(|condition| condition.type_ == type_);
        match condition(BACKUP_READY) {
            Some(condition) => self.backups.count(key.clone(), condition.status == "True", &condition.reason),
            None => self.backups.forget(&key),
        }
        match condition(UP_TO_DATE) {
            Some(it) => self.updates.count(key.clone(), !it.reason.ends_with("Failed"), &it.reason),
            None => self.updates.forget(&key),
        }
        if let Some(time) = report.extended.backup.last.as_ref().and_then(|last| last.time.as_ref()) {
            self.last_backup.with_label_values(&labels(&key)).set(time.0.as_second());
        }
        let (is_healthy, reason) = news::health(&report.status);
        self.health.count(key, is_healthy, reason);
    }

    pub(super) fn pause(&self, key: Key<ExtendedShoot>) {
        [&self.backups, &self.updates].iter().for_each(|census| census.forget(&key));
        self.health.count(key, true, "Paused");
    }

    pub(super) fn forget(&self, key: &Key<ExtendedShoot>) {
        [&self.health, &self.backups, &self.updates].iter().for_each(|census| census.forget(key));
        _ = self.last_backup.remove_label_values(&labels(key));
    }
}

fn labels(key: &Key<ExtendedShoot>) -> [&str; 2] {
    [key.namespace().unwrap_or_default(), key.name()]
}
