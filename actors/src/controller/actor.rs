//! The actor that reads a controller's mailbox, and hands keys to workers.

use std::{cell::RefCell, panic::resume_unwind, rc::Rc, time::Duration};

use actix::{
    Actor, ActorContext, ActorFutureExt as _, ActorStreamExt, Addr, AsyncContext, Handler, Message, SpawnHandle,
    WrapFuture, WrapStream,
};
use futures::{FutureExt, Stream, StreamExt, future::OptionFuture};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

use super::{
    ControllerEnv,
    instance::{Instance, Kept},
    job::Job,
    settling::{Run, Settling},
    term::{TermId, TermScope, Worker},
};
use crate::{
    client::Term,
    core::panics,
    informer::Subscriber,
    mailbox::{Cause, Interest, Mailbox, WorkItem},
    supervisor::Stop,
    telemetry::{Ending, RuntimeEvent},
};

type ActorCx = actix::Context<ControllerActor>;

/// The longest that changes stay unread in the inbox while every worker is busy.
const NAP: Duration = Duration::from_millis(100);
/// How long Events that are still to be written may delay a stop.
const LAST_EVENTS: Duration = Duration::from_secs(1);

/// Futures that the actor has spawned. Dropping this cancels them.
///
/// Each is a Tokio task. Polling reconciles from the actor would save a few percent of a simple one's CPU, but they
/// would then share one cooperative budget, and a busy one could starve the others and the timers.
struct Spawned {
    futures: JoinSet<()>,
    actor: Rc<Addr<ControllerActor>>,
}

impl Spawned {
    fn new(ctx: &ActorCx) -> Self {
        Self { futures: JoinSet::new(), actor: Rc::new(ctx.address()) }
    }

    /// Spawns `future` and sends its result to the actor. If it panics, the actor crashes and requeues its running keys
    /// on restart.
    fn spawn(&mut self, future: impl Future<Output = Option<Progress>> + 'static) {
        while self.futures.try_join_next().is_some() {}
        let actor = self.actor.clone();
        // Tokio aligns its tasks, and glibc reuses large aligned blocks badly: unboxed, they cost 300 bytes an object.
        self.futures.spawn_local(panics::catch_async(Box::pin(future)).map(move |ended| {
            if let Some(progress) = ended.unwrap_or_else(|panic| Some(Progress::Panicked(panic))) {
                actor.do_send(progress);
            }
        }));
    }
}

/// The work of one leadership term. Dropping it cancels that work.
struct TermWork {
    scope: Rc<TermScope>,
    spawned: Spawned,
    settling: Settling,
    /// Busy workers of the home cluster. The queue counts those of other clusters.
    busy_workers: usize,
    /// Keys being reconciled. This can exceed the busy workers, since a key may release its worker early.
    busy_keys: usize,
    last_dispatch: Instant,
}

impl TermWork {
    fn start(&mut self, item: WorkItem, instance: &Rc<Instance>) {
        self.busy_keys += 1;
        let (term, job) =
            (self.scope.term().number(), Job { item, scope: self.scope.clone(), instance: instance.clone() });
        // The worker is free when the hooks return, at the latest. The key is free once the caches show its writes.
        self.spawned
            .spawn(job.run().map(move |(run, worker)| Some(Progress::Ran { term, worker, run: Box::new(run) })));
    }

    fn free(&mut self, worker: Worker) {
        match worker {
            Worker::Home => self.busy_workers -= 1,
            Worker::AtCluster(cluster) => self.scope.mailbox.borrow_mut().queue.free_worker(&cluster),
        }
    }
}

pub(crate) struct ControllerActor {
    env: Rc<ControllerEnv>,
    mailbox: Rc<RefCell<Mailbox>>,
    kept: Rc<Kept>,
    instance: Rc<Instance>,
    work: Option<TermWork>,
    services: Option<Spawned>,
    synced: bool,
    stopping: bool,
    alarm: Option<(Instant, SpawnHandle)>,
}

impl ControllerActor {
    pub(super) fn new(env: Rc<ControllerEnv>, mailbox: Rc<RefCell<Mailbox>>, kept: Rc<Kept>) -> Self {
        let instance = env.set_up(&kept);
        mailbox.borrow_mut().queue.debounce = instance.declared.debounce;
        Self { env, mailbox, kept, instance, work: None, services: None, synced: false, stopping: false, alarm: None }
    }

