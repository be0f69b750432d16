//! Every decision about a fleet, without I/O.
//!
//! A [`Fleet`] is given each object that changes, and reassesses only that object's pool. It keeps a small summary of
//! each pool, the [`Standing`], and reads only those to decide which pool is updated next. All of this state is derived
//! from the cluster, so losing it costs extra requests but never causes a wrong result.
//!
//! The fleet's inputs may be stale, so a [`Plan`] holds [`Task`]s rather than finished writes to workloads. Each task's
//! inputs are read from the API server before [`Fleet::steps`] renders its writes.

mod admission;
mod body;
mod counts;
mod deletions;
mod diagnosis;
mod hold;
mod inherit;
mod refusals;
mod release;
mod revisions;
mod rollout;
mod site;
mod stage;
mod steps;
mod tasks;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use troupe_actors::Cached;

pub use self::admission::Verdict;
pub use self::body::{Edit, Effect};
use self::counts::Counts;
pub use self::deletions::Deletions;
pub use self::hold::Overriding;
use self::refusals::Refusals;
pub use self::refusals::{Retry, Verb};
pub use self::release::Release;
use self::revisions::History;
pub use self::revisions::RevisionStep;
pub use self::site::{Need, Site, Standing};
pub use self::stage::{Phase, Stage};
pub use self::steps::Step;
pub use self::tasks::{Action, Plan, Task};
use super::spec::{self, Spec};
use super::status::Status;
use super::template::{Kind, Template};
use super::view::{Revision, SharedWorkload};
use crate::api::NodePool;

pub struct Fleet {
    pub spec: Rc<Spec>,
    pub history: History,
    /// The release that the pools should run.
    pub target: Rc<Release>,
    /// Whether `target` is the last good release, after a rollback.
    is_back: bool,
    pub overriding: Overriding,
    pub stage: Stage,
    pub deletions: Deletions,
    /// The time of the last review.
    now: Timestamp,
    diagnoses: u32,
    /// How many bytes of templates one plan may render. The remaining work goes into the next plan.
    pub render_budget: usize,
    /// The selected pools, and unselected pools that still have a workload, sorted by name.
    pub slots: Vec<Slot>,
    counts: Counts,
    unassessed: BTreeSet<Rc<str>>,
    refusals: Refusals,
    /// Whether admission has altered a write, after which every update is tried as a dry run first.
    distrusts_admission: bool,
    /// Incremented to invalidate the tasks that were planned earlier.
    epoch: u64,
    /// Incremented when the status may have changed.
    pub version: u64,
    /// How long the last write took, if it was slow.
    pub slow_write: Option<Duration>,
}

/// One pool of the fleet. The site is boxed so that scanning the standings touches few CPU cache lines.
pub struct Slot {
    pub standing: Standing,
    pub site: Box<Site>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Warning {
    pub reason: &'static str,
    pub message: String,
}

impl Fleet {
    /// A fleet without pools. `revisions` may include other owners' revisions. The error is a message for the user.
    pub fn new(spec: Rc<Spec>, revisions: Vec<Arc<Revision>>, status: Option<&Status>) -> Result<Self, String> {
        let history = History::new(&spec, revisions, status.and_then(|status| status.collision_count).unwrap_or(0))?;
        let (revision, template, overrides) = (history.name.clone(), history.template.clone(), spec.overrides.clone());
        Ok(Self {
            target: Rc::new(Release { revision, template, overrides }),
            is_back: false,
            history,
            spec,
            stage: Stage::default(),
            deletions: Deletions::default(),
            now: Timestamp::UNIX_EPOCH,
            diagnoses: 0,
            render_budget: usize::MAX,
            overriding: Overriding::Never,
            slots: Vec::new(),
            counts: Counts::default(),
            unassessed: BTreeSet::new(),
            refusals: Refusals::default(),
            distrusts_admission: false,
            epoch: 0,
            version: 0,
            slow_write: None,
        })
    }

    /// Updates the spec and the revisions. After a new spec, the caller must set every pool again.
    pub fn follow(&mut self, spec: Rc<Spec>, all: Vec<Arc<Revision>>) -> Result<(), String> {
        let has_new_spec = !Rc::ptr_eq(&spec, &self.spec);
        if !has_new_spec && self.history.is_made_from(&all) {
            return Ok(());
        }
        let mut history = History::new(&spec, all, self.history.collisions)?;
        history.keep_templates_of(&mut self.history);
        (self.spec, self.history) = (spec, history);
        self.aim(has_new_spec);
        self.version += 1;
        Ok(())
    }

    /// Replaces the known NodePools with this complete list.
    pub fn set_pools(&mut self, pools: &[Cached<NodePool>]) {
        let by_name = pools.iter().filter_map(|pool| Some((spec::metadata(pool).name.as_deref()?, pool)));
        let by_name: BTreeMap<_, _> = by_name.collect();
        let names = self.slots.iter().map(|slot| slot.site.name.clone());
        let missing: Vec<_> = names.filter(|name| !by_name.contains_key(&**name)).collect();
        missing.iter().for_each(|name| self.set_pool(name, None));
        by_name.into_iter().for_each(|(name, pool)| self.set_pool(name, Some(pool)));
    }

