//! Delays between attempts. The only module that knows the unmaintained `backoff` crate.

use std::time::Duration;

use backoff::{ExponentialBackoff, ExponentialBackoffBuilder, backoff::Backoff as _};

/// A delay that doubles, with jitter, and never gives up.
pub(crate) struct Backoff {
    delays: ExponentialBackoff,
    first: Duration,
    longest: Duration,
}

impl Backoff {
    pub(crate) fn new(first: Duration, longest: Duration) -> Self {
        let delays = ExponentialBackoffBuilder::new()
            .with_initial_interval(first)
            .with_multiplier(2.0)
            .with_randomization_factor(0.2)
            .with_max_interval(longest)
            .with_max_elapsed_time(None)
            .build();
        Self { delays, first, longest }
    }

    pub(crate) fn next(&mut self) -> Duration {
        // The crate adds its jitter after its cap.
        self.delays.next_backoff().unwrap_or(self.longest).clamp(self.first, self.longest)
    }

    pub(crate) fn reset(&mut self) {
        self.delays.reset();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: Duration = Duration::from_millis(5);
    const LONGEST: Duration = Duration::from_secs(300);

    #[test]
    fn delays_double_up_to_the_limit_and_never_give_up() {
        let mut backoff = Backoff::new(FIRST, LONGEST);
        for attempt in 0..1000 {
            let ideal = (FIRST * 2u32.pow(attempt.min(20))).min(LONGEST);
            let delay = backoff.next();
            let allowed = ideal.mul_f64(0.79).max(FIRST)..=ideal.mul_f64(1.21).min(LONGEST);
            assert!(allowed.contains(&delay), "attempt {attempt} waits {delay:?}");
        }
    }

    #[test]
    fn a_reset_starts_from_the_first_delay() {
        let mut backoff = Backoff::new(FIRST, LONGEST);
        (0..10).for_each(|_| _ = backoff.next());
        backoff.reset();
        assert!(backoff.next() < FIRST * 2);
    }
}
