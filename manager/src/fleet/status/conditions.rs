//! The conditions of a fleet.

use super::Status;
use crate::api::Condition;
use crate::fleet::plan::{Fleet, Need, Overriding, Slot};
use crate::fleet::render::names;

/// Flux gives up at once on an object that has it.
pub const STALLED: &str = "Stalled";
pub const FAILURE: &str = "WorkLoadFailure";
pub const UPDATED: &str = "WorkLoadUpdated";
pub const VANISHED: &str = "NodePoolsVanished";
const MAX_MESSAGE: usize = 2000;

pub fn of(fleet: &Fleet) -> Vec<Condition> {
    let failures = failures(fleet);
    let conditions = [
        Some(ready(fleet, failures.as_deref())),
        Some(all_pools("WorkLoadProvisioned", "Provisioned", fleet, |slot| slot.standing.has_workload)),
        Some(all_pools(UPDATED, "Updated", fleet, is_current)),
        failures.map(|message| condition(FAILURE, true, "WorkloadFailed", &message)),
        fleet.spec.max_unavailable.map(|limit| rolled_out(fleet, limit.of(fleet.selected().count()))),
        overridden(fleet),
    ];
    conditions.into_iter().flatten().collect()
}

pub fn find<'s>(status: &'s Status, type_: &str) -> Option<&'s Condition> {
    status.conditions.iter().find(|condition| condition.type_ == type_)
}

fn ready(fleet: &Fleet, failures: Option<&str>) -> Condition {
    let not = |reason, message: &str| condition(Condition::READY, false, reason, message);
    let (total, done) = (fleet.selected().count(), fleet.selected().filter(|slot| is_done(slot)).count());
    let progress = format!("{done} of {total} pools are ready");
    let waiting = || format!("{progress}; waiting for {}", those(fleet, |slot| !is_done(slot)).unwrap_or_default());
    if let Some((reason, message)) = fleet.overriding.hold() {
        not(reason, &message)
    } else if let Some(message) = vanished(fleet) {
        not(VANISHED, &message)
    } else if let Some(message) = failures {
        not("WorkloadFailed", message)
    } else if fleet.selected().any(|slot| !is_current(slot) || !slot.standing.is_updated) {
        let slow = fleet.slow_write.filter(|_| !fleet.selected().all(is_current)).map(|took| {
            format!("; the API server took {} s over a write, so check its admission webhooks", took.as_secs())
        });
        not("RollingOut", &(waiting() + &slow.unwrap_or_default()))
    } else if done < total {
        not("PoolsUnavailable", &waiting())
    } else if total == 0 {
        condition(Condition::READY, true, "NoPools", "nodepoolSelector selects no pool")
    } else {
        condition(Condition::READY, true, "AllPoolsReady", &progress)
    }
}

fn vanished(fleet: &Fleet) -> Option<String> {
    let pools = fleet.slots.iter().filter(|slot| slot.standing.need == Need::Vanished);
    names::some_of(pools.map(|slot| &*slot.site.name)).map(|pools| {
        format!(
            "the NodePool CRD was deleted and took {pools} along, so their workloads are kept; create the pools again, \
             or delete the workloads that should go"
        )
    })
}

fn rolled_out(fleet: &Fleet, limit: usize) -> Condition {
    let (total, done) = (fleet.selected().count(), fleet.selected().filter(|slot| is_done(slot)).count());
    let mut message = format!("{done} of {total} pools are done, {limit} at a time");
    let groups = [
        ("in progress", those(fleet, |slot| is_current(slot) && !is_done(slot))),
        ("waiting", those(fleet, |slot| !is_current(slot) && !has_failed(slot))),
    ];
    for (label, pools) in groups {
        message.extend(pools.map(|pools| format!("; {label}: {pools}")));
    }
    condition("RolledOut", done == total, if done == total { "Complete" } else { "InProgress" }, &message)
}

fn all_pools(type_: &str, reason: &str, fleet: &Fleet, test: impl Fn(&Slot) -> bool) -> Condition {
    match those(fleet, |slot| !test(slot)) {
        None => condition(type_, true, reason, ""),
        Some(lacking) => condition(type_, false, &format!("Not{reason}"), &format!("not in {lacking}")),
    }
}

/// The first failure in full, since one cause usually explains them all.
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

fn those(fleet: &Fleet, test: impl Fn(&Slot) -> bool) -> Option<String> {
    names::some_of(fleet.selected().filter(|slot| test(slot)).map(|slot| &*slot.site.name))
}

fn has_failed(slot: &Slot) -> bool {
    slot.standing.need == Need::Failed || slot.standing.is_refused
}

pub fn is_current(slot: &Slot) -> bool {
    slot.standing.need == Need::Nothing && !slot.standing.needs_place && !slot.standing.is_refused
}

fn is_done(slot: &Slot) -> bool {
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
        message: message[..message.floor_char_boundary(MAX_MESSAGE)].into(),
        last_transition_time: None,
    }
}
