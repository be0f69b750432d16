//! One run of one key: which hooks it calls, and what can go wrong with them.

use std::{future::poll_fn, pin::pin, rc::Rc, task::Poll};

use futures::future::Either;
use k8s_openapi::api::core::v1::ObjectReference;
use opentelemetry::context::FutureExt;
use serde_json::json;
use tokio::time::timeout;

use super::{
    Context, ControllerEnv, Error,
    fights::HOLD,
    handles::merge_patch,
    instance::Instance,
    is_paused,
    settling::Run,
    term::{TermScope, Worker},
};
use crate::{
    client::events,
    core::{Header, Next, panics},
    informer::Entry,
    mailbox::{Outcome, WorkItem},
    telemetry::{Ending, LogContext, Report, RuntimeEvent, spans},
};

pub(super) struct Job {
    pub(super) item: WorkItem,
    pub(super) scope: Rc<TermScope>,
    pub(super) instance: Rc<Instance>,
}

impl Job {
    /// Runs the key. Also returns the worker that the run held at the end, if any.
    pub(super) async fn run(self) -> (Run, Option<Worker>) {
        let (ControllerEnv { spec, inputs, stats, .. }, item) = (&*self.scope.env, &self.item);
        let (controller, id, kind) = (spec.name, &item.id, self.instance.objects.kind());
        let cx = Context::of_key(self.scope.clone(), id.clone(), item.resumed.as_ref());
        let spans = inputs.telemetry.spans();
        let trace = spans
            .map(|spans| spans.reconcile(controller, kind, id, item.waited, &item.origins, stats.last_attempt(id)));
        let work = async {
            let running = stats.begin(item.waited);
            let ending = LogContext::Reconcile { controller, id: id.clone() }.scope(self.contain(&cx)).await?;
            // A run that was fenced is not counted, since the key is not at fault.
            if cx.check_fence().is_ok() || matches!(ending, Ending::Panicked(_)) {
                let took = running.end(&ending);
                inputs.telemetry.record(RuntimeEvent::Reconciled { controller, key: id, ending: &ending, took });
            }
            Some(ending)
        };
        let ending = match &trace {
            Some(trace) => Either::Left(work.with_context(trace.clone())),
            None => Either::Right(work),
        };
        let report = ending.await.map(|ending| Report {
            span: trace.and_then(|trace| spans::end_reconcile(&trace, &ending)),
            fight: self.settle_fight(&cx),
            ending,
            waiting_for: cx.run.waiting_for.take(),
        });
        let outcome = match &report {
            Some(Report { fight: Some(_), .. }) => Outcome::Hold(HOLD),
            Some(report) => outcome_of(&report.ending),
            None => cx.run.wait.take().map_or(Outcome::Retry, Outcome::WaitFor),
        };
        match outcome {
            Outcome::WaitFor(_) => self.scope.mailbox.borrow_mut().keep_origins(item),
            // Keep the watches: the run may have failed before it reopened them.
            Outcome::Retry | Outcome::Hold(_) => {}
            _ => self.scope.watches.release_unused(&cx.run.holder),
        }
        (Run { id: id.clone(), outcome, report, writes: cx.run.writes.take() }, cx.run.worker.take())
    }

    /// Describes the key's write fight, if it is in one. A new fight is logged and gets a Warning Event.
    fn settle_fight(&self, cx: &Context) -> Option<String> {
        let (ControllerEnv { spec, inputs, .. }, key) = (&*self.scope.env, &self.item.id);
        // Do not hold a key whose object was deleted during the run.
        let is_there = || self.instance.objects.store().get(key).as_ref().map(Entry::uid) == cx.run.uid.get();
        let (found, met_conflict) =
            (cx.run.fight.take().filter(|_| is_there()), cx.run.met_conflict.get() && is_there());
        let (fight, is_news) = self.scope.fights.borrow_mut().settle(key, found, met_conflict)?;
        let fight = format!("{fight}, so this key runs only every {HOLD:?}");
        if is_news {
            inputs.telemetry.record(RuntimeEvent::Contested { controller: spec.name, key, fight: &fight });
            let (objects, component) = (&self.instance.objects, format!("{}/{}", inputs.owner.program, spec.name));
            let about = objects.store().get(key).map(|entry| ObjectReference {
                api_version: Some(objects.kind().api_version.clone()),
                kind: Some(objects.kind().name.clone()),
                namespace: entry.meta().namespace.clone(),
                name: entry.meta().name.clone(),
                uid: entry.meta().uid.clone(),
                ..ObjectReference::default()
            });
            if let Some(about) = about {
                cx.connection.events.post(events::new(&component, &about, "Warning", "WriteContested", &fight));
            }
        }
        Some(fight)
    }

