//! The status of a fleet's owner, as a pure function of where its pools stand.

pub mod conditions;
pub mod events;
pub mod rollout;

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use self::conditions::{STALLED, condition, find};
use super::Flavor;
use super::digest::Digest;
use super::json;
use super::owner::Owner;
use super::plan::{Deletions, Fleet, Overriding, Slot};
use super::view::Workload;
pub(crate) use crate::api::FleetStatus as Status;
use crate::api::{Condition, TroubledPool, WorkloadSummary};

/// The size budget for the owner. The rest of etcd's 1.5 MiB is left for `managedFields` and the user's next edit.
const MAX_OBJECT: usize = 1280 << 10;
const MAX_TROUBLED_POOLS: usize = 100;

/// Why a fleet was not planned, or its plan not carried out.
#[derive(Clone, Debug, PartialEq)]
pub enum Blocked {
    Invalid(String),
    OpenYurt(String),
    Revision(String),
    Forbidden(String),
    NoNodePools,
    Paused,
}

impl Blocked {
    pub fn message(&self) -> &str {
        match self {
            Self::Invalid(message) | Self::OpenYurt(message) | Self::Revision(message) | Self::Forbidden(message) => {
                message
            }
            Self::Paused => "the annotation troupe.dev/paused stops all changes and checks",
            Self::NoNodePools => "the NodePool CRD is not installed, so no workload is changed",
        }
    }

    pub fn reason(&self) -> &'static str {
        match self {
            Self::Invalid(_) => "InvalidSpec",
            Self::OpenYurt(_) => "OpenYurtActive",
            Self::Revision(_) => "FailedRevisionProvision",
            Self::Forbidden(_) => "Forbidden",
            Self::Paused => conditions::PAUSED,
            Self::NoNodePools => conditions::VANISHED,
        }
    }
}

/// The existing status, with conditions that say why the fleet is blocked. Other fields are kept, so that Troupe does
/// not fight OpenYurt over them.
pub fn blocked<O: Owner>(owner: &O, why: &Blocked, now: &Time) -> Status {
    let mut status = owner.status().cloned().unwrap_or_default();
    let mut conditions = std::mem::take(&mut status.conditions);
    conditions.retain(|c| ![Condition::READY, STALLED, conditions::PAUSED].contains(&&*c.type_));
    conditions.insert(0, condition(Condition::READY, false, why.reason(), why.message()));
    match why {
        Blocked::Invalid(message) => conditions.push(condition(STALLED, true, why.reason(), message)),
        Blocked::Paused => {
            conditions[0].status = "Unknown".into();
            conditions.push(condition(conditions::PAUSED, true, why.reason(), why.message()));
        }
        _ => {}
    }
    // OpenYurt's CRDs require these.
    match O::FLAVOR {
        Flavor::Daemon => _ = status.template_type.get_or_insert_default(),
        Flavor::Set => {
            let counts = [&mut status.total_workloads, &mut status.updated_workloads, &mut status.ready_workloads];
            counts.into_iter().for_each(|count| _ = count.get_or_insert_default());
        }
    }
    // The causes would go stale while the fleet is blocked.
    status.troubled_pools.clear();
    Status { observed_generation: owner.meta().generation, conditions: dated(conditions, owner, now), ..status }
}

/// The status without its lists of pools. Its size does not depend on the number of pools.
pub fn outline(owner: &impl Owner, fleet: &Fleet, now: &Time) -> Status {
    let count = |test: fn(&Slot) -> bool| fleet.selected().filter(|slot| test(slot)).count().try_into().ok();
    let (updated, ready) = (count(conditions::is_current), count(|slot| slot.standing.is_available));
    let status = Status {
        observed_generation: owner.meta().generation,
        collision_count: Some(fleet.history.collisions),
        current_revision: fleet.history.name.clone(),
        conditions: dated(conditions::of(fleet), owner, now),
        ..Status::default()
    };
    if fleet.spec.flavor == Flavor::Set {
        let total_workloads = count(|slot| slot.standing.has_workload);
        return Status { total_workloads, updated_workloads: updated, ready_workloads: ready, ..status };
    }
    Status {
        template_type: Some(fleet.spec.template.kind().to_string()),
        overrider_ref: match &fleet.overriding {
            Overriding::Never => None,
            Overriding::Applied(name) => Some(name.clone()),
            Overriding::Emptied(name) | Overriding::Vanished(name) => name.clone(),
            Overriding::Unreadable(_) => owner.status().and_then(|status| status.overrider_ref.clone()),
        },
        selected_pools: count(|_| true),
        updated_pools: updated,
        ready_pools: ready,
        ..status
    }
}

