//! The one writer of a cache's shard, and the subscribers that it tells.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use super::{
    Cache, Change, Command, Entry, Subscription,
    cache::{Shard, State},
};
use crate::{
    client::RequestError,
    core::Id,
    telemetry::{InformerState, RuntimeEvent, spans::Origin},
};

/// Writes one shard of a cache. It survives its informer's crashes.
pub(crate) struct CacheWriter {
    pub(crate) cache: Arc<Cache>,
    pub(super) shard: usize,
    subscriptions: RefCell<Vec<Subscription>>,
}

/// Fails anyone who still waits for the initial list, which will never come.
impl Drop for CacheWriter {
    fn drop(&mut self) {
        let closed = RequestError::closed(&self.cache.kind().resource);
        self.cache.state.lock().shards[self.shard].list_error = Some(closed);
        self.cache.changed.notify_waiters();
    }
}

impl CacheWriter {
    /// Applies pending subscriptions first, so that those subscribers see the very first change.
    pub(crate) fn new(cache: Arc<Cache>, shard: usize) -> Self {
        let writer = Self { cache, shard, subscriptions: RefCell::default() };
        std::iter::from_fn(|| writer.cache.next_command(shard)).for_each(|command| writer.obey(command));
        writer
    }

    pub(super) fn namespace(&self) -> Option<&str> {
        self.cache.spec.namespaces[self.shard].as_deref()
    }

    pub(super) fn obey(&self, command: Command) {
        let mut subscriptions = self.subscriptions.borrow_mut();
        match command {
            Command::Subscribe(subscription) => {
                // The subscriber may have read the cache while this message was on its way.
                if self.cache.health().is_some() {
                    subscription.subscriber.joined_late();
                }
                subscriptions.push(subscription);
            }
            Command::Unsubscribe(gone) => subscriptions.retain(|held| !Arc::ptr_eq(&held.subscriber, &gone)),
        }
    }

    /// Takes in an object's latest state, and returns it as it was cached.
    pub(crate) fn put(&self, json: &str) -> serde_json::Result<Entry> {
        let cache = &self.cache;
        let mut new = (cache.spec.decode)(json)?;
        let id = Id::of(new.meta());
        let mut old = cache.store().get(&id);
        let is_same_write = |new: &Entry, old: &Entry| new.meta().resource_version == old.meta().resource_version;
        let hides_its_data = cache.kind().hides_its_data();
        if old.as_ref().is_some_and(|old| (!hides_its_data || is_same_write(&new, old)) && new.repeats(old)) {
            // No subscriber is notified, but the next write needs the new resource version.
            cache.store().set(&id, Some(new.clone()));
            return Ok(new);
        }
        if let Some(unreadable) = new.unreadable().filter(|_| old.as_ref().is_none_or(|old| old.unreadable().is_none()))
        {
            let (resource, reason) = (&cache.kind().resource, &unreadable.reason);
            cache.telemetry.record(RuntimeEvent::Unreadable { resource, key: &id, reason });
        }
        let namesake = old.take_if(|old| old.meta().uid != new.meta().uid);
        let mut state = cache.state.lock();
        if namesake.is_some() {
            self.apply(&mut state, &id, namesake, None);
        }
        self.apply(&mut state, &id, old, Some(new.clone()));
        Ok(new)
    }

    pub(crate) fn remove(&self, id: &Id) {
        let mut state = self.cache.state.lock();
        if let Some(old) = state.store.get(id) {
            self.apply(&mut state, id, Some(old), None);
        }
    }

    /// Removes what a complete list of the shard did not have.
    pub(super) fn retain(&self, listed: &HashSet<Id>) {
        let missing = |(id, _): (&Id, _)| (!listed.contains(id)).then(|| id.clone());
        let missing: BTreeSet<_> = match self.namespace() {
            None => self.cache.store().unordered().filter_map(missing).collect(),
            namespace => self.cache.store().within(namespace).filter_map(missing).collect(),
        };
        missing.iter().for_each(|id| self.remove(id));
    }

    /// One lock covers the store and the broadcast: whoever sees a state has its change in the inbox.
    fn apply(&self, state: &mut State, id: &Id, old: Option<Entry>, new: Option<Entry>) {
        let (cache, kind) = (&self.cache, self.cache.kind());
        state.store.set(id, new.clone());
        state.store.mark_unindexed(id);
        let gain = |count: fn(&Entry) -> bool| {
            i64::from(new.as_ref().is_some_and(count)) - i64::from(old.as_ref().is_some_and(count))
        };
        cache.stats.changed(gain(|_| true), gain(|entry| entry.unreadable().is_some()));
        let mut change = Change { view: kind.view, id: id.clone(), old, new, origin: None };
        let origin = |_| Arc::new(Origin::new(kind, change.verb(), id.clone(), change.write_id()));
        change.origin = cache.telemetry.spans().map(origin);
        for subscription in self.subscriptions.borrow().iter().filter(|subscription| subscription.wants_changes) {
            subscription.subscriber.deliver(change.clone());
        }
    }

    /// Records the resource version that the shard has reached, and wakes the subscribers. This is separate from `put`
    /// and `remove`, so that nobody is woken twice for one read, or while the lock is held.
    pub(crate) fn advance(&self, version: &str) {
        self.cache.state.lock().shards[self.shard].version = version.parse().ok();
        self.announce();
    }

    pub(crate) fn announce(&self) {
        self.subscriptions.borrow().iter().for_each(|subscription| subscription.subscriber.announce());
        self.cache.changed.notify_waiters();
    }

    /// Notes how a list ended, and says whether the shard's state changed.
    pub(crate) fn set_state(&self, new: InformerState, error: Option<RequestError>) -> bool {
        let changed = self.update(|shard| {
            if shard.answered_once && new == InformerState::Synced {
                self.cache.stats.relisted();
            }
            shard.answered_once |= new != InformerState::Unsynced;
            shard.list_error = error;
            std::mem::replace(&mut shard.state, new) != new
        });
        // Empty the cache only for a controller to which the kind is optional. One that needs the kind waits instead,
        // and must not see its objects vanish.
        if new == InformerState::Absent && self.subscriptions.borrow().iter().any(|subscription| subscription.optional)
        {
            self.retain(&HashSet::new());
        }
        self.announce();
        changed
    }

    pub(super) fn set_watch_refusal(&self, refusal: Option<RequestError>) {
        self.update(|shard| shard.watch_refusal = refusal);
        self.cache.changed.notify_waiters();
    }

    fn update<T>(&self, change: impl FnOnce(&mut Shard) -> T) -> T {
        let summary = |state: &State| (state.worst(), state.failure().is_some());
        let mut state = self.cache.state.lock();
        let (before, result) = (summary(&state), change(&mut state.shards[self.shard]));
        if summary(&state) != before {
            self.cache.stats.set_state(state.worst());
            self.subscriptions.borrow().iter().for_each(|subscription| subscription.subscriber.resync());
        }
        result
    }
}
