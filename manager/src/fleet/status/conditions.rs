//! The conditions of a fleet.

use super::{Status, rollout};
use crate::api::Condition;
use crate::fleet::plan::{Fleet, Need, Overriding, Slot};
use crate::fleet::render::names;
use crate::fleet::{Flavor, json, mistakes};

/// Flux fails its health check at once on an object with this condition.
pub const STALLED: &str = "Stalled";
pub const PAUSED: &str = "Paused";
pub const FAILURE: &str = "WorkLoadFailure";
pub const MISTAKES: &str = "LikelyMistakes";
pub const VANISHED: &str = "NodePoolsVanished";
/// Reasons for `Ready=False` that usually resolve on their own.
pub const ROLLING_OUT: &str = "RollingOut";
pub const UNAVAILABLE: &str = "PoolsUnavailable";
const MAX_MESSAGE: usize = 2000;
const CAUSES_SHOWN: usize = 3;

pub fn of(fleet: &Fleet) -> Vec<Condition> {
    let (flavor, failures) = (fleet.spec.flavor, failures(fleet));
    let mistakes = Some(mistakes::all(fleet).join("; ")).filter(|all| !all.is_empty());
    let provisioned = flavor.pick("WorkLoadProvisioned", "AppDispatched");
    let mut conditions = vec![
        ready(fleet, failures.as_deref()),
        all_pools(provisioned, "Provisioned", fleet, |slot| slot.standing.has_workload),
        all_pools(updated(flavor), "Updated", fleet, is_current),
    ];
    conditions.extend(failures.map(|message| condition(FAILURE, true, "WorkloadFailed", &message)));
    conditions.extend(rollout::conditions(fleet));
    conditions.extend(overridden(fleet));
    conditions.extend(mistakes.map(|message| condition(MISTAKES, true, "LikelyMistake", &message)));
    if flavor == Flavor::Set {
        let (has_pools, is_tidy) =
            (fleet.selected().next().is_some(), fleet.slots.iter().all(|it| it.standing.need != Need::Retire));
        conditions.push(all_pools("AppReady", "Available", fleet, |slot| slot.standing.is_available));
        conditions.push(condition("AppDeleted", is_tidy, if is_tidy { "Deleted" } else { "NotDeleted" }, ""));
        conditions.push(condition("PoolFound", has_pools, if has_pools { "Found" } else { "NoPools" }, ""));
    }
    conditions
}

/// OpenYurt's name for the condition that every pool has the newest template.
pub fn updated(flavor: Flavor) -> &'static str {
    flavor.pick("WorkLoadUpdated", "AppUpdated")
}

pub fn find<'s>(status: &'s Status, type_: &str) -> Option<&'s Condition> {
    status.conditions.iter().find(|condition| condition.type_ == type_)
}

fn ready(fleet: &Fleet, failures: Option<&str>) -> Condition {
    let not = |reason, message: &str| condition(Condition::READY, false, reason, message);
    let count = |test: fn(&Slot) -> bool| fleet.selected().filter(|slot| test(slot)).count();
    let (total, done) = (count(|_| true), count(is_done));
    // A pool that waits for its turn still serves with its old pods, so it counts as ready.
    let serving = format!("{} of {total} pools are ready", count(|slot| slot.standing.is_available));
    let awaited = |slot: &Slot| !is_done(slot) && !slot.standing.is_passed_over;
    let waiting =
        |progress| format!("{progress}; waiting for {}{}", those(fleet, awaited).unwrap_or_default(), causes(fleet));
    let obstacle = (fleet.overriding.hold().or_else(|| vanished(fleet))).or_else(|| rollout::obstacle(fleet));
    if let Some((reason, message)) = obstacle {
        not(reason, &message)
    } else if let Some(message) = failures {
        not("WorkloadFailed", message)
    } else if fleet.selected().any(|slot| awaited(slot) && !(is_current(slot) && slot.standing.is_updated)) {
        let slow = fleet.slow_write.filter(|_| !fleet.selected().all(is_current)).map(|took| {
            format!("; the API server took {} s to answer a write, so check its admission webhooks", took.as_secs())
        });
        let progress = format!("{serving}, {done} with the new pods");
        match rollout::gate(fleet) {
            Some((reason, message)) => {
                not(if reason == rollout::PAUSED { reason } else { ROLLING_OUT }, &format!("{progress}; {message}"))
            }
            None => not(ROLLING_OUT, &(waiting(progress) + &slow.unwrap_or_default())),
        }
    } else if fleet.selected().any(awaited) {
        not(UNAVAILABLE, &waiting(serving))
    } else if total == 0 {
        condition(
            Condition::READY,
            true,
            "NoPools",
            fleet.spec.flavor.pick("nodepoolSelector selects no pool", "no pool is named or selected"),
        )
    } else if let Some(pools) = those(fleet, |slot| !is_done(slot)) {
        condition(
            Condition::READY,
            true,
            "PoolsPassedOver",
            &format!("{serving}; passed over: {pools}{}", causes(fleet)),
        )
    } else {
        condition(Condition::READY, true, "AllPoolsReady", &serving)
    }
}

