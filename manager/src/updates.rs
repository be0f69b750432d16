//! Where a Shoot stands with a change that its owner did not ask for, for the `seed` and `shoot` controllers alike.

use crate::api::ShootStatus;

/// The type of a Shoot's condition that is there, and False, only while it lacks such a change.
pub(crate) const UP_TO_DATE: &str = "UpToDate";
/// The type of a Seed's condition that is there, and True, only while a failed update holds the others back.
pub(crate) const UPDATES_HALTED: &str = "UpdatesHalted";

/// The reason of [`UP_TO_DATE`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(clippy::enum_variant_names, reason = "the variants are the reasons that users read")]
pub(crate) enum Update {
    WaitingForWindow,
    WaitingForOthers,
    Halted,
    /// It was healthy when it began, so a failure is the change's fault.
    Updating,
    UpdateFailed,
    /// It was not, so a failure proves nothing.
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

    /// From then on the Shoot takes every change at once, the cure for a bad one too, until it is healthy.
    pub(crate) fn has_begun(self) -> bool {
        !matches!(self, Self::WaitingForWindow | Self::WaitingForOthers | Self::Halted)
    }
}
