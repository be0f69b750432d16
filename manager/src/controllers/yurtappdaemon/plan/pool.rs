//! One selected pool: what it has, what it needs, and the steps that follow.

use std::borrow::Cow;
use std::cmp::Reverse;

use super::super::desired::Pool;
use super::super::render::last_applied::{Digests, LastApplied, State};
use super::super::render::{Recipe, names};
use super::super::view::Workload;
use super::inherit::{self, Inherited};
use super::rollout::Decision;
use super::{PlanContext, PoolPhase, PoolPlan, Step, Stop, body};

pub struct SelectedPool<'a> {
    pub pool: &'a Pool<'a>,
    pub need: Need,
    pub workload: Option<&'a Workload>,
    /// Present when the workload is to be kept up.
    pub record: Option<Record<'a>>,
    duplicates: Vec<&'a Workload>,
}

#[derive(Debug, PartialEq)]
pub enum Need {
    Nothing,
    /// A change that leaves the pods as they are.
    Update,
    Restart,
    Create,
    Hold,
    Failed(String),
}

/// How a workload was made, by its `LastApplied` or as far as its content tells.
pub struct Record<'a> {
    pub state: Cow<'a, State>,
    pub digests: Digests,
    pub inherited: Option<Inherited>,
    /// Whether the workload itself has yet to say so.
    is_unwritten: bool,
}

impl<'a> SelectedPool<'a> {
    pub fn assess(cx: &PlanContext<'a, '_>, pool: &'a Pool, workloads: Vec<&'a Workload>) -> Result<Self, Stop> {
        let (leaving, mut duplicates): (Vec<&Workload>, _) =
            (workloads.into_iter()).partition(|w| w.metadata.deletion_timestamp.is_some());
        let recipe = cx.recipe(pool);
        duplicates.sort_by_cached_key(|w| {
            (!cx.desired.owns(&w.metadata), Reverse(merit(cx, &recipe, w)), &w.metadata.creation_timestamp, w.name())
        });
        let workload = (!duplicates.is_empty()).then(|| duplicates.remove(0));
        // An orphan beside the pool's workload may be anybody's.
        duplicates.retain(|duplicate| cx.desired.owns(&duplicate.metadata));
        let blocks_the_name = |w: &&Workload| w.name() == names::workload(cx.desired.name(), pool.name);

        let mut record = None;
        let need = match (workload, &pool.problem) {
            (_, Some(problem)) => Need::Failed(problem.clone()),
            (None, _) if leaving.iter().any(blocks_the_name) => Need::Hold,
            (Some(_), _) if cx.is_held => Need::Hold,
            (None, _) => unless_failing(cx, &recipe, Need::Create),
            (Some(Workload { last_applied: None, .. }), _) if let Some(why) = fails(cx, &recipe) => Need::Failed(why),
            (Some(workload), _) => {
                let record = record.insert(Record::of(cx, pool, workload)?);
                compare(cx, recipe, workload, &record.state)
            }
        };
        Ok(Self { pool, need, workload, record, duplicates })
    }

    pub fn state(&self) -> Option<&State> {
        self.record.as_ref().map(|record| &*record.state)
    }

    pub fn plan(self, cx: &PlanContext<'a, '_>, decision: Decision) -> Result<PoolPlan<'a>, Stop> {
        let (phase, steps) = match &self.need {
            Need::Hold => (PoolPhase::Held, Vec::new()),
            Need::Failed(why) => (PoolPhase::Failed(why.clone()), Vec::new()),
            _ => {
                let phase = match decision {
                    Decision::Go(_) => PoolPhase::Current,
                    _ if let Some(refusal) = cx.memory.refusal(&cx.recipe(self.pool)) => {
                        PoolPhase::Failed(refusal.message.clone())
                    }
                    _ => PoolPhase::Waiting,
                };
                match self.steps(cx, decision) {
                    Ok(steps) => (phase, steps),
                    Err(Stop::Invalid(why)) => (PoolPhase::Failed(why), Vec::new()),
                    Err(stop) => return Err(stop),
                }
            }
        };
        Ok(PoolPlan {
            name: self.pool.name,
            is_selected: true,
            phase,
            workload: self.workload.map(Cow::Borrowed),
            inputs: cx.recipe(self.pool).inputs(),
            steps,
        })
    }

    fn steps(&self, cx: &PlanContext<'a, '_>, decision: Decision) -> Result<Vec<Step<'a>>, Stop> {
        let newest = cx.recipe(self.pool);
        let mut steps = Vec::new();
        match (self.workload.zip(self.record.as_ref()), decision) {
            (None, Decision::Go(turn)) => steps.push(body::create(cx, &newest, turn)?),
            (None, Decision::CreateAt(earlier)) => {
                steps.push(body::create(cx, &earlier.recipe(self.pool), None)?);
            }
            (Some((workload, record)), Decision::Go(turn)) if self.need == Need::Restart => {
                if workload.kind == newest.template.kind() {
                    steps.push(body::Edit::open(cx, workload, record)?.restart(&newest, turn)?);
                } else {
                    steps.extend([body::create(cx, &newest, turn)?, Step::Delete(workload)]);
                }
            }
            (Some((workload, record)), decision) => {
                steps.extend(self.keep_up(cx, workload, record, matches!(decision, Decision::Wait))?);
            }
            (None, Decision::Wait) => {}
        }
        for &duplicate in &self.duplicates {
            cx.observed.confirm()?;
            steps.push(Step::Delete(duplicate));
        }
        Ok(steps)
    }

    /// Repairs, adopts and updates a workload, with the pods that it was made with.
    fn keep_up(
        &self,
        cx: &PlanContext<'a, '_>,
        workload: &'a Workload,
        record: &Record,
        is_waiting: bool,
    ) -> Result<Option<Step<'a>>, Stop> {
        let state = &record.state;
        let own_revision = is_waiting.then(|| cx.history.find(&state.revision)).flatten();
        let is_edited = record.digests != state.expect && (!is_waiting || own_revision.is_some());
        let must_render = is_edited || self.need == Need::Update;
        if !must_render && !record.is_unwritten && cx.desired.owns(&workload.metadata) {
            return Ok(None);
        }

        let edit = body::Edit::open(cx, workload, record)?;
        let newest = Recipe { taints: &state.taints, ..cx.recipe(self.pool) };
        let step = match own_revision.and_then(|revision| cx.history.template_of(revision.name())) {
            _ if !must_render => edit.record(),
            Some(template) => {
                let overrides = edit.last_applied.overrides.clone();
                edit.update(&Recipe {
                    revision: &state.revision,
                    template: &template,
                    overrides: &overrides,
                    ..newest
                })?
            }
            None => edit.update(&newest)?,
        };
        Ok(Some(step))
    }
}

