//! The supervisor: the actor that starts the others, restarts them, and stops them.
//!
//! Children start stage by stage and stop in reverse. One that panics or stops is built afresh after a
//! delay, however often that takes, and its siblings never notice.

mod child;
mod crashes;
#[cfg(test)]
mod tests;
mod threads;

use std::time::Duration;

use actix::{Actor, Addr, AsyncContext, Context, Handler, Message, ResponseFuture, SpawnHandle};
use futures::future::join_all;
use tokio::{
    sync::mpsc,
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;

use self::crashes::Crashes;
pub(crate) use self::{
    child::{Child, Stop},
    crashes::{FIRST_DELAY, LONGEST_DELAY, WINDOW},
    threads::Threads,
};
use crate::monitor::{Happening, Monitor};

pub(crate) struct Supervisor {
    wards: Vec<Ward>,
    monitor: Monitor,
}

/// A child, as the supervisor knows it.
struct Ward {
    name: String,
    stage: usize,
    allowance: Duration,
    /// Each message has the keeper run the child once more. It closes when the keeper has finished.
    starts: mpsc::Sender<()>,
    stop: CancellationToken,
    crashes: Crashes,
    /// The timer that clears the child's record.
    probation: Option<SpawnHandle>,
}

impl Supervisor {
    pub(crate) fn start(stages: Vec<Vec<Child>>, monitor: Monitor) -> Addr<Self> {
        Self::create(|ctx| {
            let mut wards = Vec::new();
            for (stage, children) in stages.into_iter().enumerate() {
                for child in children {
                    monitor.record(Happening::Started { actor: &child.name });
                    wards.push(adopt(child, wards.len(), stage, ctx.address()));
                }
            }
            Self { wards, monitor }
        })
    }

    fn restart(&mut self, index: usize, ctx: &mut Context<Self>) {
        let ward = &mut self.wards[index];
        if ward.stop.is_cancelled() || ward.starts.try_send(()).is_err() {
            return;
        }
        self.monitor.record(Happening::Restarted { actor: &ward.name });
        ward.probation = Some(ctx.run_later(WINDOW, move |supervisor, _| {
            let ward = &mut supervisor.wards[index];
            if std::mem::take(&mut ward.crashes).is_degraded() {
                supervisor.monitor.record(Happening::Recovered { actor: &ward.name });
            }
        }));
    }
}

/// Starts a child under a keeper on its own thread, which reports each end and awaits the next start.
fn adopt(child: Child, index: usize, stage: usize, supervisor: Addr<Supervisor>) -> Ward {
    let Child { name, thread, allowance, prepare } = child;
    let (starts, mut next_start) = mpsc::channel(1);
    let stop = CancellationToken::new();
    let stopped = stop.clone();
    thread.spawn_fn(move || {
        let mut life = prepare();
        actix::spawn(async move {
            loop {
                let cause = life(stopped.clone()).await.err().unwrap_or_else(|| "it stopped".into());
                if stopped.is_cancelled() {
                    return;
                }
                supervisor.do_send(Crashed { index, cause });
                if stopped.run_until_cancelled(next_start.recv()).await.flatten().is_none() {
                    return;
                }
            }
        });
    });
    Ward { name, stage, allowance, starts, stop, crashes: Crashes::default(), probation: None }
}

impl Actor for Supervisor {
    type Context = Context<Self>;
}

struct Crashed {
    index: usize,
    cause: String,
}

impl Message for Crashed {
    type Result = ();
}

impl Handler<Crashed> for Supervisor {
    type Result = ();

    fn handle(&mut self, Crashed { index, cause }: Crashed, ctx: &mut Context<Self>) {
        let ward = &mut self.wards[index];
        if let Some(probation) = ward.probation.take() {
            ctx.cancel_future(probation);
        }
        let was_degraded = ward.crashes.is_degraded();
        let restart_in = ward.crashes.record(Instant::now());
        self.monitor.record(Happening::Crashed { actor: &ward.name, cause: &cause, restart_in });
        if ward.crashes.is_degraded() && !was_degraded {
            self.monitor.record(Happening::Degraded { actor: &ward.name });
        }
        ctx.run_later(restart_in, move |supervisor, ctx| supervisor.restart(index, ctx));
    }
}

/// Answered when every child has stopped or used up its allowance.
impl Handler<Stop> for Supervisor {
    type Result = ResponseFuture<()>;

    fn handle(&mut self, Stop: Stop, _: &mut Context<Self>) -> Self::Result {
        let stop_one = |ward: &Ward| {
            let (name, allowance, monitor) = (ward.name.clone(), ward.allowance, self.monitor.clone());
            let (stop, starts) = (ward.stop.clone(), ward.starts.clone());
            async move {
                stop.cancel();
                if timeout(allowance, starts.closed()).await.is_err() {
                    monitor.record(Happening::Abandoned { actor: &name });
                }
            }
        };
        let stages = self.wards.chunk_by(|a, b| a.stage == b.stage).rev();
        let stages: Vec<_> = stages.map(|stage| join_all(stage.iter().map(stop_one))).collect();
        Box::pin(async move {
            for stage in stages {
                stage.await;
            }
        })
    }
}

/// Asks for the names of the children that are degraded.
pub(crate) struct ListDegraded;

impl Message for ListDegraded {
    type Result = Vec<String>;
}

impl Handler<ListDegraded> for Supervisor {
    type Result = Vec<String>;

    fn handle(&mut self, ListDegraded: ListDegraded, _: &mut Context<Self>) -> Vec<String> {
        self.wards.iter().filter(|ward| ward.crashes.is_degraded()).map(|ward| ward.name.clone()).collect()
    }
}
