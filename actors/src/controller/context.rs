//! The context through which a reconcile or task acts on a cluster.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    marker::PhantomData,
    ops::Deref,
    rc::Rc,
    sync::Arc,
};

use k8s_openapi::jiff::Timestamp;
use kube::core::ObjectMeta;
use sha2::{Digest, Sha256};

use super::{
    settling::{Write, Writes},
    term::{TermId, TermScope, Worker},
    watches::Holder,
};
use crate::{
    client::{Fenced, KubeconfigError, Reply, RestClient, Transport, Warnings, untrusted},
    cluster::Connection,
    core::{Id, Kind, Uid, WriteId, clock},
    informer::Cache,
    mailbox::ClusterWait,
};

/// Gives one reconcile, or one run of a task, access to one cluster. Every request made through it is fenced: once this
/// replica's term as leader ends, the context sends nothing more, even if the replica leads again later.
pub struct Context {
    pub(super) run: Rc<RunState>,
    pub(super) connection: Rc<Connection>,
}

/// A [`Context`] for a chosen cluster. A handle that is called with it acts on that cluster.
pub struct ClusterContext<'a>(Context, PhantomData<&'a Context>);

impl Deref for ClusterContext<'_> {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.0
    }
}

/// The state of one reconcile or task run, shared by all the clusters that it uses.
pub(super) struct RunState {
    pub(super) scope: Rc<TermScope>,
    pub(super) holder: Holder,
    pub(super) waiting_for: Cell<Option<String>>,
    /// `None` for a task, which has no time limit and so could hold a worker forever.
    pub(super) worker: RefCell<Option<Worker>>,
    /// How many times the run has switched to a cluster.
    steps: Cell<usize>,
    /// The switches that the run made before it was requeued. It repeats them without waiting for a worker, or two busy
    /// clusters could send it back and forth forever.
    steps_granted: usize,
    /// Set when the run must be cancelled and requeued to wait for a cluster's worker.
    pub(super) wait: RefCell<Option<ClusterWait>>,
    /// The caches of the watches that it has opened.
    pub(super) watched: RefCell<Vec<Arc<Cache>>>,
    pub(super) writes: RefCell<Writes>,
    /// The UID of the key's object, so that a new object with the same name does not inherit a write fight.
    pub(super) uid: Cell<Option<Uid>>,
    /// How often the run has written each object, by the object's digest.
    pub(super) write_counts: RefCell<BTreeMap<u64, u32>>,
    /// Describes the write that keeps being undone, if there is one.
    pub(super) fight: Cell<Option<String>>,
    pub(super) met_conflict: Cell<bool>,
    warnings: Warnings,
}

impl Context {
    /// Fails if this replica's term as leader has ended. Call it just before each side effect outside Kubernetes, with
    /// no `await` in between.
    pub fn check_fence(&self) -> Result<(), Fenced> {
        self.run.scope.term().check()
    }

    /// Identifies the current term as leader. State that a controller remembers from an earlier term may be stale,
    /// because another replica may have led in between.
    pub fn term(&self) -> TermId {
        TermId(self.run.scope.term().number())
    }

    /// The current time. Unlike `Timestamp::now`, it can be [set by a test](crate::testing::Harness::set_time).
    pub fn now(&self) -> Timestamp {
        clock::now()
    }

    /// Says what this key is waiting for. The status page shows it until the key's next run.
    pub fn waiting_for(&self, what: impl Into<String>) {
        self.run.waiting_for.set(Some(what.into()));
    }

    /// Frees this reconcile's worker for another key, while the reconcile keeps running. Call it before a wait whose
    /// length someone else controls, such as a call to a webhook. The worker count then no longer limits how many
    /// reconciles are in flight.
    pub fn release_worker(&self) {
        self.run.worker.take().into_iter().for_each(&self.run.scope.free_worker);
    }

