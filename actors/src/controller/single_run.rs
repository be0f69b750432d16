//! A controller without its actor: the caller says when changes are routed and which key runs.

use std::{cell::RefCell, collections::BTreeSet, iter, rc::Rc, time::Duration};

use futures::{
    FutureExt, StreamExt,
    stream::{LocalBoxStream, SelectAll},
};
use tokio::{
    task::coop::unconstrained,
    time::{Instant, timeout},
};

use super::{
    Context, ControllerEnv, Error,
    instance::Instance,
    job::Job,
    term::{TermScope, Worker},
};
use crate::{
    client::Term,
    core::{Id, Next},
    mailbox::{Cause, Mailbox, WorkItem},
    telemetry::Ending,
};

/// A limit per call, because a stream of outside keys may never run dry.
const MOST_OUTSIDE_KEYS: usize = 10_000;

/// Runs a controller one step at a time. Use it within an actix system.
pub(crate) struct SingleRun {
    env: Rc<ControllerEnv>,
    instance: Rc<Instance>,
    mailbox: Rc<RefCell<Mailbox>>,
    outside_keys: SelectAll<LocalBoxStream<'static, Id>>,
    term: Term,
}

impl SingleRun {
    /// Runs `setup`, and begins a term.
    pub(crate) fn new(env: ControllerEnv) -> Self {
        let instance = env.set_up(&Rc::default());
        let outside_keys = instance.outside_keys.take().into_iter().map(|open| open()).collect();
        let mut run = Self { env: env.into(), instance, mailbox: Rc::default(), outside_keys, term: Term::endless() };
        run.woken();
        run
    }

    /// The keys that changes and wakers have queued since the last call.
    pub(crate) fn woken(&mut self) -> BTreeSet<Id> {
        let (scope, now) = (self.scope(), Instant::now());
        let mailbox = &mut *self.mailbox.borrow_mut();
        self.instance.read_inbox(&self.env.inbox, &scope.watches, mailbox, now);
        let outside = iter::from_fn(|| unconstrained(self.outside_keys.next()).now_or_never().flatten());
        outside.take(MOST_OUTSIDE_KEYS).for_each(|id| mailbox.queue.add(id, Cause::Outside, now));
        let woken = iter::from_fn(|| mailbox.next(now)).map(|item| item.id).collect();
        mailbox.clear();
        woken
    }

    /// Calls the hooks for the key, without catching panics. Also returns what the run passed to `waiting_for`.
    pub(crate) async fn run(&self, id: Id) -> (Result<Next, Error>, Option<String>) {
        let (scope, limit) = (self.scope(), self.instance.declared.time_limit);
        let cx = Context::of_key(scope.clone(), id.clone(), None);
        let item = WorkItem { id, waited: Duration::ZERO, origins: Vec::new(), resumed: None };
        let job = Job { item, scope, instance: self.instance.clone() };
        let result = match timeout(limit, job.call_hooks(&cx)).await {
            Ok(Ok(Ending::Succeeded(next))) => Ok(next),
            Ok(paused_or_failed) => paused_or_failed.map(|_| Next::Done),
            Err(_) => Err(Error::retry(format!("the reconcile took longer than its time limit of {limit:?}"))),
        };
        cx.connection.events.emptied().await;
        (result, cx.run.waiting_for.take())
    }

    /// Makes a new scope for each run, so that no run reuses a watch that was filled for an earlier one.
    fn scope(&self) -> Rc<TermScope> {
        // No key ever waits for another cluster, so no worker need be given back.
        let (workers, free_worker) = (usize::MAX, Box::new(|_: Worker| {}));
        TermScope::new(self.env.clone(), self.mailbox.clone(), self.term.clone(), workers, free_worker)
    }
}
