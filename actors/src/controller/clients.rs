//! A controller's connections for one term.

use std::{cell::RefCell, collections::HashMap, sync::Arc, time::Duration};

use http::Uri;
use tokio::{sync::Semaphore, time::Instant};

use crate::{client::Transport, informer::Cache};

/// A client for another cluster is dropped when it has gone unused for this long.
const IDLE: Duration = Duration::from_secs(15 * 60);

pub(super) struct Clients {
    pub(super) transport: Transport,
    pub(super) caches: Vec<Arc<Cache>>,
    /// How many reconciles may be at each other cluster at once.
    slots: usize,
    /// kube's clients for this cluster by server, where `None` is the usual one.
    raw: RefCell<HashMap<Option<Uri>, kube::Client>>,
    others: RefCell<HashMap<String, OtherCluster>>,
}

#[derive(Clone)]
pub(super) struct OtherCluster {
    pub(super) client: kube::Client,
    pub(super) slots: Arc<Semaphore>,
    revision: String,
    used: Instant,
}

impl Clients {
    pub(super) fn new(transport: Transport, caches: Vec<Arc<Cache>>, slots: usize) -> Self {
        Self { transport, caches, slots, raw: RefCell::default(), others: RefCell::default() }
    }

    pub(super) fn raw(&self, server: Option<&Uri>) -> kube::Client {
        let Self { transport, .. } = self;
        let connect = || match server {
            Some(url) => Transport::new(transport.endpoint().sibling(url.clone()), transport.term().clone()),
            None => transport.clone(),
        };
        self.raw.borrow_mut().entry(server.cloned()).or_insert_with(|| connect().into_client()).clone()
    }

    pub(super) fn other<E>(
        &self,
        name: &str,
        revision: &str,
        configure: impl FnOnce() -> Result<kube::Config, E>,
    ) -> Result<OtherCluster, E> {
        if let Some(known) = self.others.borrow_mut().get_mut(name).filter(|known| known.revision == revision) {
            known.used = Instant::now();
            return Ok(known.clone());
        }
        let transport = Transport::new(self.transport.endpoint().foreign(configure()?), self.transport.term().clone());
        let other = OtherCluster {
            client: transport.into_client(),
            slots: Arc::new(Semaphore::new(self.slots)),
            revision: revision.to_owned(),
            used: Instant::now(),
        };
        let mut others = self.others.borrow_mut();
        others.retain(|_, other| other.used.elapsed() < IDLE);
        others.insert(name.to_owned(), other.clone());
        Ok(other)
    }
}
