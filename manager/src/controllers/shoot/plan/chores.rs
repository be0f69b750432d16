//! When a backup or a defragmentation is due. Neither restarts anything, so neither needs a turn or bears on `Ready`.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::Problem;
use crate::{
    api::{ExtendedShoot, extended::MovePhase},
    backup::{name_at, time_of},
    controllers::shoot::{maintenance::is_in_window, object::digest, schedule},
};

const USUAL_KEEP: u8 = 14;
/// A little less than a day, so that the same window comes round in time.
const BETWEEN_DEFRAGMENTATIONS: Duration = Duration::from_secs(23 * 60 * 60);
const LONGEST_DELAY: Duration = Duration::from_secs(30 * 60);
const DEFRAGMENT: &str = "defragment";
/// What the reason of a backup begins with if it is the way to undo an operation.
pub(super) const BEFORE: &str = "Before the";

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Chore {
    Backup { name: String, reason: String },
    Defragment,
}

impl Chore {
    /// The name of its task, which is all that its Pod remembers.
    pub(crate) fn task(&self) -> String {
        match self {
            Self::Backup { name, reason } => format!("{name} {reason}"),
            Self::Defragment => DEFRAGMENT.into(),
        }
    }

    pub(crate) fn of_task(task: &str) -> Self {
        let backup = task.split_once(' ').filter(|(name, _)| time_of(name).is_some());
        backup.map_or(Self::Defragment, |(name, reason)| Self::Backup { name: name.into(), reason: reason.into() })
    }

    pub(crate) fn is_backup(&self) -> bool {
        matches!(self, Self::Backup { .. })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Needs<'a> {
    pub(crate) shoot: &'a ExtendedShoot,
    pub(crate) takes_backups: bool,
    /// The reason of a backup that an operation waits for.
    pub(crate) awaited: Option<&'a str>,
    /// Whether the API server has just answered as this cluster. Scheduled backups and pruning need that.
    pub(crate) is_sound: bool,
    /// Whether the API server has answered as another cluster. Its data must not become this cluster's newest backup.
    pub(crate) is_foreign: bool,
    /// When etcd was first deployed. `None` if the Shoot is not settled, or gets no regular defragmentation.
    pub(crate) settled_since: Option<Timestamp>,
    pub(crate) is_full: bool,
    pub(crate) now: Timestamp,
}

impl Needs<'_> {
    /// The most urgent first.
    pub(crate) fn due(self) -> Vec<Chore> {
        let (status, now) = (&self.shoot.status_extensions, self.now);
        let is_busy = status.restoring().is_some() || status.move_phase().is_some_and(|it| it != MovePhase::Preparing);
        let is_scheduled = self.takes_backups && self.is_sound && self.due_since().is_ok_and(|since| since.is_some());
        let own = status.backup.requested.as_ref().map(|_| "Requested").or(is_scheduled.then_some("Scheduled"));
        let name = name_at(now);
        // Two backups in one second would have the same name.
        let reason = self
            .awaited
            .or(own.filter(|_| !is_busy))
            .filter(|_| !self.is_foreign && status.backup.last.as_ref().is_none_or(|it| it.name < name));

        let last = status.etcd.last_defragmentation_time.as_ref().map(|time| time.0);
        let is_stale = self.settled_since.is_some_and(|since| now > last.unwrap_or(since) + BETWEEN_DEFRAGMENTATIONS);
        let is_regular = is_stale && is_in_window(self.shoot.extensions.maintenance.time_window.as_ref(), now);
        let defragments = self.is_full || !is_busy && (is_regular || status.etcd.defragmentation_requested.is_some());

        let backup = reason.map(|reason| Chore::Backup { name, reason: reason.into() });
        let mut due = Vec::from_iter(backup.into_iter().chain(defragments.then_some(Chore::Defragment)));
        if self.is_full {
            due.reverse();
        }
        due
    }

    /// How many backups stay when a new one has been stored.
    pub(crate) fn backups_to_keep(self) -> usize {
        let status = &self.shoot.status_extensions;
        // A restore may need any backup, and data that may be damaged must not push a good backup out.
        if status.restoring().is_some() || !self.is_sound {
            return usize::MAX;
        }
        // The backup that can undo an upgrade or a restore outlasts the first one after it.
        let is_undo = status.backup.last.as_ref().is_some_and(|last| last.reason.starts_with(BEFORE));
        self.shoot.extensions.backup.keep.unwrap_or(USUAL_KEEP).max(if is_undo { 2 } else { 1 }).into()
    }

