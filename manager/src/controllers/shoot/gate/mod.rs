//! Decides when a Shoot may be changed, given that some Shoots serve as the Seeds of others.
//!
//! A *turn* is permission to change one Shoot. A Shoot's *ancestors* are the Shoots that host it, directly or
//! indirectly. A Shoot is *settled* once it has been reconciled successfully with its present spec.
//!
//! Guarantees:
//! - No Shoot holds a turn while one of its ancestors does.
//! - Parents go first: a Shoot waits while an ancestor is unsettled, or is itself waiting for those below to finish.
//! - A turn ends by its own ticket, or after [`STALL`] without progress.
//! - Whoever is refused is named by [`Gate::take_woken`] when the answer may have changed.
//!
//! A request or a release costs time in proportion to the Shoot's depth and to the number that it wakes.

mod forest;
#[cfg(test)]
mod model;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use troupe_actors::Key;

pub use self::forest::Base;
use self::forest::Forest;
use crate::api::ExtendedShoot;

/// How long a turn lasts without progress.
pub(crate) const STALL: Duration = Duration::from_secs(5 * 60);
/// How long a Shoot whose turn stalled must wait before it can get another.
const REST: Duration = Duration::from_secs(15);

type Id = Key<ExtendedShoot>;

/// Identifies one turn of a Shoot. It is stored as `status.turn.since`.
pub type Ticket = Timestamp;

/// Why a Shoot may not be changed now.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    /// The Shoot already has a turn, under another ticket.
    #[error("the Shoot already has an operation in progress")]
    AlreadyActive,
    /// The chain of hosting Seeds and Shoots does not reach a static Seed.
    #[error("waiting for a hosting Seed or Shoot that does not exist or is not placed yet")]
    ParentUnknown,
    /// The chain of hosting Seeds and Shoots has a cycle. This is the cycle's first Shoot by name.
    #[error("the Shoot {0} is hosted on itself, directly or through other Seeds")]
    Cycle(Id),
    /// This ancestor has a turn.
    #[error("waiting while the hosting Shoot {0} is changed")]
    ParentActive(Id),
    /// This ancestor has not succeeded with its present spec.
    #[error("waiting for the hosting Shoot {0} to be reconciled successfully")]
    ParentNotReconciled(Id),
    /// This ancestor is waiting for its descendants' turns to end, and goes next.
    #[error("waiting behind the hosting Shoot {0}")]
    ParentPending(Id),
    /// A descendant has a turn.
    #[error("waiting for operations on hosted Shoots to finish")]
    ChildActive,
    /// The Shoot's last turn was just revoked for lack of progress.
    #[error("the operation made no progress for {} minutes, and will be tried again", STALL.as_secs() / 60)]
    Stalled,
}

impl Refusal {
    fn ancestor(&self) -> Option<&Id> {
        match self {
            Self::ParentActive(id) | Self::ParentNotReconciled(id) | Self::ParentPending(id) => Some(id),
            _ => None,
        }
    }
}

/// A Shoot's request for a turn.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// The ticket that will identify the turn.
    pub ticket: Ticket,
    /// A deletion waits for turns as any operation does, but not for a host that has failed.
    pub is_deletion: bool,
}

#[derive(Debug)]
struct Turn {
    ticket: Ticket,
    ancestors: Vec<Id>,
    progress: Option<i32>,
    deadline: Instant,
    /// A reconcile is using the turn right now, so it cannot expire.
    is_in_use: bool,
}

/// Who has a turn and who waits for one. It does no I/O and reads no clock.
#[derive(Debug, Default)]
pub struct Gate {
    forest: Forest,
    turns: HashMap<Id, Turn>,
    /// The holders of turns, by each of their ancestors.
    active_below: Groups,
    waiting: HashMap<Id, Refusal>,
    /// The Shoots in `waiting`, by the ancestor that their refusal names.
    waiting_on: Groups,
    resting_until: HashMap<Id, Instant>,
    woken: Vec<Id>,
}

/// Keeping track of Seeds and Shoots.
impl Gate {
    /// Records what a Seed runs on, or with `None` that it is gone.
    pub fn set_seed(&mut self, name: &str, base: Option<Base>) {
        if self.forest.set_seed(name, base) {
            self.rearranged();
        }
    }

