//! The actor that turns changes into keys, and hands keys to workers.

use std::{cell::RefCell, collections::HashSet, rc::Rc};

use actix::{
    Actor, ActorContext, ActorStreamExt, AsyncContext, Handler, Message, SpawnHandle, WrapStream,
};
use futures::{FutureExt, Stream, StreamExt};
use tokio::{task::JoinSet, time::Instant};

use super::{
    Context, Post,
    context::Clients,
    installer::keep_installed,
    instance::{Instance, Kept, Source},
    job::Job,
};
use crate::{
    client::{Term, Transport},
    informer::{Change, Stamp},
    key::Id,
    mailbox::{Cause, Mailbox, Outcome, Queue},
    monitor::{Ending, Happening},
    panics,
    supervisor::Stop,
};

type ActorCx = actix::Context<ControllerActor>;

/// The work of one term. Dropping it cancels that work.
struct Shift {
    clients: Rc<Clients>,
    tasks: JoinSet<()>,
    busy_workers: usize,
}

impl Shift {
    fn term(&self) -> &Term {
        self.clients.transport.term()
    }
}

pub(crate) struct ControllerActor {
    post: Rc<Post>,
    mailbox: Rc<RefCell<Mailbox>>,
    kept: Rc<Kept>,
    instance: Instance,
    shift: Option<Shift>,
    synced: bool,
    stopping: bool,
    alarm: Option<(Instant, SpawnHandle)>,
    outside_keys: Vec<SpawnHandle>,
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
            outside_keys: Vec::new(),
        }
    }

    /// Does whatever is due. Everything that wakes the actor ends here, so nothing depends on what did.
    fn advance(&mut self, ctx: &mut ActorCx) {
        self.follow_leadership();
        if self.stopping {
            if self
                .shift
                .as_ref()
                .is_none_or(|shift| shift.busy_workers == 0)
            {
                ctx.stop();
            }
        } else if self.caches_are_synced() && self.shift.is_some() {
            self.read_inbox();
            self.dispatch(ctx);
        } else {
            self.post.inbox.close();
        }
    }

    fn follow_leadership(&mut self) {
        let term = self.post.leadership.current();
        if self.shift.as_ref().map(Shift::term) == term.as_ref() {
            return;
        }
        if self.shift.take().is_some() {
            self.mailbox.borrow_mut().queue = Queue::default();
        }
        self.post.inbox.close();
        self.shift = term
            .filter(|_| !self.stopping)
            .map(|term| self.begin_shift(term));
    }

    fn begin_shift(&self, term: Term) -> Shift {
        let Post {
            inputs,
            caches,
            endpoint,
            ..
        } = &*self.post;
        // Winning the Lease shows that the server answers.
        caches.iter().for_each(|cache| cache.hurry());
        let clients = Rc::new(Clients::new(
            Transport::new(endpoint.clone(), term),
            caches.clone(),
        ));
        let mut tasks = JoinSet::new();
        for crd in self
            .instance
            .declared
            .crds
            .iter()
            .filter(|_| inputs.options.install_crds)
        {
            tasks.spawn_local(keep_installed(
                crd.clone(),
                clients.raw(None),
                inputs.clone(),
            ));
        }
        Shift {
            clients,
            tasks,
            busy_workers: 0,
        }
    }

    fn caches_are_synced(&mut self) -> bool {
        let controller = self.post.role.name;
        let awaited = self
            .instance
            .declared
            .sources
            .iter()
            .find(|source| !source.is_ready());
        if self.synced != awaited.is_none() {
            self.synced = awaited.is_none();
            self.post.inputs.monitor.record(match awaited {
                Some(source) => Happening::Stalled {
                    controller,
                    resource: &source.cache.kind.resource,
                },
                None => Happening::Synced { controller },
            });
        }
        self.synced
    }

    fn read_inbox(&self) {
        let now = Instant::now();
        let changes = self.post.inbox.take();
        let mut complete = changes.is_some();
        for change in changes.iter().flatten() {
            complete &= self.route(change, now);
        }
        if !complete {
            self.recover(now);
        }
    }

    /// The one answer to missed changes, whether by an overflow, a crash, a stalled cache or standing by.
    fn recover(&self, now: Instant) {
        let Instance {
            objects,
            declared,
            routes,
            ..
        } = &self.instance;
        let keys = self.mailbox.borrow_mut().recover(objects, now);
        self.post.inputs.monitor.record(Happening::Recovering {
            controller: self.post.role.name,
            keys,
        });

        // Other kinds may point at keys that have no object, and `gone` is owed those too.
        for Source { cache, .. } in declared
            .sources
            .iter()
            .map(Rc::as_ref)
            .filter(|source| source.wakes.get())
        {
            for change in cache.replay() {
                for (_, keys) in routes.iter().filter(|(view, _)| *view == change.view) {
                    // Crashing here would repeat after each restart, for as long as the object exists.
                    let keys = panics::catch(|| keys(&change)).unwrap_or_default();
                    let queue = &mut self.mailbox.borrow_mut().queue;
                    keys.into_iter()
                        .flatten()
                        .for_each(|id| queue.add(id, Cause::Recovery, now));
                }
            }
        }
    }

    /// Queues the keys that a change concerns. Returns false if there is no telling which those are.
    fn route(&self, change: &Change, now: Instant) -> bool {
        if change.view == self.instance.objects.view {
            self.mailbox.borrow_mut().notice(change);
        }
        let cause = change.stamp().map_or(Cause::Outside, Cause::Change);
        let mut complete = true;
        for (_, keys) in self
            .instance
            .routes
            .iter()
            .filter(|(view, _)| *view == change.view)
        {
            let keys = keys(change);
            complete &= keys.is_some();
            let queue = &mut self.mailbox.borrow_mut().queue;
            keys.into_iter()
                .flatten()
                .for_each(|id| queue.add(id, cause, now));
        }
        complete
    }

    fn dispatch(&mut self, ctx: &mut ActorCx) {
        let Some(shift) = &mut self.shift else { return };
        let (
            Instance {
                logic,
                objects,
                declared,
                ..
            },
            now,
        ) = (&self.instance, Instant::now());
        while shift.tasks.try_join_next().is_some() {}
        while shift.busy_workers < declared.workers {
            let next = self.mailbox.borrow_mut().queue.next(now);
            let Some(id) = next else {
                return self.set_alarm(ctx);
            };
            let job = Job {
                controller: self.post.role.name,
                id,
                logic: logic.clone(),
                objects: objects.clone(),
                finalizer: declared.finalizer.clone(),
                time_limit: declared.time_limit,
                mailbox: self.mailbox.clone(),
                monitor: self.post.inputs.monitor.clone(),
            };
            shift.busy_workers += 1;
            shift
                .tasks
                .spawn_local(work(job, shift.clients.clone(), ctx.address()));
        }
    }

    /// Arranges to be woken for the first delayed key, unless an earlier alarm is set.
    fn set_alarm(&mut self, ctx: &mut ActorCx) {
        let Some(due) = self.mailbox.borrow().queue.next_due() else {
            return;
        };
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

    fn open_outside_keys(&mut self, ctx: &mut ActorCx) {
        for replaced in self.outside_keys.drain(..) {
            ctx.cancel_future(replaced);
        }
        for open in std::mem::take(&mut self.instance.outside_keys) {
            let stream = self.listen(open(), ctx, |actor, id| {
                if actor.synced && actor.shift.is_some() {
                    actor
                        .mailbox
                        .borrow_mut()
                        .queue
                        .add(id, Cause::Outside, Instant::now());
                }
            });
            self.outside_keys.push(stream);
        }
    }

    /// Calls `hear` for each item, and advances. Unlike with `add_stream`, the stream's end is not the actor's.
    fn listen<T: 'static>(
        &self,
        items: impl Stream<Item = T> + 'static,
        ctx: &mut ActorCx,
        hear: impl Fn(&mut Self, T) + 'static,
    ) -> SpawnHandle {
        // A stream that is always ready must still let the workers run.
        let items = items.then(|item| tokio::task::coop::consume_budget().map(|()| item));
        let heard = ActorStreamExt::map(items.into_actor(self), move |item, actor, ctx| {
            hear(actor, item);
            actor.advance(ctx);
        });
        ctx.spawn(heard.finish())
    }

    /// The shift, unless the message that asks is left over from an earlier one.
    fn shift_of(&mut self, term: &Term) -> Option<&mut Shift> {
        self.shift.as_mut().filter(|shift| shift.term() == term)
    }
}

