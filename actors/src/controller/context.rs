//! What a reconcile is given to act with.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::Arc,
};

use kube::core::ObjectMeta;
use tokio::sync::OwnedSemaphorePermit;

use super::{
    clients::Clients,
    settling::{Write, Writes},
};
use crate::{
    client::{Api, Fenced, Reply},
    informer::{Stamp, Uid},
    key::Id,
    kind::Kind,
};

/// What lets a reconcile run. It holds one at a time, so that no two can wait for each other's.
#[derive(Default)]
enum Slot {
    /// One of the controller's workers, with the means to hand it back.
    Worker(Box<dyn FnOnce()>),
    OtherCluster(OwnedSemaphorePermit),
    #[default]
    None,
}

/// Tells one term as leader from another of the same process. It is no fencing token: it means nothing
/// to any other process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TermId(u64);

/// The leave to act of one reconcile, or one run of a task. Everything that is done through it is behind the fence, and stops
/// working for good when this replica's term as leader ends.
pub struct Context {
    pub(super) clients: Rc<Clients>,
    pub(super) waiting_for: Cell<Option<String>>,
    slot: RefCell<Slot>,
    /// A task has no key, so no echo to tell from news, and it may write for ever.
    has_key: bool,
    writes: RefCell<Writes>,
}

impl Context {
    /// The fence, for effects outside Kubernetes. Call it just before each, with no `await` between.
    pub fn check_fence(&self) -> Result<(), Fenced> {
        self.clients.transport.term().check()
    }

    /// Which of this process's terms as leader this is. What a controller has remembered from another
    /// term may have been overtaken by another replica's work.
    pub fn term(&self) -> TermId {
        TermId(self.clients.transport.term().number())
    }

    /// Says what this key is waiting for. The status page shows it until the key's next run.
    pub fn waiting_for(&self, what: impl Into<String>) {
        self.waiting_for.set(Some(what.into()));
    }

    /// A client for another cluster, behind the same fence and with request limits of its own.
    ///
    /// It is kept under `name` for the term, and `configure` is called only when `revision` changes.
    /// The result is trusted: a kubeconfig from a user may name files to read and programs to run.
    /// A request may take 10 s, or the configuration's `read_timeout`.
    ///
    /// The reconcile hands its worker back, and waits for one of that cluster's own, of which there
    /// are as many. So a cluster that hangs delays no other's keys.
    pub async fn other_cluster<E>(
        &self,
        name: &str,
        revision: &str,
        configure: impl FnOnce() -> Result<kube::Config, E>,
    ) -> Result<kube::Client, E> {
        let other = self.clients.other(name, revision, configure)?;
        let is_there =
            matches!(&*self.slot.borrow(), Slot::OtherCluster(slot) if Arc::ptr_eq(slot.semaphore(), &other.slots));
        // A task has no time limit, so it could hold a slot for good.
        if self.has_key && !is_there {
            self.vacate();
            self.slot.replace(other.slots.acquire_owned().await.map_or(Slot::None, Slot::OtherCluster));
        }
        Ok(other.client)
    }

    pub(super) fn new(clients: Rc<Clients>, free_worker: impl FnOnce() + 'static) -> Self {
        Self {
            clients,
            waiting_for: Cell::default(),
            slot: RefCell::new(Slot::Worker(Box::new(free_worker))),
            has_key: true,
            writes: RefCell::default(),
        }
    }

    pub(super) fn without_key(clients: Rc<Clients>) -> Self {
        Self { has_key: false, ..Self::new(clients, || {}) }
    }

    /// Lets another reconcile run in this one's place.
    fn vacate(&self) {
        if let Slot::Worker(free) = self.slot.take() {
            free();
        }
    }

    pub(super) fn api<'a>(&'a self, kind: &'a Kind) -> Api<'a> {
        Api { transport: &self.clients.transport, kind }
    }

    /// Notes a write of ours, with the metadata from its reply.
    pub(super) fn stored(&self, kind: &Kind, id: &Id, meta: &ObjectMeta, reply: &Reply) {
        let version = meta.resource_version.as_ref().and_then(|version| version.parse().ok());
        self.expect(kind, id, reply, Stamp::stored(meta), Write::Stored { version: version.unwrap_or(0) });
    }

    /// Has the event for this state count as news, although a write of ours returned it.
    pub(super) fn disown(&self, meta: &ObjectMeta) {
        self.writes.borrow_mut().echoes.remove(&Stamp::stored(meta));
    }

    pub(super) fn deleted(&self, kind: &Kind, meta: &ObjectMeta, reply: &Reply) {
        self.expect(kind, &Id::of(meta), reply, Stamp::deleted(meta), Write::Deleted(Uid::of(meta)));
    }

    fn expect(&self, kind: &Kind, id: &Id, reply: &Reply, echo: Stamp, write: Write) {
        if !self.has_key {
            return;
        }
        if let Some((spans, request)) = self.clients.transport.monitor().spans().zip(reply.span.as_ref()) {
            spans.expect_echo(echo, request);
        }
        let caches = self.clients.caches.iter().filter(|cache| cache.kind.resource == kind.resource);
        let writes = &mut *self.writes.borrow_mut();
        writes.echoes.insert(echo);
        writes.unseen.extend(caches.map(|cache| (cache.clone(), id.clone(), write)));
    }

    /// Says whether the reconcile still had its worker, and what it wrote.
    pub(super) fn close(self) -> (bool, Writes) {
        (matches!(self.slot.into_inner(), Slot::Worker(_)), self.writes.into_inner())
    }
}
