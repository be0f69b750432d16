//! The actor that reads a controller's mailbox, and hands keys to workers.

use std::{cell::RefCell, rc::Rc, time::Duration};

use actix::{Actor, ActorContext, ActorStreamExt, Addr, AsyncContext, Handler, Message, SpawnHandle, WrapStream};
use futures::{FutureExt, Stream, StreamExt};
use tokio::{task::JoinSet, time::Instant};

use super::{
    Context, Post,
    clients::Clients,
    instance::{Instance, Kept},
    job::Job,
    settling::{Run, Settling},
};
use crate::{
    client::{Term, Transport},
    mailbox::{Cause, Interest, Mailbox, Outcome},
    monitor::{Ending, Happening},
    supervisor::Stop,
};

type ActorCx = actix::Context<ControllerActor>;

/// The longest that changes lie unread while every worker is busy.
const NAP: Duration = Duration::from_millis(100);

/// The work of one term. Dropping it cancels that work.
struct Shift {
    clients: Rc<Clients>,
    actor: Rc<Addr<ControllerActor>>,
    tasks: JoinSet<()>,
    settling: Settling,
    busy_workers: usize,
    /// Keys that have been handed out. One may have given its worker back already.
    busy_keys: usize,
    last_dispatch: Instant,
}

impl Shift {
    fn begin(post: &Rc<Post>, instance: &Instance, term: Term, ctx: &ActorCx) -> Self {
        // Winning the Lease shows that the server answers.
        post.caches.iter().for_each(|cache| cache.hurry());
        let transport = Transport::new(post.endpoint.clone(), term);
        let clients = Rc::new(Clients::new(transport, post.caches.clone(), instance.declared.workers));
        let mut tasks = JoinSet::new();
        if post.inputs.options.install_crds {
            for crd in &instance.declared.crds {
                tasks.spawn_local(crd.keep_installed(&clients, &post.inputs));
            }
        }
        for task in &instance.declared.tasks {
            tasks.spawn_local(task.start(post, &clients, &instance.declared.sources));
        }
        let (actor, settling) = (Rc::new(ctx.address()), Settling::default());
        Self { clients, actor, tasks, settling, busy_workers: 0, busy_keys: 0, last_dispatch: Instant::now() }
    }

    fn term(&self) -> &Term {
        self.clients.transport.term()
    }
}

pub(crate) struct ControllerActor {
    post: Rc<Post>,
    mailbox: Rc<RefCell<Mailbox>>,
    kept: Rc<Kept>,
    instance: Rc<Instance>,
    shift: Option<Shift>,
    synced: bool,
    stopping: bool,
    alarm: Option<(Instant, SpawnHandle)>,
}

impl ControllerActor {
    pub(super) fn new(post: Rc<Post>, mailbox: Rc<RefCell<Mailbox>>, kept: Rc<Kept>) -> Self {
        Self {
            instance: post.set_up(&kept),
            post,
            mailbox,
            kept,
            shift: None,
            synced: false,
            stopping: false,
            alarm: None,
        }
    }

    /// Does whatever is due. Everything that wakes the actor ends here, so nothing depends on what did.
    fn advance(&mut self, ctx: &mut ActorCx) {
        self.follow_leadership(ctx);
        let (progressed, now) = (self.post.inbox.take_progress(), Instant::now());
        // Chosen before the inbox is read: an echo must reach its key while that runs, or it would pass for news.
        let settled = self.shift.as_mut().map(|shift| shift.settling.take(progressed, now));
        let is_working = !self.stopping && self.caches_are_synced() && self.shift.is_some();
        if is_working {
            self.read_inbox(now);
        } else {
            self.post.inbox.close();
        }
        settled.into_iter().flatten().for_each(|run| self.finish(run, now));
        if is_working {
            self.dispatch(now, ctx);
        }
        if self.stopping && self.shift.as_ref().is_none_or(|shift| shift.busy_keys == 0) {
            ctx.stop();
        }
        let load = self.mailbox.borrow().queue.load();
        self.post.ledger.set_load(load);
        let interest = self.interest(load.fresh + load.backlog > 0, now, ctx);
        self.post.inbox.ring_for(interest);
    }

    fn interest(&mut self, keys_are_ready: bool, now: Instant, ctx: &mut ActorCx) -> Interest {
        let Some(shift) = &self.shift else {
            return Interest::Change;
        };
        let nap_ends = shift.last_dispatch + NAP;
        let (interest, alarm) = match shift.settling.deadline() {
            first if keys_are_ready && now < nap_ends => (Interest::Batch, first.unwrap_or(nap_ends).min(nap_ends)),
            Some(deadline) => (Interest::Progress, deadline),
            None => return Interest::Change,
        };
        self.set_alarm(alarm, ctx);
        interest
    }

    fn follow_leadership(&mut self, ctx: &ActorCx) {
        let term = self.post.leadership.current();
        if self.shift.as_ref().map(Shift::term) == term.as_ref() {
            return;
        }
        if self.shift.take().is_some() {
            self.mailbox.borrow_mut().clear();
            self.post.ledger.forget_keys();
        }
        self.post.inbox.close();
        let term = term.filter(|_| !self.stopping);
        self.shift = term.map(|term| Shift::begin(&self.post, &self.instance, term, ctx));
    }

