//! The Events that accompany a status. Each is emitted when its cause first appears in the status, so a restart repeats
//! none.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Resource;

use super::conditions::{self, FAILURE, MISTAKES, VANISHED, find};
use super::rollout::{self, ROLLED_OUT};
use super::{Blocked, Status};
use crate::api::Condition;
use crate::fleet::owner::Owner;
use crate::fleet::plan::{Fleet, Need, Overriding, Verb};

#[derive(Debug)]
pub struct Event {
    pub about: ObjectReference,
    pub is_warning: bool,
    pub reason: &'static str,
    pub message: String,
}

pub fn of_blocked(owner: &impl Owner, why: &Blocked, new: &Status) -> Vec<Event> {
    let ready = news(owner, new, Condition::READY);
    Vec::from_iter(
        ready.map(|_| Event { is_warning: *why != Blocked::Paused, ..event(owner, why.reason(), why.message()) }),
    )
}

pub fn warnings(owner: &impl Owner, fleet: &Fleet, new: &Status) -> Vec<Event> {
    let (spec, mut events) = (&fleet.spec, Vec::new());
    if let Some(failure) = news(owner, new, FAILURE) {
        // The reasons are the same as OpenYurt's.
        let reason = match fleet.slots.iter().find_map(|slot| fleet.failure(slot)) {
            Some((Verb::Delete, _)) => "Failed DeleteWorkload",
            Some((Verb::Create, _)) => "Failed CreateWorkload",
            _ => "Failed UpdateWorkload",
        };
        events.push(event(owner, reason, &failure.message));
        if let Some(overrider) = spec.overriders.first()
            && failure.message.contains(&spec.blame(""))
        {
            events.push(event(&**overrider, "FailedOverride", &failure.message));
        }
    }

    let vanished = news(owner, new, Condition::READY).filter(|ready| ready.reason == VANISHED);
    events.extend(vanished.map(|ready| event(owner, VANISHED, &ready.message)));

    let old_reason = owner.status().and_then(|old| find(old, Condition::READY)).map(|ready| &*ready.reason);
    let obstacle = rollout::obstacle(fleet).filter(|(reason, _)| {
        old_reason != Some(reason) && find(new, Condition::READY).is_some_and(|it| it.reason == *reason)
    });
    events.extend(obstacle.map(|(reason, message)| event(owner, reason, &message)));
    events.extend(news(owner, new, MISTAKES).map(|mistakes| event(owner, "LikelyMistake", &mistakes.message)));

    if news(owner, new, Overriding::CONDITION).is_some() {
        events.extend(fleet.overriding.hold().map(|(reason, message)| event(owner, reason, &message)));
        for (overrider, note) in spec.overrider_notes() {
            events.push(event(overrider, "OverrideIgnored", &note));
            events.push(event(owner, "OverrideIgnored", &note));
        }
    }

    // OpenYurt's conditions have no reasons, so an empty reason means that the fleet was just taken over.
    let is_first_look = owner.status().is_none_or(|old| {
        old.observed_generation != new.observed_generation
            || find(old, conditions::updated(spec.flavor)).is_none_or(|c| c.reason.is_empty())
    });
    if is_first_look {
        events.extend(fleet.warnings().iter().map(|warning| event(owner, warning.reason, &warning.message)));
    }
    events
}

/// Events for a rollout's start, waves and end. `is_rolling` tracks whether one is in progress, and is updated here.
pub fn progress(owner: &impl Owner, fleet: &Fleet, new: &Status, is_rolling: &mut bool) -> Vec<Event> {
    let Some(old) = owner.status().filter(|old| !old.current_revision.is_empty()) else { return Vec::new() };
    let normal = |reason, message: String| Event { is_warning: false, ..event(owner, reason, &message) };
    let (revision, number, mut events) = (&fleet.history.name, fleet.history.rollout(), Vec::new());
    let restarts = fleet.selected().any(|it| {
        !it.standing.is_passed_over
            && (it.standing.need == Need::Restart || (it.standing.had_turn(number) && !it.standing.is_done()))
    });
    let [before, after] = [old, new].map(|status| find(status, ROLLED_OUT));
    let has_begun =
        old.current_revision != *revision || (restarts && !*is_rolling && before.is_some_and(|it| it.status == "True"));
    events
        .extend(has_begun.then(|| {
            normal("RolloutStarted", format!("rolling out {revision} to {} pools", fleet.selected().count()))
        }));
    *is_rolling |= has_begun || restarts;

    let wave =
        after.and_then(rollout::wave_in).filter(|wave| has_begun || before.and_then(rollout::wave_in) != Some(wave));
    events.extend(
        wave.filter(|_| *is_rolling)
            .map(|wave| normal("WaveStarted", format!("the wave {wave} has started for {revision}"))),
    );
    let gate = rollout::gate(fleet).filter(|(reason, _)| {
        before.is_none_or(|it| it.reason != *reason) && after.is_some_and(|it| it.reason == *reason)
    });
    events.extend(gate.map(|(reason, message)| normal(reason, message)));
    if *is_rolling && rollout::is_complete(fleet) {
        *is_rolling = false;
        events.extend(
            fleet.rolled_back().is_none().then(|| normal("RolloutComplete", format!("{revision} is rolled out"))),
        );
    }
    events
}

/// The condition of this type, if it differs from the one in the owner's current status.
fn news<'s>(owner: &impl Owner, new: &'s Status, type_: &str) -> Option<&'s Condition> {
    let old = owner.status().and_then(|old| find(old, type_));
    find(new, type_).filter(|new| old != Some(new))
}

fn event(about: &impl Resource<DynamicType = ()>, reason: &'static str, message: &str) -> Event {
    Event { about: about.object_ref(&()), is_warning: true, reason, message: message.into() }
}
