//! A controller's mailbox: a bounded inbox of changes and a queue of keys. Both outlive the actor.
//!
//! **Guaranteed.** A key is queued at most once. Only one worker has it at a time, and it runs once more if it changed
//! meanwhile. A failing key has its own backoff, and is retried indefinitely. Fresh changes go ahead of a backlog,
//! which still gets every eighth turn. Memory grows with the number of objects, not of events. A key that waits for
//! another cluster's worker is queued by the same rules.
//!
//! **Not guaranteed.** That every change reaches a mapping: when the inbox overflows, every key is
//! queued instead.

mod inbox;
mod lanes;
#[cfg(test)]
mod model;
mod queue;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::time::Instant;

#[cfg(test)]
pub(crate) use self::inbox::CAPACITY;
pub(crate) use self::{
    inbox::{Inbox, Interest, Notice},
    queue::{Cause, ClusterWait, Outcome, Queue},
};
use crate::{
    core::{Id, Uid},
    informer::{Cache, Change, Entry},
    telemetry::spans::Origin,
};

/// How many of the events that were merged into one run show in its trace.
const MOST_ORIGINS: usize = 8;

/// A key as it is handed to a worker.
pub(crate) struct WorkItem {
    pub(crate) id: Id,
    pub(crate) waited: Duration,
    /// The first events that woke it, while tracing is on.
    pub(crate) origins: Vec<Arc<Origin>>,
    /// Present if the worker is that cluster's, and not the controller's own.
    pub(crate) resumed: Option<ClusterWait>,
}

/// The half of the mailbox that only the controller's thread touches.
#[derive(Default)]
pub(crate) struct Mailbox {
    pub(crate) queue: Queue,
    /// The UIDs of the objects for which `gone` has not yet been called.
    known: HashMap<Id, Uid>,
    origins: HashMap<Id, Vec<Arc<Origin>>>,
}

impl Mailbox {
    /// Queues a key because of a change.
    pub(crate) fn wake(&mut self, id: Id, change: &Change, now: Instant) {
        if let Some(origin) = &change.origin {
            let origins = self.origins.entry(id.clone()).or_default();
            if origins.len() < MOST_ORIGINS && origins.last().is_none_or(|last| !Arc::ptr_eq(last, origin)) {
                origins.push(origin.clone());
            }
        }
        self.queue.add(id, change.write_id().map_or(Cause::Outside, Cause::Change), now);
    }

    pub(crate) fn next(&mut self, now: Instant) -> Option<WorkItem> {
        let (id, waited) = self.queue.next(now)?;
        Some(WorkItem { origins: self.origins.remove(&id).unwrap_or_default(), id, waited, resumed: None })
    }

    pub(crate) fn next_at_cluster(&mut self, workers: usize, now: Instant) -> Option<WorkItem> {
        let (id, waited, wait) = self.queue.next_at_cluster(workers, now)?;
        Some(WorkItem { origins: self.origins.remove(&id).unwrap_or_default(), id, waited, resumed: Some(wait) })
    }

    /// Keeps the causes of a run that was cut short, for the trace of the next.
    pub(crate) fn keep_origins(&mut self, item: &WorkItem) {
        if !item.origins.is_empty() {
            self.origins.insert(item.id.clone(), item.origins.clone());
        }
    }

    /// Drops every key, at the end of a term.
    pub(crate) fn clear(&mut self) {
        self.queue.clear();
        self.origins.clear();
    }

    /// Takes note of a change to one of the controller's own objects.
    pub(crate) fn notice(&mut self, change: &Change) {
        if let Some(entry) = change.entries().next() {
            self.remember(&change.id, entry);
        }
        let life = |entry: &Entry| (entry.uid(), entry.meta().deletion_timestamp.is_some());
        if change.old.is_some() && change.old.as_ref().map(life) != change.new.as_ref().map(life) {
            self.queue.pardon(&change.id);
        }
    }

    /// Queues every key that is cached or not yet seen to be gone, and returns how many there are.
    pub(crate) fn recover(&mut self, objects: &Cache, now: Instant) -> usize {
        for change in objects.replay() {
            self.notice(&change);
        }
        let mut ids: Vec<_> = self.known.keys().cloned().collect();
        ids.sort_unstable();
        for id in ids {
            self.queue.add(id, Cause::Recovery, now);
        }
        self.known.len()
    }

    /// Whether the controller knew a different object with the same name.
    pub(crate) fn knew_namesake(&self, id: &Id, current: &Entry) -> bool {
        self.known.get(id).is_some_and(|known| *known != current.uid())
    }

    pub(crate) fn forget(&mut self, id: &Id) {
        self.known.remove(id);
    }

    /// Records an object. It does not replace an earlier one with the same name for which `gone` is still due.
    pub(crate) fn remember(&mut self, id: &Id, entry: &Entry) {
        self.known.entry(id.clone()).or_insert_with(|| entry.uid());
    }
}
