//! Handles that the embedding program may use from any thread.

use std::{marker::PhantomData, sync::Arc};

use crate::{
    core::{Cached, Key, View},
    informer::{Cache, Entry, Subscriber},
    mailbox::{Inbox, Notice},
};

/// Reads a controller's cache of kind `K`, on a standby too. From [`Manager::reader`](crate::Manager::reader).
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
    pub(super) fn new(cache: Arc<Cache>) -> Self {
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

/// Has objects of kind `K` reconciled, as a change would. From [`Manager::waker`](crate::Manager::waker).
pub struct SharedWaker<K> {
    inbox: Arc<Inbox>,
    kind: PhantomData<fn() -> K>,
}

impl<K> Clone for SharedWaker<K> {
    fn clone(&self) -> Self {
        Self::new(self.inbox.clone())
    }
}

impl<K> SharedWaker<K> {
    pub(super) fn new(inbox: Arc<Inbox>) -> Self {
        Self { inbox, kind: PhantomData }
    }

    /// Queues a key, and never waits. While the controller is not working the key is dropped, since it begins with all.
    pub fn wake(&self, key: Key<K>) {
        self.inbox.push(Notice::Wake(key.id));
        self.inbox.announce();
    }
}
