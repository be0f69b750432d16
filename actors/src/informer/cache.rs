//! A cache: what the informers of one view have seen, and who is told of it.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::sync::{Notify, futures::Notified};

use super::{Change, Entry, Selector, Store};
use crate::{
    key::Id,
    kind::Kind,
    mailbox::Inbox,
    monitor::{CacheMeters, Happening, Monitor, spans::Origin},
    view::View,
};

/// How far a cache can be trusted, the best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Synced,
    /// The server does not serve the kind.
    Absent,
    /// No list has succeeded yet, or the last one failed.
    Unsynced,
}

impl Phase {
    /// Whether a controller can work from the cache, given whether it can do without the kind.
    pub(crate) fn is_usable(self, optional: bool) -> bool {
        self == Self::Synced || (self == Self::Absent && optional)
    }
}

/// The part of a cache that one informer fills: a namespace, or everything.
struct Shard {
    namespace: Option<String>,
    phase: Phase,
    answered_once: bool,
    /// The resource version that the shard is at, if it is a number.
    version: Option<u64>,
}

/// How a controller uses a cache.
pub(crate) struct Subscription {
    pub(crate) inbox: Arc<Inbox>,
    pub(crate) wants_changes: bool,
    /// For this controller, a kind that is absent has no objects.
    pub(crate) optional: bool,
}

pub(crate) struct Cache {
    pub(crate) kind: Kind,
    pub(crate) selector: Selector,
    decode: fn(&str) -> serde_json::Result<Entry>,
    monitor: Monitor,
    meters: CacheMeters,
    /// No code of an author's runs under this lock, so no controller can hold up an informer.
    state: Mutex<State>,
    subscriptions: Mutex<Vec<Subscription>>,
    changed: Notify,
    hurry: Notify,
}

struct State {
    store: Store,
    shards: Vec<Shard>,
}

impl State {
    fn phase(&self) -> Phase {
        self.shards.iter().map(|shard| shard.phase).max().unwrap_or(Phase::Unsynced)
    }

    fn shard(&mut self, namespace: Option<&str>) -> Option<&mut Shard> {
        self.shards.iter_mut().find(|shard| shard.namespace.is_none() || shard.namespace.as_deref() == namespace)
    }
}

// What controllers do.
impl Cache {
    /// With no `namespaces`, or for a cluster-scoped kind, the cache covers the whole cluster.
    pub(crate) fn new<K: View>(kind: Kind, selector: Selector, namespaces: &[String], monitor: Monitor) -> Arc<Self> {
        let everywhere = namespaces.is_empty() || !kind.namespaced;
        let scopes = if everywhere { vec![None] } else { namespaces.iter().cloned().map(Some).collect() };
        let shard = |namespace| Shard { namespace, phase: Phase::Unsynced, answered_once: false, version: None };
        let shards = scopes.into_iter().map(shard).collect();
        Arc::new(Self {
            meters: monitor.cache_meters(&kind.resource),
            kind,
            selector,
            decode: Entry::decode::<K>,
            monitor,
            state: Mutex::new(State { store: Store::default(), shards }),
            subscriptions: Mutex::default(),
            changed: Notify::new(),
            hurry: Notify::new(),
        })
    }

    pub(crate) fn subscribe(&self, subscription: Subscription) {
        self.subscriptions.lock().push(subscription);
    }

    pub(crate) fn store(&self) -> MappedMutexGuard<'_, Store> {
        MutexGuard::map(self.state.lock(), |state| &mut state.store)
    }

    /// The changes that would fill an empty cache to this one's state.
    pub(crate) fn replay(&self) -> Vec<Change> {
        let added = |(id, entry): (&Id, &Entry)| Change {
            view: self.kind.view,
            id: id.clone(),
            old: None,
            new: Some(entry.clone()),
            origin: None,
        };
        self.store().unordered().map(added).collect()
    }

    /// One for each informer that the cache needs.
    pub(crate) fn namespaces(&self) -> Vec<Option<String>> {
        self.state.lock().shards.iter().map(|shard| shard.namespace.clone()).collect()
    }

    pub(crate) fn phase(&self) -> Phase {
        self.state.lock().phase()
    }

    /// Whether the cache has ever been filled, or been told that there is nothing to fill it with.
    pub(crate) fn is_warm(&self) -> bool {
        self.state.lock().shards.iter().all(|shard| shard.answered_once)
    }

    /// Whether a write with this resource version has arrived, or never will.
    pub(crate) fn has_reached(&self, namespace: Option<&str>, version: u64) -> bool {
        let mut state = self.state.lock();
        state.shard(namespace).and_then(|shard| shard.version).is_none_or(|reached| reached >= version)
    }

    /// Waits until `condition` holds, trying it after each change of the cache.
    pub(crate) async fn until(&self, mut condition: impl FnMut(&Self) -> bool) {
        loop {
            let changed = self.changed.notified();
            if condition(self) {
                return;
            }
            changed.await;
        }
    }

    /// Tells informers that are backing off that it is worth trying now.
    pub(crate) fn hurry(&self) {
        self.hurry.notify_waiters();
    }
}

