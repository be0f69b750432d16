//! Every decision about a daemon, as a pure function.
//!
//! A plan is first made from the cache, which holds digests and may be stale. That plan can only find that nothing is
//! to be written. Otherwise it stops with [`Stop::Unconfirmed`], and is made again from a live read of all its inputs.
//! So a stale cache can delay a write, and can never cause one.

mod body;
mod hold;
mod inherit;
mod pool;
mod revisions;
mod rollout;

use std::borrow::Cow;
use std::collections::BTreeMap;

use kube::api::ObjectMeta;
use serde_json::Value;

use super::desired::Desired;
use super::digest::Digest;
use super::memory::Memory;
use super::template::Kind;
use super::view::{Json, Revision, Workload};
pub use hold::Overriding;
use pool::SelectedPool;
use revisions::History;

/// The workloads and revisions of the daemon's namespace, in any order. Those of others may be among them.
pub struct Observed<'a> {
    pub workloads: Vec<&'a Workload>,
    pub revisions: Vec<&'a Revision>,
    /// Whether these, and all of [`Desired`], were read from the server just now.
    pub is_live: bool,
}

#[derive(Debug, PartialEq)]
pub enum Stop {
    /// Something may have to be written, which is not decided from a cache.
    Unconfirmed,
    /// The daemon was changed in a way that is not allowed.
    Invalid(String),
}

#[derive(Debug, PartialEq)]
pub struct Plan<'a> {
    /// The revision of the daemon's template.
    pub revision: String,
    pub collisions: i32,
    pub overriding: Overriding,
    /// Comes first. If it fails, nothing else is done.
    pub provision: Option<RevisionStep<'a>>,
    /// In order of name, and independent of each other.
    pub pools: Vec<PoolPlan<'a>>,
    /// Comes last: numbers, adopts, marks and prunes revisions.
    pub tidy: Vec<RevisionStep<'a>>,
    /// What the user should know about the daemon, though it stops nothing.
    pub warnings: Vec<Warning>,
}

#[derive(Debug, PartialEq)]
pub struct PoolPlan<'a> {
    pub name: &'a str,
    pub is_selected: bool,
    /// Where the pool stands once its steps are done.
    pub phase: PoolPhase,
    pub workload: Option<Cow<'a, Workload>>,
    /// Names this attempt, should the server refuse it.
    pub inputs: Digest,
    /// Each only if those before it succeeded.
    pub steps: Vec<Step<'a>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PoolPhase {
    Current,
    /// For its turn in a staged rollout.
    Waiting,
    /// Left as it is, until the overrider is back or a workload with its name is gone.
    Held,
    Failed(String),
}

#[derive(Debug, PartialEq)]
pub enum Step<'a> {
    Create(Kind, Json),
    Update { of: &'a Workload, body: Json, effect: Effect },
    Delete(&'a Workload),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// Only the `LastApplied` and the owner change.
    Record,
    KeepPods,
    RestartPods,
}

#[derive(Debug, PartialEq)]
pub enum RevisionStep<'a> {
    Create(Value),
    /// A merge patch, since `data` is immutable down to its bytes.
    Patch(&'a ObjectMeta, Value),
    Delete(&'a ObjectMeta),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Warning {
    pub reason: &'static str,
    pub message: String,
}

/// What all the pools of one plan share.
struct PlanContext<'a, 'm> {
    desired: &'a Desired<'a>,
    observed: &'a Observed<'a>,
    history: History<'a>,
    memory: &'m Memory,
    is_held: bool,
}

pub fn plan<'a>(desired: &'a Desired<'a>, observed: &'a Observed<'a>, memory: &Memory) -> Result<Plan<'a>, Stop> {
    let overriding = Overriding::of(desired, observed);
    let cx = PlanContext {
        desired,
        observed,
        history: History::new(desired, observed)?,
        memory,
        is_held: overriding.hold().is_some(),
    };
    let provision = cx.history.provision(desired, observed)?;
    let mut tidy = cx.history.claim(desired, observed)?;

    let mut by_pool: BTreeMap<&str, Vec<&Workload>> = BTreeMap::new();
    for &workload in &observed.workloads {
        if let (Some(pool), true) = (&workload.pool, desired.claims(&workload.metadata)) {
            by_pool.entry(pool).or_default().push(workload);
        }
    }
    let mut selected_pools = Vec::with_capacity(desired.pools.len());
    for pool in &desired.pools {
        let workloads = by_pool.remove(pool.name).unwrap_or_default();
        selected_pools.push(SelectedPool::assess(&cx, pool, workloads)?);
    }
    let decisions = rollout::decide(&cx, &selected_pools)?;
    let finished = rollout::finished(&selected_pools);

    let mut warnings = cx.history.warnings(desired);
    warnings.extend(inherit::warning(&selected_pools));
    let mut pools = Vec::with_capacity(selected_pools.len());
    for (selected, decision) in selected_pools.into_iter().zip(decisions) {
        pools.push(selected.plan(&cx, decision)?);
    }
    for (name, workloads) in by_pool {
        pools.extend(retire(&cx, name, workloads)?);
    }
    pools.sort_by_key(|pool| pool.name);

    // Writing a revision brings another pass, which will know its new version.
    if provision.is_none() && tidy.is_empty() {
        tidy = cx.history.tidy(desired, observed, finished)?;
    }
    Ok(Plan {
        revision: cx.history.name,
        collisions: cx.history.collisions,
        overriding,
        provision,
        pools,
        tidy,
        warnings,
    })
}

/// Deletes what the daemon owns in a pool that it no longer selects. Orphans there are not its business.
fn retire<'a>(cx: &PlanContext, name: &'a str, mut workloads: Vec<&'a Workload>) -> Result<Option<PoolPlan<'a>>, Stop> {
    workloads.retain(|w| cx.desired.owns(&w.metadata) && w.metadata.deletion_timestamp.is_none());
    if workloads.is_empty() || cx.is_held {
        return Ok(None);
    }
    cx.observed.confirm()?;
    workloads.sort_by_key(|workload| (workload.name(), workload.kind));
    Ok(Some(PoolPlan {
        name,
        is_selected: false,
        phase: PoolPhase::Current,
        workload: None,
        inputs: Digest::default(),
        steps: workloads.into_iter().map(Step::Delete).collect(),
    }))
}

impl Observed<'_> {
    fn confirm(&self) -> Result<(), Stop> {
        self.is_live.then_some(()).ok_or(Stop::Unconfirmed)
    }
}

impl Plan<'_> {
    pub fn selected(&self) -> impl Iterator<Item = &PoolPlan<'_>> {
        self.pools.iter().filter(|pool| pool.is_selected)
    }
}
