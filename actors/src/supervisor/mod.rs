//! The supervisor: the actor that starts the others, restarts them, and stops them.
//!
//! Children are added and removed while it runs. One that panics or stops is built afresh after a
//! delay, however often that takes, and its siblings never notice.

mod child;
mod crashes;
#[cfg(test)]
mod tests;
mod threads;

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use actix::{Actor, Addr, AsyncContext, Context, Handler, Message, ResponseFuture, SpawnHandle};
use futures::future::join_all;
use tokio::{
    sync::mpsc,
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;

use self::crashes::Crashes;
pub(crate) use self::{
    child::{Child, Stage, Stop},
    crashes::{FIRST_DELAY, LONGEST_DELAY, WINDOW},
    threads::Threads,
};
use crate::telemetry::{RuntimeEvent, Telemetry};

type ChildId = (Stage, u64);

/// A handle to the supervisor, usable from any thread.
#[derive(Clone)]
pub(crate) struct Supervisor(Addr<SupervisorActor>);

/// Dropping it stops the child, and has the supervisor forget it.
#[must_use]
pub(crate) struct ChildGuard(ChildId, Supervisor);

impl Supervisor {
    pub(crate) fn start(telemetry: Telemetry) -> Self {
        Self(SupervisorActor { children: BTreeMap::new(), telemetry }.start())
    }

    pub(crate) fn add(&self, child: Child) -> ChildGuard {
        static CHILDREN: AtomicU64 = AtomicU64::new(0);
        let id = (child.stage, CHILDREN.fetch_add(1, Relaxed));
        self.0.do_send(Request::Add(id, child));
        ChildGuard(id, self.clone())
    }

    /// The names of the children that keep crashing.
    pub(crate) async fn degraded(&self) -> Vec<String> {
        self.0.send(ListDegraded).await.unwrap_or_default()
    }

    /// Returns when every child has stopped or used up its allowance.
    pub(crate) async fn stop(&self) {
        _ = self.0.send(Stop).await;
    }
}

impl Drop for ChildGuard {
    fn drop(&mut self) {
        self.1.0.do_send(Request::Remove(self.0));
    }
}

struct SupervisorActor {
    children: BTreeMap<ChildId, ChildState>,
    telemetry: Telemetry,
}

struct ChildState {
    name: String,
    allowance: Duration,
    /// Each message makes the child's keeper task start it again. The channel closes when that task has finished.
    starts: mpsc::Sender<()>,
    stop: CancellationToken,
    crashes: Crashes,
    /// The timer that forgets the child's crashes.
    probation: Option<SpawnHandle>,
}

impl SupervisorActor {
    /// Starts a child under a keeper on its own thread, which reports each end and awaits the next start.
    fn add(&mut self, id: ChildId, Child { name, thread, allowance, prepare, .. }: Child, supervisor: Addr<Self>) {
        let (starts, mut next_start) = mpsc::channel(1);
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        self.telemetry.record(RuntimeEvent::Started { actor: &name });
        thread.spawn_fn(move || {
            let mut life = prepare();
            actix::spawn(async move {
                loop {
                    let cause = life(stopped.clone()).await.err().unwrap_or_else(|| "it stopped".into());
                    if stopped.is_cancelled() {
                        return;
                    }
                    supervisor.do_send(Request::Crashed(id, cause));
                    if stopped.run_until_cancelled(next_start.recv()).await.flatten().is_none() {
                        return;
                    }
                }
            });
        });
        let child = ChildState { name, allowance, starts, stop, crashes: Crashes::default(), probation: None };
        self.children.insert(id, child);
    }

    fn remove(&mut self, id: ChildId) {
        let Some(child) = self.children.remove(&id) else { return };
        child.stop.cancel();
        if child.crashes.is_degraded() {
            self.telemetry.record(RuntimeEvent::Recovered { actor: &child.name });
        }
    }

    fn crashed(&mut self, id: ChildId, cause: &str, ctx: &mut Context<Self>) {
        let Some(child) = self.children.get_mut(&id) else { return };
        if let Some(probation) = child.probation.take() {
            ctx.cancel_future(probation);
        }
        let was_degraded = child.crashes.is_degraded();
        let restart_in = child.crashes.record(Instant::now());
        self.telemetry.record(RuntimeEvent::Crashed { actor: &child.name, cause, restart_in });
        if child.crashes.is_degraded() && !was_degraded {
            self.telemetry.record(RuntimeEvent::Degraded { actor: &child.name });
        }
        ctx.run_later(restart_in, move |supervisor, ctx| supervisor.restart(id, ctx));
    }

    fn restart(&mut self, id: ChildId, ctx: &mut Context<Self>) {
        let Some(child) = self.children.get_mut(&id) else { return };
        if child.stop.is_cancelled() || child.starts.try_send(()).is_err() {
            return;
        }
        self.telemetry.record(RuntimeEvent::Restarted { actor: &child.name });
        child.probation = Some(ctx.run_later(WINDOW, move |supervisor, _| {
            if let Some(child) = supervisor.children.get_mut(&id)
                && std::mem::take(&mut child.crashes).is_degraded()
            {
                supervisor.telemetry.record(RuntimeEvent::Recovered { actor: &child.name });
            }
        }));
    }
}

impl Actor for SupervisorActor {
    type Context = Context<Self>;
}

enum Request {
    Add(ChildId, Child),
    Remove(ChildId),
    Crashed(ChildId, String),
}

impl Message for Request {
    type Result = ();
}

impl Handler<Request> for SupervisorActor {
    type Result = ();

    fn handle(&mut self, request: Request, ctx: &mut Context<Self>) {
        match request {
            // Children may be added during shutdown too: a reconcile that is allowed to finish may need a watch. Such a
            // child stops when its guard is dropped.
            Request::Add(id, child) => self.add(id, child, ctx.address()),
            Request::Remove(id) => self.remove(id),
            Request::Crashed(id, cause) => self.crashed(id, &cause, ctx),
        }
    }
}

impl Handler<Stop> for SupervisorActor {
    type Result = ResponseFuture<()>;

    fn handle(&mut self, Stop: Stop, _: &mut Context<Self>) -> Self::Result {
        let mut stages = BTreeMap::<Stage, Vec<_>>::new();
        for (&(stage, _), child) in &self.children {
            let (name, allowance, telemetry) = (child.name.clone(), child.allowance, self.telemetry.clone());
            let (stop, starts) = (child.stop.clone(), child.starts.clone());
            stages.entry(stage).or_default().push(async move {
                stop.cancel();
                if timeout(allowance, starts.closed()).await.is_err() {
                    telemetry.record(RuntimeEvent::Abandoned { actor: &name });
                }
            });
        }
        Box::pin(async move {
            for stage in stages.into_values().rev() {
                join_all(stage).await;
            }
        })
    }
}

struct ListDegraded;

impl Message for ListDegraded {
    type Result = Vec<String>;
}

impl Handler<ListDegraded> for SupervisorActor {
    type Result = Vec<String>;

    fn handle(&mut self, ListDegraded: ListDegraded, _: &mut Context<Self>) -> Vec<String> {
        self.children.values().filter(|child| child.crashes.is_degraded()).map(|child| child.name.clone()).collect()
    }
}
