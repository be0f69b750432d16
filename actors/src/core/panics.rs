//! Turning a panic into its message.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
};

use futures::{FutureExt, TryFutureExt};

// Unwind safety is asserted because every caller discards the state that the panicking code could have changed.

pub(crate) fn catch<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| message(&*payload))
}

/// Not an `async fn`, which would have room for `work` twice.
pub(crate) fn catch_async<T>(work: impl Future<Output = T>) -> impl Future<Output = Result<T, String>> {
    AssertUnwindSafe(work).catch_unwind().map_err(|payload| message(&*payload))
}

fn message(payload: &dyn Any) -> String {
    let literal = payload.downcast_ref::<&str>().copied();
    let formatted = || payload.downcast_ref::<String>().map(String::as_str);
    literal.or_else(formatted).unwrap_or("a panic without a message").to_owned()
}
