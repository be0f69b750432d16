//! A daemon's status, as a pure function of its plan.

pub mod events;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::desired::Desired;
use super::digest::Digest;
use super::plan::{Overriding, Plan, PoolPhase, PoolPlan};
use super::render::names;
use super::view::{Health, Workload};
use crate::api::{Condition, WorkloadSummary, YurtAppDaemon, YurtAppDaemonStatus as Status};

/// Flux gives up at once on an object that has it.
const STALLED: &str = "Stalled";
pub const FAILURE: &str = "WorkLoadFailure";
pub const UPDATED: &str = "WorkLoadUpdated";
const MAX_MESSAGE: usize = 2000;

/// Why a daemon was not planned, or its plan not carried out.
#[derive(Clone, Debug, PartialEq)]
pub enum Blocked {
    Invalid(String),
    OpenYurt(String),
    Revision(String),
}

impl Blocked {
    pub fn message(&self) -> &str {
        let (Self::Invalid(message) | Self::OpenYurt(message) | Self::Revision(message)) = self;
        message
    }

    pub fn reason(&self) -> &'static str {
        match self {
            Self::Invalid(_) => "InvalidSpec",
            Self::OpenYurt(_) => "OpenYurtActive",
            Self::Revision(_) => "FailedRevisionProvision",
        }
    }
}

/// The status as it was, with the reason. So Troupe does not fight OpenYurt over the other fields either.
pub fn blocked(daemon: &YurtAppDaemon, why: &Blocked, now: &Time) -> Status {
    let mut status = daemon.status.clone().unwrap_or_default();
    let mut conditions = std::mem::take(&mut status.conditions);
    conditions.retain(|c| c.type_ != Condition::READY && c.type_ != STALLED);
    conditions.insert(0, condition(Condition::READY, false, why.reason(), why.message()));
    if let Blocked::Invalid(message) = why {
        conditions.push(condition(STALLED, true, why.reason(), message));
    }
    Status { observed_generation: daemon.metadata.generation, conditions: dated(conditions, daemon, now), ..status }
}

/// The status once the plan's steps have been tried, and its pools say how that went.
pub fn of(desired: &Desired, plan: &Plan, now: &Time) -> Status {
    let daemon = desired.daemon;
    let count = |test: &dyn Fn(&PoolPlan) -> bool| plan.selected().filter(|pool| test(pool)).count().try_into().ok();
    let conditions = [
        Some(ready(plan)),
        Some(all_pools("WorkLoadProvisioned", "Provisioned", plan, |pool| pool.workload.is_some())),
        Some(all_pools(UPDATED, "Updated", plan, is_current)),
        failures(plan).map(|message| condition(FAILURE, true, "WorkloadFailed", &message)),
        desired.max_unavailable.map(|limit| rolled_out(plan, limit)),
        overridden(desired, &plan.overriding),
    ];
    Status {
        observed_generation: daemon.metadata.generation,
        collision_count: Some(plan.collisions),
        current_revision: plan.revision.clone(),
        template_type: desired.template.kind().to_string(),
        overrider_ref: match &plan.overriding {
            Overriding::Never => None,
            Overriding::Applied(name) => Some(name.clone()),
            Overriding::Emptied(name) | Overriding::Vanished(name) => name.clone(),
            Overriding::Unreadable(_) => daemon.status.as_ref().and_then(|s| s.overrider_ref.clone()),
        },
        nodepools: plan.selected().map(|pool| pool.name.into()).collect(),
        workload_summary: plan.selected().filter_map(|pool| pool.workload.as_deref()).map(summary).collect(),
        conditions: dated(conditions.into_iter().flatten().collect(), daemon, now),
        selected_pools: count(&|_| true),
        updated_pools: count(&is_current),
        ready_pools: count(&|pool| has(pool, |health| health.available >= health.wanted)),
    }
}

/// The part of a status that OpenYurt's CRD keeps.
fn pruned(status: &Status) -> Status {
    Status { selected_pools: None, updated_pools: None, ready_pools: None, ..status.clone() }
}

pub fn digest(status: &Status) -> Digest {
    Digest::of(&pruned(status))
}

#[derive(Debug, PartialEq)]
pub enum Difference {
    None,
    /// Counts and messages, which change in bursts and can wait a moment.
    Progress,
    News,
}

pub fn difference(old: Option<&Status>, new: &Status) -> Difference {
    let headline = |status: &Status| {
        let ready = find(status, Condition::READY).map(|ready| ready.reason.clone());
        let overridden = find(status, Overriding::CONDITION).cloned();
        (status.observed_generation, status.nodepools.clone(), ready, overridden)
    };
    match old {
        // Writing again what the CRD has pruned would never end.
        Some(old) if old == new || *old == pruned(new) => Difference::None,
        Some(old) if headline(old) == headline(new) => Difference::Progress,
        _ => Difference::News,
    }
}

pub fn find<'s>(status: &'s Status, type_: &str) -> Option<&'s Condition> {
    status.conditions.iter().find(|condition| condition.type_ == type_)
}

