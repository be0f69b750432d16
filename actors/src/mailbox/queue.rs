//! The keys that wait for a worker. It has no clock of its own: callers say what time it is.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use tokio::time::Instant;

use crate::{informer::Stamp, key::Id, retry::Backoff};

pub(super) const FIRST_RETRY: Duration = Duration::from_millis(5);
pub(super) const LONGEST_RETRY: Duration = Duration::from_secs(5 * 60);
/// The longest that a failing key waits once something has changed for it.
pub(super) const CURE: Duration = Duration::from_secs(1);
/// A waiting backlog gets a turn after this many fresh keys.
pub(super) const FRESH_IN_A_ROW: usize = 7;
/// With more changes than this during one run, nobody checks whether all were echoes.
const MOST_STAMPS: usize = 4096;
/// A table with room for this many keys is not worth shrinking.
const SMALL_TABLE: usize = 256;
/// Keeps the sum of an author's delay and the time in range.
const LONGEST_DELAY: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// The more urgent is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lane {
    Backlog,
    Fresh,
}

/// Why a key is added.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Cause {
    /// An object changed, perhaps by this key's own write.
    Change(Stamp),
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

/// What a run asks of the queue.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Outcome {
    Done,
    After(Duration),
    Retry,
    Terminal,
}

/// Keeps equal lanes and equal times in the order of arrival.
type Ticket = u64;

enum Place {
    /// Since when.
    Ready(Instant, Ticket),
    Delayed(Instant, Ticket),
    Running {
        /// Changes that came meanwhile. Which were echoes is known only when the run ends.
        stamps: Vec<Stamp>,
        /// The most urgent of the other causes that came meanwhile.
        woken: Option<Lane>,
    },
}

struct Slot {
    place: Place,
    lane: Lane,
    /// Present while the key is failing.
    backoff: Option<Box<Backoff>>,
}

/// How many keys are waiting, and how many ever have been.
#[derive(Clone, Copy, Default)]
pub(crate) struct Load {
    pub(crate) fresh: usize,
    pub(crate) backlog: usize,
    pub(crate) delayed: usize,
    pub(crate) adds: u64,
    pub(crate) retries: u64,
}

/// Where to put a key.
#[derive(Clone, Copy)]
enum When {
    ReadySince(Instant),
    Due(Instant),
}

/// Holds a key in one place at most: ready in a lane, delayed, or running. An idle key is not held.
#[derive(Default)]
pub(crate) struct Queue {
    slots: HashMap<Id, Slot>,
    ready: [BTreeMap<Ticket, Id>; 2],
    delayed: BTreeMap<(Instant, Ticket), Id>,
    last_ticket: Ticket,
    fresh_in_a_row: usize,
    adds: u64,
    retries: u64,
}

impl Queue {
    pub(crate) fn add(&mut self, id: Id, cause: Cause, now: Instant) {
        let lane = cause.lane();
        let Some(slot) = self.slots.get_mut(&id) else {
            return self.enqueue(id, lane, now, None);
        };
        let when = match (&mut slot.place, cause) {
            (Place::Running { stamps, .. }, Cause::Change(stamp)) if stamps.len() < MOST_STAMPS => {
                return stamps.push(stamp);
            }
            (Place::Running { woken, .. }, _) => return *woken = Some(lane).max(*woken),
            (Place::Ready(..), _) if slot.lane >= lane => return,
            (Place::Ready(since, _), _) => Some(When::ReadySince(*since)),
            (Place::Delayed(due, _), _) => slot.backoff.is_some().then(|| When::Due((*due).min(now + CURE))),
        };
        let Some(slot) = self.take(&id) else { return };
        match when {
            Some(when) => self.put(id, lane.max(slot.lane), when, slot.backoff),
            // The delay is void, and with it the urgency of whatever asked for it.
            None => self.enqueue(id, lane, now, None),
        }
    }

    /// Hands out the next key, which runs until `finish`, and says how long it was ready.
    pub(crate) fn next(&mut self, now: Instant) -> Option<(Id, Duration)> {
        while let Some((&(due, _), id)) = self.delayed.first_key_value()
            && due <= now
        {
            let id = id.clone();
            let slot = self.take(&id)?;
            self.enqueue(id, slot.lane, due, slot.backoff);
        }

        let [backlog, fresh] = &mut self.ready;
        let backlogs_turn = !backlog.is_empty() && (fresh.is_empty() || self.fresh_in_a_row >= FRESH_IN_A_ROW);
        self.fresh_in_a_row = if backlogs_turn || backlog.is_empty() { 0 } else { self.fresh_in_a_row + 1 };
        let (_, id) = if backlogs_turn { backlog } else { fresh }.pop_first()?;
        let running = Place::Running { stamps: Vec::new(), woken: None };
        match std::mem::replace(&mut self.slots.get_mut(&id)?.place, running) {
            Place::Ready(since, _) => Some((id, now - since)),
            _ => Some((id, Duration::ZERO)),
        }
    }