    fn caches_are_synced(&mut self) -> bool {
        let controller = self.post.role.name;
        let awaited = self.instance.declared.sources.iter().find(|source| !source.is_ready());
        if self.synced != awaited.is_none() {
            self.synced = awaited.is_none();
            self.post.inputs.monitor.record(match awaited {
                Some(source) => Happening::Stalled { controller, resource: &source.cache.kind.resource },
                None => Happening::Synced { controller },
            });
        }
        self.synced
    }

    fn read_inbox(&self, now: Instant) {
        let mailbox = &mut *self.mailbox.borrow_mut();
        let changes = self.post.inbox.take();
        let mut complete = changes.is_some();
        for change in changes.iter().flatten() {
            complete &= self.instance.route(change, mailbox, now);
        }
        if !complete {
            let keys = self.instance.recover(mailbox, now);
            self.post.inputs.monitor.record(Happening::Recovering { controller: self.post.role.name, keys });
        }
    }

    fn finish(&mut self, Run { id, report, writes }: Run, now: Instant) {
        self.shift.iter_mut().for_each(|shift| shift.busy_keys -= 1);
        let queue = &mut self.mailbox.borrow_mut().queue;
        queue.finish(id.clone(), Outcome::from(&report.ending), &writes.echoes, now);
        self.post.ledger.note(queue.due(&id), id, report);
    }

    fn dispatch(&mut self, now: Instant, ctx: &mut ActorCx) {
        let Some(shift) = &mut self.shift else { return };
        while shift.tasks.try_join_next().is_some() {}
        while shift.busy_workers < self.instance.declared.workers {
            let next = self.mailbox.borrow_mut().next(now);
            let Some(turn) = next else {
                let due = self.mailbox.borrow().queue.next_due();
                return due.into_iter().for_each(|due| self.set_alarm(due, ctx));
            };
            shift.last_dispatch = now;
            let job =
                Job { turn, post: self.post.clone(), instance: self.instance.clone(), mailbox: self.mailbox.clone() };
            shift.busy_workers += 1;
            shift.busy_keys += 1;
            shift.tasks.spawn_local(work(job, shift.clients.clone(), shift.actor.clone()));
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
                if actor.synced && actor.shift.is_some() {
                    actor.mailbox.borrow_mut().queue.add(id, Cause::Outside, Instant::now());
                }
            });
        }
    }

    /// Calls `hear` for each item, and advances. Unlike with `add_stream`, the stream's end is not the actor's.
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

    /// The shift, unless the message that asks is left over from an earlier one.
    fn shift_of(&mut self, term: u64) -> Option<&mut Shift> {
        self.shift.as_mut().filter(|shift| shift.term().number() == term)
    }
}

/// The worker is free when the hooks return, at the latest. The key is free once the caches show its writes.
async fn work(job: Job, clients: Rc<Clients>, actor: Rc<Addr<ControllerActor>>) {
    let (term, to_free) = (clients.transport.term().number(), actor.clone());
    let cx = Context::new(clients, move || to_free.do_send(Progress::WorkerFreed { term }));
    let report = job.run(&cx).await;
    let (had_worker, writes) = cx.close();
    actor.do_send(Progress::Ran { term, had_worker, run: Box::new(Run { id: job.turn.id, report, writes }) });
}

impl Actor for ControllerActor {
    type Context = ActorCx;

    fn started(&mut self, ctx: &mut ActorCx) {
        // If an actor crashed before this one, its workers and the changes that it was reading went with it.
        self.mailbox.borrow_mut().queue.reclaim(Instant::now());
        self.post.inbox.interrupt();
        self.listen(self.post.inbox.clone().rings(), ctx, |_, ()| {});
        self.listen(self.post.leadership.changes(), ctx, |_, ()| {});
        self.open_outside_keys(ctx);
    }
}

/// What a worker tells the actor.
enum Progress {
    WorkerFreed { term: u64 },
    Ran { term: u64, had_worker: bool, run: Box<Run> },
}

impl Message for Progress {
    type Result = ();
}

impl Handler<Progress> for ControllerActor {
    type Result = ();

    fn handle(&mut self, progress: Progress, ctx: &mut ActorCx) {
        match progress {
            Progress::WorkerFreed { term } => {
                if let Some(shift) = self.shift_of(term) {
                    shift.busy_workers -= 1;
                }
            }
            Progress::Ran { term, had_worker, run } => {
                if matches!(run.report.ending, Ending::Panicked(_)) {
                    // Reconciles that are under way keep the old controller until they finish, and its streams go on.
                    self.instance = self.post.set_up(&self.kept);
                }
                if let Some(shift) = self.shift_of(term) {
                    shift.busy_workers -= usize::from(had_worker);
                    shift.settling.add(*run, Instant::now());
                }
            }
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
