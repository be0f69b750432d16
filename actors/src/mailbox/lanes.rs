//! Keys that could run now: fresh changes, and a backlog behind them.

use std::collections::BTreeMap;

use crate::core::Id;

/// A waiting backlog gets a turn after this many fresh keys.
pub(super) const FRESH_IN_A_ROW: usize = 7;

/// A queue priority. `Fresh` is the more urgent, and compares greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lane {
    Backlog,
    Fresh,
}

/// Each lane is in the order of `Rank`.
pub(super) struct Lanes<Rank> {
    keys: [BTreeMap<Rank, Id>; 2],
    fresh_in_a_row: usize,
}

impl<Rank> Default for Lanes<Rank> {
    fn default() -> Self {
        Self { keys: Default::default(), fresh_in_a_row: 0 }
    }
}

impl<Rank: Ord> Lanes<Rank> {
    pub(super) fn insert(&mut self, lane: Lane, rank: Rank, id: Id) {
        self.keys[lane as usize].insert(rank, id);
    }

    pub(super) fn remove(&mut self, lane: Lane, rank: &Rank) {
        self.keys[lane as usize].remove(rank);
    }

    pub(super) fn pop(&mut self) -> Option<Id> {
        let [backlog, fresh] = &mut self.keys;
        let backlogs_turn = !backlog.is_empty() && (fresh.is_empty() || self.fresh_in_a_row >= FRESH_IN_A_ROW);
        self.fresh_in_a_row = if backlogs_turn || backlog.is_empty() { 0 } else { self.fresh_in_a_row + 1 };
        if backlogs_turn { backlog } else { fresh }.pop_first().map(|(_, id)| id)
    }

    pub(super) fn len(&self, lane: Lane) -> usize {
        self.keys[lane as usize].len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.keys.iter().all(BTreeMap::is_empty)
    }
}
