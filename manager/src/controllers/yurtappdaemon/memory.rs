//! What one pass over a daemon leaves for the next. Losing it costs a few requests, and never a wrong result.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Instant;

use k8s_openapi::jiff::Timestamp;

use super::digest::Digest;
use super::plan::{Plan, PoolPhase};
use super::render::last_applied::Digests;
use super::render::{self, Placement, Recipe};
use super::view::Workload;

const RENDERS_FOR_A_POOL: usize = 8;

#[derive(Default)]
pub struct Memory {
    /// By pool: workloads that came back from a write other than they were sent.
    pub altered: HashMap<String, Altered>,
    /// By pool: the last write, if the server refused it.
    refusals: BTreeMap<String, Refusal>,
    /// The status as this process last wrote or found it, and when it last wrote one.
    pub status: Digest,
    pub status_written: Option<Instant>,
    /// When OpenYurt was last seen to write.
    pub openyurt_wrote: Option<Timestamp>,
    /// So that the pools which wait for their turn are not rendered whenever the status of another changes.
    pods: RefCell<HashMap<Digest, Result<Digest, String>>>,
}

/// What mutating admission made of a workload. Repairing that would never end, so it becomes the new normal.
pub struct Altered {
    pub uid: String,
    pub digests: Digests,
    /// Whether the write was itself meant to record an alteration. Another try would be altered again.
    pub by_recording: bool,
}

pub struct Refusal {
    inputs: Digest,
    pub message: String,
    /// Later refusals have higher numbers.
    pub number: u64,
}

impl Memory {
    /// The digest of the pod template that a recipe gives, or why it gives none.
    pub fn pods(&self, recipe: &Recipe) -> Result<Digest, String> {
        let key = Digest::of(&(recipe.inputs(), recipe.taints));
        let render = || Ok(render::pods_digest(&recipe.render(Placement::Kept)?));
        self.pods.borrow_mut().entry(key).or_insert_with(render).clone()
    }

    /// Drops what the plan, once carried out, has no more use for.
    pub fn trim(&mut self, plan: &Plan) {
        let all: BTreeSet<_> = plan.selected().map(|pool| pool.name).collect();
        let behind = plan.pools.iter().filter(|pool| pool.phase != PoolPhase::Current);
        let behind: BTreeSet<_> = behind.map(|pool| pool.name).collect();
        self.altered.retain(|pool, _| all.contains(pool.as_str()));
        self.refusals.retain(|pool, _| behind.contains(pool.as_str()));
        if self.pods.get_mut().len() > RENDERS_FOR_A_POOL * behind.len() {
            self.pods.take();
        }
    }

    /// True unless the same write was refused before.
    pub fn refused(&mut self, pool: &str, inputs: Digest, message: &str) -> bool {
        let last = self.refusals.values().map(|refusal| refusal.number).max();
        let refusal = Refusal { inputs, message: message.into(), number: last.unwrap_or(0) + 1 };
        let earlier = self.refusals.insert(pool.into(), refusal);
        earlier.is_none_or(|earlier| earlier.inputs != inputs)
    }

    /// Why the recipe's pool could not be given it, the last time that was tried.
    pub fn refusal(&self, recipe: &Recipe) -> Option<&Refusal> {
        self.refusals.get(recipe.pool).filter(|refusal| refusal.inputs == recipe.inputs())
    }

    /// Notes what the server made of a write. True if another pass should record that on the workload.
    pub fn stored(&mut self, pool: &str, workload: &Workload, by_recording: bool) -> bool {
        self.altered.remove(pool);
        self.refusals.remove(pool);
        let Some(last_applied) = workload.last_applied.as_ref().filter(|s| s.digests != s.state.expect) else {
            return false;
        };
        let altered = Altered { uid: workload.uid().into(), digests: last_applied.digests, by_recording };
        self.altered.insert(pool.into(), altered);
        !by_recording
    }
}
