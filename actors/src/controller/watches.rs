//! The watches that a controller has opened while running, and which key has read what from them.
//!
//! A key holds a watch from the run that opens it until a run that does not open it and is not retried. So
//! nothing is left to release by hand, and a key that is gone or paused holds nothing.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet, HashMap},
    rc::{Rc, Weak},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use crate::{
    cluster::{Connection, RunningCache},
    core::Id,
    informer::{Cache, CacheSpec, Change, Subscriber, Subscription},
    mailbox::{Inbox, Notice},
    telemetry::ControllerStats,
};

/// One run of a key or of a task.
#[derive(Clone)]
pub(super) struct Holder {
    pub(super) id: Id,
    pub(super) run: u64,
    pub(super) is_task: bool,
}

/// What was read: an object's key, `namespace/` for a namespace, or `/` for everything. `None` only holds the watch.
pub(super) type Scope = Option<Id>;

/// Passes a cache's events to the inbox, under the number of the watch.
struct Forwarder {
    watch: u64,
    inbox: Arc<Inbox>,
    /// Nobody can have read a cache before its first list is over, and that list could flood the inbox.
    is_listed: AtomicBool,
}

impl Subscriber for Forwarder {
    fn deliver(&self, change: Change) {
        if self.is_listed.load(Relaxed) {
            self.inbox.push(Notice::Watched(self.watch, Some(change)));
        }
    }

    fn announce(&self) {
        self.inbox.announce();
    }

    /// The end of the initial list wakes nobody, since the watch's holders are already waiting for it.
    fn resync(&self) {
        if self.is_listed.swap(true, Relaxed) {
            self.inbox.push(Notice::Watched(self.watch, None));
            self.inbox.announce();
        }
    }

    fn joined_late(&self) {
        self.is_listed.store(true, Relaxed);
        self.resync();
    }
}

/// A controller's subscription to a cache. It ends when its last claim is dropped.
struct OpenWatch {
    number: u64,
    running: Arc<RunningCache>,
    connection: Rc<Connection>,
    subscriber: Arc<dyn Subscriber>,
    readers: RefCell<BTreeMap<(Scope, Id), LastRead>>,
    registry: Rc<Registry>,
}

#[derive(Clone, Copy)]
struct LastRead {
    run: u64,
    is_task: bool,
}

/// A connection, by its address, and what is watched there.
type WatchKey = (*const Connection, CacheSpec);

struct Registry {
    numbers: RefCell<HashMap<WatchKey, u64>>,
    open: RefCell<HashMap<u64, Weak<OpenWatch>>>,
    stats: Arc<ControllerStats>,
}

impl Drop for OpenWatch {
    fn drop(&mut self) {
        let cache = &self.running.cache;
        cache.unsubscribe(&self.subscriber);
        self.registry.numbers.borrow_mut().remove(&(Rc::as_ptr(&self.connection), cache.spec.clone()));
        self.registry.open.borrow_mut().remove(&self.number);
        self.registry.stats.watch_closed(&cache.stats);
    }
}

/// One entry of a watch's readers.
struct Claim(Rc<OpenWatch>, (Scope, Id));

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.readers.borrow_mut().remove(&self.1);
    }
}

pub(super) struct Watches {
    controller: &'static str,
    inbox: Arc<Inbox>,
    registry: Rc<Registry>,
    claims: RefCell<HashMap<Id, Vec<Claim>>>,
    runs: Cell<u64>,
}

impl Watches {
    pub(super) fn new(controller: &'static str, inbox: Arc<Inbox>, stats: Arc<ControllerStats>) -> Self {
        let registry = Rc::new(Registry { numbers: RefCell::default(), open: RefCell::default(), stats });
        Self { controller, inbox, registry, claims: RefCell::default(), runs: Cell::new(0) }
    }

    pub(super) fn holder(&self, id: Id, is_task: bool) -> Holder {
        Holder { id, run: self.runs.replace(self.runs.get() + 1), is_task }
    }

    /// Opens or joins a watch for `holder`, and returns its number and its cache.
    pub(super) fn open(&self, connection: &Rc<Connection>, spec: CacheSpec, holder: &Holder) -> (u64, Arc<Cache>) {
        let key = (Rc::as_ptr(connection), spec);
        let known = self.registry.numbers.borrow().get(&key).and_then(|&number| self.find(number));
        let watch = known.unwrap_or_else(|| self.subscribe(connection, key));
        self.claim(&watch, None, holder);
        (watch.number, watch.running.cache.clone())
    }

