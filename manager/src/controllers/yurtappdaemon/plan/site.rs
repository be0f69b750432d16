//! One selected pool: what it has, what it needs, and the steps that follow.

use std::borrow::Cow;
use std::cmp::Reverse;

use super::super::desired::Pool;
use super::super::names;
use super::super::render::Recipe;
use super::super::stamp::{Prints, Stamp, State};
use super::super::view::Workload;
use super::inherit::{self, Inherited};
use super::rollout::Verdict;
use super::{Facts, PoolPlan, Standing, Step, Stop, body};

pub struct Site<'a> {
    pub pool: &'a Pool<'a>,
    pub need: Need,
    pub workload: Option<&'a Workload>,
    /// Present when the workload is to be kept up.
    pub record: Option<Record<'a>>,
    twins: Vec<&'a Workload>,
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

/// How a workload was made, by its stamp or as far as its content tells.
pub struct Record<'a> {
    pub state: Cow<'a, State>,
    pub prints: Prints,
    pub inherited: Option<Inherited>,
    /// Whether the workload itself has yet to say so.
    is_unwritten: bool,
}

impl<'a> Site<'a> {
    pub fn assess(facts: &Facts<'a, '_>, pool: &'a Pool, workloads: Vec<&'a Workload>) -> Result<Self, Stop> {
        let (leaving, mut twins): (Vec<&Workload>, _) =
            (workloads.into_iter()).partition(|w| w.metadata.deletion_timestamp.is_some());
        let recipe = facts.recipe(pool);
        twins.sort_by_cached_key(|w| {
            (
                !facts.desired.owns(&w.metadata),
                Reverse(merit(facts, &recipe, w)),
                &w.metadata.creation_timestamp,
                w.name(),
            )
        });
        let workload = (!twins.is_empty()).then(|| twins.remove(0));
        // An orphan beside the pool's workload may be anybody's.
        twins.retain(|twin| facts.desired.owns(&twin.metadata));
        let blocks_the_name = |w: &&Workload| w.name() == names::workload(facts.desired.name(), pool.name);

        let mut record = None;
        let need = match (workload, &pool.problem) {
            (_, Some(problem)) => Need::Failed(problem.clone()),
            (None, _) if leaving.iter().any(blocks_the_name) => Need::Hold,
            (Some(_), _) if facts.is_held => Need::Hold,
            (None, _) => unless_failing(facts, &recipe, Need::Create),
            (Some(Workload { stamped: None, .. }), _) if let Some(why) = fails(facts, &recipe) => Need::Failed(why),
            (Some(workload), _) => {
                let record = record.insert(Record::of(facts, pool, workload)?);
                compare(facts, recipe, workload, &record.state)
            }
        };
        Ok(Self { pool, need, workload, record, twins })
    }

    pub fn state(&self) -> Option<&State> {
        self.record.as_ref().map(|record| &*record.state)
    }