    /// What is wrong with the schedule, or with how it is kept.
    pub(crate) fn lateness(self) -> Option<Problem> {
        let last = self.shoot.status_extensions.backup.last.as_ref();
        match (self.due_since(), last) {
            (Err(why), _) => Some(Problem::new("InvalidSchedule", why)),
            (_, None) => Some(Problem::new("NoBackupYet", "The first backup is yet to be taken")),
            (Ok(Some(since)), Some(last)) if self.takes_backups && self.now > since + LONGEST_DELAY => {
                Some(Problem::new("Overdue", format!("No backup has been taken since {}", last.name)))
            }
            _ => None,
        }
    }

    /// The first time on the schedule after the last backup, if that has come.
    fn due_since(self) -> Result<Option<Timestamp>, String> {
        let last = self.shoot.status_extensions.backup.last.as_ref().and_then(|last| last.time.as_ref());
        // By default at a minute of its own, so that a Seed's Shoots do not all go at once.
        let hash = digest(self.shoot.metadata.uid.as_deref().unwrap_or_default());
        let minute = u16::from_str_radix(&hash[..4], 16).unwrap_or_default() % (24 * 60);
        let daily = format!("{} {} * * *", minute % 60, minute / 60);
        let cron = self.shoot.extensions.backup.schedule.as_ref().unwrap_or(&daily);
        let next = schedule::next_after(cron, last.map_or(Timestamp::UNIX_EPOCH, |time| time.0))?;
        Ok(Some(next).filter(|next| *next <= self.now))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::controllers::shoot::blueprint::tests::shoot;

    fn at(time: &str) -> Timestamp {
        format!("2027-01-{time}:00Z").parse().unwrap()
    }

    fn hourly(mut change: Value) -> ExtendedShoot {
        change["status"]["backup"]["last"] = json!({ "name": name_at(at("05T10:00")), "time": at("05T10:00") });
        change["spec"]["backup"]["schedule"] = json!("0 * * * *");
        shoot(change)
    }

    fn needs<'a>(shoot: &'a ExtendedShoot, time: &str) -> Needs<'a> {
        Needs {
            shoot,
            takes_backups: true,
            awaited: None,
            is_sound: true,
            is_foreign: false,
            settled_since: None,
            is_full: false,
            now: at(time),
        }
    }

    #[test]
    fn a_backup_follows_its_schedule_but_never_saves_a_cluster_that_is_not_sound() {
        let shoot = hourly(json!({}));
        assert_eq!(needs(&shoot, "05T10:59").due(), []);
        let [backup] = &needs(&shoot, "05T11:00").due()[..] else { panic!() };
        assert_eq!((backup.task().as_str(), &Chore::of_task(&backup.task())), ("20270105-110000 Scheduled", backup));
        assert_eq!(Needs { is_sound: false, ..needs(&shoot, "05T11:00") }.due(), []);
        assert_eq!(Needs { is_foreign: true, awaited: Some("For a move"), ..needs(&shoot, "05T11:00") }.due(), []);
        let lateness = |time| needs(&shoot, time).lateness().map(|problem| problem.reason);
        assert_eq!(["05T11:30", "05T11:31"].map(lateness), [None, Some("Overdue")]);
    }

    #[test]
    fn pruning_spares_the_way_back_from_an_upgrade_and_all_backups_of_a_cluster_in_doubt() {
        let after = |reason: &str| {
            let last = json!({ "name": name_at(at("05T10:00")), "reason": reason });
            shoot(json!({ "spec": { "backup": { "keep": 1 } }, "status": { "backup": { "last": last } } }))
        };
        let (usual, upgraded) = (after("Scheduled"), after(&format!("{BEFORE} upgrade to 1.34.3")));
        assert_eq!([&usual, &upgraded].map(|shoot| needs(shoot, "05T11:00").backups_to_keep()), [1, 2]);
        assert_eq!(Needs { is_sound: false, ..needs(&usual, "05T11:00") }.backups_to_keep(), usize::MAX);
    }

    #[test]
    fn defragmentation_comes_daily_in_the_window_and_at_once_for_a_full_etcd() {
        let window = json!({ "timeWindow": { "begin": "020000+0000", "end": "030000+0000" } });
        let shoot = hourly(json!({ "spec": { "maintenance": window } }));
        let settled = |time| Needs { settled_since: Some(at("05T01:00")), takes_backups: false, ..needs(&shoot, time) };
        assert_eq!(["05T02:30", "06T01:59", "06T02:00"].map(|time| settled(time).due().len()), [0, 0, 1]);
        assert_eq!(Needs { is_full: true, ..needs(&shoot, "05T12:00") }.due()[0], Chore::Defragment);
    }
}
