//! The Events of a pass. A warning is given when the status first shows its cause, so a restart repeats none.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Resource;

use super::super::apply::Outcome;
use super::super::desired::Desired;
use super::super::plan::{Overriding, Plan, PoolPhase, Step};
use super::super::status;
use super::super::template::Kind;
use super::Blocked;
use crate::api::{Condition, YurtAppDaemon, YurtAppDaemonStatus as Status};

/// OpenYurt's, so that what filters on it keeps working.
pub const COMPONENT: &str = "yurt-app-daemon-controller";

#[derive(Debug)]
pub struct Event {
    pub about: ObjectReference,
    pub reason: &'static str,
    pub message: String,
}

/// In OpenYurt's words.
pub fn successes(daemon: &YurtAppDaemon, outcome: &Outcome) -> Vec<Event> {
    let done = [
        ("Successful CreateWorkload", "Create", &outcome.created),
        ("Successful DeleteWorkload", "Delete", &outcome.deleted),
    ];
    let mut events = Vec::new();
    for (reason, verb, kinds) in done {
        for kind in Kind::ALL.into_iter().filter(|kind| kinds.contains(kind)) {
            let count = kinds.iter().filter(|other| **other == kind).count();
            events.push(event(daemon, reason, &format!("{verb} {count} Workload type({kind})")));
        }
    }
    events
}

pub fn of_blocked(daemon: &YurtAppDaemon, why: &Blocked, new: &Status) -> Vec<Event> {
    let ready = news(daemon, new, Condition::READY);
    Vec::from_iter(ready.map(|_| event(daemon, why.reason(), why.message())))
}

pub fn warnings(desired: &Desired, plan: &Plan, new: &Status) -> Vec<Event> {
    let daemon = desired.daemon;
    let mut events = Vec::new();

    if let Some(failure) = news(daemon, new, status::FAILURE) {
        let failed = plan.pools.iter().find(|pool| matches!(pool.phase, PoolPhase::Failed(_)));
        let reason = match failed.map(|pool| (pool.steps.first(), &pool.workload)) {
            Some((Some(Step::Delete(_)), _)) => "Failed DeleteWorkload",
            Some((Some(Step::Create(..)), _) | (_, None)) => "Failed CreateWorkload",
            _ => "Failed UpdateWorkload",
        };
        events.push(event(daemon, reason, &failure.message));
        if let Some(overrider) = desired.overriders.first()
            && failure.message.contains(&desired.blame(""))
        {
            events.push(event(*overrider, "FailedOverride", &failure.message));
        }
    }

    if news(daemon, new, Overriding::CONDITION).is_some() {
        events.extend(plan.overriding.hold().map(|(reason, message)| event(daemon, reason, &message)));
        for (overrider, note) in desired.overrider_notes() {
            events.push(event(overrider, "OverrideIgnored", &note));
            events.push(event(daemon, "OverrideIgnored", &note));
        }
    }

    // OpenYurt's conditions have no reasons, so this one also changes when a daemon is taken over.
    let is_first_look = daemon.status.as_ref().is_none_or(|old| {
        let updated = status::find(old, status::UPDATED);
        old.observed_generation != new.observed_generation || updated.is_none_or(|c| c.reason.is_empty())
    });
    if is_first_look {
        events.extend(plan.warnings.iter().map(|warning| event(daemon, warning.reason, &warning.message)));
    }
    events
}

/// The condition of this type, if it says something that it did not say before.
fn news<'s>(daemon: &YurtAppDaemon, new: &'s Status, type_: &str) -> Option<&'s Condition> {
    let old = daemon.status.as_ref().and_then(|old| status::find(old, type_));
    status::find(new, type_).filter(|new| old != Some(new))
}

fn event(about: &impl Resource<DynamicType = ()>, reason: &'static str, message: &str) -> Event {
    Event { about: about.object_ref(&()), reason, message: message.into() }
}
