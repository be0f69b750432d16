//! What the running code works on, for its log lines.
//!
//! A `tracing` span would do, at 6% of a simple reconcile's CPU. So our own log turns that span off and reads a
//! task-local value when it has a line to write. Another subscriber, or a filter that names the span, still gets it.

use std::sync::Arc;

use tracing::{Instrument, info_span};

use crate::core::Id;

/// The target of those spans, which have no place in a trace.
pub(crate) const LOG_ONLY: &str = "troupe_actors::log_only";

tokio::task_local! {
    static CURRENT: LogContext;
}

#[derive(Clone)]
pub(crate) enum LogContext {
    Reconcile { controller: &'static str, id: Id },
    Task { controller: &'static str, task: &'static str },
    Webhook { controller: &'static str, webhook: Arc<str> },
}

impl LogContext {
    pub(crate) fn current() -> Option<Self> {
        CURRENT.try_get().ok()
    }

    pub(crate) fn scope<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        let span = match &self {
            Self::Reconcile { controller, id } => {
                info_span!(target: LOG_ONLY, "reconcile", controller, namespace = id.namespace(), object = id.name())
            }
            Self::Task { controller, task } => info_span!(target: LOG_ONLY, "task", controller, task),
            Self::Webhook { controller, webhook } => {
                info_span!(target: LOG_ONLY, "webhook", controller, webhook = &**webhook)
            }
        };
        CURRENT.scope(self, work.instrument(span))
    }

    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Reconcile { .. } => "reconcile",
            Self::Task { .. } => "task",
            Self::Webhook { .. } => "webhook",
        }
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let (controller, namespace, what) = match self {
            Self::Reconcile { controller, id } => (controller, id.namespace(), ("object", id.name())),
            Self::Task { controller, task } => (controller, None, ("task", *task)),
            Self::Webhook { controller, webhook } => (controller, None, ("webhook", &**webhook)),
        };
        [("controller", *controller)].into_iter().chain(namespace.map(|name| ("namespace", name))).chain([what])
    }
}