    pub fn plan(self, facts: &Facts<'a, '_>, verdict: Verdict) -> Result<PoolPlan<'a>, Stop> {
        let (standing, steps) = match &self.need {
            Need::Hold => (Standing::Held, Vec::new()),
            Need::Failed(why) => (Standing::Failed(why.clone()), Vec::new()),
            _ => {
                let standing = match verdict {
                    Verdict::Go(_) => Standing::Current,
                    _ if let Some(refusal) = facts.memory.refusal(&facts.recipe(self.pool)) => {
                        Standing::Failed(refusal.message.clone())
                    }
                    _ => Standing::Waiting,
                };
                match self.steps(facts, verdict) {
                    Ok(steps) => (standing, steps),
                    Err(Stop::Invalid(why)) => (Standing::Failed(why), Vec::new()),
                    Err(stop) => return Err(stop),
                }
            }
        };
        Ok(PoolPlan {
            name: self.pool.name,
            is_selected: true,
            standing,
            workload: self.workload.map(Cow::Borrowed),
            inputs: facts.recipe(self.pool).inputs(),
            steps,
        })
    }

    fn steps(&self, facts: &Facts<'a, '_>, verdict: Verdict) -> Result<Vec<Step<'a>>, Stop> {
        let newest = facts.recipe(self.pool);
        let mut steps = Vec::new();
        match (self.workload.zip(self.record.as_ref()), verdict) {
            (None, Verdict::Go(turn)) => steps.push(body::create(facts, &newest, turn)?),
            (None, Verdict::CreateAt(earlier)) => {
                steps.push(body::create(facts, &earlier.recipe(self.pool), None)?);
            }
            (Some((workload, record)), Verdict::Go(turn)) if self.need == Need::Restart => {
                if workload.kind == newest.template.kind() {
                    steps.push(body::Edit::open(facts, workload, record)?.restart(&newest, turn)?);
                } else {
                    steps.extend([body::create(facts, &newest, turn)?, Step::Delete(workload)]);
                }
            }
            (Some((workload, record)), verdict) => {
                steps.extend(self.keep_up(facts, workload, record, matches!(verdict, Verdict::Wait))?);
            }
            (None, Verdict::Wait) => {}
        }
        for &twin in &self.twins {
            facts.observed.confirm()?;
            steps.push(Step::Delete(twin));
        }
        Ok(steps)
    }

    /// Repairs, adopts and updates a workload, with the pods that it was made with.
    fn keep_up(
        &self,
        facts: &Facts<'a, '_>,
        workload: &'a Workload,
        record: &Record,
        is_waiting: bool,
    ) -> Result<Option<Step<'a>>, Stop> {
        let state = &record.state;
        let own_revision = is_waiting.then(|| facts.history.find(&state.revision)).flatten();
        let is_edited = record.prints != state.expect && (!is_waiting || own_revision.is_some());
        let must_render = is_edited || self.need == Need::Update;
        if !must_render && !record.is_unwritten && facts.desired.owns(&workload.metadata) {
            return Ok(None);
        }

        let edit = body::Edit::open(facts, workload, record)?;
        let newest = Recipe { taints: &state.taints, ..facts.recipe(self.pool) };
        let step = match own_revision.and_then(|revision| facts.history.template_of(revision.name())) {
            _ if !must_render => edit.record(),
            Some(template) => {
                let overrides = edit.stamp.overrides.clone();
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
    fn of(facts: &Facts, pool: &Pool, workload: &'a Workload) -> Result<Self, Stop> {
        let Some(stamped) = &workload.stamped else {
            let inherited = inherit::read(facts, pool, workload)?;
            return Ok(Self {
                state: Cow::Owned(inherited.stamp.state.clone()),
                prints: inherited.prints,
                inherited: Some(inherited),
                is_unwritten: true,
            });
        };
        let mut record =
            Self { state: Cow::Borrowed(&stamped.state), prints: stamped.prints, inherited: None, is_unwritten: false };
        if let Some(altered) = facts.memory.altered.get(pool.name)
            && (altered.uid.as_str(), altered.prints) == (workload.uid(), stamped.prints)
        {
            record.state.to_mut().expect = altered.prints;
            record.is_unwritten = !altered.by_recording && altered.prints != stamped.state.expect;
        }
        Ok(record)
    }

    /// The whole stamp, given the workload's JSON.
    pub fn stamp(&self, live: &serde_json::Value) -> Stamp {
        let inherited = self.inherited.as_ref().map(|inherited| inherited.stamp.clone());
        Stamp { state: self.state.clone().into_owned(), ..inherited.or_else(|| Stamp::read(live)).unwrap_or_default() }
    }
}

impl Facts<'_, '_> {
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

fn compare(facts: &Facts, newest: Recipe, workload: &Workload, state: &State) -> Need {
    // A toleration that is no longer needed is not worth a restart.
    let tolerates = (newest.taints.iter())
        .all(|taint| state.taints.contains(taint) || taint.is_tolerated_by(&newest.template.json));
    let with_old_taints = Recipe { taints: &state.taints, ..newest };
    let fits = tolerates && workload.kind == newest.template.kind();
    if fits && state.inputs == newest.inputs() {
        Need::Nothing
    } else if fits && facts.memory.pods(&with_old_taints) == Ok(state.pods) {
        Need::Update
    } else {
        unless_failing(facts, &newest, Need::Restart)
    }
}

/// Only overrides can make a render fail.
fn fails(facts: &Facts, recipe: &Recipe) -> Option<String> {
    let why = (!recipe.overrides.is_empty()).then(|| facts.memory.pods(recipe).err())??;
    Some(facts.desired.blame(&why))
}

fn unless_failing(facts: &Facts, recipe: &Recipe, need: Need) -> Need {
    fails(facts, recipe).map_or(need, Need::Failed)
}

/// Of several workloads in one pool, the one with the most merit stays.
fn merit(facts: &Facts, newest: &Recipe, workload: &Workload) -> impl Ord + use<> {
    let is_current = match &workload.stamped {
        Some(stamped) => stamped.state.inputs == newest.inputs(),
        None => inherit::shows(workload, newest),
    };
    (
        facts.desired.owns(&workload.metadata),
        workload.kind == newest.template.kind(),
        is_current,
        workload.health.available,
        workload.stamped.is_some(),
    )
}
