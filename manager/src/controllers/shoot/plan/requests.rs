//! Copies a request from the annotation `troupe.dev/operation` into the status.
//!
//! The work begins only after the annotation is removed, so a request that is copied twice after a crash runs once.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::{
    api::{
        ExtendedShoot,
        extended::{MovePhase, RESTORE, RestoreStatus, RotationPhase, ShootStatusExtensions},
    },
    backup::{LATEST, time_of},
    controllers::shoot::object::digest,
};

const START: &str = "rotate-credentials-start";
const COMPLETE: &str = "rotate-credentials-complete";

/// The status with the request in it, or why that is refused.
pub(crate) fn accept(request: &str, shoot: &ExtendedShoot, now: Time) -> Result<ShootStatusExtensions, String> {
    use RotationPhase::*;
    let mut status = shoot.status_extensions.clone();
    let identity = shoot.identity().ok_or("the Shoot has not run yet")?;
    match (request.trim(), status.rotation_phase()) {
        ("backup", _) => status.backup.requested = Some(now),
        ("defragment", _) => status.etcd.defragmentation_requested = Some(now),
        (START, None | Some(Completed)) => {
            let rotation = status.credentials.rotation.get_or_insert_default();
            (rotation.phase, rotation.last_initiation_time) = (Preparing, Some(now));
        }
        (COMPLETE, Some(Prepared)) => status.credentials.rotation.get_or_insert_default().phase = Completing,
        (START, Some(Preparing)) | (COMPLETE, Some(Completing)) => {}
        (START, _) => return Err("the last rotation must be completed first".into()),
        (COMPLETE, _) => return Err("no rotation is in the phase Prepared".into()),
        (other, _) => {
            let known = format!("it must be backup, {RESTORE}BACKUP, defragment, {START} or {COMPLETE}");
            let backup = other.strip_prefix(RESTORE).ok_or(known)?;
            if backup != LATEST && time_of(backup).is_none() {
                return Err(format!("a backup's name is {LATEST}, or a time such as 20270102-030405"));
            }
            if status.move_phase().is_some_and(|phase| phase != MovePhase::Preparing) {
                return Err("the Shoot is moving to another Seed".into());
            }
            shoot.check_restorable()?;
            if !status.restoring().is_some_and(|it| it.backup == backup && it.seed_name.is_none()) {
                status.restore = Some(restore(new_id(shoot), identity, backup));
            }
        }
    }
    Ok(status)
}

/// The restore that `spec.restoreFrom` asks for, or `Some(None)` if it no longer asks for the one under way.
///
/// The field applies only to a Shoot that has no cluster yet, and only until a restore has ended.
pub(crate) fn at_creation(shoot: &ExtendedShoot) -> Option<Option<RestoreStatus>> {
    let (status, wanted) = (&shoot.status_extensions, shoot.extensions.restore_from.as_ref());
    let wanted = wanted.map(|from| {
        let backup = from.backup.as_deref().unwrap_or(LATEST);
        restore(format!("{:.6}", digest(format!("{}/{backup}", from.cluster_identity))), &from.cluster_identity, backup)
    });
    let is_open = shoot.identity().is_none() && status.restore.as_ref() == status.restoring();
    (is_open && wanted.as_ref().map(|it| &it.id) != status.restore.as_ref().map(|it| &it.id)).then_some(wanted)
}

/// An ID that is unique to this Shoot and resourceVersion.
pub(super) fn new_id(shoot: &ExtendedShoot) -> String {
    format!("{:.6}", digest(format!("{:?}{:?}", shoot.metadata.uid, shoot.metadata.resource_version)))
}

pub(super) fn restore(id: String, cluster: &str, backup: &str) -> RestoreStatus {
    RestoreStatus { id, cluster_identity: cluster.into(), backup: backup.into(), ..RestoreStatus::default() }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::controllers::shoot::blueprint::tests::shoot;

    fn answer(request: &str, mut status: Value) -> Result<ShootStatusExtensions, String> {
        status["clusterIdentity"] = json!("cluster");
        accept(request, &shoot(json!({ "status": status })), Time(Default::default()))
    }

    #[test]
    fn a_rotation_is_completed_only_once_it_is_prepared_and_a_repeat_is_harmless() {
        let after = |request, phase: Option<&str>| {
            let status = json!({ "credentials": { "rotation": phase.map(|phase| json!({ "phase": phase })) } });
            answer(request, status).ok().and_then(|status| status.rotation_phase()).map(|phase| format!("{phase:?}"))
        };
        let phases = [None, Some("Preparing"), Some("Prepared"), Some("Completing"), Some("Completed")];
        let [preparing, completing] = ["Preparing", "Completing"].map(|phase| move || Some(phase.to_owned()));
        assert_eq!(phases.map(|it| after(START, it)), [preparing(), preparing(), None, None, preparing()]);
        assert_eq!(phases.map(|it| after(COMPLETE, it)), [None, None, completing(), completing(), None]);
    }

    #[test]
    fn a_restore_names_a_backup_and_cannot_interrupt_a_move() {
        assert_eq!(answer("restore=latest\n", json!({})).unwrap().restoring().unwrap().cluster_identity, "cluster");
        let taken = json!({ "restore": { "id": "first", "backup": "latest" } });
        assert_eq!(answer("restore=latest", taken).unwrap().restoring().unwrap().id, "first");
        assert!(answer("restore=../x", json!({})).unwrap_err().contains("20270102-030405"));
        assert!(answer("restore", json!({})).unwrap_err().contains("restore=BACKUP"));
        assert!(answer("restore=latest", json!({ "move": { "phase": "Stopping" } })).unwrap_err().contains("moving"));
        assert!(answer("restore=latest", json!({ "hibernated": true })).unwrap_err().contains("Wake it"));
    }

    #[test]
    fn restore_from_can_be_corrected_until_it_has_worked_and_never_acts_again() {
        let wish = |backup: &str, status: Value| {
            let spec = json!({ "restoreFrom": { "clusterIdentity": "old", "backup": backup } });
            at_creation(&shoot(json!({ "spec": spec, "status": status }))).flatten()
        };
        let first = wish("latest", json!({})).unwrap();
        assert_eq!(wish("latest", json!({ "restore": first })), None);
        assert_ne!(wish("20270102-030405", json!({ "restore": first })).unwrap().id, first.id);
        assert_eq!(wish("latest", json!({ "clusterIdentity": "old" })), None);
        assert_eq!(wish("latest", json!({ "restore": { "id": "other", "state": "Succeeded" } })), None);
    }
}