/// Adds the lists to an outline, as far as the object has room for them.
pub fn with_lists(mut status: Status, owner: &impl Owner, fleet: &Fleet, now: &Time) -> Status {
    let troubled =
        fleet.slots.iter().filter_map(|slot| Some((&slot.site.name, fleet.cause(slot)?))).take(MAX_TROUBLED_POOLS);
    let troubled = troubled.map(|(name, it)| TroubledPool {
        name: name.to_string(),
        reason: it.reason.into(),
        message: it.message,
    });
    status.troubled_pools = troubled.collect();
    if fleet.spec.flavor == Flavor::Set {
        return status;
    }
    status.nodepools = fleet.selected().map(|slot| slot.site.name.to_string()).collect();
    status.workload_summary = fleet.selected().filter_map(|slot| slot.site.workload.as_deref()).map(summary).collect();
    // Assume the longest values, so that the lists do not appear and disappear as the pools' health changes.
    let of_pools: usize = status.nodepools.iter().map(|name| name.len() + r#""","#.len()).sum();
    let of_a_summary = json::size(&WorkloadSummary::default()) + "999999False,".len();
    let of_summaries: usize = status.workload_summary.iter().map(|it| it.workload_name.len() + of_a_summary).sum();
    let room = MAX_OBJECT.saturating_sub(fleet.spec.size);
    if of_pools + of_summaries > room {
        status.workload_summary.clear();
        let left_out = if of_pools > room { "nodepools and workloadSummary are" } else { "workloadSummary is" };
        status.nodepools.retain(|_| of_pools <= room);
        let message = format!(
            "{left_out} left out, since the object would exceed {} KiB; the counts and conditions cover every pool",
            MAX_OBJECT >> 10
        );
        status.conditions.extend(dated(vec![condition("StatusTruncated", true, "TooManyPools", &message)], owner, now));
    }
    status
}

/// The least time between two writes that report only progress. A write costs in proportion to the pools.
pub fn interval(pools: usize) -> Duration {
    Duration::from_millis(4 * pools as u64).max(Duration::from_secs(1))
}

/// The least time between two writes that have [news](has_news).
pub fn interval_of_news(pools: usize) -> Duration {
    Duration::from_micros(400 * pools as u64)
}

/// The part of a status that OpenYurt's CRD keeps.
fn pruned(status: &Status) -> Status {
    Status {
        selected_pools: None,
        updated_pools: None,
        ready_pools: None,
        troubled_pools: Vec::new(),
        ..status.clone()
    }
}

pub fn digest(status: &Status) -> Digest {
    Digest::of(&pruned(status))
}

/// Whether `old` already matches `new`, ignoring fields that the CRD prunes: rewriting those would loop for ever. The
/// CRD of Troupe 0.1.0 prunes `troubledPools`, but a newly troubled pool also changes a condition.
pub fn is_stored(old: Option<&Status>, new: &Status) -> bool {
    old.is_some_and(|old| match (old.selected_pools, old.troubled_pools.is_empty(), new.troubled_pools.is_empty()) {
        (None, true, _) => *old == pruned(new),
        (_, true, false) => *old == Status { troubled_pools: Vec::new(), ..new.clone() },
        _ => old == new,
    })
}

/// Whether an outline differs in more than counts and messages, which change in bursts and can wait a moment.
pub fn has_news(old: Option<&Status>, new: &Status) -> bool {
    fn headline(status: &Status) -> impl PartialEq {
        let reason = |type_| find(status, type_).map(|it| (&it.reason, rollout::wave_in(it)));
        let whole = [Overriding::CONDITION, Deletions::CONDITION, conditions::PAUSED].map(|type_| find(status, type_));
        (status.observed_generation, [Condition::READY, rollout::ROLLED_OUT].map(reason), whole)
    }
    old.is_none_or(|old| headline(old) != headline(new))
}

/// Whether the fleet needs a user's action to become ready. Waiting for a promotion or a resume does not count.
pub fn is_stalled(status: &Status, fleet: Option<&Fleet>) -> bool {
    let passing = [conditions::ROLLING_OUT, conditions::UNAVAILABLE, rollout::PAUSED];
    let ready = find(status, Condition::READY).filter(|ready| ready.status == "False");
    let has_given_up = |slot: &Slot| slot.standing.is_past_deadline && !slot.standing.is_passed_over;
    ready.is_some_and(|it| !passing.contains(&&*it.reason) || fleet.is_some_and(|it| it.selected().any(has_given_up)))
}

fn summary(workload: &Workload) -> WorkloadSummary {
    WorkloadSummary {
        workload_name: workload.name().into(),
        replicas: workload.health.replicas,
        ready_replicas: workload.health.ready,
        available_condition: workload.health.available_condition.map_or("", conditions::truth).into(),
    }
}

fn dated(mut conditions: Vec<Condition>, owner: &impl Owner, now: &Time) -> Vec<Condition> {
    for new in &mut conditions {
        let old = owner.status().and_then(|status| find(status, &new.type_));
        let since = old.filter(|old| old.status == new.status).and_then(|old| old.last_transition_time.as_ref());
        new.last_transition_time = Some(since.unwrap_or(now).clone());
    }
    conditions
}