    /// The warnings that the API server has sent to this run since it began, or since the last call: unknown fields,
    /// deprecations, and what Pod Security or a webhook has to say. At most 64 are kept.
    ///
    /// The runtime also logs each warning once. Warnings for requests made with kube's own client are logged but not
    /// returned here.
    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.run.warnings.lock())
    }

    /// Returns a context for another cluster. Its requests are fenced in the same way, and have their own rate limits.
    ///
    /// The connection is cached under `name` until the term ends, and `configure` is called again only when `revision`
    /// changes. A new revision also closes the old one's watches and requeues the keys that held them. The
    /// configuration is trusted: for a kubeconfig that a user supplied, use
    /// [`cluster_from_kubeconfig`](Self::cluster_from_kubeconfig). Requests time out after 10 s, or after the
    /// configuration's `read_timeout`.
    ///
    /// Call this early in a reconcile, because it may restart the reconcile. Each cluster has its own pool of workers,
    /// as large as the controller's, and the reconcile swaps its worker for one of those. If all are busy, the
    /// reconcile is cancelled here and runs again from the start when one is free. So a cluster that hangs does not
    /// delay the keys of other clusters. Time spent in the queue does not count towards the time limit.
    pub async fn cluster<E>(
        &self,
        name: &str,
        revision: &str,
        configure: impl FnOnce() -> Result<kube::Config, E>,
    ) -> Result<ClusterContext<'_>, E> {
        let connections = &self.run.scope.connections;
        let connection = match connections.get(name, revision) {
            Some(connection) => connection,
            None => {
                self.close_cluster(name);
                connections.open(name, revision, configure()?)
            }
        };
        if !connection.cluster.name.as_ref().is_none_or(|cluster| self.run.turn_to(cluster)) {
            // When this yields, the job sees that `wait` is set and drops the reconcile.
            std::future::pending::<()>().await;
        }
        Ok(self.on(connection))
    }

    /// Like [`cluster`](Self::cluster), for a kubeconfig that a user supplied, as in a Secret.
    ///
    /// It reads no file and runs no program. The current context must have an `https` server and inline credentials.
    /// A field that names a file, a program or a proxy is refused. So are `insecure-skip-tls-verify` and a text of more
    /// than 256 KiB.
    pub async fn cluster_from_kubeconfig(
        &self,
        name: &str,
        kubeconfig: &[u8],
    ) -> Result<ClusterContext<'_>, KubeconfigError> {
        let revision = format!("{:?}", Sha256::digest(kubeconfig));
        self.cluster(name, &revision, || untrusted::parse(kubeconfig).map_err(KubeconfigError)).await
    }

    /// Returns a context for the home cluster (the one that the program runs on), for code that can act on any cluster.
    pub fn home(&self) -> ClusterContext<'_> {
        self.on(self.run.scope.connections.home.clone())
    }

    /// Drops the connection to another cluster. Its watches are closed, and the other keys that held one are requeued.
    pub fn close_cluster(&self, name: &str) {
        let TermScope { connections, watches, .. } = &*self.run.scope;
        connections.close(name).inspect(|connection| watches.close(connection, &self.run.holder.id));
    }

    /// Like [`cluster`](Self::cluster), but returns kube's own client.
    pub async fn other_cluster<E>(
        &self,
        name: &str,
        revision: &str,
        configure: impl FnOnce() -> Result<kube::Config, E>,
    ) -> Result<kube::Client, E> {
        Ok(self.cluster(name, revision, configure).await?.connection.raw(None))
    }

    /// The context for reconciling a key. It holds a home worker, or a worker of the cluster that it `resumed` at.
    pub(super) fn of_key(scope: Rc<TermScope>, id: Id, resumed: Option<&ClusterWait>) -> Self {
        let worker = resumed.map_or(Worker::Home, |wait| Worker::AtCluster(wait.cluster.clone()));
        Self::new(scope, id, Some(worker), resumed.map_or(0, |wait| wait.step))
    }

    pub(super) fn of_task(scope: Rc<TermScope>, id: Id) -> Self {
        Self::new(scope, id, None, 0)
    }

    fn new(scope: Rc<TermScope>, id: Id, worker: Option<Worker>, steps_granted: usize) -> Self {
        let connection = scope.connections.home.clone();
        let run = RunState {
            holder: scope.watches.holder(id, worker.is_none()),
            scope,
            waiting_for: Cell::default(),
            worker: worker.into(),
            steps: Cell::new(0),
            steps_granted,
            wait: RefCell::default(),
            watched: RefCell::default(),
            writes: RefCell::default(),
            uid: Cell::default(),
            write_counts: RefCell::default(),
            fight: Cell::default(),
            met_conflict: Cell::default(),
            warnings: Warnings::default(),
        };
        Self { run: Rc::new(run), connection }
    }

    fn on(&self, connection: Rc<Connection>) -> ClusterContext<'_> {
        ClusterContext(Self { run: self.run.clone(), connection }, PhantomData)
    }

    pub(super) fn transport(&self) -> &Transport {
        &self.connection.transport
    }

    pub(super) fn api<'a>(&'a self, kind: &'a Kind) -> RestClient<'a> {
        RestClient { transport: self.transport(), kind, warnings: Some(&self.run.warnings) }
    }

    /// Notes a write of ours, with the metadata from its reply.
    pub(super) fn stored(&self, kind: &Kind, id: &Id, meta: &ObjectMeta, reply: &Reply) {
        let version = meta.resource_version.as_ref().and_then(|version| version.parse().ok());
        self.expect(kind, id, reply, WriteId::stored(meta), Write::Stored { version: version.unwrap_or(0) });
    }

    /// Treats the watch event for this state as someone else's change, although one of our writes returned the state.
    pub(super) fn disown(&self, meta: &ObjectMeta) {
        self.run.writes.borrow_mut().echoes.remove(&WriteId::stored(meta));
    }

    pub(super) fn deleted(&self, kind: &Kind, meta: &ObjectMeta, reply: &Reply) {
        self.expect(kind, &Id::of(meta), reply, WriteId::deleted(meta), Write::Deleted(Uid::of(meta)));
    }

    fn expect(&self, kind: &Kind, id: &Id, reply: &Reply, echo: WriteId, write: Write) {
        let RunState { scope, holder, watched, writes, .. } = &*self.run;
        // A task is not woken by events, so it need not track its writes, and the list could grow without bound.
        if holder.is_task {
            return;
        }
        if let Some((spans, request)) = self.transport().telemetry().spans().zip(reply.span.as_ref()) {
            spans.expect_echo(echo, request);
        }
        let (watched, writes) = (watched.borrow(), &mut *writes.borrow_mut());
        let shows_it = |cache: &&Arc<Cache>| {
            cache.kind().resource == kind.resource && cache.stats.cluster == self.connection.cluster.name
        };
        let caches = scope.env.caches.iter().chain(watched.iter()).filter(shows_it);
        writes.echoes.insert(echo);
        writes.unseen.extend(caches.map(|cache| (cache.clone(), id.clone(), write)));
    }
}

impl RunState {
    /// Tries to take a worker of this cluster. If none is free, sets `wait` and returns false.
    fn turn_to(&self, cluster: &Arc<str>) -> bool {
        let (step, wanted) = (self.steps.replace(self.steps.get() + 1), Worker::AtCluster(cluster.clone()));
        let mut worker = self.worker.borrow_mut();
        let Some(held) = worker.as_mut().filter(|held| **held != wanted && step >= self.steps_granted) else {
            return true;
        };
        let is_free = self.scope.mailbox.borrow_mut().queue.take_worker(cluster, self.scope.workers);
        if is_free {
            (self.scope.free_worker)(std::mem::replace(held, wanted));
        } else {
            self.wait.borrow_mut().get_or_insert(ClusterWait { cluster: cluster.clone(), step });
        }
        is_free
    }
}
