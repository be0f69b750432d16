//! Who wrote which of an object's fields. No cache keeps this, so it is read only when a write is repeated.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    client::{Reply, RestClient},
    core::{Id, Kind},
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Stored {
    pub(super) uid: Option<String>,
    pub(super) resource_version: Option<String>,
    managed_fields: Vec<Owner>,
}

#[derive(Deserialize)]
struct Object {
    metadata: Stored,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Owner {
    manager: String,
    subresource: String,
    time: String,
    fields_v1: Option<Box<RawValue>>,
}

impl Stored {
    pub(super) fn of(reply: &Reply) -> Self {
        serde_json::from_str(&reply.json).map(|Object { metadata }| metadata).unwrap_or_default()
    }

    /// `None` if the read fails: a controller may be allowed to write a kind but not to read it.
    pub(super) async fn read(api: RestClient<'_>, id: &Id) -> Option<Self> {
        let kind = Kind { metadata_only: true, ..api.kind.clone() };
        RestClient { kind: &kind, ..api }.get_view(id).await.ok()?.map(|Object { metadata }| metadata)
    }

    pub(super) fn last_change_by(&self, manager: &str) -> Option<&str> {
        self.managed_fields
            .iter()
            .find(|owner| owner.manager == manager && owner.subresource.is_empty())
            .map(|owner| &*owner.time)
    }

    /// The quoted names of the field managers that lost fields to a write. A manager that only removes a field never
    /// owns it, and so is not found.
    pub(super) fn displaced_in(&self, after: &Self) -> Option<String> {
        let share = |stored: &Self, manager: &str| -> usize {
            let entries = stored.managed_fields.iter().filter(|owner| owner.manager == manager);
            entries.filter_map(|owner| Some(owner.fields_v1.as_ref()?.get().len())).sum()
        };
        let managers: std::collections::BTreeSet<_> = self.managed_fields.iter().map(|owner| &owner.manager).collect();
        let losers = managers.into_iter().filter(|manager| share(after, manager) < share(self, manager));
        losers.map(|manager| format!("{manager:?}")).reduce(|names, name| format!("{names} and {name}"))
    }
}
