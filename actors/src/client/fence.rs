//! The fence: requests are sent only while their leadership term lasts.

use std::sync::{
    Arc,
    atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst},
};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};

/// The error for work that is attempted after this replica's term as leader ended. Another replica may now hold the
/// Lease, so stop making changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("this replica's term as leader is over")]
#[non_exhaustive]
pub struct Fenced;

/// One unbroken stretch of leadership.
///
/// A term ends when its deadline passes, without any task having to run, so a process that was frozen finds it over on
/// waking. An ended term never reopens: leading again starts a new one.
#[derive(Clone)]
pub(crate) struct Term(Arc<Shared>);

struct Shared {
    number: u64,
    end: Mutex<End>,
    writes: AtomicUsize,
    drained: Notify,
}

#[derive(Clone, Copy)]
enum End {
    Never,
    At(Instant),
    Past,
}

impl End {
    fn is_ahead(self) -> bool {
        match self {
            Self::Never => true,
            Self::At(deadline) => Instant::now() < deadline,
            Self::Past => false,
        }
    }
}

impl Term {
    /// For clients that only read, for the Lease's own, and for a manager without election.
    pub(crate) fn endless() -> Self {
        Self::ending(End::Never)
    }

    pub(crate) fn until(deadline: Instant) -> Self {
        Self::ending(End::At(deadline))
    }

    fn ending(end: End) -> Self {
        static TERMS: AtomicU64 = AtomicU64::new(0);
        Self(Arc::new(Shared {
            number: TERMS.fetch_add(1, SeqCst),
            end: Mutex::new(end),
            writes: AtomicUsize::new(0),
            drained: Notify::new(),
        }))
    }

    /// A number that is unique within this process.
    pub(crate) fn number(&self) -> u64 {
        self.0.number
    }

    pub(crate) fn is_open(&self) -> bool {
        self.0.end.lock().is_ahead()
    }

    pub(crate) fn check(&self) -> Result<(), Fenced> {
        self.is_open().then_some(()).ok_or(Fenced)
    }

    pub(crate) fn extend(&self, deadline: Instant) -> Result<(), Fenced> {
        let mut end = self.0.end.lock();
        if !end.is_ahead() {
            return Err(Fenced);
        }
        *end = End::At(deadline);
        Ok(())
    }

    pub(crate) fn shut(&self) {
        *self.0.end.lock() = End::Past;
    }

    /// Waits for the deadline, following it as it is extended.
    pub(crate) async fn expired(&self) {
        loop {
            let end = *self.0.end.lock();
            match end {
                End::Never => return std::future::pending().await,
                End::At(deadline) if end.is_ahead() => sleep_until(deadline).await,
                End::At(_) | End::Past => return,
            }
        }
    }

    /// Admits a write, which counts as on the wire until the result is dropped.
    pub(super) fn admit_write(&self) -> Result<OnTheWire, Fenced> {
        // Counted before the check, so that `shut` and then `drained` miss none.
        self.0.writes.fetch_add(1, SeqCst);
        let write = OnTheWire(self.clone());
        self.check().map(|()| write)
    }

    /// Waits until no write of this term is on the wire.
    pub(crate) async fn drained(&self) {
        loop {
            let drained = self.0.drained.notified();
            if self.0.writes.load(SeqCst) == 0 {
                return;
            }
            drained.await;
        }
    }
}

impl PartialEq for Term {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

pub(super) struct OnTheWire(Term);

impl Drop for OnTheWire {
    fn drop(&mut self) {
        let Term(shared) = &self.0;
        if shared.writes.fetch_sub(1, SeqCst) == 1 {
            shared.drained.notify_waiters();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::FutureExt;
    use tokio::time::advance;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn a_term_ends_by_the_clock_alone() {
        let term = Term::until(Instant::now() + SECOND);
        assert!(term.admit_write().is_ok());
        advance(SECOND).await;
        assert!(term.admit_write().is_err());
    }

    #[tokio::test(start_paused = true)]
    async fn a_late_renewal_does_not_reopen_a_term() {
        let term = Term::until(Instant::now() + SECOND);
        advance(SECOND).await;
        assert_eq!(term.extend(Instant::now() + SECOND), Err(Fenced));
        assert!(!term.is_open());
    }

    #[tokio::test(start_paused = true)]
    async fn expiry_follows_an_extension() {
        let start = Instant::now();
        let term = Term::until(start + SECOND);
        tokio::join!(term.expired(), async { term.extend(start + SECOND * 3).unwrap() });
        assert_eq!(start.elapsed(), SECOND * 3);
    }

    #[tokio::test]
    async fn a_shut_term_is_drained_when_its_last_write_ends() {
        let term = Term::endless();
        let write = term.admit_write().unwrap();
        term.shut();
        assert!(term.admit_write().is_err());
        let mut drained = Box::pin(term.drained());
        assert!((&mut drained).now_or_never().is_none());
        drop(write);
        assert!(drained.now_or_never().is_some());
    }
}
