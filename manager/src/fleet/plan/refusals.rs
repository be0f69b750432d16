//! Backoff for pools whose writes the API server rejected.
//!
//! Pools rejected with the same message probably share a cause, such as a bad template or a full quota. They share one
//! backoff and retry one at a time, and each success doubles the number that may retry. Each pool also has its own slow
//! backoff, in case the cause was specific to it.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::fleet::digest::Digest;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verb {
    Create,
    Update,
    Delete,
}

/// A delay that doubles with each failure.
#[derive(Clone, Copy)]
pub struct Retry {
    pub at: Instant,
    delay: Duration,
}

impl Retry {
    const QUICK: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(60));
    const SLOW: (Duration, Duration) = (Duration::from_mins(2), Duration::from_mins(30));

    pub fn quick(earlier: Option<Self>, now: Instant) -> Self {
        Self::within(Self::QUICK, earlier, now)
    }

    fn within((first, longest): (Duration, Duration), earlier: Option<Self>, now: Instant) -> Self {
        let delay = earlier.map_or(first, |earlier| (earlier.delay * 2).clamp(first, longest));
        Self { at: now + delay, delay }
    }
}

pub struct Refusal {
    attempt: Digest,
    pub verb: Verb,
    pub message: Rc<str>,
    cause: (Verb, Digest),
    retry: Retry,
    /// Later refusals have higher numbers.
    number: u64,
}

/// What the pools with one cause share.
struct Cause {
    retry: Retry,
    /// How many of these pools may retry at once.
    width: usize,
    /// The pools, by the number of their refusal.
    pools: BTreeMap<u64, Rc<str>>,
}

#[derive(Default)]
pub struct Refusals {
    by_pool: HashMap<Rc<str>, Refusal>,
    causes: HashMap<(Verb, Digest), Cause>,
    count: u64,
}

impl Refusals {
    pub fn get(&self, pool: &str) -> Option<&Refusal> {
        self.by_pool.get(pool)
    }

    /// `cause` is the message without the names that differ from pool to pool.
    pub fn refuse(&mut self, pool: &Rc<str>, attempt: Digest, verb: Verb, message: &str, cause: Digest, now: Instant) {
        let cause = (verb, cause);
        let shared = self.causes.get(&cause).map(|cause| cause.retry);
        let earlier = self.remove(pool).filter(|earlier| earlier.cause == cause).map(|earlier| earlier.retry);
        // A pool's first rejection for a known cause does not lengthen the shared backoff.
        let retry = shared.filter(|_| earlier.is_none()).unwrap_or_else(|| Retry::quick(shared, now));
        let shared = self.causes.entry(cause).or_insert(Cause { retry, width: 1, pools: BTreeMap::new() });
        self.count += 1;
        (shared.retry, shared.width) = (retry, 1);
        shared.pools.insert(self.count, pool.clone());
        let retry = Retry::within(Retry::SLOW, earlier, now);
        let refusal = Refusal { attempt, verb, message: message.into(), cause, retry, number: self.count };
        self.by_pool.insert(pool.clone(), refusal);
    }

    /// Records a successful write for the pool.
    pub fn succeed(&mut self, pool: &str, now: Instant) {
        if let Some(cause) = self.remove(pool).and_then(|refusal| self.causes.get_mut(&refusal.cause)) {
            cause.retry = Retry { at: now, delay: Duration::ZERO };
            cause.width += 1;
        }
    }

    /// Forgets the pool's refusal unless it was for this attempt. Returns whether a refusal remains.
    pub fn keep_if(&mut self, pool: &str, attempt: Digest) -> bool {
        let is_kept = self.get(pool).is_some_and(|refusal| refusal.attempt == attempt);
        if !is_kept {
            self.remove(pool);
        }
        is_kept
    }

    /// The pools that may try again, with the numbers of their refusals.
    pub fn due(&self, now: Instant) -> HashMap<&str, u64> {
        let causes = self.causes.values().filter(|cause| cause.retry.at <= now);
        let probes = causes.flat_map(|cause| cause.pools.iter().take(cause.width));
        let overdue = self.by_pool.iter().filter(|(_, refusal)| refusal.retry.at <= now);
        let overdue = overdue.map(|(pool, refusal)| (&refusal.number, pool));
        probes.chain(overdue).map(|(&number, pool)| (&**pool, number)).collect()
    }

    /// When the next backoff expires.
    pub fn next_due(&self, now: Instant) -> Option<Instant> {
        let retries = self.causes.values().map(|cause| cause.retry).chain(self.by_pool.values().map(|it| it.retry));
        retries.map(|retry| retry.at).filter(|at| *at > now).min()
    }

    fn remove(&mut self, pool: &str) -> Option<Refusal> {
        let refusal = self.by_pool.remove(pool)?;
        let cause = self.causes.get_mut(&refusal.cause)?;
        cause.pools.remove(&refusal.number);
        if cause.pools.is_empty() {
            self.causes.remove(&refusal.cause);
        }
        Some(refusal)
    }
}
