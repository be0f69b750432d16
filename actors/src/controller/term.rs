//! What all runs of one controller share during one term.

use std::{cell::RefCell, rc::Rc, sync::Arc};

use super::{ControllerEnv, fights::Fights, watches::Watches};
use crate::{
    client::{Term, Transport},
    cluster::Connections,
    mailbox::Mailbox,
};

/// Tells one term as leader from another of the same process. It is no fencing token: it means nothing
/// to any other process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TermId(pub(super) u64);

/// A slot that a reconcile needs in order to run. A reconcile holds one at a time, so that two cannot deadlock.
#[derive(Clone, PartialEq)]
pub(super) enum Worker {
    /// A worker of the home cluster.
    Home,
    AtCluster(Arc<str>),
}

/// The state of one term. Dropping it closes the connections and the watches.
pub(super) struct TermScope {
    pub(super) env: Rc<ControllerEnv>,
    pub(super) mailbox: Rc<RefCell<Mailbox>>,
    pub(super) connections: Connections,
    pub(super) watches: Watches,
    pub(super) fights: RefCell<Fights>,
    /// How many reconciles may be at each cluster at once.
    pub(super) workers: usize,
    pub(super) free_worker: Box<dyn Fn(Worker)>,
}

impl TermScope {
    pub(super) fn new(
        env: Rc<ControllerEnv>,
        mailbox: Rc<RefCell<Mailbox>>,
        term: Term,
        workers: usize,
        free_worker: Box<dyn Fn(Worker)>,
    ) -> Rc<Self> {
        let connections = Connections::new(env.clusters.clone(), Transport::new(env.endpoint.clone(), term));
        let watches = Watches::new(env.spec.name, env.inbox.clone(), env.stats.clone());
        Rc::new(Self { env, mailbox, connections, watches, fights: RefCell::default(), workers, free_worker })
    }

    pub(super) fn term(&self) -> &Term {
        self.connections.home.transport.term()
    }
}
