//! The threads that actors run on, and whether they still respond.

use std::{
    io,
    sync::{Arc, mpsc},
    thread::{self, JoinHandle},
    time::Duration,
};

use actix::{Arbiter, ArbiterHandle, System};
use parking_lot::Mutex;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep},
};

/// The liveness probe fails once a thread has been blocked this long. Only restarting the process can recover it.
pub(super) const STUCK_AFTER: Duration = Duration::from_secs(5 * 60);

/// The actors' threads. Dropping this ends them, without waiting.
#[derive(Default)]
pub(crate) struct Threads(Vec<Thread>);

struct Thread {
    name: String,
    arbiter: ArbiterHandle,
    handle: JoinHandle<()>,
    _alive: oneshot::Sender<()>,
    /// When the ping was sent that the thread has yet to answer.
    pinged: Arc<Mutex<Option<Instant>>>,
}

impl Threads {
    /// Spawns a thread with an arbiter. This avoids actix's `Arbiter::new`, whose thread can only be joined, not polled
    /// for having ended.
    pub(crate) fn spawn(&mut self, name: &str) -> io::Result<ArbiterHandle> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let ((started, arbiter), (alive, dropped)) = (mpsc::channel(), oneshot::channel());
        let handle = thread::Builder::new().name(name.to_owned()).spawn(move || {
            let system = System::with_tokio_rt(|| runtime);
            _ = started.send(Arbiter::current());
            _ = system.block_on(dropped);
        })?;
        let arbiter = arbiter.recv().map_err(io::Error::other)?;
        let name = name.to_owned();
        self.0.push(Thread { name, arbiter: arbiter.clone(), handle, _alive: alive, pinged: Arc::default() });
        Ok(arbiter)
    }

    /// Ends and joins the threads. Returns the names of those that were still blocked after `limit`.
    pub(crate) async fn join(self, limit: Duration) -> Vec<String> {
        let threads: Vec<_> = self.0.into_iter().map(|thread| (thread.name, thread.handle)).collect();
        let (deadline, mut blocked) = (Instant::now() + limit, Vec::new());
        for (name, handle) in threads {
            while !handle.is_finished() && Instant::now() < deadline {
                sleep(Duration::from_millis(1)).await;
            }
            if handle.is_finished() { _ = handle.join() } else { blocked.push(name) }
        }
        blocked
    }

    /// Says for each thread whether it has answered the pings of earlier calls in time, and pings it again.
    pub(crate) fn responsive(&self) -> impl Iterator<Item = (&str, bool)> {
        self.0.iter().map(|Thread { name, arbiter, pinged, .. }| {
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
