//! The scheduler's state for one leadership term: the capacity that each Shoot uses, and its state at the gate.

use std::time::Instant;

use kube::ResourceExt;
use troupe_actors::{Key, TermId, is_paused};

use crate::api::{ExtendedSeed, ExtendedShoot, OperationState, ShootStatus, Turn, TurnState};
use crate::controllers::shoot::gate::{Base, Gate, Ticket};
use crate::controllers::shoot::maintenance::Updates;
use crate::controllers::shoot::placement::CapacityTracker;
use crate::seeds::key_of;
use crate::updates::Update;

#[derive(Default)]
pub(super) struct SchedulerCache {
    /// The term that it was loaded in.
    pub term: Option<TermId>,
    pub usage: CapacityTracker,
    pub gate: Gate,
    /// Loaded once, and then updated by each reconcile, since watch events may lag.
    pub updates: Updates,
}

impl SchedulerCache {
    /// The state as the API server has it.
    pub fn load(seeds: &[ExtendedSeed], shoots: &[ExtendedShoot], now: Instant) -> Self {
        let mut cache = Self::default();
        seeds.iter().for_each(|seed| cache.note_seed(&seed.name_any(), Some(seed)));
        shoots.iter().for_each(|shoot| cache.note_shoot(shoot));
        for shoot in shoots.iter().filter(|shoot| !is_paused(&shoot.metadata)) {
            cache.updates.note(Key::of(shoot), shoot.placed_on().zip(Update::of(shoot.status.as_ref())));
        }
        let mut turns: Vec<_> = shoots.iter().filter_map(|shoot| Some((held(shoot)?, Key::of(shoot)))).collect();
        // Newest first: two turns conflict only if the older one expired before its Shoot's status could record that.
        turns.sort_unstable();
        for (ticket, key) in turns.iter().rev() {
            cache.gate.restore(key, *ticket, now);
        }
        cache
    }

    pub fn note_seed(&mut self, name: &str, seed: Option<&ExtendedSeed>) {
        let base =
            |seed: &ExtendedSeed| seed.spec.shoot_ref.as_ref().map_or(Base::Static, |host| Base::Shoot(key_of(host)));
        self.gate.set_seed(name, seed.map(base));
    }

    pub fn note_shoot(&mut self, shoot: &ExtendedShoot) {
        let key = Key::of(shoot);
        if let Some(seed) = shoot.placed_on() {
            self.usage.book(shoot, seed);
        }
        let destination = shoot.status_extensions.move_.as_ref().map(|moving| moving.to.as_str());
        self.usage.reserve(shoot, destination.filter(|seed| Some(*seed) != shoot.placed_on()));
        self.gate.set_shoot(&key, shoot.bound_to(), is_settled(shoot));
        if let Some(ended) = turn(shoot).filter(|turn| turn.state != TurnState::Held) {
            self.gate.release(&key, ended.since.0);
        }
        if is_paused(&shoot.metadata) {
            self.gate.withdraw(&key);
        }
    }
}

pub(super) fn turn(shoot: &ExtendedShoot) -> Option<&Turn> {
    shoot.status.as_ref()?.turn.as_ref()
}

/// The ticket of the turn that the Shoot's status claims.
pub(super) fn held(shoot: &ExtendedShoot) -> Option<Ticket> {
    turn(shoot).filter(|turn| turn.state == TurnState::Held).map(|turn| turn.since.0)
}

