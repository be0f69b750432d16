//! Derives a Shoot's Events and its health metric from a new status.

use super::{
    report::{Outcome, Report},
    scheduling::Wait,
};
use crate::api::{Condition, OperationState, OperationType, ShootStatus, TurnState, extended::RotationPhase};

pub(super) struct Event {
    pub(super) is_warning: bool,
    pub(super) reason: String,
    pub(super) message: String,
}

/// The Event for a status change, if any: one when an operation starts, one when it ends, and one for each new error.
pub(super) fn event(old: Option<&ShootStatus>, report: &Report, outcome: &Outcome) -> Option<Event> {
    let (new, old_ready) = (&report.status, old.and_then(ready));
    let Condition { reason, message, .. } = ready(new)?;
    let is_news = old_ready.is_none_or(|old| old.reason != *reason);
    let has_turn = |status: &ShootStatus| status.turn.as_ref().is_some_and(|turn| turn.state == TurnState::Held);
    let reason = match outcome {
        Outcome::Working(_) if is_news => activity(report),
        Outcome::Running | Outcome::Asleep | Outcome::Failed(_) if is_news => reason,
        // A repair that finished without waiting, so `Ready` kept its reason.
        Outcome::Running | Outcome::Asleep if old.is_some_and(has_turn) => "Reconciled",
        _ => return None,
    };
    Some(Event { is_warning: matches!(outcome, Outcome::Failed(_)), reason: reason.into(), message: message.clone() })
}

fn activity(report: &Report) -> &'static str {
    let status = &report.status;
    match (status.last_operation.as_ref().map(|it| it.type_), report.rest.is_some_and(|rest| rest.is_wanted)) {
        (Some(OperationType::Create), _) => "Creating",
        (Some(OperationType::Delete), _) => "Deleting",
        _ if report.extended.move_.is_some() => "Moving",
        _ if report.extended.restoring().is_some() => "Restoring",
        (_, true) => "Hibernating",
        _ if status.hibernated => "Waking",
        _ if report.is_upgrade => "Upgrading",
        _ if report.extended.rotation_phase().is_some_and(|phase| phase != RotationPhase::Completed) => "Rotating",
        _ => "Reconciling",
    }
}

/// Whether the Shoot is healthy, and the reason. An error counts until an operation has succeeded.
pub(super) fn health(status: &ShootStatus) -> (bool, &str) {
    let reason = ready(status).map_or("", |ready| &ready.reason);
    let is_pending = status.last_operation.as_ref().is_some_and(|it| it.state == OperationState::Pending);
    match status.last_errors.iter().flat_map(|error| &error.codes).next() {
        Some(code) if !is_pending => (false, code),
        _ => (![Wait::UNSCHEDULABLE, Wait::SEED_NOT_READY].contains(&reason), reason),
    }
}

fn ready(status: &ShootStatus) -> Option<&Condition> {
    status.conditions.iter().find(|condition| condition.type_ == Condition::READY)
}