// What informers do.
impl Cache {
    pub(super) fn hurried(&self) -> Notified<'_> {
        self.hurry.notified()
    }

    /// Takes in an object's latest state, and returns it as it was cached.
    pub(crate) fn put(&self, json: &str) -> serde_json::Result<Entry> {
        let mut new = (self.decode)(json)?;
        let id = Id::of(new.meta());
        let mut old = self.store().get(&id);
        if old.as_ref().is_some_and(|old| new.repeats(old)) {
            // Nobody is told, but the next write needs the new resource version.
            self.store().set(&id, Some(new.clone()));
            return Ok(new);
        }
        if let Some(unreadable) = new.unreadable() {
            let (resource, reason) = (&self.kind.resource, &unreadable.reason);
            self.monitor.record(Happening::Unreadable { resource, key: &id, reason });
        }
        let namesake = old.take_if(|old| old.meta().uid != new.meta().uid);
        let mut state = self.state.lock();
        if namesake.is_some() {
            self.apply(&mut state, &id, namesake, None);
        }
        self.apply(&mut state, &id, old, Some(new.clone()));
        Ok(new)
    }

    pub(crate) fn remove(&self, id: &Id) {
        let old = self.store().get(id);
        if old.is_some() {
            self.apply(&mut self.state.lock(), id, old, None);
        }
    }

    /// Removes what a complete list of the shard did not have.
    pub(super) fn retain(&self, namespace: Option<&str>, listed: &HashSet<Id>) {
        let missing = |(id, _): (&Id, _)| (!listed.contains(id)).then(|| id.clone());
        let missing: BTreeSet<_> = match namespace {
            Some(_) => self.store().within(namespace).filter_map(missing).collect(),
            None => self.store().unordered().filter_map(missing).collect(),
        };
        for id in &missing {
            self.remove(id);
        }
    }

    /// One lock covers the store and the broadcast: whoever sees a state has its change in the inbox.
    fn apply(&self, state: &mut State, id: &Id, old: Option<Entry>, new: Option<Entry>) {
        state.store.set(id, new.clone());
        state.store.mark_unindexed(id);
        self.meters.changed(old.as_ref(), new.as_ref());
        let mut change = Change { view: self.kind.view, id: id.clone(), old, new, origin: None };
        change.origin = self.monitor.spans().map(|_| Arc::new(Origin::of(&self.kind, &change)));
        for subscription in self.subscriptions.lock().iter().filter(|subscription| subscription.wants_changes) {
            subscription.inbox.deliver(change.clone());
        }
    }

    pub(crate) fn advance(&self, namespace: Option<&str>, version: &str) {
        if let Some(shard) = self.state.lock().shard(namespace) {
            shard.version = version.parse().ok();
        }
        self.announce();
    }

    /// Wakes those who care for what has been put or removed. It is a step of its own, so that
    /// nobody is woken twice for one event, or into a lock that is still held.
    pub(crate) fn announce(&self) {
        self.subscriptions.lock().iter().for_each(|subscription| subscription.inbox.announce());
        self.changed.notify_waiters();
    }

    /// Says whether the shard's phase changed.
    pub(crate) fn set_phase(&self, namespace: Option<&str>, phase: Phase) -> bool {
        // A controller that needs the kind waits instead, and must not see its objects vanish.
        let is_optional = self.subscriptions.lock().iter().any(|subscription| subscription.optional);
        let changed = self.enter(namespace, phase);
        if phase == Phase::Absent && is_optional {
            self.retain(namespace, &HashSet::new());
        }
        self.announce();
        changed
    }

    fn enter(&self, namespace: Option<&str>, phase: Phase) -> bool {
        let mut state = self.state.lock();
        let before = state.phase();
        let Some(shard) = state.shard(namespace) else {
            return false;
        };
        if shard.answered_once && phase == Phase::Synced {
            self.meters.relisted();
        }
        shard.answered_once |= phase != Phase::Unsynced;
        let changed = std::mem::replace(&mut shard.phase, phase) != phase;
        if state.phase() != before {
            self.subscriptions.lock().iter().for_each(|subscription| subscription.inbox.interrupt());
        }
        changed
    }
}
