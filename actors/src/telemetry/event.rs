//! The things that the runtime reports.

use std::time::Duration;

use opentelemetry::trace::SpanContext;

use crate::core::{Id, Next};

/// How a reconcile ended.
pub(crate) enum Ending {
    Succeeded(Next),
    Paused,
    Failed { error: String, terminal: bool, conflict: bool, retry_in: Option<Duration> },
    TimedOut(Duration),
    Panicked(String),
}

impl Ending {
    pub(crate) fn error(&self) -> Option<String> {
        match self {
            Self::Succeeded(_) | Self::Paused => None,
            Self::Failed { error, .. } => Some(error.clone()),
            Self::TimedOut(limit) => Some(format!("timed out after {limit:?}")),
            Self::Panicked(panic) => Some(format!("panicked: {panic}")),
        }
    }

    pub(crate) fn is_terminal(&self) -> bool {
        matches!(self, Self::Failed { terminal: true, .. })
    }
}

/// What there is to say of a key after its run.
pub(crate) struct Report {
    pub(crate) ending: Ending,
    pub(crate) waiting_for: Option<String>,
    /// What keeps being undone, if the key is slowed down for that.
    pub(crate) fight: Option<String>,
    pub(crate) span: Option<SpanContext>,
}

#[derive(Clone, Copy)]
pub(crate) enum RuntimeEvent<'a> {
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
        namespace: Option<&'a str>,
        cluster: Option<&'a str>,
        reason: &'a str,
    },
    KindAbsent {
        resource: &'a str,
    },
    ReadFailed {
        verb: &'a str,
        resource: &'a str,
        namespace: Option<&'a str>,
        cluster: Option<&'a str>,
        error: &'a str,
    },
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
    Contested {
        controller: &'a str,
        key: &'a Id,
        fight: &'a str,
    },
    /// The server sent a `Warning` header.
    Warned {
        text: &'a str,
    },
    EventLost {
        code: Option<u16>,
        error: &'a str,
    },

    WebhookFailed {
        webhook: &'a str,
        error: &'a str,
    },
    CertificateLoaded {
        /// In seconds since 1970.
        expires: i64,
    },
    CertificateFailed {
        error: &'a str,
    },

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
    LeaseFailed {
        cause: &'a str,
        error: &'a str,
    },
    /// The last look at the Lease, and any bid that was due, succeeded.
    LeaseReached,
    LeaseReleased,
}

#[derive(Clone, Copy)]
pub(crate) enum Listener {
    Probes,
    Metrics,
    Status,
    Webhooks,
}
