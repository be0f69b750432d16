use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Condition;
use super::extended::ShootStatusExtensions;
use super::kind::words;
use super::schema::with_fields_of;

/// A [`Shoot`](super::Shoot) as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = with_fields_of::<ShootStatusExtensions>)]
pub struct ShootStatus {
    /// The namespace of the control plane on the Seed.
    #[serde(rename = "technicalID", skip_serializing_if = "Option::is_none")]
    pub technical_id: Option<String>,
    /// The Seed that the Shoot is placed on, and whose capacity it uses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed_name: Option<String>,
    /// The generation that `lastOperation` is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The operation that is under way, or else the last one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_operation: Option<LastOperation>,
    /// What went wrong since the last operation that succeeded.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub last_errors: Vec<LastError>,
    /// A lock that keeps this Shoot from being changed at the same time as a Shoot that hosts it, or that it hosts. The
    /// control plane is changed only while the lock is `Held`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<Turn>,
    /// Whether the Shoot is hibernated. It changes when an operation has finished.
    pub hibernated: bool,
    /// When `spec.hibernation` last changed. This decides whether `enabled` or a schedule applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hibernation: Option<HibernationStatus>,
    /// The version that the API server last ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 10))]
    pub kubernetes_version: Option<String>,
    /// The UID of the Shoot's `kube-system` namespace. Another one means that its data was lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_identity: Option<String>,
    /// Where the API server is reached.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub advertised_addresses: Vec<AdvertisedAddress>,
    /// `Ready`, and further conditions on the control plane, nodes, add-ons, backups and updates.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

impl ShootStatus {
    /// Records how the latest turn ended. Once this status is written, the gate admits the Shoots that were waiting.
    pub fn end_turn(&mut self, state: TurnState) {
        if let Some(turn) = &mut self.turn {
            turn.state = state;
        }
    }
}

/// An operation on a Shoot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("required" = []))]
pub struct LastOperation {
    /// What the operation does. It stays `Create` until the Shoot has first come up.
    #[serde(rename = "type")]
    pub type_: OperationType,
    /// How far the operation is. After an `Error`, Troupe keeps trying.
    pub state: OperationState,
    /// The progress in percent.
    pub progress: i32,
    /// What is being done or waited for.
    pub description: String,
    /// When the operation's type, state, progress or description last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_update_time: Option<Time>,
}

words! {
    /// What an operation does.
    OperationType { Create, Reconcile, Delete }
}

words! {
    /// How far an operation is.
    OperationState { Pending, Processing, Succeeded, Error, Failed }
}

/// Something that went wrong in an operation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("required" = []))]
pub struct LastError {
    /// What went wrong, in a sentence.
    pub description: String,
    /// The step that failed.
    #[serde(rename = "taskID", skip_serializing_if = "Option::is_none")]
    pub task_id: Option<String>,
    /// What went wrong, in one word. It is the reason of the condition `Ready`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub codes: Vec<String>,
    /// When the error was first seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_update_time: Option<Time>,
}

/// A Shoot's leave to be changed while the Shoots that host it, and those that it hosts, are not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Turn {
    /// Whether the lock is still held, or how the operation under it ended.
    pub state: TurnState,
    /// When the lock was granted.
    pub since: MicroTime,
}

words! {
    /// Whether a turn is still held, or how it ended.
    TurnState { Held, Succeeded, Failed }
}

/// Tells whether the flag or a schedule spoke last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HibernationStatus {
    /// The hibernation settings as Troupe last saw them.
    pub observed: String,
    /// When Troupe first saw those settings.
    pub since: Time,
}

/// An address of a Shoot's API server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AdvertisedAddress {
    /// Which address it is, such as `external`.
    pub name: String,
    /// An HTTPS URL.
    pub url: String,
}
