//! One reconcile's dealings with the gate.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use troupe_actors::{Context, Error, Key, Next};

use super::{Scheduler, Verdict, Wait, cache};
use crate::api::{ExtendedSeed, ExtendedShoot, OperationState, Turn, TurnState};
use crate::controllers::shoot::gate::{Gate, Refusal, Request, Ticket};

/// The shortest delay before asking again. An overdue turn that is in use ends with its reconcile, in about this long.
const SHORTEST_WAIT: Duration = Duration::from_secs(1);

/// Permission to read from a Shoot's Seed, and to ask for a turn. Keep it until the reconcile ends.
pub(in crate::controllers::shoot) struct Permit<'a> {
    pub seed: Arc<ExtendedSeed>,
    scheduler: &'a Scheduler,
    shoot: Arc<ExtendedShoot>,
    keeps_place: Cell<bool>,
}

impl<'a> Permit<'a> {
    pub(super) fn new(scheduler: &'a Scheduler, shoot: Arc<ExtendedShoot>, seed: Arc<ExtendedSeed>) -> Self {
        Self { seed, scheduler, shoot, keeps_place: Cell::new(false) }
    }

    /// Keeps the Shoot's place in line at the gate if the reconcile is cancelled during `wait`, to go on later.
    pub async fn keeping_place<T>(&self, wait: impl Future<Output = T>) -> T {
        let before = self.keeps_place.replace(true);
        let result = wait.await;
        self.keeps_place.set(before);
        result
    }

    /// Lets the reconcile change the Shoot, once the gate has granted a turn and the status shows it.
    ///
    /// The turn lasts until a status is written that [ends](crate::api::ShootStatus::end_turn) it.
    pub async fn take_turn(&self, cx: &Context) -> Result<Verdict<()>, Error> {
        let Self { scheduler, shoot, .. } = self;
        self.keeps_place.set(true);
        let (key, now) = (Key::of(&**shoot), Instant::now());
        match scheduler.cache.with(|cache| ask(shoot, &mut cache.gate, now)) {
            Ok(ticket) if cache::held(shoot) == Some(ticket) => Ok(Verdict::Go(())),
            Ok(ticket) => {
                let turn = Turn { state: TurnState::Held, since: MicroTime(ticket) };
                scheduler.status.patch(cx, &shoot.metadata, json!({"turn": turn})).await?;
                Ok(Verdict::Recorded)
            }
            Err(refusal) => {
                // A holder that is paused, or whose reconciles all fail, will not end its own turn.
                let deadline = scheduler.cache.with(|cache| cache.gate.deadline(&key));
                let next = deadline.map_or(Next::Done, |at| Next::After((at - now).max(SHORTEST_WAIT)));
                scheduler.turn_away(shoot, Wait { next, ..refusal.into() }, cx).await
            }
        }
    }
}

impl Drop for Permit<'_> {
    /// If the reconcile did not ask for a turn, gives up the Shoot's place in line and any turn that its status lacks.
    fn drop(&mut self) {
        let key = Key::of(&*self.shoot);
        self.scheduler.cache.with(|cache| {
            cache.gate.set_in_use(&key, false);
            if self.keeps_place.get() {
                return;
            }
            if cache.gate.ticket(&key) == cache::held(&self.shoot) {
                cache.gate.withdraw(&key);
            } else {
                cache.gate.leave(&key);
            }
        });
    }
}

/// Tells the gate how far the Shoot is, and asks for a turn unless it still has one.
fn ask(shoot: &ExtendedShoot, gate: &mut Gate, now: Instant) -> Result<Ticket, Refusal> {
    let key = &Key::of(shoot);
    let operation = shoot.status.as_ref().and_then(|status| status.last_operation.as_ref());
    if let Some(operation) = operation.filter(|operation| operation.state == OperationState::Processing) {
        gate.report(key, operation.progress, now);
    }
    gate.expire(key, now);
    let ticket = match gate.ticket(key) {
        Some(ticket) => ticket,
        None => {
            let is_deletion = shoot.metadata.deletion_timestamp.is_some();
            let ticket = new_ticket();
            gate.request(key, Request { ticket, is_deletion }, now)?;
            ticket
        }
    };
    gate.set_in_use(key, true);
    Ok(ticket)
}

/// The current time, truncated to the microseconds that a status can store.
fn new_ticket() -> Ticket {
    let now = Timestamp::now();
    Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::controllers::shoot::{
        blueprint::tests::shoot,
        gate::{Base, STALL},
    };

    #[test]
    fn a_turn_lasts_while_the_progress_in_the_status_rises() {
        let at = |progress: i32| {
            let operation = json!({"type": "Create", "state": "Processing", "progress": progress, "description": ""});
            shoot(json!({"status": {"lastOperation": operation}}))
        };
        let (mut gate, key, start) = (Gate::default(), Key::of(&at(0)), Instant::now());
        gate.set_seed("root", Some(Base::Static));
        gate.set_shoot(&key, Some("root"), false);
        let answers = [(0, 0), (30, 1), (50, 2), (50, 3), (50, 4)].map(|(progress, steps)| {
            let answer = ask(&at(progress), &mut gate, start + STALL * steps * 2 / 3);
            gate.set_in_use(&key, false);
            answer
        });
        assert!(answers[..4].iter().all(|answer| answer.is_ok() && *answer == answers[0]), "{answers:?}");
        assert_eq!(answers[4], Err(Refusal::Stalled));
    }
}