fn ready(plan: &Plan) -> Condition {
    let not = |reason, message: &str| condition(Condition::READY, false, reason, message);
    let total = plan.selected().count();
    let unfinished = those(plan, |pool| !is_done(pool));
    let progress = format!("{} of {total} pools are ready", total - unfinished.len());
    let waiting = format!("{progress}; waiting for {}", names::some_of(&unfinished));
    if let Some((reason, message)) = plan.overriding.hold() {
        not(reason, &message)
    } else if let Some(message) = failures(plan) {
        not("WorkloadFailed", &message)
    } else if plan.selected().any(|pool| !is_current(pool) || !has(pool, Health::is_updated)) {
        not("RollingOut", &waiting)
    } else if !unfinished.is_empty() {
        not("PoolsUnavailable", &waiting)
    } else if total == 0 {
        condition(Condition::READY, true, "NoPools", "nodepoolSelector selects no pool")
    } else {
        condition(Condition::READY, true, "AllPoolsReady", &progress)
    }
}

fn rolled_out(plan: &Plan, limit: usize) -> Condition {
    let done = those(plan, is_done).len();
    let mut message = format!("{done} of {} pools are done, {limit} at a time", plan.selected().count());
    let groups = [
        ("in progress", those(plan, |pool| is_current(pool) && !is_done(pool))),
        ("waiting", those(plan, |pool| pool.phase == PoolPhase::Waiting)),
    ];
    for (label, pools) in groups.iter().filter(|(_, pools)| !pools.is_empty()) {
        message += &format!("; {label}: {}", names::some_of(pools));
    }
    let is_over = done == plan.selected().count();
    condition("RolledOut", is_over, if is_over { "Complete" } else { "InProgress" }, &message)
}

fn all_pools(type_: &str, reason: &str, plan: &Plan, test: impl Fn(&PoolPlan) -> bool) -> Condition {
    match &those(plan, |pool| !test(pool))[..] {
        [] => condition(type_, true, reason, ""),
        lacking => condition(type_, false, &format!("Not{reason}"), &format!("not in {}", names::some_of(lacking))),
    }
}

/// The first failure in full, since one cause usually explains them all.
fn failures(plan: &Plan) -> Option<String> {
    let mut failed = plan.pools.iter().filter_map(|pool| match &pool.phase {
        PoolPhase::Failed(why) => Some((pool.name, why)),
        _ => None,
    });
    let (first, why) = failed.next()?;
    Some(match &failed.map(|(name, _)| name).collect::<Vec<_>>()[..] {
        [] => format!("pool {first}: {why}"),
        others => format!("pool {first} (also failing: {}): {why}", names::some_of(others)),
    })
}

fn overridden(desired: &Desired, overriding: &Overriding) -> Option<Condition> {
    let (is_applied, reason, message) = match overriding {
        Overriding::Never => return None,
        Overriding::Applied(name) => (true, "Applied", format!("the YurtAppOverrider {name} is in force")),
        Overriding::Emptied(_) => (false, Overriding::EMPTIED, "the YurtAppOverrider has no entries".into()),
        held => held.hold().map(|(reason, message)| (false, reason, message))?,
    };
    let notes = desired.overrider_notes().into_iter().map(|(_, note)| note);
    let message = [message].into_iter().chain(notes).collect::<Vec<_>>();
    Some(condition(Overriding::CONDITION, is_applied, reason, &message.join("; ")))
}

fn summary(workload: &Workload) -> WorkloadSummary {
    WorkloadSummary {
        workload_name: workload.name().into(),
        replicas: workload.health.replicas,
        ready_replicas: workload.health.ready,
        available_condition: workload.health.available_condition.map_or("", truth).into(),
    }
}

fn those<'p>(plan: &'p Plan, test: impl Fn(&PoolPlan) -> bool) -> Vec<&'p str> {
    plan.selected().filter(|pool| test(pool)).map(|pool| pool.name).collect()
}

fn has(pool: &PoolPlan, test: impl Fn(&Health) -> bool) -> bool {
    pool.workload.as_ref().is_some_and(|workload| test(&workload.health))
}

fn is_current(pool: &PoolPlan) -> bool {
    pool.phase == PoolPhase::Current
}

fn is_done(pool: &PoolPlan) -> bool {
    is_current(pool) && has(pool, Health::is_done)
}

fn truth(holds: bool) -> &'static str {
    if holds { "True" } else { "False" }
}

fn condition(type_: &str, holds: bool, reason: &str, message: &str) -> Condition {
    Condition {
        type_: type_.into(),
        status: truth(holds).into(),
        reason: reason.into(),
        message: message[..message.floor_char_boundary(MAX_MESSAGE)].into(),
        last_transition_time: None,
    }
}

fn dated(mut conditions: Vec<Condition>, daemon: &YurtAppDaemon, now: &Time) -> Vec<Condition> {
    for new in &mut conditions {
        let old = daemon.status.as_ref().and_then(|status| find(status, &new.type_));
        let since = old.filter(|old| old.status == new.status).and_then(|old| old.last_transition_time.as_ref());
        new.last_transition_time = Some(since.unwrap_or(now).clone());
    }
    conditions
}
