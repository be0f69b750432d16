//! What an informer broadcasts.

use std::sync::Arc;

use super::Entry;
use crate::{
    core::{Id, Key, View, ViewId, WriteId},
    telemetry::spans::Origin,
};

/// A change of one object. If an object is replaced by another with the same name, that is a `Deleted` and then an
/// `Added`.
#[derive(Debug)]
pub enum Event<K> {
    /// The object was created, or came into the watch's selector.
    Added(Arc<K>),
    /// The object's view changed.
    Updated {
        /// The state before the change.
        old: Arc<K>,
        /// The state after the change.
        new: Arc<K>,
    },
    /// The object was deleted, or left the watch's selector. This is the last state that was cached.
    Deleted(Arc<K>),
}

impl<K> Event<K> {
    /// The states that the event carries, the older first. Most mappings need to look at each.
    pub fn objects(&self) -> impl Iterator<Item = &Arc<K>> {
        let (first, second) = match self {
            Self::Added(only) | Self::Deleted(only) => (only, None),
            Self::Updated { old, new } => (old, Some(new)),
        };
        std::iter::once(first).chain(second)
    }
}

impl<K: View> Event<K> {
    /// The key of the object that changed.
    pub fn key(&self) -> Key<K> {
        let (Self::Added(object) | Self::Deleted(object) | Self::Updated { new: object, .. }) = self;
        Key::of(object)
    }
}

/// An [`Event`] with its view type erased, as an inbox holds it.
#[derive(Clone)]
pub(crate) struct Change {
    pub(crate) view: ViewId,
    pub(crate) id: Id,
    pub(crate) old: Option<Entry>,
    pub(crate) new: Option<Entry>,
    /// Present while tracing is on.
    pub(crate) origin: Option<Arc<Origin>>,
}

impl Change {
    pub(crate) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.old.iter().chain(&self.new)
    }

    pub(super) fn verb(&self) -> &'static str {
        match (&self.old, &self.new) {
            (None, _) => "added",
            (_, None) => "deleted",
            _ => "updated",
        }
    }

    pub(crate) fn write_id(&self) -> Option<WriteId> {
        let stored = self.new.as_ref().map(|new| WriteId::stored(new.meta()));
        stored.or_else(|| Some(WriteId::deleted(self.old.as_ref()?.meta())))
    }

    /// The typed event. An object that becomes unreadable counts as deleted, and one that becomes readable as added.
    /// `None` if neither state can be read.
    pub(crate) fn typed<K: View>(&self) -> Option<Event<K>> {
        let typed = |entry: &Option<Entry>| entry.clone()?.typed().ok();
        match (typed(&self.old), typed(&self.new)) {
            (Some(old), Some(new)) => Some(Event::Updated { old, new }),
            (None, new) => new.map(Event::Added),
            (old, None) => old.map(Event::Deleted),
        }
    }
}
