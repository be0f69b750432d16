//! The warnings that go with a status. One is given when the status first shows its cause, so a restart repeats none.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Resource;

use super::conditions::{FAILURE, UPDATED, VANISHED, find};
use super::{Blocked, Status};
use crate::api::Condition;
use crate::fleet::plan::{Fleet, Overriding, Verb};
use crate::fleet::spec::Owner;

#[derive(Debug)]
pub struct Event {
    pub about: ObjectReference,
    pub reason: &'static str,
    pub message: String,
}

pub fn of_blocked(owner: &impl Owner, why: &Blocked, new: &Status) -> Vec<Event> {
    let ready = news(owner, new, Condition::READY);
    Vec::from_iter(ready.map(|_| event(owner, why.reason(), why.message())))
}

pub fn warnings(owner: &impl Owner, fleet: &Fleet, new: &Status) -> Vec<Event> {
    let (spec, mut events) = (&fleet.spec, Vec::new());
    if let Some(failure) = news(owner, new, FAILURE) {
        // In OpenYurt's words.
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

    if news(owner, new, Overriding::CONDITION).is_some() {
        events.extend(fleet.overriding.hold().map(|(reason, message)| event(owner, reason, &message)));
        for (overrider, note) in spec.overrider_notes() {
            events.push(event(overrider, "OverrideIgnored", &note));
            events.push(event(owner, "OverrideIgnored", &note));
        }
    }

    // OpenYurt's conditions have no reasons, so this one also changes when a fleet is taken over.
    let is_first_look = owner.status().is_none_or(|old| {
        old.observed_generation != new.observed_generation || find(old, UPDATED).is_none_or(|c| c.reason.is_empty())
    });
    if is_first_look {
        events.extend(fleet.warnings().iter().map(|warning| event(owner, warning.reason, &warning.message)));
    }
    events
}

/// The condition of this type, if it says something that it did not say before.
fn news<'s>(owner: &impl Owner, new: &'s Status, type_: &str) -> Option<&'s Condition> {
    let old = owner.status().and_then(|old| find(old, type_));
    find(new, type_).filter(|new| old != Some(new))
}

fn event(about: &impl Resource<DynamicType = ()>, reason: &'static str, message: &str) -> Event {
    Event { about: about.object_ref(&()), reason, message: message.into() }
}
