//! A cache: what the informers of one view have seen.

use std::{
    any::TypeId,
    hash::{Hash, Hasher},
    sync::Arc,
    task::{Context, Poll},
};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::sync::{Notify, mpsc};

use super::{Change, Command, Entry, Store, Subscriber, Subscription};
use crate::{
    client::RequestError,
    core::{Id, Kind, Selector, View},
    telemetry::{CacheStats, InformerState, Telemetry},
};

/// What a cache holds.
#[derive(Clone)]
pub(crate) struct CacheSpec {
    pub(crate) kind: Kind,
    pub(crate) view: TypeId,
    pub(crate) selector: Selector,
    /// One for each informer that the cache needs. `None` is the whole cluster.
    pub(crate) namespaces: Vec<Option<String>>,
    pub(super) decode: fn(&str) -> serde_json::Result<Entry>,
}

impl CacheSpec {
    /// With no `namespaces`, or for a cluster-scoped kind, the cache covers the whole cluster.
    pub(crate) fn new<K: View>(kind: Kind, selector: Selector, namespaces: &[String]) -> Self {
        let everywhere = namespaces.is_empty() || !kind.namespaced;
        let namespaces = if everywhere { vec![None] } else { namespaces.iter().cloned().map(Some).collect() };
        Self { kind, view: TypeId::of::<K>(), selector, namespaces, decode: Entry::decode::<K> }
    }
}

impl PartialEq for CacheSpec {
    fn eq(&self, other: &Self) -> bool {
        self.kind.view == other.kind.view && self.selector == other.selector && self.namespaces == other.namespaces
    }
}

impl Eq for CacheSpec {}

impl Hash for CacheSpec {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.kind.view, &self.selector, &self.namespaces).hash(state);
    }
}

pub(crate) struct Cache {
    pub(crate) spec: CacheSpec,
    pub(crate) stats: Arc<CacheStats>,
    pub(super) telemetry: Telemetry,
    /// Controller code never runs under this lock, so no controller can block an informer.
    pub(super) state: Mutex<State>,
    /// The mailbox of each shard's informer. It is kept here because it must outlive a crash.
    mailboxes: Vec<(mpsc::UnboundedSender<Command>, Mutex<mpsc::UnboundedReceiver<Command>>)>,
    pub(super) changed: Notify,
    pub(super) hurry: Notify,
}

pub(super) struct State {
    pub(super) store: Store,
    pub(super) shards: Vec<Shard>,
}

/// The part of a cache that one informer fills.
#[derive(Clone, Default)]
pub(super) struct Shard {
    pub(super) state: InformerState,
    pub(super) answered_once: bool,
    /// The resource version that the shard is at, if it is a number.
    pub(super) version: Option<u64>,
    pub(super) list_error: Option<RequestError>,
    /// Why the last watch was refused. Later lists do not clear it, only a watch that is allowed.
    pub(super) watch_refusal: Option<RequestError>,
}

impl State {
    pub(super) fn worst(&self) -> InformerState {
        self.shards.iter().map(|shard| shard.state).max().unwrap_or_default()
    }

    pub(super) fn failure(&self) -> Option<&RequestError> {
        self.shards.iter().find_map(|shard| shard.list_error.as_ref().or(shard.watch_refusal.as_ref()))
    }
}

impl Cache {
    /// `cluster` is `None` for the home cluster.
    pub(crate) fn new(spec: CacheSpec, cluster: Option<Arc<str>>, telemetry: Telemetry) -> Arc<Self> {
        let mailboxes = spec.namespaces.iter().map(|_| mpsc::unbounded_channel());
        Arc::new(Self {
            stats: CacheStats::new(&spec.kind.resource, cluster, &telemetry),
            state: Mutex::new(State { store: Store::default(), shards: vec![Shard::default(); spec.namespaces.len()] }),
            mailboxes: mailboxes.map(|(sender, receiver)| (sender, Mutex::new(receiver))).collect(),
            spec,
            telemetry,
            changed: Notify::new(),
            hurry: Notify::new(),
        })
    }

    pub(crate) fn kind(&self) -> &Kind {
        &self.spec.kind
    }

    pub(crate) fn subscribe(&self, subscription: &Subscription) {
        self.mailboxes.iter().for_each(|(informer, _)| _ = informer.send(Command::Subscribe(subscription.clone())));
    }

    pub(crate) fn unsubscribe(&self, subscriber: &Arc<dyn Subscriber>) {
        self.mailboxes.iter().for_each(|(informer, _)| _ = informer.send(Command::Unsubscribe(subscriber.clone())));
    }

    pub(super) fn poll_command(&self, shard: usize, cx: &mut Context<'_>) -> Poll<Option<Command>> {
        self.mailboxes[shard].1.lock().poll_recv(cx)
    }

    pub(super) fn next_command(&self, shard: usize) -> Option<Command> {
        self.mailboxes[shard].1.lock().try_recv().ok()
    }

    pub(crate) fn store(&self) -> MappedMutexGuard<'_, Store> {
        MutexGuard::map(self.state.lock(), |state| &mut state.store)
    }

    /// The changes that would fill an empty cache to this one's state.
    pub(crate) fn replay(&self) -> Vec<Change> {
        let added = |(id, entry): (&Id, &Entry)| Change {
            view: self.kind().view,
            id: id.clone(),
            old: None,
            new: Some(entry.clone()),
            origin: None,
        };
        self.store().unordered().map(added).collect()
    }

    pub(crate) fn state(&self) -> InformerState {
        self.state.lock().worst()
    }

    /// Whether the cache follows the server. `None` while its first list is under way.
    pub(crate) fn health(&self) -> Option<Result<(), RequestError>> {
        let state = self.state.lock();
        state.failure().cloned().map(Err).or((state.worst() == InformerState::Synced).then_some(Ok(())))
    }

    /// Whether the cache has ever been synced, or found that its kind is not served.
    pub(crate) fn is_warm(&self) -> bool {
        self.state.lock().shards.iter().all(|shard| shard.answered_once)
    }

    /// Whether a write with this resource version has arrived, or never will.
    pub(crate) fn has_reached(&self, namespace: Option<&str>, version: u64) -> bool {
        let shard = self.spec.namespaces.iter().position(|scope| scope.is_none() || scope.as_deref() == namespace);
        shard.and_then(|shard| self.state.lock().shards[shard].version).is_none_or(|reached| reached >= version)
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

    /// Makes informers that are backing off retry now.
    pub(crate) fn hurry(&self) {
        self.hurry.notify_waiters();
    }
}