/// The causes of the first few unfinished pools, each preceded by a semicolon.
pub fn causes(fleet: &Fleet) -> String {
    let causes =
        fleet.selected().filter(|slot| !is_done(slot)).filter_map(|slot| Some((&slot.site.name, fleet.cause(slot)?)));
    causes.take(CAUSES_SHOWN).map(|(pool, cause)| format!("; {pool}: {}", cause.message)).collect()
}

fn vanished(fleet: &Fleet) -> Option<(&'static str, String)> {
    let pools = fleet.slots.iter().filter(|slot| slot.standing.need == Need::Vanished);
    let pools = names::some_of(pools.map(|slot| &*slot.site.name))?;
    let message = format!(
        "the NodePool CRD was deleted, and {pools} with it, so their workloads are kept; create the pools again, or \
         delete the workloads that should go"
    );
    Some((VANISHED, message))
}

fn all_pools(type_: &str, reason: &str, fleet: &Fleet, test: impl Fn(&Slot) -> bool) -> Condition {
    match those(fleet, |slot| !test(slot)) {
        None => condition(type_, true, reason, ""),
        Some(lacking) => condition(type_, false, &format!("Not{reason}"), &format!("not in {lacking}")),
    }
}

/// The first pool's failure in full, and the names of the other failing pools.
fn failures(fleet: &Fleet) -> Option<String> {
    let mut failed = fleet.slots.iter().filter(|slot| has_failed(slot));
    let first = failed.next()?;
    let (pool, (_, why)) = (&first.site.name, fleet.failure(first)?);
    Some(match names::some_of(failed.map(|slot| &*slot.site.name)) {
        None => format!("pool {pool}: {why}"),
        Some(others) => format!("pool {pool} (also failing: {others}): {why}"),
    })
}

fn overridden(fleet: &Fleet) -> Option<Condition> {
    let (is_applied, reason, message) = match &fleet.overriding {
        Overriding::Never => return None,
        Overriding::Applied(name) => (true, "Applied", format!("the YurtAppOverrider {name} is in force")),
        Overriding::Emptied(_) => (false, Overriding::EMPTIED, "the YurtAppOverrider has no entries".into()),
        held => held.hold().map(|(reason, message)| (false, reason, message))?,
    };
    let notes = fleet.spec.overrider_notes().into_iter().map(|(_, note)| note);
    let message = [message].into_iter().chain(notes).collect::<Vec<_>>();
    Some(condition(Overriding::CONDITION, is_applied, reason, &message.join("; ")))
}

pub fn those(fleet: &Fleet, test: impl Fn(&Slot) -> bool) -> Option<String> {
    names::some_of(fleet.selected().filter(|slot| test(slot)).map(|slot| &*slot.site.name))
}

pub fn has_failed(slot: &Slot) -> bool {
    slot.standing.need == Need::Failed || slot.standing.is_refused
}

pub fn is_current(slot: &Slot) -> bool {
    slot.standing.need == Need::Nothing && !slot.standing.needs_place && !slot.standing.is_refused
}

pub fn is_done(slot: &Slot) -> bool {
    is_current(slot) && slot.standing.is_done()
}

pub fn truth(holds: bool) -> &'static str {
    if holds { "True" } else { "False" }
}

pub fn condition(type_: &str, holds: bool, reason: &str, message: &str) -> Condition {
    Condition {
        type_: type_.into(),
        status: truth(holds).into(),
        reason: reason.into(),
        message: json::clip(message, MAX_MESSAGE).into(),
        last_transition_time: None,
    }
}
