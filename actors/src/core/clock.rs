//! The time of day, which a test can set for its own thread.

use std::cell::Cell;

use k8s_openapi::jiff::Timestamp;

thread_local! {
    static STOPPED_AT: Cell<Option<Timestamp>> = const { Cell::new(None) };
}

pub(crate) fn now() -> Timestamp {
    STOPPED_AT.get().unwrap_or_else(Timestamp::now)
}

/// Runs `work` while this thread's clock stands at `time`.
pub(crate) fn stopped_at<T>(time: Timestamp, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Timestamp>);

    impl Drop for Restore {
        fn drop(&mut self) {
            STOPPED_AT.set(self.0);
        }
    }

    let _restore = Restore(STOPPED_AT.replace(Some(time)));
    work()
}
