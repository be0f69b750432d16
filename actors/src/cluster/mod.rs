//! Clusters. Each owns its credentials and its informers, and the home cluster is one of them.
//!
//! Another cluster, and a watch that was opened while running, last as long as somebody holds them.

mod connection;
mod declared;

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use actix::ArbiterHandle;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

pub(crate) use self::{
    connection::{Connection, Connections},
    declared::DeclaredCaches,
};
use crate::{
    client::{Endpoint, Term, Transport},
    informer::{Cache, CacheSpec, Informer},
    supervisor::{Child, ChildGuard, Stage, Supervisor},
    telemetry::Telemetry,
};

/// The shutdown allowance. It is short because an informer has no work to finish.
const ALLOWANCE: Duration = Duration::from_secs(1);

/// Where informers run.
#[derive(Clone)]
pub(crate) struct InformerThread {
    pub(crate) supervisor: Supervisor,
    pub(crate) thread: ArbiterHandle,
    /// Each thread has its own endpoint, since a blocked thread would hold up a shared rate limit.
    pub(crate) endpoint: Arc<Endpoint>,
}

/// A cache and its informers, which stop when this is dropped.
pub(crate) struct RunningCache {
    pub(crate) cache: Arc<Cache>,
    _informers: Vec<ChildGuard>,
}

impl InformerThread {
    /// Starts an informer for each shard of the cache. `name` is given the shard's namespace.
    pub(crate) fn run(&self, cache: Arc<Cache>, name: impl Fn(Option<&str>) -> String) -> Arc<RunningCache> {
        // The informers get their own connections, so that none stays open when they stop.
        let transport = Transport::new(self.endpoint.clone(), Term::endless());
        let informers = cache.spec.namespaces.iter().enumerate().map(|(shard, namespace)| {
            let (name, cache, transport) = (name(namespace.as_deref()), cache.clone(), transport.clone());
            cache.stats.add_actor(&name);
            self.supervisor.add(Child::new(name, Stage::Informers, self.thread.clone(), ALLOWANCE, move || {
                let informer = Informer::new(cache, shard, transport);
                move || informer.clone()
            }))
        });
        Arc::new(RunningCache { _informers: informers.collect(), cache })
    }
}

pub(crate) struct Cluster {
    /// `None` for the home cluster.
    pub(crate) name: Option<Arc<str>>,
    informers: InformerThread,
    telemetry: Telemetry,
    caches: Mutex<HashMap<CacheKey, Weak<RunningCache>>>,
}

/// The controller on whose thread a cache is filled, or `None` for the shared thread, and what it holds.
type CacheKey = (Option<&'static str>, CacheSpec);

impl Cluster {
    /// Lets watches share a cache that `setup` declared. One that runs on a controller's thread serves that
    /// controller alone, or blocking it would stall another.
    pub(crate) fn share(&self, running: &Arc<RunningCache>, on_thread_of: Option<&'static str>) {
        self.caches.lock().insert((on_thread_of, running.cache.spec.clone()), Arc::downgrade(running));
    }

    /// An equal cache that is running already, or else a new one.
    pub(crate) fn watch(&self, spec: &CacheSpec, controller: &'static str) -> Arc<RunningCache> {
        let mut caches = self.caches.lock();
        let find = |thread| caches.get(&(thread, spec.clone()))?.upgrade();
        if let Some(running) = find(None).or_else(|| find(Some(controller))) {
            return running;
        }
        let cache = Cache::new(spec.clone(), self.name.clone(), self.telemetry.clone());
        self.telemetry.add_cache(&cache.stats);
        // The name is a metric label, so it leaves out the cluster and the namespace, whose number is unbounded.
        let running =
            self.informers.run(cache, |_| format!("informer of {}, opened while running", spec.kind.resource));
        caches.retain(|_, running| running.strong_count() > 0);
        caches.insert((None, spec.clone()), Arc::downgrade(&running));
        running
    }
}

/// Every cluster of a manager.
pub(crate) struct Clusters {
    pub(crate) home: Arc<Cluster>,
    others: Mutex<HashMap<[u8; 32], Weak<Cluster>>>,
}

impl Clusters {
    pub(crate) fn new(informers: InformerThread, telemetry: Telemetry) -> Arc<Self> {
        let home = Arc::new(Cluster { name: None, informers, telemetry, caches: Mutex::default() });
        Arc::new(Self { home, others: Mutex::default() })
    }

    /// Controllers share a cluster only if they agree on its name and revision, and reach it as the same user.
    fn other(&self, name: &str, revision: &str, config: kube::Config) -> Arc<Cluster> {
        // `Debug` hides the credentials, so add them as JSON. The rest of the configuration has no JSON form.
        let identity = format!("{:?}{}", (name, revision, &config), serde_json::json!(config.auth_info));
        let headers = config.headers.iter().map(|(_, value)| value.as_bytes());
        let identity = headers.fold(Sha256::new_with_prefix(identity), Sha256::chain_update).finalize().into();
        let mut others = self.others.lock();
        if let Some(cluster) = others.get(&identity).and_then(Weak::upgrade) {
            return cluster;
        }
        let Cluster { informers, telemetry, .. } = &*self.home;
        let cluster = Arc::new(Cluster {
            name: Some(name.into()),
            informers: InformerThread { endpoint: informers.endpoint.foreign(config), ..informers.clone() },
            telemetry: telemetry.clone(),
            caches: Mutex::default(),
        });
        others.retain(|_, cluster| cluster.strong_count() > 0);
        others.insert(identity, Arc::downgrade(&cluster));
        cluster
    }
}
