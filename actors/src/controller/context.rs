//! What a reconcile is given to act with.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use http::Uri;
use kube::core::ObjectMeta;
use tokio::time::timeout;

use crate::{
    client::{Api, Fenced, Transport},
    informer::{Cache, Stamp, Uid},
    key::Id,
    kind::Kind,
};

/// The longest that a key waits for the caches to show its writes.
const SETTLE: Duration = Duration::from_secs(1);

/// A controller's connections for one term.
pub(super) struct Clients {
    pub(super) transport: Transport,
    caches: Vec<Arc<Cache>>,
    /// kube's clients by server, where `None` is the usual one.
    raw: RefCell<HashMap<Option<Uri>, kube::Client>>,
}

impl Clients {
    pub(super) fn new(transport: Transport, caches: Vec<Arc<Cache>>) -> Self {
        Self {
            transport,
            caches,
            raw: RefCell::default(),
        }
    }

    pub(super) fn raw(&self, server: Option<&Uri>) -> kube::Client {
        let Self { transport, .. } = self;
        let connect = || match server {
            Some(url) => Transport::new(
                transport.endpoint().sibling(url.clone()),
                transport.term().clone(),
            ),
            None => transport.clone(),
        };
        self.raw
            .borrow_mut()
            .entry(server.cloned())
            .or_insert_with(|| connect().into_client())
            .clone()
    }
}

/// A write that a cache has yet to show.
enum Awaited {
    Stored { version: u64 },
    Deleted(Uid),
}

/// One reconcile's leave to act. Everything that is done through it is behind the fence, and stops
/// working for good when this replica's term as leader ends.
pub struct Context {
    pub(super) clients: Rc<Clients>,
    own: RefCell<HashSet<Stamp>>,
    awaited: RefCell<Vec<(Arc<Cache>, Id, Awaited)>>,
}

impl Context {
    /// The fence, for effects outside Kubernetes. Call it just before each, with no `await` between.
    pub fn check_fence(&self) -> Result<(), Fenced> {
        self.clients.transport.term().check()
    }

    /// A client for another cluster, behind the same fence and with request limits of its own.
    ///
    /// `config` is trusted: one that comes from a user may name files to read and programs to run.
    pub fn client_for(&self, config: kube::Config) -> kube::Client {
        let home = &self.clients.transport;
        Transport::new(home.endpoint().foreign(config), home.term().clone()).into_client()
    }

    pub(super) fn new(clients: Rc<Clients>) -> Self {
        Self {
            clients,
            own: RefCell::default(),
            awaited: RefCell::default(),
        }
    }

    pub(super) fn api<'a>(&'a self, kind: &'a Kind) -> Api<'a> {
        Api {
            transport: &self.clients.transport,
            kind,
        }
    }

    /// Notes a write of ours from the metadata in the server's reply.
    pub(super) fn stored(&self, kind: &Kind, meta: &ObjectMeta) {
        self.own.borrow_mut().insert(Stamp::stored(meta));
        if let Some(version) = meta
            .resource_version
            .as_ref()
            .and_then(|version| version.parse().ok())
        {
            self.expect(kind, meta, || Awaited::Stored { version });
        }
    }

    pub(super) fn deleted(&self, kind: &Kind, meta: &ObjectMeta) {
        self.own.borrow_mut().insert(Stamp::deleted(meta));
        self.expect(kind, meta, || Awaited::Deleted(Uid::of(meta)));
    }

    fn expect(&self, kind: &Kind, meta: &ObjectMeta, awaited: impl Fn() -> Awaited) {
        let caches = self
            .clients
            .caches
            .iter()
            .filter(|cache| cache.kind.resource == kind.resource);
        self.awaited
            .borrow_mut()
            .extend(caches.map(|cache| (cache.clone(), Id::of(meta), awaited())));
    }

    /// Gives the caches a moment to show this reconcile's writes, and returns their stamps.
    ///
    /// This only saves the next run some requests. Correctness rests on names and preconditions.
    pub(super) async fn settle(self) -> HashSet<Stamp> {
        let awaited = self.awaited.into_inner();
        let shown = async {
            for (cache, id, awaited) in &awaited {
                cache.until(|cache| awaited.is_shown(cache, id)).await;
            }
        };
        if !awaited.is_empty() {
            _ = timeout(SETTLE, shown).await;
        }
        self.own.into_inner()
    }
}

impl Awaited {
    fn is_shown(&self, cache: &Cache, id: &Id) -> bool {
        match *self {
            Self::Stored { version } => cache.has_reached(id.namespace(), version),
            Self::Deleted(uid) => {
                let cached = cache.store().get(id);
                cached.is_none_or(|entry| {
                    entry.uid() != uid || entry.meta().deletion_timestamp.is_some()
                })
            }
        }
    }
}
