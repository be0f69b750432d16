//! Asks for a Shoot's place among those that take a change of their Seed, and says how that is going.

use kube::ResourceExt;
use troupe_actors::Key;

use super::{Halt, Reconciliation};
use crate::{
    api::{Condition, ExtendedSeed},
    controllers::shoot::{
        maintenance::{self, Request, State, USUAL_CONCURRENCY},
        plan::{ETCD_FULL, is_full},
        report::Outcome,
    },
    updates::{UP_TO_DATE, Update},
};

impl Reconciliation<'_> {
    /// `is_due` says whether the Shoot would be changed if it were free to.
    pub(super) fn pace(&mut self, seed: &ExtendedSeed, state: State, causes: &[String], is_due: impl FnOnce() -> bool) {
        let (shoot, name) = (self.shoot, seed.name_any());
        // No API server starts on a full etcd. That is the tenant's doing, and they need the one that runs to undo it.
        let is_full = is_full(None, causes) || self.report.has_reason(Condition::READY, ETCD_FULL);
        let update = match Update::of(shoot.status.as_ref()) {
            Some(update) if update.has_begun() => {
                let observed = shoot.status.as_ref().and_then(|status| status.observed_generation);
                maintenance::proceed(update, state, is_full || observed != shoot.metadata.generation)
            }
            waiting if state == State::Working => waiting,
            _ => (!is_full && is_due()).then(|| {
                let request = Request {
                    seed: &name,
                    limit: seed.extensions.maintenance.max_concurrent_shoots.unwrap_or(USUAL_CONCURRENCY),
                    is_healthy: state == State::Settled,
                    is_in_window: maintenance::is_in_window(
                        shoot.extensions.maintenance.time_window.as_ref(),
                        self.report.now,
                    ),
                };
                self.controller.scheduler.updates(|updates| updates.request(Key::of(&**shoot), request))
            }),
        };
        match update {
            Some(update) => self.report.condition(UP_TO_DATE, "False", &format!("{update:?}"), &explain(update)),
            None => self.report.warn_of(UP_TO_DATE, None, false),
        }
    }
}

/// `None` if the reconcile ended before it could tell. An operation is failing as soon as a cause is known.
pub(super) fn state_of(built: &Result<(), Halt>, has_cause: bool) -> Option<State> {
    Some(match built {
        Ok(()) => State::Settled,
        Err(Halt::With(Outcome::Failed(_))) => State::Failing,
        Err(Halt::With(_)) if has_cause => State::Failing,
        Err(Halt::Turned(wait)) if wait.is_error => State::Failing,
        Err(Halt::With(_) | Halt::Turned(_)) => State::Working,
        Err(Halt::Stale | Halt::Error(_)) => return None,
    })
}

fn explain(update: Update) -> String {
    let how = match update {
        Update::WaitingForWindow => "waits for maintenance.timeWindow",
        Update::WaitingForOthers => "waits for other Shoots on the Seed",
        Update::Halted => "is held back, since another Shoot failed with it",
        Update::Updating | Update::Repairing => "is under way",
        Update::UpdateFailed => "has failed, and is held back from the Seed's other Shoots",
        Update::RepairFailed => "is applied, and the Shoot is not healthy",
    };
    format!("A change of the Seed or of Troupe, or the renewal of certificates, {how}")
}
