//! The bounded half of a mailbox, into which informers drop changes without ever waiting.

use std::sync::Arc;

use futures::Stream;
use parking_lot::Mutex;
use prometheus::IntCounter;
use tokio::sync::Notify;

use crate::{
    core::Id,
    informer::{Change, Subscriber},
};

pub(crate) const CAPACITY: usize = 1024;
/// Once this many changes are pending, the controller reads them even if every worker is busy.
const BATCH: usize = 64;

/// What an inbox holds.
pub(crate) enum Notice {
    /// A change in a cache that `setup` declared.
    Change(Change),
    /// A change in the watch with this number, which was opened while running. `None` wakes all of its readers.
    Watched(u64, Option<Change>),
    Wake(Id),
}

/// What the controller wants to be woken for. Waking its thread costs more than a typical reconcile, so nothing else
/// wakes it.
#[derive(Clone, Copy, Default)]
pub(crate) enum Interest {
    /// Keys are queued and every worker is busy. The inbox will be read when one is free.
    Batch,
    #[default]
    Change,
    /// A key is waiting for the caches to show its writes, so wake on any progress, even if no view changed.
    Progress,
}

/// Collects changes for one controller. It starts closed.
#[derive(Default)]
pub(crate) struct Inbox {
    pending: Mutex<Pending>,
    bell: Notify,
    overflows: Option<IntCounter>,
}

#[derive(Default)]
struct Pending {
    /// Every change since the last `take`, or `None` if the inbox is closed or has overflowed.
    changes: Option<Vec<Notice>>,
    progressed: bool,
    interest: Interest,
}

impl Pending {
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

    /// Adds a notice. The controller is woken at the next `announce`.
    pub(crate) fn push(&self, notice: Notice) {
        let slot = &mut self.pending.lock().changes;
        match slot {
            Some(changes) if changes.len() == CAPACITY => {
                *slot = None;
                self.overflows.iter().for_each(IntCounter::inc);
                self.bell.notify_one();
            }
            Some(changes) => changes.push(notice),
            None => {}
        }
    }

    pub(crate) fn ring_for(&self, interest: Interest) {
        self.ring_after(|pending| pending.interest = interest);
    }

    fn ring_after(&self, update: impl FnOnce(&mut Pending)) {
        let mut pending = self.pending.lock();
        update(&mut pending);
        let is_of_interest = pending.is_of_interest();
        // Unlock before notifying, because the woken thread takes this lock first.
        drop(pending);
        if is_of_interest {
            self.bell.notify_one();
        }
    }

    /// Stops collecting, for a controller that has no use for changes now.
    pub(crate) fn close(&self) {
        self.pending.lock().changes = None;
    }

    /// The changes so far, or `None` if some were missed. Either way the inbox collects from now on.
    pub(crate) fn take(&self) -> Option<Vec<Notice>> {
        self.pending.lock().changes.replace(Vec::new())
    }

    /// Whether a cache has moved on since the last call.
    pub(crate) fn take_progress(&self) -> bool {
        std::mem::take(&mut self.pending.lock().progressed)
    }

    /// Yields when there is something new to read. Wake-ups that pile up count as one.
    pub(crate) fn rings(self: Arc<Self>) -> impl Stream<Item = ()> {
        futures::stream::unfold(self, async |inbox| {
            inbox.bell.notified().await;
            Some(((), inbox))
        })
    }

    #[cfg(test)]
    pub(crate) fn len(&self) -> usize {
        self.pending.lock().len()
    }
}

impl Subscriber for Inbox {
    fn deliver(&self, change: Change) {
        self.push(Notice::Change(change));
    }

    fn announce(&self) {
        self.ring_after(|pending| pending.progressed = true);
    }

    fn resync(&self) {
        self.close();
        self.bell.notify_one();
    }
}