impl<'a> Record<'a> {
    fn of(cx: &PlanContext, pool: &Pool, workload: &'a Workload) -> Result<Self, Stop> {
        let Some(last_applied) = &workload.last_applied else {
            let inherited = inherit::read(cx, pool, workload)?;
            return Ok(Self {
                state: Cow::Owned(inherited.last_applied.state.clone()),
                digests: inherited.digests,
                inherited: Some(inherited),
                is_unwritten: true,
            });
        };
        let mut record = Self {
            state: Cow::Borrowed(&last_applied.state),
            digests: last_applied.digests,
            inherited: None,
            is_unwritten: false,
        };
        if let Some(altered) = cx.memory.altered.get(pool.name)
            && (altered.uid.as_str(), altered.digests) == (workload.uid(), last_applied.digests)
        {
            record.state.to_mut().expect = altered.digests;
            record.is_unwritten = !altered.by_recording && altered.digests != last_applied.state.expect;
        }
        Ok(record)
    }

    /// The whole `LastApplied`, given the workload's JSON.
    pub fn last_applied(&self, live: &serde_json::Value) -> LastApplied {
        let inherited = self.inherited.as_ref().map(|inherited| inherited.last_applied.clone());
        LastApplied {
            state: self.state.clone().into_owned(),
            ..inherited.or_else(|| LastApplied::read(live)).unwrap_or_default()
        }
    }
}

impl PlanContext<'_, '_> {
    /// The newest recipe.
    pub fn recipe<'r>(&'r self, pool: &'r Pool) -> Recipe<'r> {
        Recipe {
            revision: &self.history.name,
            template: &self.history.template,
            pool: pool.name,
            taints: &pool.taints,
            overrides: &pool.overrides,
        }
    }
}

fn compare(cx: &PlanContext, newest: Recipe, workload: &Workload, state: &State) -> Need {
    // A toleration that is no longer needed is not worth a restart.
    let tolerates = (newest.taints.iter())
        .all(|taint| state.taints.contains(taint) || taint.is_tolerated_by(&newest.template.json));
    let with_old_taints = Recipe { taints: &state.taints, ..newest };
    let fits = tolerates && workload.kind == newest.template.kind();
    if fits && state.inputs == newest.inputs() {
        Need::Nothing
    } else if fits && cx.memory.pods(&with_old_taints) == Ok(state.pods) {
        Need::Update
    } else {
        unless_failing(cx, &newest, Need::Restart)
    }
}

/// Only overrides can make a render fail.
fn fails(cx: &PlanContext, recipe: &Recipe) -> Option<String> {
    let why = (!recipe.overrides.is_empty()).then(|| cx.memory.pods(recipe).err())??;
    Some(cx.desired.blame(&why))
}

fn unless_failing(cx: &PlanContext, recipe: &Recipe, need: Need) -> Need {
    fails(cx, recipe).map_or(need, Need::Failed)
}

/// Of several workloads in one pool, the one with the most merit stays.
fn merit(cx: &PlanContext, newest: &Recipe, workload: &Workload) -> impl Ord + use<> {
    let is_current = match &workload.last_applied {
        Some(last_applied) => last_applied.state.inputs == newest.inputs(),
        None => inherit::shows(workload, newest),
    };
    (
        cx.desired.owns(&workload.metadata),
        workload.kind == newest.template.kind(),
        is_current,
        workload.health.available,
        workload.last_applied.is_some(),
    )
}
