//! The threads that actors run on, and whether they still respond.

use std::{io, sync::Arc, time::Duration};

use actix::{Arbiter, ArbiterHandle};
use parking_lot::Mutex;
use tokio::time::Instant;

/// A blocked thread cannot be restarted from within. Once it is blocked this long, restarting the
/// process is the lesser evil.
pub(super) const STUCK_AFTER: Duration = Duration::from_secs(5 * 60);

/// They are never joined: a blocked one must not keep the process from exiting.
#[derive(Default)]
pub(crate) struct Threads(Vec<Thread>);

struct Thread {
    name: String,
    arbiter: ArbiterHandle,
    /// When the ping was sent that the thread has yet to answer.
    pinged: Arc<Mutex<Option<Instant>>>,
}

impl Threads {
    pub(crate) fn spawn(&mut self, name: &str) -> io::Result<ArbiterHandle> {
        let title = name.to_owned();
        let arbiter = Arbiter::builder().name(move |_, _| title.clone()).try_build()?.handle();
        self.0.push(Thread { name: name.to_owned(), arbiter: arbiter.clone(), pinged: Arc::default() });
        Ok(arbiter)
    }

    /// Says for each thread whether it has answered the pings of earlier calls in time, and pings it again.
    pub(crate) fn responsive(&self) -> impl Iterator<Item = (&str, bool)> {
        self.0.iter().map(|Thread { name, arbiter, pinged }| {
            let mut unanswered = pinged.lock();
            let since = *unanswered.get_or_insert_with(|| {
                let pinged = pinged.clone();
                arbiter.spawn_fn(move || *pinged.lock() = None);
                Instant::now()
            });
            (name.as_str(), since.elapsed() < STUCK_AFTER)
        })
    }
}