    /// Ends a run that made the writes in `own`.
    pub(crate) fn finish(&mut self, id: Id, outcome: Outcome, own: &BTreeSet<Stamp>, now: Instant) {
        let Some(Slot { place: Place::Running { stamps, woken }, lane, backoff }) = self.take(&id) else {
            return;
        };
        // A backlog's memory goes with it.
        if self.slots.capacity() > SMALL_TABLE.max(self.slots.len() * 8) {
            self.slots.shrink_to(self.slots.len() * 2);
        }
        let changed_by_others = stamps.iter().any(|stamp| !own.contains(stamp));
        let news = woken.max(changed_by_others.then_some(Lane::Fresh));
        let echo = stamps.iter().any(|stamp| own.contains(stamp)).then_some(lane);
        let again = if matches!(outcome, Outcome::Terminal) { news } else { news.max(echo) };
        match (outcome, again) {
            (Outcome::Retry, _) => {
                let mut backoff = backoff.unwrap_or_else(|| Box::new(Backoff::new(FIRST_RETRY, LONGEST_RETRY)));
                let wait = backoff.next().min(if news.is_some() { CURE } else { LONGEST_RETRY });
                self.delay(id, lane.max(news.unwrap_or(lane)), now + wait, Some(backoff));
            }
            (_, Some(lane)) => self.enqueue(id, lane, now, None),
            (Outcome::After(delay), None) => self.delay(id, lane, now + delay.min(LONGEST_DELAY), None),
            (Outcome::Done | Outcome::Terminal, None) => {}
        }
    }

    /// Forgets a key's failures, which must not pass to a later object of that name.
    pub(crate) fn pardon(&mut self, id: &Id) {
        if let Some(slot) = self.slots.get_mut(id) {
            slot.backoff = None;
        }
    }

    /// Takes back every running key, because their workers are gone.
    pub(crate) fn reclaim(&mut self, now: Instant) {
        let running = self.slots.extract_if(|_, slot| matches!(slot.place, Place::Running { .. }));
        for (id, slot) in running.collect::<BTreeMap<_, _>>() {
            self.enqueue(id, slot.lane, now, slot.backoff);
        }
    }

    /// Drops every key.
    pub(super) fn clear(&mut self) {
        *self = Self { adds: self.adds, retries: self.retries, ..Self::default() };
    }

    pub(crate) fn load(&self) -> Load {
        let [backlog, fresh] = self.ready.each_ref().map(BTreeMap::len);
        Load { fresh, backlog, delayed: self.delayed.len(), adds: self.adds, retries: self.retries }
    }

    /// When the first delayed key is due.
    pub(crate) fn next_due(&self) -> Option<Instant> {
        self.delayed.first_key_value().map(|(&(due, _), _)| due)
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
        let placed = self.ready[0].len() + self.ready[1].len() + self.delayed.len() + running;
        assert_eq!(placed, self.slots.len(), "each key is in exactly one place");
        placed
    }

    fn enqueue(&mut self, id: Id, lane: Lane, since: Instant, backoff: Option<Box<Backoff>>) {
        self.adds += 1;
        self.put(id, lane, When::ReadySince(since), backoff);
    }

    fn delay(&mut self, id: Id, lane: Lane, due: Instant, backoff: Option<Box<Backoff>>) {
        self.retries += 1;
        self.put(id, lane, When::Due(due), backoff);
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
                self.ready[lane as usize].insert(ticket, id.clone());
                Place::Ready(since, ticket)
            }
        };
        self.slots.insert(id, Slot { place, lane, backoff });
    }

    fn take(&mut self, id: &Id) -> Option<Slot> {
        let slot = self.slots.remove(id)?;
        match slot.place {
            Place::Ready(_, ticket) => self.ready[slot.lane as usize].remove(&ticket),
            Place::Delayed(due, ticket) => self.delayed.remove(&(due, ticket)),
            Place::Running { .. } => None,
        };
        Some(slot)
    }
}
