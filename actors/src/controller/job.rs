//! One run of one key: which hooks it calls, and what can go wrong with them.

use std::{cell::RefCell, rc::Rc, sync::Arc, time::Duration};

use serde_json::json;
use tokio::time::{Instant, timeout};
use tracing::{Instrument, info_span};

use super::{Context, Error, Next, handles::merge_patch, instance::Logic, is_paused};
use crate::{
    informer::{Cache, Entry},
    key::Id,
    mailbox::{Mailbox, Outcome},
    monitor::{Ending, Happening, Monitor},
    panics,
    view::Header,
};

pub(super) struct Job {
    pub(super) controller: &'static str,
    pub(super) id: Id,
    pub(super) logic: Rc<dyn Logic>,
    pub(super) objects: Arc<Cache>,
    pub(super) finalizer: Option<Rc<str>>,
    pub(super) time_limit: Duration,
    pub(super) mailbox: Rc<RefCell<Mailbox>>,
    pub(super) monitor: Monitor,
}

impl Job {
    pub(super) async fn run(&self, cx: &Context) -> Ending {
        let Self { controller, id, .. } = self;
        let span = info_span!(
            "reconcile",
            controller,
            namespace = id.namespace(),
            object = id.name()
        );
        let began = Instant::now();
        let work = timeout(self.time_limit, self.call_hooks(cx)).instrument(span);
        let ending = match panics::catch_async(work).await {
            Ok(Ok(Ok(next))) => Ending::Succeeded(next),
            Ok(Ok(Err(error))) => Ending::Failed(error),
            Ok(Err(_)) => Ending::TimedOut(self.time_limit),
            Err(panic) => Ending::Panicked(panic),
        };
        // Running into the fence is no fault of the key's.
        if cx.check_fence().is_ok() || matches!(ending, Ending::Panicked(_)) {
            self.monitor.record(Happening::Reconciled {
                controller,
                key: id,
                ending: &ending,
                took: began.elapsed(),
            });
        }
        ending
    }

    async fn call_hooks(&self, cx: &Context) -> Result<Next, Error> {
        let id = &self.id;
        let current = self.objects.store().get(id);
        if current
            .as_ref()
            .is_none_or(|entry| self.mailbox.borrow().knew_namesake(id, entry))
        {
            self.logic.gone(id.clone(), cx).await?;
            self.mailbox.borrow_mut().forget(id);
        }
        let Some(entry) = current else {
            return Ok(Next::Done);
        };
        self.mailbox.borrow_mut().remember(id, &entry);

        if is_paused(entry.meta()) {
            self.monitor.record(Happening::Paused {
                controller: self.controller,
                key: id,
            });
            return Ok(Next::Done);
        }
        match &self.finalizer {
            Some(finalizer) => self.under_finalizer(finalizer, entry, cx).await,
            None => self.logic.reconcile(entry, cx).await,
        }
    }

    async fn under_finalizer(&self, ours: &str, entry: Entry, cx: &Context) -> Result<Next, Error> {
        let meta = entry.meta();
        let mut finalizers: Vec<&str> = meta
            .finalizers
            .iter()
            .flatten()
            .map(String::as_str)
            .collect();
        match (
            finalizers.contains(&ours),
            meta.deletion_timestamp.is_some(),
        ) {
            (true, false) => return self.logic.reconcile(entry.clone(), cx).await,
            (false, true) => return Ok(Next::Done),
            // The echo of this write brings the first reconcile.
            (false, false) => finalizers.push(ours),
            (true, true) => match self.logic.cleanup(entry.clone(), cx).await? {
                Next::Done => finalizers.retain(|&finalizer| finalizer != ours),
                later => return Ok(later),
            },
        }
        let patch = json!({ "metadata": { "finalizers": finalizers } });
        match merge_patch::<Header>(cx, &self.objects.kind, meta, None, patch, |header| {
            &header.metadata
        })
        .await
        {
            Err(error) if !error.is_object_missing() => Err(error.into()),
            _ => Ok(Next::Done),
        }
    }
}

impl From<&Ending> for Outcome {
    fn from(ending: &Ending) -> Self {
        match ending {
            Ending::Succeeded(Next::Done) => Self::Done,
            Ending::Succeeded(Next::After(delay)) => Self::After(*delay),
            Ending::Failed(error) if error.is_terminal() => Self::Terminal,
            Ending::Failed(_) | Ending::TimedOut(_) | Ending::Panicked(_) => Self::Retry,
        }
    }
}