    /// Calls the hooks, and catches their errors, panics and timeouts. It cannot stop one that blocks the thread.
    /// `None` if the run must wait for a cluster's worker.
    async fn contain(&self, cx: &Context) -> Option<Ending> {
        let limit = self.instance.declared.time_limit;
        let hooks = async {
            let mut hooks = pin!(timeout(limit, self.call_hooks(cx)));
            let ended = poll_fn(|task| match hooks.as_mut().poll(task) {
                Poll::Pending if cx.run.wait.borrow().is_some() => Poll::Ready(None),
                polled => polled.map(Some),
            });
            Some(ended.await?.map_or(Ending::TimedOut(limit), |result| result.unwrap_or_else(Error::into_ending)))
        };
        panics::catch_async(hooks).await.unwrap_or_else(|panic| Some(Ending::Panicked(panic)))
    }

    pub(super) async fn call_hooks(&self, cx: &Context) -> Result<Ending, Error> {
        let (Instance { logic, objects, declared, .. }, id) = (&*self.instance, &self.item.id);
        let current = objects.store().get(id);
        cx.run.uid.set(current.as_ref().map(Entry::uid));
        if current.as_ref().is_none_or(|entry| self.scope.mailbox.borrow().knew_namesake(id, entry)) {
            logic.gone(id.clone(), cx).await?;
            self.scope.mailbox.borrow_mut().forget(id);
        }
        let Some(entry) = current else {
            return Ok(Ending::Succeeded(Next::Done));
        };
        self.scope.mailbox.borrow_mut().remember(id, &entry);

        match &declared.finalizer {
            _ if is_paused(entry.meta()) => logic.paused(entry, cx).await.map(|()| Ending::Paused),
            // Boxed, or this future would make every key's task six times as large.
            Some(finalizer) => Box::pin(self.under_finalizer(finalizer, entry, cx)).await.map(Ending::Succeeded),
            None => logic.reconcile(entry, cx).await.map(Ending::Succeeded),
        }
    }

    async fn under_finalizer(&self, ours: &str, entry: Entry, cx: &Context) -> Result<Next, Error> {
        let (Instance { logic, objects, .. }, meta) = (&*self.instance, entry.meta());
        let mut finalizers: Vec<&str> = meta.finalizers.iter().flatten().map(String::as_str).collect();
        match (finalizers.contains(&ours), meta.deletion_timestamp.is_some()) {
            (true, false) => return logic.reconcile(entry.clone(), cx).await,
            (false, true) => return Ok(Next::Done),
            // The watch event for this write triggers the first reconcile.
            (false, false) => finalizers.push(ours),
            (true, true) => match logic.cleanup(entry.clone(), cx).await? {
                Next::Done => finalizers.retain(|&finalizer| finalizer != ours),
                later => return Ok(later),
            },
        }
        let patch = json!({ "metadata": { "finalizers": finalizers } });
        let patched = merge_patch::<Header>(cx, objects.kind(), meta, None, patch, |header| &header.metadata);
        match patched.await {
            Err(error) if !error.is_object_missing() => Err(error.into()),
            _ => Ok(Next::Done),
        }
    }
}

fn outcome_of(ending: &Ending) -> Outcome {
    match ending {
        Ending::Succeeded(Next::Done) | Ending::Paused => Outcome::Done,
        Ending::Succeeded(Next::After(delay)) => Outcome::After(*delay),
        Ending::Failed { terminal: true, .. } => Outcome::Terminal,
        Ending::Failed { retry_in: Some(delay), .. } => Outcome::After(*delay),
        Ending::Failed { .. } | Ending::TimedOut(_) | Ending::Panicked(_) => Outcome::Retry,
    }
}
