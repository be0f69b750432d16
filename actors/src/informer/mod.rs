//! Informers: the actors that watch the API server, fill the caches and broadcast what changed.
//!
//! **Guaranteed.** A cache reaches the server's latest state, and every difference between two of its
//! states is broadcast, including a deletion that a broken watch missed. No subscriber can delay it.
//!
//! **Not guaranteed.** That every state in between is seen, any order between objects, or that a
//! cache is current at any given moment.

mod cache;
mod entry;
mod event;
mod feed;
mod selector;
mod store;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use actix::{Actor, ActorContext, AsyncContext, Context, Handler, WrapFuture};
use parking_lot::Mutex;

pub(crate) use self::{
    cache::{Cache, Phase, Subscription},
    entry::{Entry, Stamp, Uid, digest},
    event::Change,
    feed::Feed,
    store::{Store, Unindexed},
};
pub use self::{event::Event, selector::Selector};
use crate::{kind::Kind, monitor::Monitor, supervisor::Stop, view::View};

/// Runs one feed. The cache outlives it, so a restart is just another relist.
pub(crate) struct Informer(Option<Feed>);

impl Informer {
    pub(crate) fn new(feed: Feed) -> Self {
        Self(Some(feed))
    }
}

impl Actor for Informer {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        if let Some(feed) = self.0.take() {
            ctx.spawn(feed.run().into_actor(self));
        }
    }
}

impl Handler<Stop> for Informer {
    type Result = ();

    fn handle(&mut self, Stop: Stop, ctx: &mut Context<Self>) {
        ctx.stop();
    }
}

/// Every cache of a manager. Controllers that ask for the same view and selector get the same one.
pub(crate) struct Caches {
    namespaces: Vec<String>,
    monitor: Monitor,
    all: Mutex<Vec<Arc<Cache>>>,
}

impl Caches {
    pub(crate) fn new(namespaces: Vec<String>, monitor: Monitor) -> Self {
        Self { namespaces, monitor, all: Mutex::default() }
    }

    pub(crate) fn of<K: View>(&self, kind: Kind, selector: Selector) -> Arc<Cache> {
        let mut all = self.all.lock();
        if let Some(cache) = all.iter().find(|cache| cache.kind.view == kind.view && cache.selector == selector) {
            return cache.clone();
        }
        all.push_mut(Cache::new::<K>(kind, selector, &self.namespaces, self.monitor.clone())).clone()
    }

    pub(crate) fn all(&self) -> Vec<Arc<Cache>> {
        self.all.lock().clone()
    }
}
