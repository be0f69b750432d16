//! Every decision about a daemon, as a pure function.
//!
//! A plan is first made from the cache, which holds digests and may be stale. That plan can only find that nothing is
//! to be written. Otherwise it stops with [`Stop::Unconfirmed`], and is made again from a live read of all its inputs.
//! So a stale cache can delay a write, and can never cause one.

mod body;
mod history;
mod hold;
mod inherit;
mod rollout;
mod site;

use std::borrow::Cow;
use std::collections::BTreeMap;

use kube::api::ObjectMeta;
use serde_json::Value;

use super::desired::Desired;
use super::digest::Digest;
use super::memory::Memory;
use super::template::Kind;
use super::view::{Json, Revision, Workload};
use history::History;
pub use hold::Overriding;
use site::Site;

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
    pub standing: Standing,
    pub workload: Option<Cow<'a, Workload>>,
    /// Names this attempt, should the server refuse it.
    pub inputs: Digest,
    /// Each only if those before it succeeded.
    pub steps: Vec<Step<'a>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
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
    /// Only the stamp and the owner change.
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
struct Facts<'a, 'm> {
    desired: &'a Desired<'a>,
    observed: &'a Observed<'a>,
    history: History<'a>,
    memory: &'m Memory,
    is_held: bool,
}

pub fn plan<'a>(desired: &'a Desired<'a>, observed: &'a Observed<'a>, memory: &Memory) -> Result<Plan<'a>, Stop> {
    let overriding = Overriding::of(desired, observed);
    let facts = Facts {
        desired,
        observed,
        history: History::new(desired, observed)?,
        memory,
        is_held: overriding.hold().is_some(),
    };
    let provision = facts.history.provision(desired, observed)?;
    let mut tidy = facts.history.claim(desired, observed)?;

    let mut by_pool: BTreeMap<&str, Vec<&Workload>> = BTreeMap::new();
    for &workload in &observed.workloads {
        if let (Some(pool), true) = (&workload.pool, desired.claims(&workload.metadata)) {
            by_pool.entry(pool).or_default().push(workload);
        }
    }
    let mut sites = Vec::with_capacity(desired.pools.len());
    for pool in &desired.pools {
        let workloads = by_pool.remove(pool.name).unwrap_or_default();
        sites.push(Site::assess(&facts, pool, workloads)?);
    }
    let verdicts = rollout::decide(&facts, &sites)?;
    let finished = rollout::finished(&sites);

    let mut warnings = facts.history.warnings(desired);
    warnings.extend(inherit::warning(&sites));
    let mut pools = Vec::with_capacity(sites.len());
    for (site, verdict) in sites.into_iter().zip(verdicts) {
        pools.push(site.plan(&facts, verdict)?);
    }
    for (name, workloads) in by_pool {
        pools.extend(retire(&facts, name, workloads)?);
    }
    pools.sort_by_key(|pool| pool.name);

    // Writing a revision brings another pass, which will know its new version.
    if provision.is_none() && tidy.is_empty() {
        tidy = facts.history.tidy(desired, observed, finished)?;
    }
    Ok(Plan {
        revision: facts.history.name,
        collisions: facts.history.collisions,
        overriding,
        provision,
        pools,
        tidy,
        warnings,
    })
}

/// Deletes what the daemon owns in a pool that it no longer selects. Orphans there are not its business.
fn retire<'a>(facts: &Facts, name: &'a str, mut workloads: Vec<&'a Workload>) -> Result<Option<PoolPlan<'a>>, Stop> {
    workloads.retain(|w| facts.desired.owns(&w.metadata) && w.metadata.deletion_timestamp.is_none());
    if workloads.is_empty() || facts.is_held {
        return Ok(None);
    }
    facts.observed.confirm()?;
    workloads.sort_by_key(|workload| (workload.name(), workload.kind));
    Ok(Some(PoolPlan {
        name,
        is_selected: false,
        standing: Standing::Current,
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
