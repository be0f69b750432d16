//! One controller's connections to clusters, for one term.

use std::{cell::RefCell, collections::HashMap, rc::Rc, sync::Arc, time::Duration};

use http::Uri;
use tokio::time::Instant;

use super::{Cluster, Clusters};
use crate::client::{Outbox, Transport};

/// A cluster that has gone unused and unwatched for this long is dropped when the next is connected to.
const IDLE: Duration = Duration::from_secs(15 * 60);

pub(crate) struct Connection {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) transport: Transport,
    pub(crate) events: Outbox,
    /// kube's clients by server, where `None` is the usual one.
    raw: RefCell<HashMap<Option<Uri>, kube::Client>>,
}

impl Connection {
    fn new(cluster: Arc<Cluster>, transport: Transport) -> Rc<Self> {
        Rc::new(Self { cluster, events: Outbox::new(transport.clone()), transport, raw: RefCell::default() })
    }

    pub(crate) fn is_home(&self) -> bool {
        self.cluster.name.is_none()
    }

    pub(crate) fn raw(&self, server: Option<&Uri>) -> kube::Client {
        let Self { transport, .. } = self;
        let connect = || match server {
            Some(url) => Transport::new(transport.endpoint().sibling(url.clone()), transport.term().clone()),
            None => transport.clone(),
        };
        self.raw.borrow_mut().entry(server.cloned()).or_insert_with(|| connect().into_client()).clone()
    }
}

pub(crate) struct Connections {
    pub(crate) home: Rc<Connection>,
    clusters: Arc<Clusters>,
    others: RefCell<HashMap<String, Other>>,
}

struct Other {
    connection: Rc<Connection>,
    revision: String,
    used: Instant,
}

impl Connections {
    pub(crate) fn new(clusters: Arc<Clusters>, transport: Transport) -> Self {
        Self { home: Connection::new(clusters.home.clone(), transport), clusters, others: RefCell::default() }
    }

    pub(crate) fn get(&self, name: &str, revision: &str) -> Option<Rc<Connection>> {
        let mut others = self.others.borrow_mut();
        let known = others.get_mut(name).filter(|known| known.revision == revision)?;
        known.used = Instant::now();
        Some(known.connection.clone())
    }

    pub(crate) fn open(&self, name: &str, revision: &str, config: kube::Config) -> Rc<Connection> {
        let (cluster, home) = (self.clusters.other(name, revision, config), &self.home.transport);
        let transport = Transport::new(home.endpoint().beside(&cluster.informers.endpoint), home.term().clone());
        let connection = Connection::new(cluster, transport);
        let mut others = self.others.borrow_mut();
        others.retain(|_, other| other.used.elapsed() < IDLE || Rc::strong_count(&other.connection) > 1);
        others.insert(
            name.into(),
            Other { connection: connection.clone(), revision: revision.into(), used: Instant::now() },
        );
        connection
    }

    pub(crate) fn close(&self, name: &str) -> Option<Rc<Connection>> {
        self.others.borrow_mut().remove(name).map(|other| other.connection)
    }
}
