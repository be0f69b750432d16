//! The rule for an overrider that is gone.
//!
//! Upgrading OpenYurt's chart deletes every overrider along with its CRD. Taking that at its word would restart each
//! site on the wrong image, so a daemon holds still unless it saw the overrider emptied first.

use kube::ResourceExt;

use super::super::desired::Desired;
use super::Observed;

#[derive(Clone, Debug, PartialEq)]
pub enum Overriding {
    Never,
    Applied(String),
    /// The overrider has no entries. Or it had none and was deleted, and some pools have yet to lose their overrides.
    Emptied(Option<String>),
    Vanished(Option<String>),
    Unreadable(String),
}

impl Overriding {
    /// The condition that reports this, and so remembers that an overrider was emptied.
    pub const CONDITION: &str = "Overridden";
    pub const EMPTIED: &str = "NoEntries";

    pub(super) fn of(desired: &Desired, observed: &Observed) -> Self {
        if let Some(name) = desired.unreadable_overrider {
            return Self::Unreadable(name.into());
        }
        match desired.overriders.first() {
            Some(overrider) if overrider.entries.is_empty() => Self::Emptied(Some(overrider.name_any())),
            Some(overrider) => Self::Applied(overrider.name_any()),
            None => Self::without_overrider(desired, observed),
        }
    }

    fn without_overrider(desired: &Desired, observed: &Observed) -> Self {
        let status = desired.daemon.status.as_ref();
        let mut conditions = status.iter().flat_map(|status| &status.conditions);
        let was_emptied = conditions.any(|c| c.type_ == Self::CONDITION && c.reason == Self::EMPTIED);
        let last = status.and_then(|status| status.overrider_ref.clone());
        let last = last.filter(|name| !name.is_empty());
        let has_traces = observed.workloads.iter().any(|workload| {
            let last_applied = workload.last_applied.as_ref();
            desired.claims(&workload.metadata) && last_applied.is_some_and(|s| s.is_overridden)
        });
        match (was_emptied, has_traces) {
            (true, true) => Self::Emptied(None),
            (false, _) if has_traces || last.is_some() => Self::Vanished(last),
            _ => Self::Never,
        }
    }

    /// The reason and the message, if no existing workload may change.
    pub fn hold(&self) -> Option<(&'static str, String)> {
        match self {
            Self::Vanished(name) => Some((
                "OverriderVanished",
                format!(
                    "the YurtAppOverrider {}is gone, so no existing workload is changed; create it again, \
                     with `entries: []` if the overrides should go",
                    name.as_ref().map(|name| format!("{name} ")).unwrap_or_default()
                ),
            )),
            Self::Unreadable(name) => Some((
                "OverriderUnreadable",
                format!("the YurtAppOverrider {name} cannot be read, so no existing workload is changed"),
            )),
            _ => None,
        }
    }
}
