//! The things that the runtime reports.

use std::time::Duration;

use opentelemetry::trace::SpanContext;

use crate::{
    client::RequestError,
    controller::{Error, Next},
    key::Id,
};

/// How a reconcile ended.
pub(crate) enum Ending {
    Succeeded(Next),
    Paused,
    Failed(Error),
    TimedOut(Duration),
    Panicked(String),
}

impl Ending {
    pub(crate) fn error(&self) -> Option<String> {
        match self {
            Self::Succeeded(_) | Self::Paused => None,
            Self::Failed(error) => Some(error.to_string()),
            Self::TimedOut(limit) => Some(format!("timed out after {limit:?}")),
            Self::Panicked(panic) => Some(format!("panicked: {panic}")),
        }
    }

    pub(super) fn is_terminal(&self) -> bool {
        matches!(self, Self::Failed(error) if error.is_terminal())
    }
}

/// What there is to say of a key after its run.
pub(crate) struct Report {
    pub(crate) ending: Ending,
    pub(crate) waiting_for: Option<String>,
    pub(crate) span: Option<SpanContext>,
}

#[derive(Clone, Copy)]
pub(crate) enum Happening<'a> {
    Connecting {
        context: &'a str,
        server: &'a str,
    },
    Serving {
        what: Listener,
        address: &'a str,
    },
    ShuttingDown {
        signal: &'a str,
    },
    ExportFailed {
        error: &'a str,
    },
    ExportResumed,

    Started {
        actor: &'a str,
    },
    Crashed {
        actor: &'a str,
        cause: &'a str,
        restart_in: Duration,
    },
    Restarted {
        actor: &'a str,
    },
    Degraded {
        actor: &'a str,
    },
    Recovered {
        actor: &'a str,
    },
    Abandoned {
        actor: &'a str,
    },

    Listed {
        resource: &'a str,
        objects: usize,
    },
    Relisting {
        resource: &'a str,
        reason: &'a str,
    },
    KindAbsent {
        resource: &'a str,
    },
    ReadFailed(&'a RequestError),
    Unreadable {
        resource: &'a str,
        key: &'a Id,
        reason: &'a str,
    },

    Synced {
        controller: &'a str,
    },
    Stalled {
        controller: &'a str,
        resource: &'a str,
    },
    Recovering {
        controller: &'a str,
        keys: usize,
    },
    Reconciled {
        controller: &'a str,
        key: &'a Id,
        ending: &'a Ending,
        took: Duration,
    },
    IndexPanicked {
        resource: &'a str,
        key: &'a Id,
        panic: &'a str,
    },
    CrdFailed {
        crd: &'a str,
        error: &'a str,
    },
    EventLost(&'a RequestError),

    StandingBy {
        identity: &'a str,
        lease: &'a Id,
    },
    NewHolder {
        holder: Option<&'a str>,
    },
    Leading {
        identity: &'a str,
    },
    StoppedLeading {
        reason: &'a str,
    },
    /// A leader could not renew from the record that it wrote last, and has to read the Lease.
    RenewalInDoubt,
    LeaseFailed(&'a RequestError),
    LeaseReleased,
}

#[derive(Clone, Copy)]
pub(crate) enum Listener {
    Probes,
    Metrics,
    Status,
}
