//! The bounded half of a mailbox, into which informers drop changes without ever waiting.

use std::sync::Arc;

use futures::Stream;
use parking_lot::Mutex;
use prometheus::IntCounter;
use tokio::sync::Notify;

use crate::informer::Change;

pub(crate) const CAPACITY: usize = 1024;

/// It starts interrupted.
#[derive(Default)]
pub(crate) struct Inbox {
    /// Every change since the last `take`, or `None` once that can no longer be said.
    changes: Mutex<Option<Vec<Change>>>,
    bell: Notify,
    overflows: Option<IntCounter>,
}

impl Inbox {
    pub(crate) fn counting(overflows: IntCounter) -> Self {
        Self { overflows: Some(overflows), ..Self::default() }
    }

    pub(crate) fn deliver(&self, change: Change) {
        let mut slot = self.changes.lock();
        match &mut *slot {
            Some(changes) if changes.len() == CAPACITY => {
                *slot = None;
                self.overflows.iter().for_each(IntCounter::inc);
            }
            Some(changes) => {
                // While changes are waiting the controller has been rung already, and waking a thread is dear.
                if changes.is_empty() {
                    self.bell.notify_one();
                }
                changes.push(change);
            }
            None => {}
        }
    }

    /// Stops collecting, and has the controller look at its caches afresh.
    pub(crate) fn interrupt(&self) {
        self.close();
        self.bell.notify_one();
    }

    /// Stops collecting, for a controller that has no use for changes now.
    pub(crate) fn close(&self) {
        *self.changes.lock() = None;
    }

    /// The changes so far, or `None` if some were missed. Either way the inbox collects from now on.
    pub(crate) fn take(&self) -> Option<Vec<Change>> {
        self.changes.lock().replace(Vec::new())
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
        self.changes.lock().as_ref().map_or(0, Vec::len)
    }
}
