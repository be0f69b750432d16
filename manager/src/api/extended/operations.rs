//! What a Shoot's status says of its backups, restores, moves, rotations and etcd.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::kind::words;

/// Annotation: requests a one-time operation. It is removed once the request is recorded in the status.
pub(crate) const OPERATION: &str = "troupe.dev/operation";
/// The value of [`OPERATION`] that rolls a Shoot back, with a backup's name after it.
pub(crate) const RESTORE: &str = "restore=";
/// Annotation: the identity of a cluster that no longer runs anywhere, although Troupe has no record of its deletion.
pub(crate) const ORIGINAL_IS_GONE: &str = "troupe.dev/original-is-gone";
/// Annotation, on a Seed: its `status.clusterIdentity`, once its control planes are known to have stopped for good.
pub(crate) const SEED_IS_LOST: &str = "troupe.dev/seed-is-lost";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ShootStatusExtensions {
    /// The `dns.domain` that the Shoot was granted, and that no other Shoot can have.
    pub domain: Option<String>,
    /// The Shoot's backups.
    pub backup: BackupStatus,
    /// The restore that is under way, or else the last one.
    pub restore: Option<RestoreStatus>,
    /// The move to another Seed that is under way.
    #[serde(rename = "move")]
    pub move_: Option<MoveStatus>,
    /// Seeds that still have a copy of the control plane from a move. Each copy is deleted when its Seed answers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_on_seeds: Vec<String>,
    /// The Shoot's root keys.
    pub credentials: CredentialsStatus,
    /// The Shoot's etcd.
    pub etcd: EtcdStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct BackupStatus {
    /// The newest backup.
    pub last: Option<LastBackup>,
    /// The names of the backups that can be restored, oldest first. A name is the backup's start time in UTC.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub available: Vec<String>,
    /// When a backup was requested. It is present until that backup has been taken.
    pub requested: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct LastBackup {
    /// The backup's name, as `troupe shoot restore` takes it.
    pub name: String,
    /// When the backup began.
    pub time: Option<Time>,
    /// Why the backup was taken, such as `Scheduled` or `Requested`.
    pub reason: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RestoreStatus {
    /// An identifier for this restore. The name of its volume claim ends with it.
    pub id: String,
    /// The identity of the cluster that is restored.
    pub cluster_identity: String,
    /// The backup's name, or `latest` until that has been looked up.
    pub backup: String,
    /// The Seed whose bucket has the backup.
    pub seed_name: Option<String>,
    /// How far the restore is. One that has `Failed` has left the Shoot as it was.
    pub state: RestoreState,
    /// Why the restore failed.
    pub message: Option<String>,
}

words! {
    RestoreState { Processing, Succeeded, Failed }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct MoveStatus {
    /// An identifier for this move.
    pub id: String,
    /// The Seed that the Shoot leaves.
    pub from: String,
    /// The Seed that the Shoot moves to.
    pub to: String,
    /// How far the move is. Before `Starting`, or if that fails, you can cancel it by changing `spec.seedName` back.
    pub phase: MovePhase,
    /// Whether the old Seed was confirmed to be lost, so that the move starts from the newest backup.
    #[serde(rename = "sourceIsLost")]
    pub source_is_lost: bool,
}

words! {
    MovePhase { Preparing, Stopping, Restoring, Starting, TurningBack }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct CredentialsStatus {
    /// The rotation that is under way, or else the last one.
    pub rotation: Option<RotationStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RotationStatus {
    /// How far the rotation is. While it is `Prepared`, both the old and the new credentials are valid.
    pub phase: RotationPhase,
    /// When the last rotation began.
    pub last_initiation_time: Option<Time>,
    /// When the last rotation was completed.
    pub last_completion_time: Option<Time>,
}

words! {
    RotationPhase { Preparing, Prepared, Completing, Completed }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct EtcdStatus {
    /// How many voting members etcd has. It is absent for a Shoot that has only ever had one.
    pub members: Option<usize>,
    /// When the last defragmentation ended.
    pub last_defragmentation_time: Option<Time>,
    /// When a defragmentation was requested. It is present until that has been done.
    pub defragmentation_requested: Option<Time>,
}

impl ShootStatusExtensions {
    pub(crate) fn restoring(&self) -> Option<&RestoreStatus> {
        self.restore.as_ref().filter(|restore| restore.state == RestoreState::Processing)
    }

    pub(crate) fn move_phase(&self) -> Option<MovePhase> {
        self.move_.as_ref().map(|it| it.phase)
    }

    pub(crate) fn rotation_phase(&self) -> Option<RotationPhase> {
        self.credentials.rotation.as_ref().map(|it| it.phase)
    }
}
