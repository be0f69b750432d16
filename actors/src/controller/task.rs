//! Work that belongs to no object: tasks, which run on the leader, and services, which run on every replica.

use std::{pin::pin, rc::Rc, time::Duration};

use futures::future::LocalBoxFuture;
use tokio::time::{Instant, sleep, timeout};

use super::{Context, ControllerEnv, Error, instance::Source, term::TermScope};
use crate::{
    core::{Backoff, Id, Next, panics},
    supervisor::{FIRST_DELAY, LONGEST_DELAY, WINDOW},
    telemetry::{Ending, LogContext, Report, RuntimeEvent},
};

/// An author's closure, callable without knowing its type. A service gets no context.
trait Work {
    fn run<'a>(&'a self, cx: Option<&'a Context>) -> LocalBoxFuture<'a, Result<Next, Error>>;
}

impl<F: AsyncFn(Option<&Context>) -> Result<Next, Error>> Work for F {
    fn run<'a>(&'a self, cx: Option<&'a Context>) -> LocalBoxFuture<'a, Result<Next, Error>> {
        Box::pin(self(cx))
    }
}

#[derive(Clone)]
pub(super) struct Task {
    pub(super) name: &'static str,
    pub(super) is_service: bool,
    work: Rc<dyn Work>,
    /// A pointer, so that a program without tasks does not carry the code.
    supervise: fn(RunningTask) -> LocalBoxFuture<'static, ()>,
}

impl Task {
    pub(super) fn new(
        name: &'static str,
        is_service: bool,
        work: impl AsyncFn(Option<&Context>) -> Result<Next, Error> + 'static,
    ) -> Self {
        Self { name, is_service, work: Rc::new(work), supervise: |task| Box::pin(task.supervise()) }
    }

    /// Runs a task for the term of `scope`, or a service if there is no scope.
    pub(super) fn start(
        &self,
        env: &Rc<ControllerEnv>,
        scope: Option<&Rc<TermScope>>,
        sources: &[Rc<Source>],
    ) -> LocalBoxFuture<'static, ()> {
        let (task, env, scope, sources) = (self.clone(), env.clone(), scope.cloned(), sources.to_vec());
        (self.supervise)(RunningTask { task, env, scope, sources })
    }
}

struct RunningTask {
    task: Task,
    env: Rc<ControllerEnv>,
    scope: Option<Rc<TermScope>>,
    sources: Vec<Rc<Source>>,
}

impl RunningTask {
    async fn supervise(self) {
        let (actor, telemetry) = (&format!("{}/{}", self.env.spec.name, self.task.name), &self.env.inputs.telemetry);
        let mut backoff = Backoff::new(FIRST_DELAY, LONGEST_DELAY);
        telemetry.record(RuntimeEvent::Started { actor });
        while let Some(report) = self.run(&mut backoff).await {
            match report.ending {
                Ending::Succeeded(Next::Done) => return self.show(report, None),
                Ending::Succeeded(Next::After(delay)) => {
                    backoff.reset();
                    self.show(report, Some(delay));
                    sleep(delay).await;
                }
                _ => {
                    let (cause, restart_in) = (&report.ending.error().unwrap_or_default(), backoff.next());
                    telemetry.record(RuntimeEvent::Crashed { actor, cause, restart_in });
                    self.show(report, Some(restart_in));
                    sleep(restart_in).await;
                    telemetry.record(RuntimeEvent::Restarted { actor });
                }
            }
        }
    }

    /// Runs the task once. `None` if it failed because it was fenced, which is not the task's fault.
    async fn run(&self, backoff: &mut Backoff) -> Option<Report> {
        for source in &self.sources {
            source.cache.until(|_| source.is_ready()).await;
        }
        let cx = self.scope.clone().map(|scope| Context::of_task(scope, self.id()));
        let work = async { self.task.work.run(cx.as_ref()).await.map_err(|error| error.to_string()) };
        let context = LogContext::Task { controller: self.env.spec.name, task: self.task.name };
        let mut work = pin!(context.scope(panics::catch_async(work)));
        let result = match timeout(WINDOW, &mut work).await {
            Ok(result) => result,
            // It has run for a whole window without failing and may never return, so clear its failure now.
            Err(_) => {
                backoff.reset();
                self.show(
                    Report { ending: Ending::Succeeded(Next::Done), waiting_for: None, fight: None, span: None },
                    None,
                );
                work.await
            }
        };
        let ending = match result {
            Ok(Ok(next)) => Ending::Succeeded(next),
            Ok(Err(_)) if cx.as_ref().is_some_and(|cx| cx.check_fence().is_err()) => return None,
            // No change ever wakes a task, so a terminal error is retried too.
            Ok(Err(error)) => Ending::Failed { error, terminal: false, conflict: false, retry_in: None },
            Err(panic) => Ending::Panicked(panic),
        };
        if let Some(cx) = cx.as_ref().filter(|_| matches!(ending, Ending::Succeeded(Next::After(_)))) {
            cx.run.scope.watches.release_unused(&cx.run.holder);
        } else if let Some(scope) = self.scope.as_ref().filter(|_| matches!(ending, Ending::Succeeded(Next::Done))) {
            // The task does not run again in this term, so release all its watches.
            scope.watches.release_unused(&scope.watches.holder(self.id(), true));
        }
        Some(Report {
            ending,
            waiting_for: cx.as_ref().and_then(|cx| cx.run.waiting_for.take()),
            fight: None,
            span: None,
        })
    }

    /// The space keeps this id from colliding with an object's name.
    fn id(&self) -> Id {
        Id::new(None, &format!("{} {}", if self.task.is_service { "service" } else { "task" }, self.task.name))
    }

    /// Has the status page list the task as it would a key.
    fn show(&self, report: Report, pause: Option<Duration>) {
        let next_run = pause.and_then(|pause| Instant::now().checked_add(pause));
        self.env.stats.note(next_run, self.id(), report);
    }
}
