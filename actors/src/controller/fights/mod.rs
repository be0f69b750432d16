//! Detects write fights, in which a controller's write keeps being undone.
//!
//! A write counts as a round of a fight if it has the same content as the key's last write to that object, and still
//! changes the object. Another writer or a mutating webhook must then have reverted the last write.

mod intent;
mod owners;

use std::{collections::HashMap, pin::Pin, time::Duration};

use futures::TryFutureExt;
use tokio::time::Instant;

pub(super) use self::intent::Intent;
use self::owners::Stored;
use super::Context;
use crate::{
    client::{Reply, RequestError},
    core::{Id, Kind, digest},
};

/// This many rounds make a fight.
const ROUNDS: u8 = 6;
/// The hold: how long a key in a fight waits between reconciles, even if something changes.
pub(super) const HOLD: Duration = Duration::from_secs(20);
/// Rounds that are further apart than this do not count as a fight.
const LONGEST_GAP: Duration = Duration::from_secs(10);
/// The longest gap for a key that is already held. It allows for a few reconciles that end in a conflict.
const LONGEST_GAP_WHEN_HELD: Duration = Duration::from_secs(90);

/// One controller's recent writes.
#[derive(Default)]
pub(super) struct Fights {
    /// By the digest of a key and the object that it wrote.
    streaks: HashMap<u64, Streak>,
    sweep_at: usize,
    /// What is being undone, for each key that is held.
    held: HashMap<Id, String>,
}

struct Streak {
    content: u64,
    /// Tells this write's result from the last one's. They are equal if it changed nothing.
    effect: u64,
    rounds: u8,
    last: Instant,
}

impl Streak {
    fn goes_on(&self, is_held: bool, now: Instant) -> bool {
        now - self.last < if is_held && self.rounds >= ROUNDS { LONGEST_GAP_WHEN_HELD } else { LONGEST_GAP }
    }
}

impl Fights {
    fn rounds(&self, key: &Id, target: u64, content: u64, now: Instant) -> u8 {
        let streak = self.streaks.get(&target).filter(|streak| streak.content == content);
        streak.filter(|streak| streak.goes_on(self.held.contains_key(key), now)).map_or(0, |streak| streak.rounds)
    }

    /// Counts a write, and says whether it is a round of a fight.
    fn count(&mut self, key: &Id, target: u64, content: u64, effect: u64, now: Instant) -> bool {
        let rounds = self.rounds(key, target, content, now).saturating_add(1);
        if rounds > 1 && self.streaks.get(&target).is_some_and(|last| last.effect == effect) {
            return false;
        }
        if self.streaks.len() >= self.sweep_at {
            self.streaks.retain(|_, streak| streak.goes_on(true, now));
            self.sweep_at = self.streaks.len() * 2 + 64;
            self.streaks.shrink_to(self.sweep_at);
        }
        self.streaks.insert(target, Streak { content, effect, rounds, last: now });
        rounds >= ROUNDS
    }

    /// Records what a reconcile found. Returns the key's fight, if any, and whether its description is new.
    pub(super) fn settle(&mut self, key: &Id, found: Option<String>, met_conflict: bool) -> Option<(String, bool)> {
        let known = self.held.remove(key);
        // A fast rival makes our writes conflict, so a conflict does not mean that the fight is over.
        let fight = found.or(known.clone().filter(|_| met_conflict))?;
        self.held.insert(key.clone(), fight.clone());
        // A fast rival can write just after the read that would have identified it. The next round then names it.
        let is_news = known.as_ref() != Some(&fight);
        Some((fight, is_news))
    }
}

