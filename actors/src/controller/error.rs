//! Why a reconcile fails.

use std::{fmt, time::Duration};

use tower::BoxError;

use crate::{client::RequestError, core::explain, telemetry::Ending};

/// Why a reconcile failed. `?` turns any error into one that is retried with backoff.
pub struct Error {
    cause: BoxError,
    terminal: bool,
    retry_in: Option<Duration>,
}

impl Error {
    /// A failure that may pass, from an error or a message. The key is retried with backoff.
    pub fn retry(cause: impl Into<BoxError>) -> Self {
        Self { cause: cause.into(), terminal: false, retry_in: None }
    }

    /// Like [`retry`](Self::retry), for a reconcile that keeps a backoff of its own. The key runs again after `delay`, or
    /// sooner if something changes.
    pub fn retry_after(cause: impl Into<BoxError>, delay: Duration) -> Self {
        Self { retry_in: Some(delay), ..Self::retry(cause) }
    }

    /// A failure that only a change can cure, from an error or a message. The key waits for one.
    pub fn terminal(cause: impl Into<BoxError>) -> Self {
        Self { terminal: true, ..Self::retry(cause) }
    }

    /// Whether the key waits for a change instead of being retried.
    pub fn is_terminal(&self) -> bool {
        self.terminal
    }

    /// The request whose failure this is, if it is one's.
    pub fn request(&self) -> Option<&RequestError> {
        self.cause.downcast_ref()
    }

    /// This runs the author's `Display` and `Drop`, so call it where a panic is caught.
    pub(super) fn into_ending(self) -> Ending {
        let conflict = !self.terminal && self.request().is_some_and(RequestError::is_conflict);
        Ending::Failed { error: self.to_string(), terminal: self.terminal, conflict, retry_in: self.retry_in }
    }
}

impl<E: Into<BoxError>> From<E> for Error {
    fn from(cause: E) -> Self {
        Self::retry(cause)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&explain(&*self.cause))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error").field("cause", &self.cause).field("terminal", &self.terminal).finish()
    }
}
