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
mod reflector;
mod shared_reader;
mod store;
#[cfg(test)]
mod tests;
mod watcher;
mod witness;
mod writer;

use std::{panic::resume_unwind, rc::Rc, sync::Arc};

use actix::{Actor, ActorContext, AsyncContext, Context, Handler, Message, WrapFuture};
use tokio::task::JoinError;
use tokio_util::task::AbortOnDropHandle;

use self::reflector::Reflector;
pub(crate) use self::{
    cache::{Cache, CacheSpec},
    entry::Entry,
    event::Change,
    store::{Store, Unindexed},
    writer::CacheWriter,
};
pub use self::{event::Event, shared_reader::SharedReader};
use crate::{client::Transport, supervisor::Stop};

/// Receives a cache's events. No method may block, or run controller code.
pub(crate) trait Subscriber: Send + Sync {
    /// Takes a change, and need not act on it before the next `announce`.
    fn deliver(&self, change: Change);
    /// The cache has advanced, with or without changes.
    fn announce(&self);
    /// The cache has become usable or unusable, or changes were missed: the subscriber must reread it.
    fn resync(&self);
    /// The cache had been listed, and may have been read, before the subscription arrived.
    fn joined_late(&self) {
        self.resync();
    }
}

#[derive(Clone)]
pub(crate) struct Subscription {
    pub(crate) subscriber: Arc<dyn Subscriber>,
    pub(crate) wants_changes: bool,
    /// For this subscriber, a kind that is absent has no objects.
    pub(crate) optional: bool,
}

enum Command {
    Subscribe(Subscription),
    Unsubscribe(Arc<dyn Subscriber>),
}

impl Message for Command {
    type Result = ();
}

/// Fills one shard of a cache. The cache and the subscriptions outlive it, so a restart is just another relist.
#[derive(Clone)]
pub(crate) struct Informer {
    writer: Rc<CacheWriter>,
    transport: Transport,
}

impl Informer {
    pub(crate) fn new(cache: Arc<Cache>, shard: usize, transport: Transport) -> Self {
        Self { writer: Rc::new(CacheWriter::new(cache, shard)), transport }
    }
}

impl Actor for Informer {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        let Self { writer, transport } = self.clone();
        // A task of its own, since an actor polls all of its futures whenever one is woken. It ends with the actor, and
        // its panic is the actor's.
        let reflector = AbortOnDropHandle::new(actix::spawn(Reflector { writer: writer.clone(), transport }.run()));
        let crash = async {
            if let Err(Ok(panic)) = reflector.await.map_err(JoinError::try_into_panic) {
                resume_unwind(panic);
            }
        };
        ctx.spawn(crash.into_actor(self));
        ctx.add_message_stream(futures::stream::poll_fn(move |cx| writer.cache.poll_command(writer.shard, cx)));
    }
}

impl Handler<Command> for Informer {
    type Result = ();

    fn handle(&mut self, command: Command, _: &mut Context<Self>) {
        self.writer.obey(command);
    }
}

impl Handler<Stop> for Informer {
    type Result = ();

    fn handle(&mut self, Stop: Stop, ctx: &mut Context<Self>) {
        ctx.stop();
    }
}