/// The worker is free as soon as the hooks return. The key is free once the caches show its writes.
async fn work(job: Job, clients: Rc<Clients>, actor: actix::Addr<ControllerActor>) {
    let term = clients.transport.term().clone();
    let cx = Context::new(clients);
    let ending = job.run(&cx).await;
    actor.do_send(WorkerFreed {
        term: term.clone(),
        panicked: matches!(ending, Ending::Panicked(_)),
    });
    let own = cx.settle().await;
    actor.do_send(KeyFreed {
        term,
        id: job.id,
        outcome: Outcome::from(&ending),
        own,
    });
}

impl Actor for ControllerActor {
    type Context = ActorCx;

    fn started(&mut self, ctx: &mut ActorCx) {
        // If an actor crashed before this one, its workers and the changes that it was reading went with it.
        self.mailbox.borrow_mut().queue.reclaim();
        self.post.inbox.interrupt();
        self.listen(self.post.inbox.clone().rings(), ctx, |_, ()| {});
        self.listen(self.post.leadership.changes(), ctx, |_, ()| {});
        self.open_outside_keys(ctx);
    }
}

struct WorkerFreed {
    term: Term,
    panicked: bool,
}

impl Message for WorkerFreed {
    type Result = ();
}

impl Handler<WorkerFreed> for ControllerActor {
    type Result = ();

    fn handle(&mut self, WorkerFreed { term, panicked }: WorkerFreed, ctx: &mut ActorCx) {
        if let Some(shift) = self.shift_of(&term) {
            shift.busy_workers -= 1;
        }
        if panicked {
            // Reconciles that are under way keep the old controller until they finish.
            self.instance = self.post.set_up(&self.kept);
            self.open_outside_keys(ctx);
        }
        self.advance(ctx);
    }
}

struct KeyFreed {
    term: Term,
    id: Id,
    outcome: Outcome,
    own: HashSet<Stamp>,
}

impl Message for KeyFreed {
    type Result = ();
}

impl Handler<KeyFreed> for ControllerActor {
    type Result = ();

    fn handle(
        &mut self,
        KeyFreed {
            term,
            id,
            outcome,
            own,
        }: KeyFreed,
        ctx: &mut ActorCx,
    ) {
        // Echoes must reach the key while it still counts as running, or they would pass for news.
        self.advance(ctx);
        if self.shift_of(&term).is_some() {
            self.mailbox
                .borrow_mut()
                .queue
                .finish(id, outcome, &own, Instant::now());
            self.advance(ctx);
        }
    }
}

impl Handler<Stop> for ControllerActor {
    type Result = ();

    fn handle(&mut self, Stop: Stop, ctx: &mut ActorCx) {
        self.stopping = true;
        self.advance(ctx);
    }
}
