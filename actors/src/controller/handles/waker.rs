//! Waking one key from the reconcile of another.

use std::{cell::RefCell, collections::VecDeque, rc::Rc};

use futures::Stream;
use tokio::sync::Notify;

use crate::core::Key;

/// Queues objects of kind `K` for reconciling, as if they had changed. From [`Setup::waker`](crate::Setup::waker).
pub struct Waker<K>(Rc<Shared<K>>);

struct Shared<K> {
    keys: RefCell<VecDeque<Key<K>>>,
    bell: Notify,
}

impl<K> Clone for Waker<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K> Waker<K> {
    pub(crate) fn new() -> Self {
        Self(Rc::new(Shared { keys: RefCell::default(), bell: Notify::new() }))
    }

    /// Queues a key.
    pub fn wake(&self, key: Key<K>) {
        self.0.keys.borrow_mut().push_back(key);
        self.0.bell.notify_waiters();
    }

    pub(crate) fn into_keys(self) -> impl Stream<Item = Key<K>> {
        futures::stream::unfold(self.0, async |shared| {
            loop {
                let next = shared.keys.borrow_mut().pop_front();
                match next {
                    Some(key) => return Some((key, shared)),
                    None => shared.bell.notified().await,
                }
            }
        })
    }
}
