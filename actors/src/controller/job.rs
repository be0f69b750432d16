//! One run of one key: which hooks it calls, and what can go wrong with them.

use std::{cell::RefCell, rc::Rc};

use futures::future::Either;
use opentelemetry::context::FutureExt;
use serde_json::json;
use tokio::time::timeout;

use super::{Context, Error, Next, Post, handles::merge_patch, instance::Instance, is_paused};
use crate::{
    informer::Entry,
    mailbox::{Mailbox, Outcome, Turn},
    monitor::{Ending, Happening, Report, Subject, spans},
    panics,
    view::Header,
};

pub(super) struct Job {
    pub(super) turn: Turn,
    pub(super) post: Rc<Post>,
    pub(super) instance: Rc<Instance>,
    pub(super) mailbox: Rc<RefCell<Mailbox>>,
}

impl Job {
    pub(super) async fn run(&self, cx: &Context) -> Report {
        let Post { role, inputs, ledger, .. } = &*self.post;
        let (controller, id) = (role.name, &self.turn.id);
        let trace = inputs
            .monitor
            .spans()
            .map(|spans| spans.reconcile(controller, &self.instance.objects.kind, &self.turn, ledger.last_attempt(id)));
        let work = async {
            let running = ledger.begin(self.turn.waited);
            let ending = Subject::Reconcile { controller, id: id.clone() }.scope(self.contain(cx)).await;
            // Running into the fence is no fault of the key's.
            if cx.check_fence().is_ok() || matches!(ending, Ending::Panicked(_)) {
                let took = running.end(&ending);
                inputs.monitor.record(Happening::Reconciled { controller, key: id, ending: &ending, took });
            }
            ending
        };
        let ending = match &trace {
            Some(trace) => Either::Left(work.with_context(trace.clone())),
            None => Either::Right(work),
        };
        let ending = ending.await;
        Report {
            span: trace.and_then(|trace| spans::end_reconcile(&trace, &ending)),
            ending,
            waiting_for: cx.waiting_for.take(),
        }
    }

    /// Nothing that the hooks do gets past this, short of blocking the thread.
    async fn contain(&self, cx: &Context) -> Ending {
        let limit = self.instance.declared.time_limit;
        match panics::catch_async(async { timeout(limit, self.call_hooks(cx)).await }).await {
            Ok(Ok(Ok(ending))) => ending,
            Ok(Ok(Err(error))) => Ending::Failed(error),
            Ok(Err(_)) => Ending::TimedOut(limit),
            Err(panic) => Ending::Panicked(panic),
        }
    }

    async fn call_hooks(&self, cx: &Context) -> Result<Ending, Error> {
        let (Instance { logic, objects, declared, .. }, id) = (&*self.instance, &self.turn.id);
        let current = objects.store().get(id);
        if current.as_ref().is_none_or(|entry| self.mailbox.borrow().knew_namesake(id, entry)) {
            logic.gone(id.clone(), cx).await?;
            self.mailbox.borrow_mut().forget(id);
        }
        let Some(entry) = current else {
            return Ok(Ending::Succeeded(Next::Done));
        };
        self.mailbox.borrow_mut().remember(id, &entry);

        match &declared.finalizer {
            _ if is_paused(entry.meta()) => Ok(Ending::Paused),
            // Unboxed, its requests would make every key's task six times as large to move about.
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
            // The echo of this write brings the first reconcile.
            (false, false) => finalizers.push(ours),
            (true, true) => match logic.cleanup(entry.clone(), cx).await? {
                Next::Done => finalizers.retain(|&finalizer| finalizer != ours),
                later => return Ok(later),
            },
        }
        let patch = json!({ "metadata": { "finalizers": finalizers } });
        let patched = merge_patch::<Header>(cx, &objects.kind, meta, None, patch, |header| &header.metadata);
        match patched.await {
            Err(error) if !error.is_object_missing() => Err(error.into()),
            _ => Ok(Next::Done),
        }
    }
}

impl From<&Ending> for Outcome {
    fn from(ending: &Ending) -> Self {
        match ending {
            Ending::Succeeded(Next::Done) | Ending::Paused => Self::Done,
            Ending::Succeeded(Next::After(delay)) => Self::After(*delay),
            Ending::Failed(error) if error.is_terminal() => Self::Terminal,
            Ending::Failed(_) | Ending::TimedOut(_) | Ending::Panicked(_) => Self::Retry,
        }
    }
}
