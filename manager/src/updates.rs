//! The state of a Shoot update that its owner did not request. Shared by the `seed` and `shoot` controllers.

use crate::api::ShootStatus;

/// The type of a Shoot's condition. It is present, and False, only while such an update is outstanding.
pub(crate) const UP_TO_DATE: &str = "UpToDate";
/// The type of a Seed's condition. It is present, and True, only while a failed update holds the others back.
pub(crate) const UPDATES_HALTED: &str = "UpdatesHalted";

/// The reason of [`UP_TO_DATE`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(clippy::enum_variant_names, reason = "the variants are the reasons that users read")]
pub(crate) enum Update {
    WaitingForWindow,
    WaitingForOthers,
    Halted,
    /// The Shoot was healthy when the update began, so a failure is blamed on the update.
    Updating,
    UpdateFailed,
    /// The Shoot was already unhealthy when the update began, so a failure says nothing about the update.
    Repairing,
    RepairFailed,
}

impl Update {
    pub(crate) fn of(status: Option<&ShootStatus>) -> Option<Self> {
        use Update::*;
        let reason = &status?.conditions.iter().find(|condition| condition.type_ == UP_TO_DATE)?.reason;
        let all = [WaitingForWindow, WaitingForOthers, Halted, Updating, UpdateFailed, Repairing, RepairFailed];
        all.into_iter().find(|update| format!("{update:?}") == *reason)
    }

    /// Whether the update has begun. From then until it is healthy, the Shoot gets every change at once, including the
    /// fix for a bad one.
    pub(crate) fn has_begun(self) -> bool {
        !matches!(self, Self::WaitingForWindow | Self::WaitingForOthers | Self::Halted)
    }
}