    /// Does whatever is due. Every wake-up of the actor calls this, so no decision depends on why it woke.
    fn advance(&mut self, ctx: &mut ActorCx) {
        self.follow_leadership(ctx);
        let (progressed, now) = (self.env.inbox.take_progress(), Instant::now());
        // Take these before reading the inbox, and finish them after. The watch event for a key's own write (its echo)
        // must arrive while the key counts as running, or it would look like someone else's change.
        let settled = self.work.as_mut().map(|work| work.settling.take(progressed, now));
        let is_working = !self.stopping && self.caches_are_synced() && self.work.is_some();
        if is_working {
            self.read_inbox(now);
        } else {
            self.env.inbox.close();
        }
        settled.into_iter().flatten().for_each(|run| self.finish(run, now));
        if is_working {
            self.dispatch(now, ctx);
        }
        if self.stopping && self.work.as_ref().is_none_or(|work| work.busy_keys == 0) {
            let home = self.work.as_ref().map(|work| work.scope.connections.home.clone());
            self.end_term();
            let written = async move {
                timeout(LAST_EVENTS, OptionFuture::from(home.as_ref().map(|home| home.events.emptied()))).await
            };
            ctx.wait(written.into_actor(self).map(|_, _, ctx| ctx.stop()));
        }
        self.env.stats.set_load(self.mailbox.borrow().queue.load());
        let interest = self.interest(now, ctx);
        self.env.inbox.ring_for(interest);
    }

    fn interest(&mut self, now: Instant, ctx: &mut ActorCx) -> Interest {
        let Some(work) = &self.work else {
            return Interest::Change;
        };
        let (nap_ends, keys_are_ready) = (work.last_dispatch + NAP, self.mailbox.borrow().queue.has_ready());
        let (interest, alarm) = match work.settling.deadline() {
            first if keys_are_ready && now < nap_ends => (Interest::Batch, first.unwrap_or(nap_ends).min(nap_ends)),
            Some(deadline) => (Interest::Progress, deadline),
            None => return Interest::Change,
        };
        self.set_alarm(alarm, ctx);
        interest
    }

    fn follow_leadership(&mut self, ctx: &ActorCx) {
        let term = self.env.leadership.current();
        if self.kept.term.get() != term.as_ref().map(Term::number) {
            self.end_term();
        }
        if let Some(term) = term.filter(|_| self.work.is_none() && !self.stopping) {
            self.begin_term(term, ctx);
        }
    }

    /// Starts work for `term`. After a crash, the restarted actor resumes a term that had already begun.
    fn begin_term(&mut self, term: Term, ctx: &ActorCx) {
        let (env, declared, number) = (&self.env, &self.instance.declared, term.number());
        self.kept.term.set(Some(number));
        env.inbox.close();
        // Winning the Lease shows that the API server is reachable, so informers can stop backing off.
        env.caches.iter().for_each(|cache| cache.hurry());
        let mut spawned = Spawned::new(ctx);
        let actor = spawned.actor.clone();
        let free_worker = Box::new(move |worker| actor.do_send(Progress::WorkerFreed { term: number, worker }));
        let scope = TermScope::new(env.clone(), self.mailbox.clone(), term, declared.workers, free_worker);
        for crd in declared.crds.iter().filter(|_| env.inputs.options.install_crds) {
            spawned.spawn(crd.keep_installed(&scope.connections.home, &env.inputs).map(|()| None));
        }
        for task in declared.tasks.iter().filter(|task| !task.is_service) {
            spawned.spawn(task.start(env, Some(&scope), &declared.sources).map(|()| None));
        }
        let (settling, last_dispatch) = (Settling::default(), Instant::now());
        self.work = Some(TermWork { scope, spawned, settling, busy_workers: 0, busy_keys: 0, last_dispatch });
    }

    fn end_term(&mut self) {
        let Some(term) = self.kept.term.take() else { return };
        self.work = None;
        self.mailbox.borrow_mut().clear();
        self.env.stats.forget_keys();
        self.instance.declared.term_hooks.iter().for_each(|hook| hook(TermId(term)));
    }

    fn caches_are_synced(&mut self) -> bool {
        let controller = self.env.spec.name;
        let awaited = self.instance.declared.sources.iter().find(|source| !source.is_ready());
        if self.synced != awaited.is_none() {
            self.synced = awaited.is_none();
            self.env.inputs.telemetry.record(match awaited {
                Some(source) => RuntimeEvent::Stalled { controller, resource: &source.cache.kind().resource },
                None => RuntimeEvent::Synced { controller },
            });
        }
        self.synced
    }

    fn read_inbox(&self, now: Instant) {
        let Some(work) = &self.work else { return };
        let mailbox = &mut *self.mailbox.borrow_mut();
        if let Some(keys) = self.instance.read_inbox(&self.env.inbox, &work.scope.watches, mailbox, now) {
            self.env.inputs.telemetry.record(RuntimeEvent::Recovering { controller: self.env.spec.name, keys });
        }
    }

    fn finish(&mut self, Run { id, outcome, report, writes }: Run, now: Instant) {
        self.work.iter_mut().for_each(|work| work.busy_keys -= 1);
        let queue = &mut self.mailbox.borrow_mut().queue;
        queue.finish(id.clone(), outcome, &writes.echoes, now);
        if let Some(report) = report {
            self.env.stats.note(queue.due(&id), id, report);
        }
    }

