//! What a fleet does when its overrider disappears.
//!
//! Upgrading OpenYurt's chart deletes every overrider along with its CRD. Removing the overrides would then restart
//! every pool on the wrong image. So a fleet changes no existing workload, unless it saw the overrider emptied first.

use kube::ResourceExt;

use crate::fleet::spec::Spec;
use crate::fleet::status::Status;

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
    /// The condition that reports this state. It also persists the fact that an overrider was emptied.
    pub const CONDITION: &str = "Overridden";
    pub const EMPTIED: &str = "NoEntries";

    /// `has_traces` says whether any workload still has overrides applied.
    pub(super) fn of(spec: &Spec, status: Option<&Status>, has_traces: bool) -> Self {
        if let Some(name) = &spec.unreadable_overrider {
            return Self::Unreadable(name.clone());
        }
        match spec.overriders.first() {
            Some(overrider) if overrider.entries.is_empty() => Self::Emptied(Some(overrider.name_any())),
            Some(overrider) => Self::Applied(overrider.name_any()),
            None if spec.flavor == crate::fleet::Flavor::Set => Self::Never,
            None => Self::without_overrider(status, has_traces),
        }
    }

    fn without_overrider(status: Option<&Status>, has_traces: bool) -> Self {
        let mut conditions = status.iter().flat_map(|status| &status.conditions);
        let was_emptied = conditions.any(|c| c.type_ == Self::CONDITION && c.reason == Self::EMPTIED);
        let last = status.and_then(|status| status.overrider_ref.clone());
        let last = last.filter(|name| !name.is_empty());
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
