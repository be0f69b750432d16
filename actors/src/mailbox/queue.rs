//! The keys that wait for a worker. It has no clock of its own: callers say what time it is.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;

use super::lanes::{Lane, Lanes};
use crate::{
    core::{Backoff, Id, WriteId},
    telemetry::QueueLoad,
};

pub(super) const FIRST_RETRY: Duration = Duration::from_millis(5);
pub(super) const LONGEST_RETRY: Duration = Duration::from_secs(5 * 60);
/// The longest that a failing key waits once something has changed for it.
pub(super) const CURE: Duration = Duration::from_secs(1);
/// Beyond this many changes during one run, the key is requeued without checking whether all were its own writes.
const MOST_WRITE_IDS: usize = 4096;
/// A table with room for this many keys is not worth shrinking.
const SMALL_TABLE: usize = 256;
/// Caps a requested delay, so that adding it to the current time cannot overflow.
const LONGEST_DELAY: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// Why a key is added.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Cause {
    /// An object changed, perhaps by this key's own write.
    Change(WriteId),
    Outside,
    /// Changes may have been missed.
    Recovery,
}

impl Cause {
    pub(super) fn lane(self) -> Lane {
        match self {
            Self::Change(_) | Self::Outside => Lane::Fresh,
            Self::Recovery => Lane::Backlog,
        }
    }
}

/// A key's request for a worker of another cluster.
#[derive(Clone, Debug)]
pub(crate) struct ClusterWait {
    pub(crate) cluster: Arc<str>,
    /// How many times its run had switched to a cluster before it found this one busy.
    pub(crate) step: usize,
}

/// What a run asks of the queue.
#[derive(Clone, Debug)]
pub(crate) enum Outcome {
    Done,
    After(Duration),
    Retry,
    Terminal,
    /// Run the key again after this delay, and no sooner even if it changes.
    Hold(Duration),
    /// The run was cancelled, and starts again when that cluster has a free worker.
    WaitFor(ClusterWait),
}

/// Keeps equal lanes and equal times in the order of arrival.
type Ticket = u64;

enum Place {
    /// Ready since this time.
    Ready(Instant, Ticket),
    Delayed(Instant, Ticket),
    AtCluster(ClusterWait, Instant, Ticket),
    Running {
        /// When it became ready, which is its rank at a busy cluster.
        since: Instant,
        /// Changes that arrived during the run. Which of them were the run's own writes is known only when it ends.
        write_ids: Vec<WriteId>,
        /// The most urgent of the other causes that came meanwhile.
        woken: Option<Lane>,
    },
}

struct Slot {
    place: Place,
    lane: Lane,
    /// Present while the key is failing.
    backoff: Option<Box<Backoff>>,
    pace: Pace,
}

/// What decides when a key runs.
#[derive(Clone, Copy, PartialEq)]
enum Pace {
    Changes,
    /// Only its own timer or backoff, since nothing has changed.
    Own,
    /// A delay that no change cuts short.
    Held,
}

/// Where to put a key.
enum When {
    ReadySince(Instant),
    Due(Instant),
    AtCluster(ClusterWait, Instant),
}

/// The waiting keys and busy workers of another cluster. It exists only while there are any.
#[derive(Default)]
struct ClusterQueue {
    waiting: Lanes<(Instant, Ticket)>,
    busy_workers: usize,
}

/// Holds a key in one place at most: ready, delayed, waiting for a cluster, or running. An idle key is not held.
#[derive(Default)]
pub(crate) struct Queue {
    slots: HashMap<Id, Slot>,
    ready: Lanes<Ticket>,
    delayed: BTreeMap<(Instant, Ticket), Id>,
    clusters: BTreeMap<Arc<str>, ClusterQueue>,
    /// How long a key waits after a change, to gather those that follow.
    pub(crate) debounce: Duration,
    last_ticket: Ticket,
    adds: u64,
    retries: u64,
}

impl Queue {
    pub(crate) fn add(&mut self, id: Id, cause: Cause, now: Instant) {
        let lane = cause.lane();
        let debounce = if matches!(cause, Cause::Change(_)) { self.debounce } else { Duration::ZERO };
        let Some(slot) = self.slots.get_mut(&id) else {
            return self.enqueue_at(id, lane, now + debounce, now);
        };
        let when = match (&mut slot.place, cause) {
            (Place::Running { write_ids, .. }, Cause::Change(write_id)) if write_ids.len() < MOST_WRITE_IDS => {
                return write_ids.push(write_id);
            }
            (Place::Running { woken, .. }, _) => return *woken = Some(lane).max(*woken),
            (Place::Ready(..), _) if slot.lane >= lane => return,
            (Place::AtCluster(..), Cause::Recovery) => return,
            (Place::Delayed(..), _) if slot.pace == Pace::Held => return,
            // After a change the key may no longer need that cluster. If it does, it keeps its place in line.
            (Place::Ready(since, _) | Place::AtCluster(_, since, _), _) => Some(When::ReadySince(*since)),
            (Place::Delayed(due, _), _) => slot.backoff.is_some().then(|| When::Due((*due).min(now + CURE))),
        };
        let Some(slot) = self.take(&id) else { return };
        match (when, slot.place) {
            (Some(when), _) => self.put(id, lane.max(slot.lane), when, slot.backoff),
            // The change cancels the delay and its old priority. A debounce must not make the key later than it was
            // due.
            (None, Place::Delayed(due, _)) => self.enqueue_at(id, lane, due.min(now + debounce), now),
            (None, _) => self.enqueue(id, lane, now, None),
        }
    }

