//! One child's recent crashes, and what follows from them.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

use crate::core::Backoff;

pub(crate) const FIRST_DELAY: Duration = Duration::from_millis(100);
pub(crate) const LONGEST_DELAY: Duration = Duration::from_secs(30);
/// A child's crashes are forgotten once it has run this long without one.
pub(crate) const WINDOW: Duration = Duration::from_secs(60);
const TOLERATED: usize = 5;

pub(super) struct Crashes {
    recent: VecDeque<Instant>,
    backoff: Backoff,
    degraded: bool,
}

impl Default for Crashes {
    fn default() -> Self {
        Self { recent: VecDeque::new(), backoff: Backoff::new(FIRST_DELAY, LONGEST_DELAY), degraded: false }
    }
}

impl Crashes {
    /// Records a crash, and says how long to wait before the restart.
    pub(super) fn record(&mut self, now: Instant) -> Duration {
        self.recent.retain(|&crash| now - crash < WINDOW);
        self.recent.push_back(now);
        // Once degraded, stay degraded: the growing backoff alone would bring the crash rate under the limit.
        self.degraded |= self.recent.len() > TOLERATED;
        self.backoff.next()
    }

    pub(super) fn is_degraded(&self) -> bool {
        self.degraded
    }
}