    /// Records a read, so that `holder` is woken when the result changes.
    pub(super) fn note_read(&self, watch: u64, scope: Id, holder: &Holder) {
        self.find(watch).inspect(|watch| self.claim(watch, Some(scope), holder));
    }

    /// Releases the watches and reads that earlier runs held and this run did not repeat.
    pub(super) fn release_unused(&self, holder: &Holder) {
        let mut claims = self.claims.borrow_mut();
        let Some(held) = claims.get_mut(&holder.id) else { return };
        held.retain(|Claim(watch, entry)| watch.readers.borrow().get(entry).is_some_and(|last| last.run == holder.run));
        if held.is_empty() {
            claims.remove(&holder.id);
        }
    }

    /// Ends every watch on a connection, and wakes the other keys that held one.
    pub(super) fn close(&self, connection: &Rc<Connection>, closer: &Id) {
        let is_there = |watch: &Rc<OpenWatch>| Rc::ptr_eq(&watch.connection, connection);
        let open: Vec<_> = self.registry.open.borrow().values().filter_map(Weak::upgrade).collect();
        let mut holders = BTreeSet::new();
        for watch in open.iter().filter(|watch| is_there(watch)) {
            holders.extend(self.readers(watch.number, None));
        }
        self.claims.borrow_mut().retain(|_, held| {
            held.retain(|Claim(watch, _)| !is_there(watch));
            !held.is_empty()
        });
        holders.into_iter().filter(|id| id != closer).for_each(|id| self.inbox.push(Notice::Wake(id)));
        self.inbox.announce();
    }

    /// The keys that have read an object, or with `None` all that hold the watch.
    pub(super) fn readers(&self, watch: u64, object: Option<&Id>) -> Vec<Id> {
        let Some(watch) = self.find(watch) else { return Vec::new() };
        let scopes = match object {
            Some(id) => [id.clone(), Id::new(id.namespace(), ""), Id::new(None, "")].map(Some).into(),
            None => BTreeSet::from([None]),
        };
        let readers = watch.readers.borrow();
        let of_scope = |scope: &Scope| {
            let (entries, scope) = (readers.range((scope.clone(), Id::least())..), scope.clone());
            entries.take_while(move |((found, _), _)| *found == scope)
        };
        scopes.iter().flat_map(of_scope).filter(|(_, last)| !last.is_task).map(|((_, id), _)| id.clone()).collect()
    }

    fn find(&self, watch: u64) -> Option<Rc<OpenWatch>> {
        self.registry.open.borrow().get(&watch)?.upgrade()
    }

    fn subscribe(&self, connection: &Rc<Connection>, key: WatchKey) -> Rc<OpenWatch> {
        // Numbers are never used again, since a notice may outlast its watch and even its term.
        static WATCHES: AtomicU64 = AtomicU64::new(0);
        let (number, running) = (WATCHES.fetch_add(1, Relaxed), connection.cluster.watch(&key.1, self.controller));
        let subscriber = Arc::new(Forwarder { watch: number, inbox: self.inbox.clone(), is_listed: false.into() });
        running.cache.subscribe(&Subscription { subscriber: subscriber.clone(), wants_changes: true, optional: false });
        self.registry.stats.watch_opened(running.cache.stats.clone());
        let (connection, registry) = (connection.clone(), self.registry.clone());
        let watch =
            Rc::new(OpenWatch { number, running, connection, subscriber, readers: RefCell::default(), registry });
        self.registry.numbers.borrow_mut().insert(key, number);
        self.registry.open.borrow_mut().insert(number, Rc::downgrade(&watch));
        watch
    }

    fn claim(&self, watch: &Rc<OpenWatch>, scope: Scope, holder: &Holder) {
        let (entry, last) = ((scope, holder.id.clone()), LastRead { run: holder.run, is_task: holder.is_task });
        if watch.readers.borrow_mut().insert(entry.clone(), last).is_none() {
            self.claims.borrow_mut().entry(holder.id.clone()).or_default().push(Claim(watch.clone(), entry));
        }
    }
}
