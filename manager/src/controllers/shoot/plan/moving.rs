//! The phases of a move to another Seed. Each begins with one write of the status.
//!
//! | Phase | On | Does |
//! |---|---|---|
//! | `Preparing` | The old Seed | A backup, which proves the bucket before anything is stopped |
//! | `Stopping` | The old Seed | Stops the API server, takes the last backup, and stops etcd |
//! | `Restoring` | The new Seed | Fills a volume from that backup |
//! | `Starting` | The new Seed | Starts the control plane. Once it answers, the old one may be deleted |
//! | `TurningBack` | The old Seed | Waits for the new copy to go, if the move is called off once that has failed to start |

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::requests::{new_id, restore};
use crate::{
    api::{
        ExtendedSeed, ExtendedShoot,
        extended::{MovePhase, MoveStatus, RestoreState, RestoreStatus, ShootStatusExtensions},
    },
    backup::LATEST,
};

const CALLED_OFF: &str = "The move was called off";

/// A move's next phase: the status to write, and the Seed that the Shoot is then placed on.
#[derive(Debug, PartialEq)]
pub(crate) struct Turn {
    pub(crate) seed: String,
    pub(crate) status: ShootStatusExtensions,
}

/// Starts, advances or calls off a move, as far as the spec and the Seeds' state decide that. `is_lost` says whether
/// the Shoot's present Seed is lost, and `vet` returns why a target Seed cannot take the Shoot.
pub(crate) fn steer(
    shoot: &ExtendedShoot,
    is_lost: bool,
    vet: impl FnOnce(&str) -> Result<(), String>,
    now: Time,
) -> Result<Option<Turn>, String> {
    use MovePhase::*;
    let has_built = shoot.status.as_ref().is_some_and(|status| status.turn.is_some());
    let Some((here, wanted)) = shoot.placed_on().zip(shoot.spec.seed_name.as_deref()).filter(|_| has_built) else {
        return Ok(None);
    };
    let (mut status, mut seed) = (shoot.status_extensions.clone(), here);
    let has_failed = is_lost || shoot.status.as_ref().is_some_and(|status| !status.last_errors.is_empty());
    match &shoot.status_extensions.move_ {
        Some(MoveStatus { phase: Preparing | Stopping, to, .. }) if to != wanted => status.move_ = None,
        Some(MoveStatus { phase: Restoring, from, to, .. }) if to != wanted => {
            status.left_on_seeds.push(to.clone());
            give_up_restore(&mut status, CALLED_OFF);
            (status.move_, seed) = (None, from);
        }
        Some(moving @ MoveStatus { phase: Starting, from, to, .. }) if from == wanted && has_failed => {
            status.left_on_seeds.push(to.clone());
            give_up_restore(&mut status, CALLED_OFF);
            (status.move_, seed) = (Some(MoveStatus { phase: TurningBack, ..moving.clone() }), from);
        }
        Some(MoveStatus { phase: Preparing | Stopping, .. }) if is_lost => return Ok(arrive(shoot, true)),
        Some(MoveStatus { phase: Preparing, .. }) if status.restoring().is_none() => {
            let is_proved = status.backup.requested.is_none();
            if !(is_proved || shoot.status.as_ref().is_some_and(|status| status.hibernated)) {
                return Ok(None);
            }
            status.move_.iter_mut().for_each(|it| it.phase = Stopping);
        }
        None if wanted != here => {
            vet(wanted)?;
            let (from, to) = (here.into(), wanted.into());
            status.move_ = Some(MoveStatus { id: new_id(shoot), from, to, phase: Preparing, source_is_lost: false });
            status.backup.requested = Some(now);
        }
        _ => return Ok(None),
    }
    Ok(Some(Turn { seed: seed.into(), status }))
}

/// Switches to the new Seed, to restore the move's last backup there, or the newest backup if the old Seed is lost.
pub(crate) fn arrive(shoot: &ExtendedShoot, source_is_lost: bool) -> Option<Turn> {
    let mut status = shoot.status_extensions.clone();
    let moving = status.move_.as_mut()?;
    (moving.phase, moving.source_is_lost) = (MovePhase::Restoring, source_is_lost);
    let backup = if source_is_lost { LATEST } else { &status.backup.last.as_ref()?.name };
    let mut restore = restore(moving.id.clone(), shoot.identity()?, backup);
    restore.seed_name = (!source_is_lost).then(|| moving.from.clone());
    status.restore = Some(restore);
    Some(Turn { seed: moving.to.clone(), status })
}

