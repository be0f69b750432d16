//! Keys whose hooks have returned, and that wait for the caches to show their writes.
//!
//! The wait only saves the key's next reconcile some requests. Correctness relies on deterministic names and write
//! preconditions.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tokio::time::Instant;

use crate::{
    core::{Id, Uid, WriteId},
    informer::Cache,
    mailbox::Outcome,
    telemetry::Report,
};

const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// One run of one key, once its hooks have returned.
pub(super) struct Run {
    pub(super) id: Id,
    pub(super) outcome: Outcome,
    /// `None` for a run that was cut short to wait for a cluster.
    pub(super) report: Option<Report>,
    pub(super) writes: Writes,
}

#[derive(Default)]
pub(super) struct Writes {
    /// The ids of the watch events that these writes will cause.
    pub(super) echoes: BTreeSet<WriteId>,
    pub(super) unseen: Vec<(Arc<Cache>, Id, Write)>,
}

#[derive(Clone, Copy)]
pub(super) enum Write {
    Stored { version: u64 },
    Deleted(Uid),
}

impl Writes {
    fn are_shown(&mut self) -> bool {
        while self.unseen.pop_if(|(cache, id, write)| write.is_shown(cache, id)).is_some() {}
        self.unseen.is_empty()
    }
}

impl Write {
    fn is_shown(self, cache: &Cache, id: &Id) -> bool {
        match self {
            Self::Stored { version } => cache.has_reached(id.namespace(), version),
            Self::Deleted(uid) => {
                let cached = cache.store().get(id);
                cached.is_none_or(|entry| entry.uid() != uid || entry.meta().deletion_timestamp.is_some())
            }
        }
    }
}

/// The runs with their deadlines, the oldest first.
#[derive(Default)]
pub(super) struct Settling {
    runs: Vec<(Instant, Box<Run>)>,
    /// How many runs have been compared with the caches since the caches last advanced.
    checked: usize,
}

impl Settling {
    pub(super) fn add(&mut self, run: Box<Run>, now: Instant) {
        self.runs.push((now + LONGEST_WAIT, run));
    }

    /// `None` if no key waits.
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.runs.first().map(|&(deadline, _)| deadline)
    }

    /// Removes and returns the runs whose writes the caches show, or whose deadline has passed.
    pub(super) fn take(&mut self, caches_moved_on: bool, now: Instant) -> impl Iterator<Item = Run> + use<> {
        let from = if caches_moved_on || self.deadline().is_some_and(|first| first <= now) { 0 } else { self.checked };
        let settled = self.runs.extract_if(from.., |(deadline, run)| *deadline <= now || run.writes.are_shown());
        let settled: Vec<_> = settled.collect();
        self.checked = self.runs.len();
        settled.into_iter().map(|(_, run)| *run)
    }
}
