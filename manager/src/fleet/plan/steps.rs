//! The writes of one task, rendered when they are about to be sent, and what the fleet learns from their replies.

use serde_json::Value;

use super::body::{self, Edit};
use super::site::Reading;
use super::tasks::{Action, Restarts, Task};
use super::{Fleet, Need, Slot, inherit};
use crate::fleet::Flavor;
use crate::fleet::render::Recipe;
use crate::fleet::render::last_applied::LastApplied;
use crate::fleet::render::overrides::Overrides;
use crate::fleet::template::{Kind, Template};
use crate::fleet::view::{SharedWorkload, Workload};

pub enum Step {
    Create(Kind, Value, Box<LastApplied>),
    /// It must be [vetted](Edit::vet) first.
    Update(Box<Edit>),
    Delete(SharedWorkload),
}

impl Fleet {
    /// The task's writes, in order. Each may be sent only if the earlier ones succeeded. `live` holds the pool's whole
    /// workloads, in the site's order. The error is a message for the user.
    pub fn steps(&mut self, task: &Task, live: Vec<Value>) -> Result<Vec<Step>, String> {
        let Ok(index) = self.position(&task.pool) else { return Ok(Vec::new()) };
        let (spec, history) = (&*self.spec, &self.history);
        let (Slot { standing, site }, target) = (&mut self.slots[index], &self.target);
        let mut live = site.workloads.clone().into_iter().zip(live);
        if matches!(task.action, Action::Retire) {
            return Ok(site.surplus.iter().cloned().map(Step::Delete).collect());
        }
        let (overrides, taints) = (target.applied_to(site, spec)?, site.taints().to_vec());
        let newest = Recipe { taints: &taints, ..target.recipe(spec, &task.pool, &overrides) };
        if matches!(task.action, Action::Inspect) {
            let pool = site.pool.as_ref().and_then(|pool| pool.object.clone());
            let overrides_of = |template: &Template| match spec.flavor {
                Flavor::Daemon => Some(overrides.clone()),
                Flavor::Set => Overrides::of_tweaks(&template.tweaks).ok()?.for_pool(&task.pool, pool.as_ref()?).ok(),
            };
            for (workload, live) in live {
                if site.record(&workload).is_none() {
                    let reading = inherit::read(history, &newest, overrides_of, &workload, live);
                    site.is_unexplained |= reading.is_unexplained && site.workloads.len() == 1;
                    site.note(reading);
                }
            }
            return Ok(Vec::new());
        }

        let kept = live.find(|(workload, _)| site.workload.as_ref().is_some_and(|it| it.uid() == workload.uid()));
        let edit = kept.and_then(|(workload, live)| {
            Some(Edit::open(spec, &workload, site.record(&workload)?, live, self.distrusts_admission))
        });
        let timed = |turn: &Option<_>| (*turn, turn.and(spec.pace.policy()).map(|_| self.now));
        let mut steps = match (&task.action, edit) {
            (Action::Create(turn), _) => vec![body::create(spec, &newest, timed(turn))?],
            (Action::CreateAt(earlier), _) => {
                let overrides = &earlier.applied_to(site, spec)?;
                let recipe = Recipe { revision: &earlier.revision, template: &earlier.template, overrides, ..newest };
                vec![body::create(spec, &recipe, (None, None))?]
            }
            (Action::Restart(turn), Some(edit)) if edit.workload.kind != newest.template.kind() => {
                vec![body::create(spec, &newest, timed(turn))?, Step::Delete(edit.workload)]
            }
            (Action::Restart(turn), Some(edit)) => vec![edit.restart(&newest, timed(turn))?],
            (Action::Maintain(restarts), Some(edit)) if standing.need == Need::Restart => {
                let LastApplied { state, overrides, .. } = &edit.last_applied.clone();
                let template = history.template_of(&state.revision).filter(|it| it.kind() == edit.workload.kind);
                let own = template.as_ref().map(|template| Recipe {
                    revision: &state.revision,
                    template,
                    overrides,
                    ..newest
                });
                Vec::from_iter(edit.maintain(own, false, *restarts)?)
            }
            (Action::Maintain(restarts), Some(edit)) => {
                Vec::from_iter(edit.maintain(Some(newest), standing.need == Need::Update, *restarts)?)
            }
            _ => Vec::new(),
        };
        steps.extend(site.surplus.iter().cloned().map(Step::Delete));
        Ok(steps)
    }

    /// Records a successful write. If admission mutated the workload, the result becomes the expected state, because
    /// reverting it would loop for ever.
    pub fn stored(&mut self, task: &Task, workload: &Workload, sent: LastApplied, may_record: bool) {
        let is_altered = workload.last_applied.as_ref().is_none_or(|stored| stored.digests != sent.state.expect);
        if is_altered {
            self.distrusts_admission = true;
            self.accept(task, workload, sent, may_record && workload.last_applied.is_some());
        }
    }

    /// Accepts the workload's current state as matching this `LastApplied`.
    pub fn accept(&mut self, task: &Task, workload: &Workload, mut last_applied: LastApplied, is_unwritten: bool) {
        // Reuse the spec's overrides if they are equal, so that all pools share one copy.
        let shared = self.slot(&task.pool).and_then(|slot| self.target.applied_to(&slot.site, &self.spec).ok());
        let shared = shared.filter(|it| *it == last_applied.overrides);
        last_applied.overrides = shared.unwrap_or(last_applied.overrides);
        if let Some(stored) = workload.last_applied.as_ref().filter(|_| is_unwritten) {
            last_applied.state.expect = stored.digests;
        }
        let (of, digests) = (workload.fingerprint, last_applied.state.expect);
        self.change(&task.pool, false, |site| {
            site.note(Reading { of, last_applied, digests, is_unwritten, is_unexplained: false });
            true
        });
    }

    /// Records that the task's update would restart the pods, and must wait for a rollout place.
    pub fn park(&mut self, task: &Task) {
        debug_assert!(matches!(task.action, Action::Maintain(Restarts::Never)));
        self.change(&task.pool, false, |site| site.restarts_at.replace(site.attempt) != Some(site.attempt));
    }
}