/// Whether the Shoots that this one hosts may be changed without waiting for it.
fn is_settled(shoot: &ExtendedShoot) -> bool {
    // A host that is being deleted is never reconciled again, and is itself waiting for its Shoots to go.
    let is_deleting = shoot.metadata.deletion_timestamp.is_some();
    // Check the last operation too: an error or a wait that took no turn leaves the last turn as Succeeded.
    let is_current = |status: &ShootStatus| {
        let is_done = status.last_operation.as_ref().is_some_and(|last| last.state == OperationState::Succeeded);
        is_done && status.observed_generation == shoot.metadata.generation && !status.hibernated
    };
    let has_succeeded = turn(shoot).is_some_and(|turn| turn.state == TurnState::Succeeded);
    is_deleting || has_succeeded && shoot.status.as_ref().is_some_and(is_current) && !is_paused(&shoot.metadata)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::controllers::shoot::gate::{Refusal, Request};

    /// A settled Shoot with these changes. `host` is on the Seed `root`, and serves as the Seed of all others.
    fn shoot(name: &str, changes: Value) -> ExtendedShoot {
        let mut shoot = json!({
            "metadata": {"namespace": "n", "name": name, "generation": 1},
            "status": {
                "seedName": if name == "host" { "root" } else { "hosted" },
                "observedGeneration": 1,
                "lastOperation": {"type": "Create", "state": "Succeeded", "progress": 100, "description": ""},
                "turn": {"state": "Succeeded", "since": "2026-01-01T00:00:00.000001Z"},
            },
        });
        json_patch::merge(&mut shoot, &changes);
        from_value(shoot).unwrap()
    }

    fn with_turn(name: &str, state: &str, second: u8) -> ExtendedShoot {
        let since = format!("2026-01-01T00:00:{second:02}.000001Z");
        shoot(name, json!({"status": {"turn": {"state": state, "since": since}}}))
    }

    fn open(shoots: &[ExtendedShoot]) -> SchedulerCache {
        let seeds = json!([
            {"metadata": {"name": "root"}},
            {"metadata": {"name": "hosted"}, "spec": {"shootRef": {"namespace": "n", "name": "host"}}},
        ]);
        SchedulerCache::load(&from_value::<Vec<ExtendedSeed>>(seeds).unwrap(), shoots, Instant::now())
    }

    fn key(name: &str) -> Key<ExtendedShoot> {
        Key::new(Some("n"), name)
    }

    fn ask(cache: &mut SchedulerCache, name: &str) -> Result<(), Refusal> {
        let request = Request { ticket: Ticket::MAX, is_deletion: false };
        cache.gate.request(&key(name), request, Instant::now())
    }

    #[test]
    fn in_a_new_term_a_settled_host_need_not_run_before_its_children() {
        let mut cache = open(&[shoot("child", json!({})), shoot("host", json!({}))]);
        assert_eq!(ask(&mut cache, "child"), Ok(()));
        assert_eq!((cache.usage.used("root"), cache.usage.used("hosted")), (1, 1));
    }

    #[test]
    fn a_turn_outlives_its_term_and_ends_when_the_status_says_so() {
        let mut cache = open(&[with_turn("child", "Held", 2), shoot("host", json!({}))]);
        assert_eq!(ask(&mut cache, "host"), Err(Refusal::ChildActive));
        // A stale cache shows the end of the turn before.
        cache.note_shoot(&with_turn("child", "Succeeded", 1));
        assert_eq!(cache.gate.take_woken(), []);
        cache.note_shoot(&with_turn("child", "Failed", 2));
        assert_eq!(cache.gate.take_woken(), [key("host")]);
        assert_eq!(ask(&mut cache, "host"), Ok(()));
    }

    #[test]
    fn of_two_recorded_turns_that_clash_the_later_counts() {
        for (first, second) in [("child", "host"), ("host", "child")] {
            let cache = open(&[with_turn(first, "Held", 1), with_turn(second, "Held", 2)]);
            assert!(cache.gate.ticket(&key(first)).is_none() && cache.gate.ticket(&key(second)).is_some());
        }
    }

    #[test]
    fn a_host_that_failed_changed_sleeps_or_is_paused_lets_no_child_in() {
        for changes in [
            json!({"status": {"turn": {"state": "Failed"}}}),
            json!({"status": {"turn": null}}),
            json!({"status": {"lastOperation": {"state": "Error"}}}),
            json!({"status": {"lastOperation": {"state": "Pending"}}}),
            json!({"status": {"hibernated": true}}),
            json!({"metadata": {"generation": 2}}),
            json!({"metadata": {"annotations": {"troupe.dev/paused": "true"}}}),
        ] {
            let mut cache = open(&[shoot("child", json!({})), shoot("host", changes)]);
            assert_eq!(ask(&mut cache, "child"), Err(Refusal::ParentNotReconciled(key("host"))));
        }
    }

    #[test]
    fn a_host_that_waits_to_be_deleted_lets_its_children_in() {
        let deleting = json!({"metadata": {"generation": 2, "deletionTimestamp": "2026-01-01T00:00:00Z"}});
        let mut cache = open(&[shoot("child", json!({})), shoot("host", deleting)]);
        assert_eq!(ask(&mut cache, "child"), Ok(()));
    }

    #[test]
    fn a_seed_that_is_gone_or_has_become_a_shoot_is_no_longer_a_root() {
        let mut cache = open(&[shoot("host", json!({}))]);
        cache.note_seed("root", None);
        assert_eq!(ask(&mut cache, "host"), Err(Refusal::ParentUnknown));
        let seed = from_value(json!({"spec": {"shootRef": {"namespace": "n", "name": "host"}}})).unwrap();
        cache.note_seed("root", Some(&seed));
        assert_eq!(ask(&mut cache, "host"), Err(Refusal::Cycle(key("host"))));
    }
}
