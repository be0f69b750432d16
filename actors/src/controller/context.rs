//! What a reconcile is given to act with.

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

/// The leave to act of one reconcile, or one run of a task, on one cluster. Everything that is done through it is
/// behind the fence, and stops working for good when this replica's term as leader ends.
pub struct Context {
    pub(super) run: Rc<RunState>,
    pub(super) connection: Rc<Connection>,
}

/// The [`Context`] of a run on a chosen cluster. Whatever handle is given it acts on that cluster.
pub struct ClusterContext<'a>(Context, PhantomData<&'a Context>);

impl Deref for ClusterContext<'_> {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.0
    }
}

/// One run, whichever clusters it turns to.
pub(super) struct RunState {
    pub(super) scope: Rc<TermScope>,
    pub(super) holder: Holder,
    pub(super) waiting_for: Cell<Option<String>>,
    /// `None` for a task: it has no time limit, so it could hold one for good.
    pub(super) worker: RefCell<Option<Worker>>,
    /// How many times it has turned to a cluster.
    steps: Cell<usize>,
    /// The steps that it took before it waited in the queue. It takes them again without waiting, or two busy
    /// clusters could send it back and forth for ever.
    steps_granted: usize,
    /// Set when it must be cut short, to wait in the queue.
    pub(super) wait: RefCell<Option<ClusterWait>>,
    /// The caches of the watches that it has opened.
    pub(super) watched: RefCell<Vec<Arc<Cache>>>,
    pub(super) writes: RefCell<Writes>,
    /// Of the key's object, so that a namesake inherits no fight.
    pub(super) uid: Cell<Option<Uid>>,
    /// By the digest of the object that was written.
    pub(super) write_counts: RefCell<BTreeMap<u64, u32>>,
    /// What keeps being undone, if one of its writes does.
    pub(super) fight: Cell<Option<String>>,
    pub(super) met_conflict: Cell<bool>,
    warnings: Warnings,
}

impl Context {
    /// The fence, for effects outside Kubernetes. Call it just before each, with no `await` between.
    pub fn check_fence(&self) -> Result<(), Fenced> {
        self.run.scope.term().check()
    }

    /// Which of this process's terms as leader this is. What a controller has remembered from another
    /// term may have been overtaken by another replica's work.
    pub fn term(&self) -> TermId {
        TermId(self.run.scope.term().number())
    }

    /// The time of day. Unlike `Timestamp::now`, it can be [set by a test](crate::testing::Harness::set_time).
    pub fn now(&self) -> Timestamp {
        clock::now()
    }

    /// Says what this key is waiting for. The status page shows it until the key's next run.
    pub fn waiting_for(&self, what: impl Into<String>) {
        self.run.waiting_for.set(Some(what.into()));
    }

    /// Lets another key have this reconcile's worker, while this one goes on without. It is for a wait that somebody
    /// else can make long, as a webhook does. The number of workers then no longer bounds what is in flight.
    pub fn release_worker(&self) {
        self.run.worker.take().into_iter().for_each(&self.run.scope.free_worker);
    }

    /// The warnings that the API server has sent to this run since it began, or since the last call: unknown fields,
    /// deprecations, and what Pod Security or a webhook has to say. At most 64 are kept.
    ///
    /// The runtime logs each warning once. Those sent to kube's own client are only logged.
    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.run.warnings.lock())
    }

    /// Turns to another cluster, behind the same fence and with request limits of its own.
    ///
    /// The cluster is kept under `name` for the term, and `configure` is called only when `revision` changes. That
    /// also ends the old revision's watches, and wakes their keys. The configuration is trusted: for a user's
    /// kubeconfig take [`cluster_from_kubeconfig`](Self::cluster_from_kubeconfig). A request may take 10 s, or the
    /// configuration's `read_timeout`.
    ///
    /// The reconcile trades its worker for one of that cluster's own, of which there are as many. If all are busy it
    /// is cancelled here, and begins again when its turn comes in the queue. So turn to the cluster early. A cluster
    /// that hangs delays no other's keys, and the wait does not count towards the time limit.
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
            // The job sees the wish as soon as this yields, and drops the reconcile.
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

    /// The cluster that the program runs on, for code that may act on it or on another.
    pub fn home(&self) -> ClusterContext<'_> {
        self.on(self.run.scope.connections.home.clone())
    }

    /// Forgets another cluster. Its watches end, and the other keys that held one are woken.
    pub fn close_cluster(&self, name: &str) {
        let TermScope { connections, watches, .. } = &*self.run.scope;
        connections.close(name).inspect(|connection| watches.close(connection, &self.run.holder.id));
    }

    /// kube's client for another [`cluster`](Self::cluster).
    pub async fn other_cluster<E>(
        &self,
        name: &str,
        revision: &str,
        configure: impl FnOnce() -> Result<kube::Config, E>,
    ) -> Result<kube::Client, E> {
        Ok(self.cluster(name, revision, configure).await?.connection.raw(None))
    }

    /// For a key that has a worker: the controller's own, or that of the cluster which it `resumed` at.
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

    /// Has the event for this state count as news, although a write of ours returned it.
    pub(super) fn disown(&self, meta: &ObjectMeta) {
        self.run.writes.borrow_mut().echoes.remove(&WriteId::stored(meta));
    }

    pub(super) fn deleted(&self, kind: &Kind, meta: &ObjectMeta, reply: &Reply) {
        self.expect(kind, &Id::of(meta), reply, WriteId::deleted(meta), Write::Deleted(Uid::of(meta)));
    }

    fn expect(&self, kind: &Kind, id: &Id, reply: &Reply, echo: WriteId, write: Write) {
        let RunState { scope, holder, watched, writes, .. } = &*self.run;
        // A task has no echo to tell from news, and it may write for ever.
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
    /// Says whether the run may go on at this cluster. If not, it wishes to wait in the queue.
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
