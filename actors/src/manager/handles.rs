//! Waking keys from any thread of the embedding program.

use std::{marker::PhantomData, sync::Arc};

use crate::{
    core::Key,
    informer::Subscriber,
    mailbox::{Inbox, Notice},
};

/// Queues objects of kind `K` for reconciling, from any thread. From [`Manager::waker`](crate::Manager::waker).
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

    /// Queues a key without blocking. The key is dropped while this replica is a standby or the controller's caches are
    /// not synced, because every key is reconciled when work starts.
    pub fn wake(&self, key: Key<K>) {
        self.inbox.push(Notice::Wake(key.id));
        self.inbox.announce();
    }
}
