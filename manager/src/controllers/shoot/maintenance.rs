//! When a Shoot takes a change that its owner did not ask for: in its window, a few at a time, and not after a failure.

use std::collections::HashMap;

use k8s_openapi::jiff::Timestamp;
use troupe_actors::Key;

use crate::{
    api::{ExtendedShoot, extended::TimeWindow},
    updates::Update,
};

pub(super) const USUAL_CONCURRENCY: u8 = 3;
const DAY: i64 = 24 * 60 * 60;

/// Without a window, any time will do.
pub(super) fn is_in_window(window: Option<&TimeWindow>, now: Timestamp) -> bool {
    let Some((begin, end)) = window.and_then(|it| second_of_day(&it.begin).zip(second_of_day(&it.end))) else {
        return true;
    };
    (now.as_second() - begin).rem_euclid(DAY) <= (end - begin).rem_euclid(DAY)
}

/// In UTC, of a time such as `220000+0100`.
fn second_of_day(text: &str) -> Option<i64> {
    let number = |at: usize| text.get(at..at + 2)?.parse::<i64>().ok();
    let sign = if text.get(6..7)? == "-" { -1 } else { 1 };
    Some(number(0)? * 3600 + number(2)? * 60 + number(4)? - sign * (number(7)? * 3600 + number(9)? * 60))
}

/// How a reconcile left the control plane. What goes wrong within the Shoot is the tenant's, and plays no part.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum State {
    Settled,
    Working,
    Failing,
}

/// Whether nothing of the Shoot's own stands in the way of an update.
///
/// An upgrade that cannot take its backup would wait for ever, and hold a place that another Shoot could use.
pub(super) fn is_free_to_update(shoot: &ExtendedShoot, is_asleep: bool, lacks_backup: bool) -> bool {
    let status = &shoot.status_extensions;
    !is_asleep && !lacks_backup && status.restoring().is_none() && status.move_.is_none()
}

/// The next state of an update that has begun. After an edit by the owner, a failure no longer counts against the update.
pub(super) fn proceed(update: Update, state: State, is_edited: bool) -> Option<Update> {
    let is_proof = matches!(update, Update::Updating | Update::UpdateFailed) && !is_edited;
    let has_failed = state == State::Failing || matches!(update, Update::UpdateFailed | Update::RepairFailed);
    (state != State::Settled).then_some(match (is_proof, has_failed) {
        (true, false) => Update::Updating,
        (true, true) => Update::UpdateFailed,
        (false, false) => Update::Repairing,
        (false, true) => Update::RepairFailed,
    })
}

/// The Shoots that have begun an update, with their Seeds.
#[derive(Default)]
pub(super) struct Updates(HashMap<Key<ExtendedShoot>, (String, Update)>);

impl Updates {
    pub(super) fn note(&mut self, shoot: Key<ExtendedShoot>, update: Option<(&str, Update)>) {
        match update.filter(|(_, update)| update.has_begun()) {
            Some((seed, update)) => self.0.insert(shoot, (seed.into(), update)),
            None => self.0.remove(&shoot),
        };
    }

    /// Lets a Shoot begin, or says why it waits. One that is failing has no window to wait for.
    pub(super) fn request(&mut self, shoot: Key<ExtendedShoot>, request: Request) -> Update {
        let others = self.0.iter().filter(|(key, (seed, _))| **key != shoot && seed == request.seed);
        let others = Vec::from_iter(others.map(|(_, (_, update))| *update));
        let busy = others.iter().filter(|update| matches!(update, Update::Updating | Update::Repairing)).count();
        let update = match request.is_healthy {
            _ if others.contains(&Update::UpdateFailed) => Update::Halted,
            true if !request.is_in_window => Update::WaitingForWindow,
            _ if busy >= request.limit.into() => Update::WaitingForOthers,
            true => Update::Updating,
            false => Update::Repairing,
        };
        self.note(shoot, Some((request.seed, update)));
        update
    }
}

#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub(super) seed: &'a str,
    pub(super) limit: u8,
    pub(super) is_healthy: bool,
    pub(super) is_in_window: bool,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{controllers::shoot::blueprint::tests::shoot, updates::Update::*};

    #[test]
    fn a_window_has_an_offset_and_may_span_midnight() {
        let window = TimeWindow { begin: "233000+0100".into(), end: "200000-0500".into() };
        let is_open = |time| is_in_window(Some(&window), format!("2027-01-05T{time}Z").parse().unwrap());
        assert_eq!(["22:29", "22:30", "00:00", "01:00", "01:01"].map(is_open), [false, true, true, true, false]);
        assert!(is_in_window(None, Timestamp::now()));
    }

    #[test]
    fn a_few_begin_at_a_time_and_only_the_failure_of_a_healthy_shoot_halts_its_seed() {
        let (mut updates, key) = (Updates::default(), |name| Key::new(Some("team"), name));
        let usual = Request { seed: "eu", limit: 2, is_healthy: true, is_in_window: true };
        let closed = Request { is_in_window: false, ..usual };
        assert_eq!(updates.request(key("a"), closed), WaitingForWindow);
        assert_eq!(updates.request(key("broken"), Request { is_healthy: false, ..closed }), Repairing);
        assert_eq!(
            ["a", "a", "b"].map(|name| updates.request(key(name), usual)),
            [Updating, Updating, WaitingForOthers]
        );

        updates.note(key("broken"), proceed(Repairing, State::Failing, false).map(|update| ("eu", update)));
        assert_eq!(updates.request(key("b"), usual), Updating);
        updates.note(key("b"), None);
        updates.note(key("a"), proceed(Updating, State::Failing, false).map(|update| ("eu", update)));
        assert_eq!(updates.request(key("c"), usual), Halted);
        assert_eq!(updates.request(key("d"), Request { seed: "us", ..usual }), Updating);
    }

    #[test]
    fn an_update_waits_for_a_shoot_that_sleeps_or_moves_or_cannot_be_backed_up() {
        let moving = json!({ "id": "1", "from": "eu", "to": "us", "phase": "Preparing" });
        let (usual, moving) = (shoot(json!({})), shoot(json!({ "status": { "move": moving } })));
        let cases = [(&usual, false, false), (&usual, true, false), (&usual, false, true), (&moving, false, false)];
        let is_free = cases.map(|(shoot, is_asleep, lacks_backup)| is_free_to_update(shoot, is_asleep, lacks_backup));
        assert_eq!(is_free, [true, false, false, false]);
    }

    #[test]
    fn a_failure_lasts_until_the_shoot_settles_and_is_the_owners_once_they_edit_it() {
        assert_eq!(proceed(UpdateFailed, State::Working, false), Some(UpdateFailed));
        assert_eq!(proceed(UpdateFailed, State::Settled, false), None);
        assert_eq!(proceed(Updating, State::Failing, true), Some(RepairFailed));
    }
}
