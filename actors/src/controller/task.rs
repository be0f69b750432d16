//! Work that belongs to no object, and runs for as long as this replica leads.

use std::{pin::pin, rc::Rc, time::Duration};

use futures::future::LocalBoxFuture;
use tokio::time::{Instant, sleep, timeout};

use super::{Context, Error, Next, Post, clients::Clients, instance::Source};
use crate::{
    key::Id,
    monitor::{Ending, Happening, Report, Subject},
    panics,
    retry::Backoff,
    supervisor::{FIRST_DELAY, LONGEST_DELAY, WINDOW},
};

/// An author's closure, callable without knowing its type.
pub(super) trait Work {
    fn run<'a>(&'a self, cx: &'a Context) -> LocalBoxFuture<'a, Result<Next, Error>>;
}

impl<F: AsyncFn(&Context) -> Result<Next, Error>> Work for F {
    fn run<'a>(&'a self, cx: &'a Context) -> LocalBoxFuture<'a, Result<Next, Error>> {
        // Inside the future, so that a panic in the call itself is caught too.
        Box::pin(async move { self(cx).await })
    }
}

#[derive(Clone)]
pub(super) struct Task {
    pub(super) name: &'static str,
    work: Rc<dyn Work>,
    /// A pointer, so that a program without tasks does not carry the code.
    supervise: fn(Duty) -> LocalBoxFuture<'static, ()>,
}

impl Task {
    pub(super) fn new(name: &'static str, work: Rc<dyn Work>) -> Self {
        Self { name, work, supervise: |duty| Box::pin(duty.supervise()) }
    }

    /// Does the task for the term of `clients`.
    pub(super) fn start(
        &self,
        post: &Rc<Post>,
        clients: &Rc<Clients>,
        sources: &[Rc<Source>],
    ) -> LocalBoxFuture<'static, ()> {
        (self.supervise)(Duty {
            task: self.clone(),
            post: post.clone(),
            clients: clients.clone(),
            sources: sources.to_vec(),
        })
    }
}

/// One task in one term.
struct Duty {
    task: Task,
    post: Rc<Post>,
    clients: Rc<Clients>,
    sources: Vec<Rc<Source>>,
}

impl Duty {
    async fn supervise(self) {
        let (actor, monitor) = (&format!("{}/{}", self.post.role.name, self.task.name), &self.post.inputs.monitor);
        let mut backoff = Backoff::new(FIRST_DELAY, LONGEST_DELAY);
        monitor.record(Happening::Started { actor });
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
                    monitor.record(Happening::Crashed { actor, cause, restart_in });
                    self.show(report, Some(restart_in));
                    sleep(restart_in).await;
                    monitor.record(Happening::Restarted { actor });
                }
            }
        }
    }

    /// `None` if it ran into the fence, which is no fault of the task's.
    async fn run(&self, backoff: &mut Backoff) -> Option<Report> {
        for source in &self.sources {
            source.cache.until(|_| source.is_ready()).await;
        }
        let cx = Context::without_key(self.clients.clone());
        let subject = Subject::Task { controller: self.post.role.name, task: self.task.name };
        let mut work = pin!(subject.scope(panics::catch_async(self.task.work.run(&cx))));
        let result = match timeout(WINDOW, &mut work).await {
            Ok(result) => result,
            // It may never return, but it has a clean record now.
            Err(_) => {
                backoff.reset();
                self.show(Report { ending: Ending::Succeeded(Next::Done), waiting_for: None, span: None }, None);
                work.await
            }
        };
        let ending = match result {
            Ok(Ok(next)) => Ending::Succeeded(next),
            Ok(Err(_)) if cx.check_fence().is_err() => return None,
            // No change comes to a task, so no error can wait for one.
            Ok(Err(error)) => Ending::Failed(Error::retry(error.to_string())),
            Err(panic) => Ending::Panicked(panic),
        };
        Some(Report { ending, waiting_for: cx.waiting_for.take(), span: None })
    }

    /// Has the status page list the task as it would a key.
    fn show(&self, report: Report, pause: Option<Duration>) {
        let next_run = pause.and_then(|pause| Instant::now().checked_add(pause));
        self.post.ledger.note(next_run, Id::new(None, &format!("task {}", self.task.name)), report);
    }
}
