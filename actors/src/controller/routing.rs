//! From changes to keys.

use tokio::time::Instant;

use super::{instance::Instance, watches::Watches};
use crate::{
    core::{Id, panics},
    informer::Change,
    mailbox::{Cause, Inbox, Mailbox, Notice},
};

impl Instance {
    /// Queues the keys for every notice in the inbox. If changes were missed, [recovers](Self::recover) and returns the
    /// number of objects.
    pub(super) fn read_inbox(
        &self,
        inbox: &Inbox,
        watches: &Watches,
        mailbox: &mut Mailbox,
        now: Instant,
    ) -> Option<usize> {
        let notices = inbox.take();
        let mut complete = notices.is_some();
        for notice in notices.into_iter().flatten() {
            complete &= self.route(notice, watches, mailbox, now);
        }
        (!complete).then(|| self.recover(mailbox, now))
    }

    /// Queues the keys that a notice concerns. Returns false if there is no telling which those are.
    fn route(&self, notice: Notice, watches: &Watches, mailbox: &mut Mailbox, now: Instant) -> bool {
        match notice {
            Notice::Change(change) => return self.route_change(&change, mailbox, now),
            Notice::Watched(watch, Some(change)) => {
                watches.readers(watch, Some(&change.id)).into_iter().for_each(|id| mailbox.wake(id, &change, now));
            }
            Notice::Watched(watch, None) => {
                watches.readers(watch, None).into_iter().for_each(|id| mailbox.queue.add(id, Cause::Recovery, now));
            }
            Notice::Wake(id) => mailbox.queue.add(id, Cause::Outside, now),
        }
        true
    }

    fn route_change(&self, change: &Change, mailbox: &mut Mailbox, now: Instant) -> bool {
        if change.view == self.objects.kind().view {
            mailbox.notice(change);
        }
        let mut complete = true;
        for keys in self.keys(change) {
            complete &= keys.is_some();
            keys.into_iter().flatten().for_each(|id| mailbox.wake(id, change, now));
        }
        complete
    }

    /// Requeues every key after changes were missed: by an inbox overflow, a crash, a stalled cache or time as a
    /// standby. Returns the number of the controller's own objects.
    fn recover(&self, mailbox: &mut Mailbox, now: Instant) -> usize {
        self.declared.resync_hooks.iter().for_each(|hook| hook());
        let objects = mailbox.recover(&self.objects, now);
        // Other kinds may map to keys that have no object, and `gone` must be called for those too.
        let waking = self.declared.sources.iter().filter(|source| source.wakes.get());
        for change in waking.flat_map(|source| source.cache.replay()) {
            // Crashing here would repeat after each restart, for as long as the object exists.
            let keys = panics::catch(|| self.keys(&change).flatten().flatten().collect::<Vec<_>>());
            keys.into_iter().flatten().for_each(|id| mailbox.queue.add(id, Cause::Recovery, now));
        }
        objects
    }

    fn keys(&self, change: &Change) -> impl Iterator<Item = Option<Vec<Id>>> {
        self.routes.iter().filter(|(view, _)| *view == change.view).map(|(_, keys)| keys(change))
    }
}