    /// Records a Shoot's Seed, and whether the Shoot has succeeded with its present spec.
    pub fn set_shoot(&mut self, id: &Id, seed: Option<&str>, is_settled: bool) {
        if self.forest.set_settled(id, is_settled) {
            self.wake_those_waiting_on(id);
        }
        if self.forest.set_shoot(id, seed) {
            if self.forest.is_host(id) {
                self.rearranged();
            } else {
                self.reconsider(id);
            }
        }
    }

    /// Drops a Shoot that is gone, with its turn or its place in line.
    pub(crate) fn forget(&mut self, id: &Id) {
        self.leave(id);
        self.resting_until.remove(id);
        self.set_shoot(id, None, false);
    }

    /// The Shoot's ancestors, nearest first.
    pub(crate) fn ancestors(&self, id: &Id) -> Result<Vec<Id>, Refusal> {
        self.forest.ancestors(id)
    }

    fn rearranged(&mut self) {
        let concerned: BTreeSet<_> = self.turns.keys().chain(self.waiting.keys()).cloned().collect();
        concerned.iter().for_each(|id| self.reconsider(id));
    }

    /// Ends the Shoot's turn if its ancestors have changed since it was granted, or wakes the Shoot if it is waiting.
    fn reconsider(&mut self, id: &Id) {
        let has_moved = |turn: &Turn| self.ancestors(id).is_ok_and(|now| now != turn.ancestors);
        if self.turns.get(id).is_some_and(has_moved) {
            self.end_turn(id);
            self.woken.push(id.clone());
        } else if self.waiting.contains_key(id) {
            self.woken.push(id.clone());
        }
    }
}

/// Turns.
impl Gate {
    /// Grants a turn, or records that the Shoot waits for one.
    pub fn request(&mut self, id: &Id, request: Request, now: Instant) -> Result<(), Refusal> {
        if self.turns.contains_key(id) {
            return Err(Refusal::AlreadyActive);
        }
        if self.resting_until.get(id).is_some_and(|&until| now < until) {
            return Err(Refusal::Stalled);
        }
        self.resting_until.remove(id);
        for holder in self.rivals(id) {
            self.expire(&holder, now);
        }
        let answer = self.judge(id, request.is_deletion);
        self.set_waiting(id, answer.as_ref().err().cloned());
        answer.map(|ancestors| self.begin_turn(id, request.ticket, ancestors, now))
    }

    /// Restores a turn from an earlier leadership term, unless it conflicts with one that is already restored.
    pub(crate) fn restore(&mut self, id: &Id, ticket: Ticket, now: Instant) {
        if self.rivals(id).is_empty()
            && let Ok(ancestors) = self.ancestors(id)
        {
            self.begin_turn(id, ticket, ancestors, now);
        }
    }

    /// Ends the turn that has this ticket, and no other.
    pub fn release(&mut self, id: &Id, ticket: Ticket) {
        if self.ticket(id) == Some(ticket) {
            self.end_turn(id);
        }
    }

    /// Takes the Shoot out of the line.
    pub(crate) fn withdraw(&mut self, id: &Id) {
        self.set_waiting(id, None);
    }

    /// Takes the Shoot out of the line, and ends any turn that it has.
    pub(crate) fn leave(&mut self, id: &Id) {
        self.withdraw(id);
        self.end_turn(id);
    }

    /// The ticket of the turn that the Shoot holds.
    pub(crate) fn ticket(&self, id: &Id) -> Option<Ticket> {
        self.turns.get(id).map(|turn| turn.ticket)
    }

    /// Extends the turn's deadline if `progress` is higher than any reported before.
    pub(crate) fn report(&mut self, id: &Id, progress: i32, now: Instant) {
        if let Some(turn) = self.turns.get_mut(id).filter(|turn| Some(progress) > turn.progress) {
            (turn.progress, turn.deadline) = (Some(progress), now + STALL);
        }
    }

    pub(crate) fn set_in_use(&mut self, id: &Id, is_in_use: bool) {
        if let Some(turn) = self.turns.get_mut(id) {
            turn.is_in_use = is_in_use;
        }
    }

    /// Takes the Shoot's turn away if it has stalled.
    pub(crate) fn expire(&mut self, id: &Id, now: Instant) {
        if self.turns.get(id).is_some_and(|turn| turn.deadline <= now && !turn.is_in_use) {
            self.end_turn(id);
            self.resting_until.insert(id.clone(), now + REST);
            self.woken.push(id.clone());
        }
    }