impl Context {
    /// Sends a write, and notes if it is a round of a fight. It borrows `send`, which is large and would be held twice.
    pub(super) async fn write(
        &self,
        kind: &Kind,
        id: &Id,
        intent: Intent<'_>,
        send: Pin<&mut dyn Future<Output = Result<Reply, RequestError>>>,
    ) -> Result<Reply, RequestError> {
        // A task keeps its own pace, and objects with generated names are meant to be alike.
        if self.run.holder.is_task || id.name().is_empty() {
            return send.await;
        }
        let (scope, key, target) = (&self.run.scope, &self.run.holder.id, self.next_target(kind, id));
        let send = send.inspect_err(|error| self.run.met_conflict.update(|met| met || error.is_conflict()));
        let count = |effect| scope.fights.borrow_mut().count(key, target, intent.content, effect, Instant::now());
        let rounds = scope.fights.borrow().rounds(key, target, intent.content, Instant::now());
        if rounds == 0 {
            return send.await.inspect(|_| _ = count(0));
        }
        // No outside change triggered this run, and a periodic one may well write "Checking" and then "Ready" each
        // time.
        if scope.mailbox.borrow().queue.is_self_paced(key) {
            return send.await;
        }
        // Read first, because our write will erase the rival's `managedFields` entry. An apply also has no precondition
        // that would show whether it changed anything.
        let is_worth_a_look = intent.is_update() && rounds >= if intent.is_apply() { ROUNDS / 2 } else { ROUNDS - 1 };
        let before = if is_worth_a_look { Box::pin(Stored::read(self.api(kind), id)).await } else { None };
        let reply = send.await?;
        let after = Stored::of(&reply);
        if intent.effect(before.as_ref(), &after).is_some_and(count) {
            let rivals = before.and_then(|before| before.displaced_in(&after));
            let by = rivals.map_or("another writer or a webhook".into(), |names| format!("the field manager {names}"));
            let fight = format!("the {} of {} {} keeps being undone by {by}", intent.noun(), kind.name, id.as_str());
            self.run.fight.set(Some(fight));
        }
        Ok(reply)
    }

    /// Identifies a write by key, object and position, so that a run's second write to an object is compared with the
    /// last run's second.
    fn next_target(&self, kind: &Kind, id: &Id) -> u64 {
        let object = digest((&self.connection.cluster.name, &kind.resource, id));
        let mut counts = self.run.write_counts.borrow_mut();
        let count = counts.entry(object).and_modify(|count| *count += 1).or_default();
        digest((&self.run.holder.id, self.run.uid.get(), object, count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of the first write that is a round of a fight, given the content and effect of each.
    fn first_round(gap: u64, write: impl Fn(u64) -> (u64, u64)) -> Option<u64> {
        let (mut fights, start) = (Fights::default(), Instant::now());
        (1..100).find(|&n| {
            fights.count(&Id::new(None, "a"), 0, write(n).0, write(n).1, start + Duration::from_secs(n * gap))
        })
    }

    #[test]
    fn only_the_same_write_that_keeps_having_an_effect_is_a_fight() {
        assert_eq!(first_round(0, |n| (1, n)), Some(6));
        assert_eq!(first_round(9, |n| (1, n)), Some(6));
        assert_eq!(first_round(10, |n| (1, n)), None);
        assert_eq!(first_round(0, |n| (n % 2, n)), None);
        assert_eq!(first_round(0, |_| (1, 7)), None);
    }

    #[test]
    fn a_fight_that_has_ended_is_not_taken_up_again_by_one_repair() {
        let (mut fights, key, start) = (Fights::default(), Id::new(None, "a"), Instant::now());
        (1..=6).for_each(|effect| _ = fights.count(&key, 0, 1, effect, start));
        fights.settle(&key, Some("it".into()), false);
        assert!(fights.count(&key, 0, 1, 7, start + HOLD));
        fights.settle(&key, None, false);
        assert!(!fights.count(&key, 0, 1, 8, start + 3 * HOLD));
    }

    #[test]
    fn a_fight_is_news_once_lasts_through_conflicts_and_ends_with_a_quiet_run() {
        let (mut fights, key, fight) = (Fights::default(), Id::new(None, "a"), || "it".to_owned());
        assert_eq!(fights.settle(&key, None, true), None);
        assert_eq!(fights.settle(&key, Some(fight()), false), Some((fight(), true)));
        assert_eq!(fights.settle(&key, None, true), Some((fight(), false)));
        assert_eq!(fights.settle(&key, None, false), None);
    }
}
