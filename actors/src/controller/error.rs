//! Why a reconcile fails.

use std::{error::Error as StdError, fmt, iter, time::Duration};

use tower::BoxError;

use crate::{client::RequestError, core::explain, telemetry::Ending};

/// Why a reconcile failed. `?` turns any error into one that is retried with backoff.
///
/// It converts from and into `anyhow::Error`. A terminal error, or one with a retry delay, keeps that property through
/// both conversions.
pub struct Error {
    cause: BoxError,
    terminal: bool,
    retry_in: Option<Duration>,
}

impl Error {
    /// A transient failure, from an error or a message. The key is retried with backoff.
    pub fn retry(cause: impl Into<BoxError>) -> Self {
        Self { cause: cause.into(), terminal: false, retry_in: None }
    }

    /// Like [`retry`](Self::retry), for a reconcile that keeps a backoff of its own. The key runs again after `delay`, or
    /// sooner if something changes.
    pub fn retry_after(cause: impl Into<BoxError>, delay: Duration) -> Self {
        Self { retry_in: Some(delay), ..Self::retry(cause) }
    }

    /// A failure that retrying cannot fix, from an error or a message. The key is not reconciled again until something
    /// changes.
    pub fn terminal(cause: impl Into<BoxError>) -> Self {
        Self { terminal: true, ..Self::retry(cause) }
    }

    /// Whether the key waits for a change instead of being retried.
    pub fn is_terminal(&self) -> bool {
        self.terminal
    }

    /// The delay that [`retry_after`](Self::retry_after) was given.
    pub fn delay(&self) -> Option<Duration> {
        self.retry_in
    }

    /// The failed API request that caused this error, if any. Added context does not hide it.
    pub fn request(&self) -> Option<&RequestError> {
        find(&self.cause)
    }

    fn context(self, context: impl fmt::Display) -> Self {
        Self { cause: Box::new(InContext { context: context.to_string(), source: self.cause }), ..self }
    }

    /// This runs the author's `Display` and `Drop`, so call it where a panic is caught.
    pub(super) fn into_ending(self) -> Ending {
        let conflict = !self.terminal && self.request().is_some_and(RequestError::is_conflict);
        Ending::Failed { error: self.to_string(), terminal: self.terminal, conflict, retry_in: self.retry_in }
    }
}

impl<E: Into<BoxError>> From<E> for Error {
    fn from(cause: E) -> Self {
        let cause = cause.into();
        let (terminal, retry_in) =
            find(&cause).map_or((false, None), |Carried(error)| (error.terminal, error.retry_in));
        Self { cause, terminal, retry_in }
    }
}

impl From<Error> for anyhow::Error {
    fn from(error: Error) -> Self {
        // anyhow hides the type of its outermost error when it is boxed, so ours goes one level down.
        let text = error.to_string();
        Self::new(Carried(error)).context(text)
    }
}

/// Adds `context` and `with_context` to a `Result` whose error is an [`Error`]. They work like anyhow's methods, which
/// do not accept that type. Both traits can be in scope at once, but the compiler must then know each result's error
/// type: write `text.parse::<u32>()` instead of `text.parse()`.
pub trait ErrorContext<T>: sealed::Sealed {
    /// Puts `context` in front of the error's message. Retry behaviour is unchanged.
    fn context(self, context: impl fmt::Display) -> Result<T, Error>;

    /// Like [`context`](Self::context), for a text that is made only if there is an error.
    fn with_context<C: fmt::Display>(self, context: impl FnOnce() -> C) -> Result<T, Error>;
}

impl<T> ErrorContext<T> for Result<T, Error> {
    fn context(self, context: impl fmt::Display) -> Self {
        self.map_err(|error| error.context(context))
    }

    fn with_context<C: fmt::Display>(self, context: impl FnOnce() -> C) -> Self {
        self.map_err(|error| error.context(context()))
    }
}

mod sealed {
    pub trait Sealed {}

    impl<T> Sealed for Result<T, super::Error> {}
}

#[derive(Debug, thiserror::Error)]
#[error("{context}")]
struct InContext {
    context: String,
    source: BoxError,
}

/// Wraps an [`Error`] as a standard error. If `Error` implemented that trait itself, its blanket `From` for `?` would
/// not compile.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Carried(Error);

/// The outermost error of type `T` among `cause` and its sources.
fn find<T: StdError + 'static>(cause: &BoxError) -> Option<&T> {
    let outermost: &(dyn StdError + 'static) = &**cause;
    let mut chain = iter::successors(Some(outermost), |&error| match error.downcast_ref() {
        Some(Carried(carried)) => Some(&*carried.cause),
        None => error.source(),
    });
    chain.find_map(|error| error.downcast_ref())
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

#[cfg(test)]
mod tests {
    use anyhow::Context;

    use super::*;

    fn refused() -> Result<(), RequestError> {
        Err(RequestError::closed("pods"))
    }

    #[test]
    fn a_request_is_found_beneath_either_context() {
        let inner = || -> Result<(), Error> { Ok(refused().context("inner")?) };
        let error = inner().with_context(|| "outer").unwrap_err();
        assert_eq!(error.to_string(), "outer: inner: cannot watch pods: the watch was closed");
        assert!(error.request().is_some());
        assert!(Error::from(anyhow::Error::from(error)).request().is_some());
    }

    #[test]
    fn an_error_is_retried_the_same_after_a_trip_through_anyhow() {
        let delay = Duration::from_secs(7);
        let terminal = Error::from(anyhow::Error::from(Error::terminal("bad spec")));
        assert_eq!((terminal.is_terminal(), terminal.to_string()), (true, "bad spec".into()));
        let later = Error::from(anyhow::Error::from(Error::retry_after("busy", delay)).context("cannot scale"));
        assert_eq!((later.is_terminal(), later.delay()), (false, Some(delay)));
        assert_eq!(later.to_string(), "cannot scale: busy");
        assert!(Err::<(), _>(terminal).context("outer").unwrap_err().is_terminal());
    }
}
