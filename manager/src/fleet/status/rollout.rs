//! The conditions that say how a rollout stands, and what a person can do about it.

use super::conditions::{self, STALLED, causes, condition, has_failed, is_current, is_done, those};
use crate::api::{Condition, keys};
use crate::fleet::plan::{Deletions, Fleet, Need, Phase, Slot};
use crate::fleet::policy::Pace;
use crate::fleet::render::names;

pub const ROLLED_OUT: &str = "RolledOut";
pub const PAUSED: &str = "RolloutPaused";

pub fn conditions(fleet: &Fleet) -> Vec<Condition> {
    let spec = &fleet.spec;
    let paused = spec.orders.is_paused.then(|| condition(conditions::PAUSED, true, PAUSED, &pause(fleet)));
    let stalled = failure(fleet).map(|(reason, message)| condition(STALLED, true, reason, &message));
    let deletions = fleet.deletions.batch.as_ref().map(|batch| match held_deletions(fleet) {
        Some((_, message)) => condition(Deletions::CONDITION, true, "TooManyDeletions", &message),
        None => {
            condition(Deletions::CONDITION, false, "Approved", &format!("the deletions {} are under way", batch.token))
        }
    });
    [spec.is_staged().then(|| rolled_out(fleet)), paused, stalled, deletions].into_iter().flatten().collect()
}

/// The reason and message of a problem that needs a user's action, if there is one.
pub fn obstacle(fleet: &Fleet) -> Option<(&'static str, String)> {
    missing_policy(fleet).or_else(|| held_deletions(fleet)).or_else(|| failure(fleet))
}

fn missing_policy(fleet: &Fleet) -> Option<(&'static str, String)> {
    match &fleet.spec.pace {
        Pace::Unknown(why) => Some(("RolloutPolicyMissing", why.clone())),
        _ => None,
    }
}

fn held_deletions(fleet: &Fleet) -> Option<(&'static str, String)> {
    let batch = fleet.deletions.held()?;
    let going = fleet.slots.iter().filter(|slot| slot.standing.need == Need::Retire);
    let message = format!(
        "{} pools would lose their workloads ({}), and the policy allows {}; if that is meant, run `troupe rollout approve {}` \
         or annotate {}={}",
        going.clone().count(),
        names::some_of(going.map(|slot| &*slot.site.name))?,
        batch.limit,
        fleet.spec.argument(),
        keys::APPROVED_DELETIONS,
        batch.token
    );
    Some((Deletions::CONDITION, message))
}

pub fn failure(fleet: &Fleet) -> Option<(&'static str, String)> {
    match (fleet.rolled_back(), &fleet.stage.phase) {
        (Some(why), _) => {
            let (bad, good) = (&fleet.history.name, &fleet.target.revision);
            Some((
                "RolledBack",
                format!(
                    "{bad} was rolled back to {good}, and is not retried until the template or overrides change: {why}"
                ),
            ))
        }
        (_, Phase::Halted(why)) => Some(("ProgressDeadlineExceeded", format!("the rollout has halted: {why}"))),
        _ => None,
    }
}

/// The reason and message if the rollout waits for a resume, a soak or a promotion.
pub fn gate(fleet: &Fleet) -> Option<(&'static str, String)> {
    match (&fleet.stage.phase, wave(fleet)) {
        (Phase::Paused, _) => Some((PAUSED, pause(fleet))),
        (Phase::Soaking(until), Some(wave)) => Some(("Soaking", format!("the wave {wave} soaks until {until:.0}"))),
        (Phase::AwaitingPromotion, Some(wave)) => {
            let (owner, release) = (fleet.spec.argument(), fleet.release());
            let how = format!("run `troupe rollout promote {owner}` or annotate {}={wave}@{release}", keys::PROMOTED);
            Some(("AwaitingPromotion", format!("the wave {wave} is done; to go on, {how}")))
        }
        _ => None,
    }
}

fn pause(fleet: &Fleet) -> String {
    format!("no more pools are updated until you run `troupe rollout resume {}`", fleet.spec.argument())
}

/// The name of the wave that the rollout is at.
pub fn wave(fleet: &Fleet) -> Option<&str> {
    Some(&fleet.spec.pace.policy()?.waves.get(fleet.stage.wave)?.name)
}

pub fn is_complete(fleet: &Fleet) -> bool {
    // Under a policy, a pool that becomes unavailable after the rollout has ended does not reopen it.
    let has_ended = fleet.spec.pace.policy().is_some() && fleet.is_last_good();
    let was_done = |slot: &Slot| has_ended && is_current(slot) && slot.standing.is_updated && slot.standing.was_done;
    wave(fleet).is_none()
        && fleet.selected().all(|slot| is_done(slot) || was_done(slot) || slot.standing.is_passed_over)
}

pub fn rolled_out(fleet: &Fleet) -> Condition {
    let (total, done) = (fleet.selected().count(), fleet.selected().filter(|slot| is_done(slot)).count());
    let is_complete = is_complete(fleet);
    let mut message = wave(fleet).map(|wave| format!("wave {wave}: ")).unwrap_or_default();
    message += &format!("{done} of {total} pools are done");
    message.extend(fleet.limit().map(|limit| format!(", {limit} at a time")));
    let is_awaited = |slot: &Slot| !is_done(slot) && !slot.standing.is_passed_over;
    let groups = [
        ("in progress", those(fleet, |slot| !is_complete && is_awaited(slot) && is_current(slot))),
        ("waiting", those(fleet, |slot| is_awaited(slot) && !is_current(slot) && !has_failed(slot))),
        ("passed over", those(fleet, |slot| slot.standing.is_passed_over && !is_done(slot))),
    ];
    for (label, pools) in groups {
        message.extend(pools.map(|pools| format!("; {label}: {pools}")));
    }
    match missing_policy(fleet).or_else(|| failure(fleet)) {
        Some((reason, why)) => condition(ROLLED_OUT, false, reason, &why),
        None if is_complete => condition(ROLLED_OUT, true, "Complete", &message),
        None => match gate(fleet) {
            Some((reason, why)) => condition(ROLLED_OUT, false, reason, &format!("{message}; {why}")),
            None => condition(ROLLED_OUT, false, "InProgress", &(message + &causes(fleet))),
        },
    }
}

/// The wave that a `RolledOut` condition names.
pub fn wave_in(rolled_out: &Condition) -> Option<&str> {
    Some(rolled_out.message.strip_prefix("wave ")?.split_once(':')?.0)
}
