//! A supervised actor: its description, and one run of it.

use std::time::Duration;

use actix::{Actor, ArbiterHandle, Context, Handler, Message};
use futures::{FutureExt, future::LocalBoxFuture};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::core::panics;

/// Asks an actor to wind up and stop.
pub(crate) struct Stop;

impl Message for Stop {
    type Result = ();
}

/// Builds the actor afresh and runs it until it stops or panics. The token asks it to stop.
pub(super) type Life = Box<dyn FnMut(CancellationToken) -> LocalBoxFuture<'static, Result<(), String>>>;

/// Children stop in the reverse of this order, so the elector ends the term before anything else ends.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Informers,
    /// Webhooks stop after the controllers, whose last writes may call them.
    Webhooks,
    Controllers,
    Elector,
}

pub(crate) struct Child {
    pub(super) name: String,
    pub(super) stage: Stage,
    pub(super) thread: ArbiterHandle,
    /// How long it may take to stop.
    pub(super) allowance: Duration,
    pub(super) prepare: Box<dyn FnOnce() -> Life + Send>,
}

impl Child {
    /// `prepare` runs once, on `thread`, and returns the function that builds the actor. What that
    /// function holds outlives every crash, and need not be `Send`.
    pub(crate) fn new<A, Build>(
        name: String,
        stage: Stage,
        thread: ArbiterHandle,
        allowance: Duration,
        prepare: impl FnOnce() -> Build + Send + 'static,
    ) -> Self
    where
        A: Actor<Context = Context<A>> + Handler<Stop>,
        Build: FnMut() -> A + 'static,
    {
        let prepare = Box::new(|| -> Life {
            let mut build = prepare();
            Box::new(move |stop| Box::pin(live(panics::catch(&mut build), stop)))
        });
        Self { name, stage, thread, allowance, prepare }
    }
}

/// `actix::Supervisor` is no use here: it does not survive a panic, and keeps the actor's state.
async fn live<A>(actor: Result<A, String>, stop: CancellationToken) -> Result<(), String>
where
    A: Actor<Context = Context<A>> + Handler<Stop>,
{
    let mut running = Context::new().into_future(actor?);
    // An actor that has no address left stops by itself.
    let (address, _kept) = (running.address(), running.address());
    if stop.is_cancelled() {
        // Before its first turn, so that it begins no work.
        address.do_send(Stop);
    }
    // A task of its own, or the token would be polled whenever the actor wakes.
    let _stopper = AbortOnDropHandle::new(actix::spawn(stop.cancelled_owned().map(move |()| address.do_send(Stop))));
    // Borrowed, so that it is not dropped while a panic unwinds: dropping polls the actor once
    // more, and a second panic then would abort the process.
    let ended = panics::catch_async(&mut running).await;
    ended.and(panics::catch(|| drop(running)))
}