    fn dispatch(&mut self, now: Instant, ctx: &mut ActorCx) {
        let Some(work) = &mut self.work else { return };
        let (mut mailbox, workers) = (self.mailbox.borrow_mut(), work.scope.workers);
        while let Some(item) = mailbox.next_at_cluster(workers, now) {
            work.start(item, &self.instance);
        }
        while work.busy_workers < workers {
            let Some(item) = mailbox.next(now) else {
                let due = mailbox.queue.next_due();
                drop(mailbox);
                return due.into_iter().for_each(|due| self.set_alarm(due, ctx));
            };
            work.last_dispatch = now;
            work.busy_workers += 1;
            work.start(item, &self.instance);
        }
    }

    /// Arranges to be woken at `due`, unless an earlier alarm is set.
    fn set_alarm(&mut self, due: Instant, ctx: &mut ActorCx) {
        if self.alarm.is_some_and(|(at, _)| at <= due) {
            return;
        }
        let alarm = ctx.run_later(due - Instant::now(), |actor, ctx| {
            actor.alarm = None;
            actor.advance(ctx);
        });
        if let Some((_, later)) = self.alarm.replace((due, alarm)) {
            ctx.cancel_future(later);
        }
    }

    fn open_outside_keys(&self, ctx: &mut ActorCx) {
        for open in self.instance.outside_keys.take() {
            self.listen(open(), ctx, |actor, id| {
                if actor.synced && actor.work.is_some() {
                    actor.mailbox.borrow_mut().queue.add(id, Cause::Outside, Instant::now());
                }
            });
        }
    }

    fn resync_every(&self, period: Duration, ctx: &mut ActorCx) {
        let ticks = futures::stream::repeat(period).then(sleep);
        self.listen(ticks, ctx, |actor, ()| {
            if actor.synced && actor.work.is_some() {
                actor.mailbox.borrow_mut().recover(&actor.instance.objects, Instant::now());
            }
        });
    }

    /// Calls `hear` and then `advance` for each item. Unlike `add_stream`, this does not stop the actor when the stream
    /// ends.
    fn listen<T: 'static>(
        &self,
        items: impl Stream<Item = T> + 'static,
        ctx: &mut ActorCx,
        hear: impl Fn(&mut Self, T) + 'static,
    ) {
        // A stream that is always ready must still let the workers run.
        let items = items.then(|item| tokio::task::coop::consume_budget().map(|()| item));
        let heard = ActorStreamExt::map(items.into_actor(self), move |item, actor, ctx| {
            hear(actor, item);
            actor.advance(ctx);
        });
        ctx.spawn(heard.finish());
    }

    /// The current work, or `None` if `term` has ended and the message that names it is stale.
    fn work_of(&mut self, term: u64) -> Option<&mut TermWork> {
        self.work.as_mut().filter(|work| work.scope.term().number() == term)
    }
}

impl Actor for ControllerActor {
    type Context = ActorCx;

    fn started(&mut self, ctx: &mut ActorCx) {
        // If the previous actor crashed, its running reconciles and the changes that it was reading were lost.
        self.mailbox.borrow_mut().queue.reclaim(Instant::now());
        self.env.inbox.resync();
        self.listen(self.env.inbox.clone().rings(), ctx, |_, ()| {});
        self.open_outside_keys(ctx);
        if let Some(period) = self.instance.declared.resync_period {
            self.resync_every(period, ctx);
        }
        let (services, declared) = (self.services.insert(Spawned::new(ctx)), &self.instance.declared);
        let actor = services.actor.clone();
        let announce = self.env.leadership.changes().map(move |()| actor.do_send(Progress::LeadershipChanged));
        services.spawn(announce.collect().map(|()| None));
        for service in declared.tasks.iter().filter(|task| task.is_service) {
            services.spawn(service.start(&self.env, None, &declared.sources).map(|()| None));
        }
    }
}

/// What its tasks tell the actor.
enum Progress {
    LeadershipChanged,
    WorkerFreed { term: u64, worker: Worker },
    Ran { term: u64, worker: Option<Worker>, run: Box<Run> },
    Panicked(String),
}

impl Message for Progress {
    type Result = ();
}

impl Handler<Progress> for ControllerActor {
    type Result = ();

    fn handle(&mut self, progress: Progress, ctx: &mut ActorCx) {
        match progress {
            Progress::LeadershipChanged => {}
            Progress::WorkerFreed { term, worker } => {
                if let Some(work) = self.work_of(term) {
                    work.free(worker);
                }
            }
            Progress::Ran { term, worker, run } => {
                if run.report.as_ref().is_some_and(|report| matches!(report.ending, Ending::Panicked(_))) {
                    // Reconciles that are under way keep the old controller until they finish, and its streams go on.
                    self.instance = self.env.set_up(&self.kept);
                }
                if let Some(work) = self.work_of(term) {
                    worker.into_iter().for_each(|worker| work.free(worker));
                    work.settling.add(run, Instant::now());
                }
            }
            Progress::Panicked(panic) => resume_unwind(Box::new(panic)),
        }
        self.advance(ctx);
    }
}

impl Handler<Stop> for ControllerActor {
    type Result = ();

    fn handle(&mut self, Stop: Stop, ctx: &mut ActorCx) {
        self.stopping = true;
        self.advance(ctx);
    }
}
