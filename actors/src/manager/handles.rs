//! Waking keys from any thread of the embedding program.

use std::{marker::PhantomData, sync::Arc};

use crate::{
    core::Key,
    informer::Subscriber,
    mailbox::{Inbox, Notice},
};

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
