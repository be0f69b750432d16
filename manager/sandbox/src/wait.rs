//! Waiting for a condition in a test.

use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};

/// The default timeout for waits. It is generous, because only a failing test waits that long.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Repeats `check` until it succeeds. After [`PATIENCE`] it panics with the last error, so let that
/// say what was seen: `ensure!(count == 3, "{count} so far")`.
pub async fn eventually<T>(what: &str, check: impl AsyncFnMut() -> anyhow::Result<T>) -> T {
    eventually_within(PATIENCE, what, check).await
}

/// [`eventually`], with another limit.
pub async fn eventually_within<T>(limit: Duration, what: &str, mut check: impl AsyncFnMut() -> anyhow::Result<T>) -> T {
    let started = Instant::now();
    loop {
        let seen = match timeout(limit, check()).await {
            Ok(Ok(value)) => return value,
            Ok(Err(error)) => error,
            Err(_) => panic!("a check for {what} hung for {limit:?}"),
        };
        assert!(started.elapsed() < limit, "waited {limit:?} for {what}; last seen: {seen:#}");
        sleep((started.elapsed() / 8).clamp(Duration::from_millis(10), Duration::from_millis(200))).await;
    }
}
