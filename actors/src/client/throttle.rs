//! Limits on one client's requests: how many a second, and how many at once.

use std::time::Duration;

use tokio::{
    sync::{Mutex, Semaphore, SemaphorePermit},
    time::{Instant, sleep_until},
};

/// HTTP/1.1 needs a socket for each, so this also bounds a client's sockets and buffers.
const MOST_IN_FLIGHT: usize = 32;

#[derive(Clone, Copy)]
pub(crate) struct Rate {
    interval: Duration,
    burst: u32,
}

impl Rate {
    /// `None` for a `qps` of zero, which means no limit.
    pub(crate) fn new(qps: f64, burst: u32) -> Option<Self> {
        let interval = Duration::try_from_secs_f64(qps.recip()).ok()?;
        Some(Self { interval: interval.min(Duration::from_secs(3600)), burst: burst.max(1) })
    }
}

pub(super) struct Throttle {
    pub(super) rate: Option<Rate>,
    /// When the bucket will be full again. Waiters queue on this lock, and one that gives up has
    /// spent nothing.
    full_at: Mutex<Instant>,
    in_flight: Semaphore,
}

impl Throttle {
    pub(super) fn new(rate: Option<Rate>) -> Self {
        Self { rate, full_at: Mutex::new(Instant::now()), in_flight: Semaphore::new(MOST_IN_FLIGHT) }
    }

    pub(super) async fn admit(&self) -> Option<SemaphorePermit<'_>> {
        if let Some(Rate { interval, burst }) = self.rate {
            let mut full_at = self.full_at.lock().await;
            let now = Instant::now();
            let wait = (*full_at - now).saturating_sub(interval.saturating_mul(burst - 1));
            if !wait.is_zero() {
                sleep_until(now + wait).await;
            }
            *full_at = now.max(*full_at) + interval;
        }
        self.in_flight.acquire().await.ok()
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_passes_at_once_and_the_rest_at_the_rate() {
        let (throttle, start) = (Throttle::new(Rate::new(10.0, 3)), Instant::now());
        let mut admitted = Vec::new();
        for _ in 0..5 {
            throttle.admit().await;
            admitted.push(start.elapsed().as_millis());
        }
        assert_eq!(admitted, [0, 0, 0, 100, 200]);
    }

    #[tokio::test(start_paused = true)]
    async fn requests_in_flight_are_bounded_without_a_rate() {
        let throttle = Throttle::new(Rate::new(0.0, 30));
        let mut slots = Vec::new();
        for _ in 0..MOST_IN_FLIGHT {
            slots.push(throttle.admit().await);
        }
        assert!(throttle.admit().now_or_never().is_none());
        slots.pop();
        assert!(throttle.admit().now_or_never().is_some());
    }
}