    pub fn set_pool(&mut self, name: &str, object: Option<&Cached<NodePool>>) {
        let pool = object.and_then(|object| self.spec.pool(object));
        let created = object.and_then(|object| spec::metadata(object).creation_timestamp.as_ref());
        self.change(name, pool.is_some(), |site| site.set_pool(pool, object.is_some(), created.map(|time| time.0)));
    }

    /// Replaces the known workloads with this complete list. Workloads of other owners in it are ignored.
    pub fn set_workloads(&mut self, all: Vec<SharedWorkload>) {
        let mut by_pool: BTreeMap<Rc<str>, Vec<_>> =
            self.slots.iter().map(|slot| (slot.site.name.clone(), Vec::new())).collect();
        for workload in all.into_iter().filter(|workload| self.spec.claims(&workload.metadata)) {
            if let Some(pool) = workload.pool.as_deref() {
                by_pool.entry(pool.into()).or_default().push(workload);
            }
        }
        for (pool, workloads) in by_pool {
            self.change(&pool, true, |site| site.set_workloads(workloads));
        }
    }

    /// Updates one workload that is, or was, in this pool. `None` removes it.
    pub fn set_workload(&mut self, pool: &str, kind: Kind, name: &str, new: Option<SharedWorkload>) {
        let new = new.filter(|new| self.spec.claims(&new.metadata) && new.pool.as_deref() == Some(pool));
        self.change(pool, new.is_some(), |site| {
            let others = site.workloads.iter().filter(|other| (other.kind, other.name()) != (kind, name));
            site.set_workloads(others.cloned().chain(new).collect())
        });
    }

    /// Supplies the template of an earlier revision, which a [`Plan`] asked for.
    pub fn set_template(&mut self, revision: &str, template: Option<Template>) {
        self.history.set_template(revision, template);
        self.aim(false);
    }

    /// Assesses one changed pool, which may require rendering it. Returns false if none is left.
    pub fn assess_next(&mut self) -> bool {
        self.unassessed.pop_first().inspect(|pool| self.assess(pool)).is_some()
    }

    /// Updates the fleet-wide state. Call it after assessing the pools, and before making a plan or a status.
    pub fn review(&mut self, status: Option<&Status>, now: Timestamp) {
        let overriding = Overriding::of(&self.spec, status, self.counts.overridden > 0);
        if overriding != self.overriding {
            self.epoch += u64::from(overriding.hold().is_some());
            self.version += 1;
            self.overriding = overriding;
        }
        self.now = now;
        self.review_stage(now);
        self.review_deletions(status, now);
    }

    /// When the next review is due even if nothing changes, as at a deadline or the end of a soak.
    pub fn next_review(&self) -> Option<Timestamp> {
        self.stage.changes_at.into_iter().chain(self.deletions.gathering_until).min()
    }

    /// Marks the pools in an earlier status as not new, since they have had a workload.
    pub fn recall(&mut self, status: &Status) {
        for pool in &status.nodepools {
            self.change(pool, false, |site| std::mem::replace(&mut site.is_new, false));
        }
    }

    pub fn selected(&self) -> impl Iterator<Item = &Slot> + Clone {
        self.slots.iter().filter(|slot| slot.standing.is_selected)
    }

    pub fn slot(&self, pool: &str) -> Option<&Slot> {
        self.position(pool).ok().map(|index| &self.slots[index])
    }

    /// Warnings for the user that do not block anything.
    pub fn warnings(&self) -> Vec<Warning> {
        self.history.warning(&self.spec).into_iter().chain(inherit::warning(self)).collect()
    }

    fn position(&self, pool: &str) -> Result<usize, usize> {
        self.slots.binary_search_by(|slot| (*slot.site.name).cmp(pool))
    }

    /// Applies `change` to the pool's site, and queues the pool for assessment if it returns true.
    fn change(&mut self, pool: &str, creates: bool, change: impl FnOnce(&mut Site) -> bool) {
        let index = match self.position(pool) {
            Ok(index) => index,
            Err(index) if creates => {
                self.slots.insert(index, Slot { standing: Standing::default(), site: Box::new(Site::new(pool)) });
                index
            }
            Err(_) => return,
        };
        let site = &mut self.slots[index].site;
        if change(site) {
            self.unassessed.insert(site.name.clone());
        }
    }

    fn assess(&mut self, pool: &str) {
        self.unassessed.remove(pool);
        let Ok(index) = self.position(pool) else { return };
        let Slot { standing, site } = &mut self.slots[index];
        let assessed = site.assess(&self.spec, &self.history, &self.target);
        let assessed = Standing { is_refused: self.refusals.keep_if(pool, site.attempt), ..assessed.after(standing) };
        self.counts.set(standing, assessed);
        if site.pool.is_none() && site.workloads.is_empty() {
            self.counts.set(standing, Standing::default());
            self.slots.remove(index);
        }
        self.version += 1;
    }
}
