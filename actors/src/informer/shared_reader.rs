//! Reading a cache from any thread.

use std::{marker::PhantomData, sync::Arc};

use super::{Cache, Entry};
use crate::core::{Cached, Key, View};

/// Reads a controller's cache of kind `K`, on a standby too. From [`Manager::reader`](crate::Manager::reader) and
/// [`Setup::webhook_reads`](crate::Setup::webhook_reads).
///
/// Lists are in the order of their keys. Once the manager has stopped, the cache changes no more.
pub struct SharedReader<K> {
    cache: Arc<Cache>,
    view: PhantomData<fn() -> K>,
}

impl<K> Clone for SharedReader<K> {
    fn clone(&self) -> Self {
        Self { cache: self.cache.clone(), view: PhantomData }
    }
}

impl<K: View> SharedReader<K> {
    pub(crate) fn new(cache: Arc<Cache>) -> Self {
        Self { cache, view: PhantomData }
    }

    /// The cached object with this key.
    pub fn get(&self, key: &Key<K>) -> Option<Cached<K>> {
        self.cache.store().get(&key.id).map(Entry::typed)
    }

    /// Every cached object.
    pub fn list(&self) -> Vec<Cached<K>> {
        self.cache.store().typed_within(None)
    }

    /// The cached objects of one namespace.
    pub fn list_in(&self, namespace: &str) -> Vec<Cached<K>> {
        self.cache.store().typed_within(Some(namespace))
    }
}