/// Completes a restore or a move once the restored data serves. Requests a backup, so that `latest` matches the
/// cluster.
pub(crate) fn finish(status: &mut ShootStatusExtensions, takes_backups: bool, now: Time) {
    status.restore.iter_mut().for_each(|restore| restore.state = RestoreState::Succeeded);
    let moved = status.move_.take_if(|it| it.phase == MovePhase::Starting);
    status.left_on_seeds.extend(moved.map(|it| it.from));
    if status.move_.is_none() {
        status.backup.requested = takes_backups.then_some(now);
    }
}

/// What remains of the status of a Shoot whose cluster is given up.
pub(crate) fn afresh(shoot: &ExtendedShoot) -> ShootStatusExtensions {
    let ShootStatusExtensions { domain, restore, mut left_on_seeds, move_, .. } = shoot.status_extensions.clone();
    left_on_seeds.extend(move_.map(|moving| moving.from).filter(|from| Some(from.as_str()) != shoot.placed_on()));
    let mut status = ShootStatusExtensions { domain, restore, left_on_seeds, ..Default::default() };
    give_up_restore(&mut status, "The Shoot started afresh");
    status
}

/// Marks a restore in progress as failed. It stays in the status, so that `restoreFrom` does not start it again.
fn give_up_restore(status: &mut ShootStatusExtensions, why: &str) {
    if let Some(restore) = status.restoring().cloned() {
        status.restore = Some(RestoreStatus { state: RestoreState::Failed, message: Some(why.into()), ..restore });
    }
}

/// Why a Shoot cannot go from one Seed to the other, placement aside.
pub(crate) fn obstacle(shoot: &ExtendedShoot, from: &ExtendedSeed, to: &ExtendedSeed) -> Option<&'static str> {
    let is_to = |seed: &String| Some(seed) == to.metadata.name.as_ref();
    Some(if shoot.identity().is_none() {
        "it has not run yet. Delete it, and create it on that Seed"
    } else if from.extensions.backup.is_none() {
        "its present Seed has no bucket for backups"
    } else if from.identity() == to.identity() {
        "both Seeds are the same cluster"
    } else if shoot.status_extensions.left_on_seeds.iter().any(is_to) {
        "its old control plane on that Seed has not been deleted yet"
    } else {
        return None;
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::controllers::shoot::blueprint::tests::shoot;

    /// The Seed and the phase that a Shoot on `here` goes to.
    fn after(
        here: &str,
        wanted: &str,
        phase: Value,
        is_lost: bool,
    ) -> Option<(String, Option<MovePhase>, Vec<String>)> {
        let status = json!({
            "seedName": here, "clusterIdentity": "cluster", "turn": { "state": "Succeeded", "since": "2027-01-01T00:00:00.000000Z" },
            "move": phase.is_string().then(|| json!({ "from": "old", "to": "new", "phase": phase })),
            "backup": { "requested": "2027-01-01T00:00:00Z" },
        });
        let shoot = shoot(json!({ "spec": { "seedName": wanted }, "status": status }));
        let Turn { seed, status } = steer(&shoot, is_lost, |_| Ok(()), Time(Default::default())).unwrap()?;
        Some((seed, status.move_phase(), status.left_on_seeds))
    }

    #[test]
    fn a_move_can_be_called_off_until_the_new_copy_may_have_served() {
        assert_eq!(after("old", "old", json!("Stopping"), false), Some(("old".into(), None, vec![])));
        assert_eq!(after("new", "old", json!("Restoring"), false), Some(("old".into(), None, vec!["new".into()])));
        assert_eq!(after("new", "old", json!("Starting"), false), None);
    }

    #[test]
    fn a_move_whose_new_copy_has_failed_can_turn_back() {
        let back = Some(("old".into(), Some(MovePhase::TurningBack), vec!["new".into()]));
        assert_eq!(after("new", "old", json!("Starting"), true), back);
        assert_eq!(after("new", "third", json!("Starting"), true), None);
    }

    #[test]
    fn starting_afresh_ends_a_restore_and_leaves_no_copy_behind() {
        let moving = json!({ "from": "old", "to": "new", "phase": "Starting" });
        let status =
            afresh(&shoot(json!({ "status": { "seedName": "new", "move": moving, "restore": { "id": "m" } } })));
        assert_eq!((status.restore.unwrap().state, status.left_on_seeds), (RestoreState::Failed, vec!["old".into()]));
    }

    #[test]
    fn nothing_stops_before_a_backup_has_worked_unless_the_old_seed_is_lost() {
        assert_eq!(after("old", "new", Value::Null, false), Some(("old".into(), Some(MovePhase::Preparing), vec![])));
        assert_eq!(after("old", "new", json!("Preparing"), false), None);
        assert_eq!(
            after("old", "new", json!("Preparing"), true),
            Some(("new".into(), Some(MovePhase::Restoring), vec![]))
        );
    }
}