    /// Hands out the next key, which runs until `finish`, and says how long it was ready.
    pub(crate) fn next(&mut self, now: Instant) -> Option<(Id, Duration)> {
        while let Some((&(due, _), id)) = self.delayed.first_key_value()
            && due <= now
        {
            let id = id.clone();
            let slot = self.take(&id)?;
            self.enqueue(id.clone(), slot.lane, due, slot.backoff);
            if slot.pace == Pace::Own {
                self.slots.entry(id).and_modify(|slot| slot.pace = Pace::Own);
            }
        }

        let id = self.ready.pop()?;
        self.start(id, now).map(|(id, waited, _)| (id, waited))
    }

    /// Like [`next`](Self::next), for a key whose cluster has one of its `workers` free. The key has that worker.
    pub(crate) fn next_at_cluster(&mut self, workers: usize, now: Instant) -> Option<(Id, Duration, ClusterWait)> {
        let id = self
            .clusters
            .values_mut()
            .filter(|cluster| cluster.busy_workers < workers)
            .find_map(|cluster| cluster.waiting.pop().inspect(|_| cluster.busy_workers += 1))?;
        self.start(id, now).and_then(|(id, waited, wait)| Some((id, waited, wait?)))
    }

    /// Gives a running key one of a cluster's `workers`, unless all are busy or another key waits for one.
    pub(crate) fn take_worker(&mut self, cluster: &Arc<str>, workers: usize) -> bool {
        let cluster = self.clusters.entry(cluster.clone()).or_default();
        let is_free = cluster.busy_workers < workers && cluster.waiting.is_empty();
        cluster.busy_workers += usize::from(is_free);
        is_free
    }

    pub(crate) fn free_worker(&mut self, cluster: &str) {
        self.update_cluster(cluster, |cluster| cluster.busy_workers -= 1);
    }

    fn update_cluster(&mut self, name: &str, change: impl FnOnce(&mut ClusterQueue)) {
        let Some(cluster) = self.clusters.get_mut(name) else { return };
        change(cluster);
        if cluster.busy_workers == 0 && cluster.waiting.is_empty() {
            self.clusters.remove(name);
        }
    }

    fn start(&mut self, id: Id, now: Instant) -> Option<(Id, Duration, Option<ClusterWait>)> {
        let place = &mut self.slots.get_mut(&id)?.place;
        let (since, wait) = match place {
            Place::Ready(since, _) => (*since, None),
            Place::AtCluster(wait, since, _) => (*since, Some(wait.clone())),
            Place::Delayed(..) | Place::Running { .. } => (now, None),
        };
        *place = Place::Running { since, write_ids: Vec::new(), woken: None };
        Some((id, now - since, wait))
    }

    /// Ends a run that made the writes in `own`.
    pub(crate) fn finish(&mut self, id: Id, outcome: Outcome, own: &BTreeSet<WriteId>, now: Instant) {
        let Some(Slot { place: Place::Running { since, write_ids, woken }, lane, backoff, .. }) = self.take(&id) else {
            return;
        };
        // A backlog's memory goes with it.
        if self.slots.capacity() > SMALL_TABLE.max(self.slots.len() * 8) {
            self.slots.shrink_to(self.slots.len() * 2);
        }
        let changed_by_others = write_ids.iter().any(|write_id| !own.contains(write_id));
        let news = woken.max(changed_by_others.then_some(Lane::Fresh));
        let echo = write_ids.iter().any(|write_id| own.contains(write_id)).then_some(lane);
        let again = if matches!(outcome, Outcome::Terminal) { news } else { news.max(echo) };
        match (outcome, again) {
            (Outcome::WaitFor(wait), _) => {
                self.put(id, lane.max(news.unwrap_or(lane)), When::AtCluster(wait, since), backoff);
            }
            (Outcome::Retry, _) => {
                let mut backoff = backoff.unwrap_or_else(|| Box::new(Backoff::new(FIRST_RETRY, LONGEST_RETRY)));
                let wait = backoff.next().min(if news.is_some() { CURE } else { LONGEST_RETRY });
                let pace = if news.is_some() { Pace::Changes } else { Pace::Own };
                self.delay(id, lane.max(news.unwrap_or(lane)), now + wait, Some(backoff), pace);
            }
            (Outcome::Hold(delay), _) => self.delay(id, lane, now + delay, None, Pace::Held),
            (outcome, Some(lane)) if changed_by_others && woken.is_none() => {
                let wait = if let Outcome::After(delay) = outcome { delay.min(self.debounce) } else { self.debounce };
                self.enqueue_at(id, lane, now + wait, now);
            }
            (_, Some(lane)) => self.enqueue(id, lane, now, None),
            (Outcome::After(delay), None) => self.delay(id, lane, now + delay.min(LONGEST_DELAY), None, Pace::Own),
            (Outcome::Done | Outcome::Terminal, None) => {}
        }
    }

