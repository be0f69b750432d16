//! The bounded half of a mailbox, into which informers drop changes without ever waiting.

use std::sync::Arc;

use futures::Stream;
use parking_lot::Mutex;
use prometheus::IntCounter;
use tokio::sync::Notify;

use crate::informer::Change;

pub(crate) const CAPACITY: usize = 1024;
/// This many changes are read even by a controller that has no worker for them.
const BATCH: usize = 64;

/// What a controller would act on just now. Waking its thread costs more than a reconcile's own
/// work, so nothing less rings the bell.
#[derive(Clone, Copy, Default)]
pub(crate) enum Interest {
    /// Keys are queued and every worker is busy. The inbox will be read when one is free.
    Batch,
    #[default]
    Change,
    /// A key waits for the caches to show its writes, which need not be a change of any view.
    Progress,
}

/// It starts interrupted.
#[derive(Default)]
pub(crate) struct Inbox {
    tray: Mutex<Tray>,
    bell: Notify,
    overflows: Option<IntCounter>,
}

#[derive(Default)]
struct Tray {
    /// Every change since the last `take`, or `None` once that can no longer be said.
    changes: Option<Vec<Change>>,
    progressed: bool,
    interest: Interest,
}

impl Tray {
    fn len(&self) -> usize {
        self.changes.as_ref().map_or(0, Vec::len)
    }

    fn is_of_interest(&self) -> bool {
        match self.interest {
            Interest::Batch => self.len() >= BATCH,
            Interest::Change => self.len() > 0,
            Interest::Progress => self.len() > 0 || self.progressed,
        }
    }
}

impl Inbox {
    pub(crate) fn counting(overflows: IntCounter) -> Self {
        Self { overflows: Some(overflows), ..Self::default() }
    }

    /// The controller hears of it at the next `announce`.
    pub(crate) fn deliver(&self, change: Change) {
        let slot = &mut self.tray.lock().changes;
        match slot {
            Some(changes) if changes.len() == CAPACITY => {
                *slot = None;
                self.overflows.iter().for_each(IntCounter::inc);
                self.bell.notify_one();
            }
            Some(changes) => changes.push(change),
            None => {}
        }
    }

    /// Says that a cache has moved on, with or without changes.
    pub(crate) fn announce(&self) {
        self.ring_after(|tray| tray.progressed = true);
    }

    pub(crate) fn ring_for(&self, interest: Interest) {
        self.ring_after(|tray| tray.interest = interest);
    }

    fn ring_after(&self, update: impl FnOnce(&mut Tray)) {
        let mut tray = self.tray.lock();
        update(&mut tray);
        let is_of_interest = tray.is_of_interest();
        // The thread that is woken wants this lock first.
        drop(tray);
        if is_of_interest {
            self.bell.notify_one();
        }
    }

    /// Stops collecting, and has the controller look at its caches afresh.
    pub(crate) fn interrupt(&self) {
        self.close();
        self.bell.notify_one();
    }

    /// Stops collecting, for a controller that has no use for changes now.
    pub(crate) fn close(&self) {
        self.tray.lock().changes = None;
    }

    /// The changes so far, or `None` if some were missed. Either way the inbox collects from now on.
    pub(crate) fn take(&self) -> Option<Vec<Change>> {
        self.tray.lock().changes.replace(Vec::new())
    }

    /// Whether a cache has moved on since the last call.
    pub(crate) fn take_progress(&self) -> bool {
        std::mem::take(&mut self.tray.lock().progressed)
    }

    /// Yields when there is something new to look at. Rings that nobody has heard yet count as one.
    pub(crate) fn rings(self: Arc<Self>) -> impl Stream<Item = ()> {
        futures::stream::unfold(self, async |inbox| {
            inbox.bell.notified().await;
            Some(((), inbox))
        })
    }

    #[cfg(test)]
    pub(crate) fn len(&self) -> usize {
        self.tray.lock().len()
    }
}
