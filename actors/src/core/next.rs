//! What a reconcile asks for when it succeeds.

use std::time::Duration;

/// What should happen after a reconcile that succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Next {
    /// Nothing, until something changes.
    Done,
    /// Another reconcile after this delay, or sooner if something changes.
    After(Duration),
}