    /// When a refused Shoot should ask again even if it is not woken, because a turn or a pause expires.
    pub(crate) fn deadline(&self, id: &Id) -> Option<Instant> {
        let rivals = self.rivals(id);
        let deadlines = rivals.iter().filter_map(|holder| Some(self.turns.get(holder)?.deadline));
        self.resting_until.get(id).copied().or(deadlines.max())
    }

    /// The Shoots that should ask again.
    pub fn take_woken(&mut self) -> Vec<Id> {
        std::mem::take(&mut self.woken)
    }

    fn judge(&self, id: &Id, is_deletion: bool) -> Result<Vec<Id>, Refusal> {
        let ancestors = self.ancestors(id)?;
        for ancestor in &ancestors {
            if self.turns.contains_key(ancestor) {
                return Err(Refusal::ParentActive(ancestor.clone()));
            } else if self.waiting.get(ancestor).is_some_and(reserves) {
                return Err(Refusal::ParentPending(ancestor.clone()));
            } else if !is_deletion && !self.forest.is_settled(ancestor) {
                return Err(Refusal::ParentNotReconciled(ancestor.clone()));
            }
        }
        match self.active_below.of(id).next() {
            Some(_) => Err(Refusal::ChildActive),
            None => Ok(ancestors),
        }
    }

    /// The ancestors and descendants that hold a turn.
    fn rivals(&self, id: &Id) -> Vec<Id> {
        let mut rivals = self.ancestors(id).unwrap_or_default();
        rivals.retain(|ancestor| self.turns.contains_key(ancestor));
        rivals.extend(self.active_below.of(id).cloned());
        rivals
    }

    fn begin_turn(&mut self, id: &Id, ticket: Ticket, ancestors: Vec<Id>, now: Instant) {
        ancestors.iter().for_each(|ancestor| self.active_below.add(ancestor, id));
        let turn = Turn { ticket, ancestors, progress: None, deadline: now + STALL, is_in_use: false };
        self.turns.insert(id.clone(), turn);
    }

    fn end_turn(&mut self, id: &Id) {
        let Some(turn) = self.turns.remove(id) else {
            return;
        };
        self.wake_those_waiting_on(id);
        for ancestor in turn.ancestors {
            if self.active_below.remove(&ancestor, id) && self.waiting.contains_key(&ancestor) {
                self.woken.push(ancestor);
            }
        }
    }

    fn set_waiting(&mut self, id: &Id, refusal: Option<Refusal>) {
        if let Some(old) = self.waiting.remove(id) {
            if let Some(ancestor) = old.ancestor() {
                self.waiting_on.remove(ancestor, id);
            }
            if reserves(&old) && !refusal.as_ref().is_some_and(reserves) {
                self.wake_those_waiting_on(id);
            }
        }
        if let Some(refusal) = refusal {
            if let Some(ancestor) = refusal.ancestor() {
                self.waiting_on.add(ancestor, id);
            }
            self.waiting.insert(id.clone(), refusal);
        }
    }

    fn wake_those_waiting_on(&mut self, id: &Id) {
        self.woken.extend(self.waiting_on.of(id).cloned());
    }
}

/// Whether a Shoot that was refused for this reason blocks its descendants. It does while it waits for other turns,
/// which always end, but not while it waits for a repair, which may never come.
fn reserves(refusal: &Refusal) -> bool {
    matches!(refusal, Refusal::ChildActive | Refusal::ParentActive(_) | Refusal::ParentPending(_))
}

/// Sets of Shoots, each keyed by a Shoot. Empty sets are removed.
#[derive(Debug, Default)]
struct Groups(HashMap<Id, BTreeSet<Id>>);

impl Groups {
    fn of(&self, head: &Id) -> impl Iterator<Item = &Id> {
        self.0.get(head).into_iter().flatten()
    }

    fn add(&mut self, head: &Id, member: &Id) {
        self.0.entry(head.clone()).or_default().insert(member.clone());
    }

    /// Returns whether that was the last member.
    fn remove(&mut self, head: &Id, member: &Id) -> bool {
        let was_last = self.0.get_mut(head).is_some_and(|group| group.remove(member) && group.is_empty());
        if was_last {
            self.0.remove(head);
        }
        was_last
    }
}
