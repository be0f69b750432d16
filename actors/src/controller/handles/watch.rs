//! Reading from a watch that was opened while running.

use std::{marker::PhantomData, sync::Arc};

use crate::{
    client::RequestError,
    controller::Context,
    core::{Cached, Id, Key, View},
    informer::{Cache, CacheSpec, Entry},
};

/// The cache of an open watch. From [`Api::watch`](crate::Api::watch).
///
/// The key is requeued whenever the result of one of its reads changes, so read only what the reconcile depends on.
pub struct Watch<'a, K> {
    cx: &'a Context,
    number: u64,
    cache: Arc<Cache>,
    view: PhantomData<fn() -> K>,
}

impl<'a, K: View> Watch<'a, K> {
    pub(super) async fn open(cx: &'a Context, spec: CacheSpec) -> Result<Self, RequestError> {
        let (number, cache) = cx.run.scope.watches.open(&cx.connection, spec, &cx.run.holder);
        cache.until(|cache| cache.health().is_some()).await;
        cache.health().transpose()?;
        // A task does not wait for the caches to show its writes.
        if !cx.run.holder.is_task {
            cx.run.watched.borrow_mut().push(cache.clone());
        }
        Ok(Self { cx, number, cache, view: PhantomData })
    }

    /// The cached object with this key.
    pub fn get(&self, key: &Key<K>) -> Option<Cached<K>> {
        self.note_read(key.id.clone());
        self.cache.store().get(&key.id).map(Entry::typed)
    }

    /// Every cached object, in the order of their keys.
    pub fn list(&self) -> Vec<Cached<K>> {
        self.within(None)
    }

    /// The cached objects of one namespace, in the order of their keys.
    pub fn list_in(&self, namespace: &str) -> Vec<Cached<K>> {
        self.within(Some(namespace))
    }

    fn within(&self, namespace: Option<&str>) -> Vec<Cached<K>> {
        self.note_read(Id::new(namespace, ""));
        self.cache.store().typed_within(namespace)
    }

    fn note_read(&self, scope: Id) {
        self.cx.run.scope.watches.note_read(self.number, scope, &self.cx.run.holder);
    }
}
