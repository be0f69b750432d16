//! The status of a fleet's owner, as a pure function of where its pools stand.

pub mod conditions;
pub mod events;

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use self::conditions::{STALLED, condition, find};
use super::digest::Digest;
use super::json;
use super::plan::{Fleet, Overriding, Slot};
use super::spec::Owner;
use super::view::Workload;
pub use crate::api::YurtAppDaemonStatus as Status;
use crate::api::{Condition, WorkloadSummary};

/// Of the 1.5 MiB that etcd takes. The rest is for `managedFields`, and for the user's next edit.
const MAX_OBJECT: usize = 1280 << 10;

/// Why a fleet was not planned, or its plan not carried out.
#[derive(Clone, Debug, PartialEq)]
pub enum Blocked {
    Invalid(String),
    OpenYurt(String),
    Revision(String),
    NoNodePools,
}

impl Blocked {
    pub fn message(&self) -> &str {
        match self {
            Self::Invalid(message) | Self::OpenYurt(message) | Self::Revision(message) => message,
            Self::NoNodePools => "the NodePool CRD is not installed, so no workload is changed",
        }
    }

    pub fn reason(&self) -> &'static str {
        match self {
            Self::Invalid(_) => "InvalidSpec",
            Self::OpenYurt(_) => "OpenYurtActive",
            Self::Revision(_) => "FailedRevisionProvision",
            Self::NoNodePools => conditions::VANISHED,
        }
    }
}

/// The status as it was, with the reason. So Troupe does not fight OpenYurt over the other fields either.
pub fn blocked(owner: &impl Owner, why: &Blocked, now: &Time) -> Status {
    let mut status = owner.status().cloned().unwrap_or_default();
    let mut conditions = std::mem::take(&mut status.conditions);
    conditions.retain(|c| c.type_ != Condition::READY && c.type_ != STALLED);
    conditions.insert(0, condition(Condition::READY, false, why.reason(), why.message()));
    if let Blocked::Invalid(message) = why {
        conditions.push(condition(STALLED, true, why.reason(), message));
    }
    Status { observed_generation: owner.meta().generation, conditions: dated(conditions, owner, now), ..status }
}

/// The status less its lists of pools, which is cheap whatever their number.
pub fn outline(owner: &impl Owner, fleet: &Fleet, now: &Time) -> Status {
    let count = |test: fn(&Slot) -> bool| fleet.selected().filter(|slot| test(slot)).count().try_into().ok();
    Status {
        observed_generation: owner.meta().generation,
        collision_count: Some(fleet.history.collisions),
        current_revision: fleet.history.name.clone(),
        template_type: fleet.spec.template.kind().to_string(),
        overrider_ref: match &fleet.overriding {
            Overriding::Never => None,
            Overriding::Applied(name) => Some(name.clone()),
            Overriding::Emptied(name) | Overriding::Vanished(name) => name.clone(),
            Overriding::Unreadable(_) => owner.status().and_then(|status| status.overrider_ref.clone()),
        },
        conditions: dated(conditions::of(fleet), owner, now),
        selected_pools: count(|_| true),
        updated_pools: count(conditions::is_current),
        ready_pools: count(|slot| slot.standing.is_available),
        ..Status::default()
    }
}

/// Adds the lists to an outline, as far as the object has room for them.
pub fn with_lists(mut status: Status, owner: &impl Owner, fleet: &Fleet, now: &Time) -> Status {
    status.nodepools = fleet.selected().map(|slot| slot.site.name.to_string()).collect();
    status.workload_summary = fleet.selected().filter_map(|slot| slot.site.workload.as_deref()).map(summary).collect();
    // Reckoned at their longest, so that the lists do not come and go with the pools' health.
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

/// The same for writes with [news](has_news).
pub fn interval_of_news(pools: usize) -> Duration {
    Duration::from_micros(400 * pools as u64)
}

/// The part of a status that OpenYurt's CRD keeps.
fn pruned(status: &Status) -> Status {
    Status { selected_pools: None, updated_pools: None, ready_pools: None, ..status.clone() }
}

pub fn digest(status: &Status) -> Digest {
    Digest::of(&pruned(status))
}

/// Writing again what the CRD has pruned would never end.
pub fn is_stored(old: Option<&Status>, new: &Status) -> bool {
    old.is_some_and(|old| old == new || (old.selected_pools.is_none() && *old == pruned(new)))
}

/// Whether an outline differs in more than counts and messages, which change in bursts and can wait a moment.
pub fn has_news(old: Option<&Status>, new: &Status) -> bool {
    let headline = |status: &Status| {
        let ready = find(status, Condition::READY).map(|ready| ready.reason.clone());
        (status.observed_generation, ready, find(status, Overriding::CONDITION).cloned())
    };
    old.is_none_or(|old| headline(old) != headline(new))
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
