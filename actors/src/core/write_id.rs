//! Short names for an object, and for one write to it.

use std::hash::{DefaultHasher, Hash, Hasher};

use kube::core::ObjectMeta;

/// A digest of an object's UID. In eight bytes, it tells the object from another with the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Uid(u64);

impl Uid {
    pub(crate) fn new(uid: &str) -> Self {
        Self(digest(uid))
    }

    pub(crate) fn of(meta: &ObjectMeta) -> Self {
        Self::new(meta.uid.as_deref().unwrap_or_default())
    }
}

/// Names one change of one object. A write's reply and the event that it causes have the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct WriteId(pub(crate) u64);

impl WriteId {
    pub(crate) fn stored(meta: &ObjectMeta) -> Self {
        Self(digest((&meta.uid, &meta.resource_version)))
    }

    pub(crate) fn deleted(meta: &ObjectMeta) -> Self {
        Self(digest(&meta.uid))
    }
}

pub(crate) fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