    /// Clears a key's backoff and hold, which must not delay a deletion or carry over to a new object with the same
    /// name.
    pub(crate) fn pardon(&mut self, id: &Id) {
        if let Some(slot) = self.slots.get_mut(id) {
            (slot.backoff, slot.pace) = (None, Pace::Changes);
        }
    }

    /// Takes back every running key, because their workers are gone.
    pub(crate) fn reclaim(&mut self, now: Instant) {
        self.clusters.values_mut().for_each(|cluster| cluster.busy_workers = 0);
        self.clusters.retain(|_, cluster| !cluster.waiting.is_empty());
        let running = self.slots.extract_if(|_, slot| matches!(slot.place, Place::Running { .. }));
        for (id, slot) in running.collect::<BTreeMap<_, _>>() {
            self.enqueue(id, slot.lane, now, slot.backoff);
        }
    }

    /// Drops every key.
    pub(super) fn clear(&mut self) {
        *self = Self { debounce: self.debounce, adds: self.adds, retries: self.retries, ..Self::default() };
    }

    pub(crate) fn load(&self) -> QueueLoad {
        let at_clusters = |lane| self.clusters.values().map(|cluster| cluster.waiting.len(lane)).sum::<usize>();
        let [backlog, fresh] = [Lane::Backlog, Lane::Fresh].map(|lane| self.ready.len(lane) + at_clusters(lane));
        QueueLoad { fresh, backlog, delayed: self.delayed.len(), adds: self.adds, retries: self.retries }
    }

    /// Whether a key waits for one of the controller's own workers.
    pub(crate) fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// When the first delayed key is due.
    pub(crate) fn next_due(&self) -> Option<Instant> {
        self.delayed.first_key_value().map(|(&(due, _), _)| due)
    }

    /// Whether only the key's own timer or backoff triggered this run.
    pub(crate) fn is_self_paced(&self, id: &Id) -> bool {
        self.slots.get(id).is_some_and(|slot| slot.pace == Pace::Own)
    }

    /// When this key is due, if it is delayed.
    pub(crate) fn due(&self, id: &Id) -> Option<Instant> {
        let Place::Delayed(due, _) = self.slots.get(id)?.place else {
            return None;
        };
        Some(due)
    }

    #[cfg(test)]
    pub(super) fn len(&self) -> usize {
        let running = self.slots.values().filter(|slot| matches!(slot.place, Place::Running { .. })).count();
        let QueueLoad { fresh, backlog, delayed, .. } = self.load();
        let placed = fresh + backlog + delayed + running;
        assert_eq!(placed, self.slots.len(), "each key is in exactly one place");
        placed
    }

    fn enqueue(&mut self, id: Id, lane: Lane, since: Instant, backoff: Option<Box<Backoff>>) {
        self.adds += 1;
        self.put(id, lane, When::ReadySince(since), backoff);
    }

    /// Later changes do not move `due`, so a key that never stops changing still runs.
    fn enqueue_at(&mut self, id: Id, lane: Lane, due: Instant, now: Instant) {
        if due <= now {
            return self.enqueue(id, lane, now, None);
        }
        self.put(id.clone(), lane, When::Due(due), None);
        self.slots.entry(id).and_modify(|slot| slot.pace = Pace::Held);
    }

    fn delay(&mut self, id: Id, lane: Lane, due: Instant, backoff: Option<Box<Backoff>>, pace: Pace) {
        self.retries += 1;
        self.put(id.clone(), lane, When::Due(due), backoff);
        self.slots.entry(id).and_modify(|slot| slot.pace = pace);
    }

    fn put(&mut self, id: Id, lane: Lane, when: When, backoff: Option<Box<Backoff>>) {
        self.last_ticket += 1;
        let ticket = self.last_ticket;
        let place = match when {
            When::Due(due) => {
                self.delayed.insert((due, ticket), id.clone());
                Place::Delayed(due, ticket)
            }
            When::ReadySince(since) => {
                self.ready.insert(lane, ticket, id.clone());
                Place::Ready(since, ticket)
            }
            When::AtCluster(wait, since) => {
                self.clusters.entry(wait.cluster.clone()).or_default().waiting.insert(
                    lane,
                    (since, ticket),
                    id.clone(),
                );
                Place::AtCluster(wait, since, ticket)
            }
        };
        self.slots.insert(id, Slot { place, lane, backoff, pace: Pace::Changes });
    }

    fn take(&mut self, id: &Id) -> Option<Slot> {
        let slot = self.slots.remove(id)?;
        match &slot.place {
            Place::Ready(_, ticket) => self.ready.remove(slot.lane, ticket),
            Place::Delayed(due, ticket) => _ = self.delayed.remove(&(*due, *ticket)),
            Place::AtCluster(wait, since, ticket) => {
                self.update_cluster(&wait.cluster, |cluster| cluster.waiting.remove(slot.lane, &(*since, *ticket)));
            }
            Place::Running { .. } => {}
        }
        Some(slot)
    }
}
