//! Carries out a plan, and writes into it how that went.

use std::borrow::Cow;

use futures::{StreamExt, stream};
use troupe_actors::{Context, RequestError, Setup, View, Writer};

use super::memory::Memory;
use super::plan::{Effect, PoolPhase, PoolPlan, RevisionStep, Step};
use super::template::Kind;
use super::view::{Deployments, Revision, StatefulSets, Workload};
use super::{Daemons, json};

/// So that a webhook which is slow to refuse one pool does not hold up the rest.
const POOLS_AT_ONCE: usize = 4;

pub struct Applier {
    deployments: Writer<Deployments>,
    stateful_sets: Writer<StatefulSets>,
    revisions: Writer<Revision>,
}

#[derive(Default)]
pub struct Outcome {
    pub created: Vec<Kind>,
    pub deleted: Vec<Kind>,
    /// Whether the next plan will differ, though no event may say so: it records what admission altered, or gives
    /// away the turn of a pool that was refused.
    pub has_more_to_do: bool,
    /// A write that the server refused. Its pool is marked as failed.
    pub refusal: Option<RequestError>,
    /// A write that came too late for the object that it was planned for. The plan no longer tells the truth.
    pub conflict: Option<RequestError>,
}

impl Applier {
    pub fn new(s: &mut Setup<Daemons>) -> Self {
        Self { deployments: s.writes(), stateful_sets: s.writes(), revisions: s.writes() }
    }

    pub async fn revisions(&self, cx: &Context, steps: &[RevisionStep<'_>]) -> Result<(), RequestError> {
        for step in steps {
            match step {
                // The server patches by encoding the object anew, and refuses that if it changes the bytes of `data`.
                RevisionStep::Create(body) => drop(self.revisions.create(cx, &json::as_go_writes(body)).await?),
                RevisionStep::Patch(of, patch) => drop(self.revisions.patch(cx, of, patch.clone()).await?),
                RevisionStep::Delete(of) => self.revisions.delete(cx, of).await?,
            }
        }
        Ok(())
    }

    /// Fails only if the server does not answer.
    pub async fn pools(
        &self,
        cx: &Context,
        pools: &mut [PoolPlan<'_>],
        memory: &mut Memory,
    ) -> Result<Outcome, RequestError> {
        let busy = pools.iter_mut().filter(|pool| !pool.steps.is_empty());
        let mut runs = stream::iter(busy)
            .map(|pool| async { (self.steps(cx, &pool.steps).await, pool) })
            .buffer_unordered(POOLS_AT_ONCE);
        let mut outcome = Outcome::default();
        while let Some(((stored, error), pool)) = runs.next().await {
            for (step, stored) in pool.steps.drain(..stored.len()).zip(stored) {
                match step {
                    Step::Create(kind, _) => outcome.created.push(kind),
                    Step::Delete(of) => outcome.deleted.push(of.kind),
                    Step::Update { .. } => {}
                }
                if let Some(workload) = stored {
                    let by_recording = matches!(step, Step::Update { effect: Effect::Record, .. });
                    outcome.has_more_to_do |= memory.stored(pool.name, &workload, by_recording);
                    pool.workload = Some(Cow::Owned(workload));
                }
            }
            match error {
                None => {}
                Some(error) if is_refusal(&error) => {
                    outcome.has_more_to_do |= memory.refused(pool.name, pool.inputs, error.message());
                    pool.phase = PoolPhase::Failed(error.message().into());
                    outcome.refusal = Some(error);
                }
                Some(error) if error.code().is_some() => outcome.conflict = Some(error),
                Some(error) => return Err(error),
            }
        }
        Ok(outcome)
    }

    /// What each step stored, up to the first that failed.
    async fn steps(&self, cx: &Context, steps: &[Step<'_>]) -> (Vec<Option<Workload>>, Option<RequestError>) {
        let mut stored = Vec::new();
        for step in steps {
            let (Step::Create(kind, _)
            | Step::Update { of: Workload { kind, .. }, .. }
            | Step::Delete(Workload { kind, .. })) = step;
            let result = match kind {
                Kind::Deployment => take(&self.deployments, cx, step).await,
                Kind::StatefulSet => take(&self.stateful_sets, cx, step).await,
            };
            match result {
                Ok(workload) => stored.push(workload),
                Err(error) => return (stored, Some(error)),
            }
        }
        (stored, None)
    }
}

async fn take<K: View + AsRef<Workload>>(
    writer: &Writer<K>,
    cx: &Context,
    step: &Step<'_>,
) -> Result<Option<Workload>, RequestError> {
    let stored = match step {
        Step::Create(_, body) => writer.create(cx, body).await?,
        Step::Update { of, body, .. } => writer.replace(cx, &of.metadata, body.parse()).await?,
        Step::Delete(of) => return writer.delete(cx, &of.metadata).await.map(|()| None),
    };
    Ok(Some(stored.as_ref().clone()))
}

/// Whether the server said no to the write itself, and not just to its preconditions.
pub fn is_refusal(error: &RequestError) -> bool {
    error.code().is_some() && !error.is_conflict() && !error.is_not_found()
}
