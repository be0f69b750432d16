//! Turning a panic into its message.

use std::{
    any::Any,
    cell::Cell,
    panic::{AssertUnwindSafe, PanicHookInfo, catch_unwind, set_hook, take_hook},
    sync::Once,
};

use futures::FutureExt;

thread_local! {
    static UNREPORTED: Cell<bool> = const { Cell::new(false) };
}

// Unwind safety is asserted because every caller throws away what the panicking code had its hands on.

pub(crate) fn catch<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| message(&*payload))
}

/// For another crate's panic on bad input, which the caller reports in better words.
pub(crate) fn catch_unreported<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    static HOOKED: Once = Once::new();
    HOOKED.call_once(|| report_with(take_hook()));
    UNREPORTED.set(true);
    let result = catch(work);
    UNREPORTED.set(false);
    result
}

/// Sets the process's panic hook.
pub(crate) fn report_with(report: impl Fn(&PanicHookInfo<'_>) + Send + Sync + 'static) {
    set_hook(Box::new(move |panic| {
        if !UNREPORTED.get() {
            report(panic);
        }
    }));
}

pub(crate) async fn catch_async<T>(work: impl Future<Output = T>) -> Result<T, String> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(|payload| message(&*payload))
}

fn message(payload: &dyn Any) -> String {
    let literal = payload.downcast_ref::<&str>().copied();
    let formatted = || payload.downcast_ref::<String>().map(String::as_str);
    literal.or_else(formatted).unwrap_or("a panic without a message").to_owned()
}
