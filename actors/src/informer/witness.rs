//! Checks that the API server has not lost history since a shard last heard from it.
//!
//! After etcd is restored from a backup, a watch from a version that the server has yet to reach is accepted and stays
//! silent. So before a broken watch is resumed, the server must have reached that version, and must know the last
//! change that we saw. A restore goes undetected only if it kept that change, no request of ours failed meanwhile, and
//! the new history has already grown past our version.

use kube::core::ObjectMeta;

use super::Entry;
use crate::{
    client::{RequestError, RestClient},
    core::{Id, Selector, Uid},
};

/// The last change that a shard has seen.
#[derive(Default)]
pub(super) enum Witness {
    #[default]
    NoObjects,
    Stored(Entry),
    Deleted(Id, Uid),
}

impl Witness {
    /// A list is in the order of names, so its last change is the one with the highest version.
    pub(super) fn consider(&mut self, listed: Entry) {
        if !matches!(self, Self::Stored(newest) if version(newest.meta()) > version(listed.meta())) {
            *self = Self::Stored(listed);
        }
    }

    /// Checks the server against the witness, by listing one object's metadata. The error says why the watch cannot
    /// resume from `reached`.
    pub(super) async fn confirm(
        &self,
        api: RestClient<'_>,
        namespace: Option<&str>,
        selector: &Selector,
        reached: &str,
    ) -> Result<(), RequestError> {
        let id = match self {
            Self::NoObjects => None,
            Self::Stored(entry) => Some(Id::of(entry.meta())),
            Self::Deleted(id, _) => Some(id.clone()),
        };
        let selector = selector.clone().and(id.as_ref().map(by_name).unwrap_or_default());
        let (found, latest) = api.sample(id.as_ref().map_or(namespace, Id::namespace), &selector).await?;
        let doubt = match (latest.parse::<u64>(), reached.parse()) {
            (Ok(latest), Ok(reached)) if latest < reached => "the server has gone back to an older resource version",
            (Ok(_), Ok(_)) if self.agrees_with(found.as_ref()) => return Ok(()),
            _ => "the watch broke, and the server does not show the last change that was received",
        };
        Err(api.failure("watch", "", doubt))
    }

    fn agrees_with(&self, found: Option<&ObjectMeta>) -> bool {
        match self {
            Self::NoObjects => found.is_none(),
            Self::Stored(entry) => {
                found.is_some_and(|found| Uid::of(found) == entry.uid() && version(found) >= version(entry.meta()))
            }
            Self::Deleted(_, uid) => found.is_none_or(|found| Uid::of(found) != *uid),
        }
    }
}

fn version(meta: &ObjectMeta) -> Option<u64> {
    meta.resource_version.as_ref()?.parse().ok()
}

/// The names of some kinds, such as roles, may hold a selector's punctuation.
fn by_name(id: &Id) -> Selector {
    let name =
        ['\\', ',', '='].iter().fold(id.name().to_owned(), |name, mark| name.replace(*mark, &format!("\\{mark}")));
    Selector::fields(format!("metadata.name={name}"))
}
