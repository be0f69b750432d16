//! Checks the cached inputs that all tasks of a plan share against the API server, and writes ControllerRevisions.
//!
//! | A plan that has | First reads |
//! |---|---|
//! | Any write | The metadata of the owner and of its namespace's overriders, and its policy |
//! | Tasks for many pools | The metadata of all pools, in place of a request for each |
//! | A write to a revision | The metadata of the revisions |
//! | A write to a revision, or a turn in a staged rollout | The metadata of all workloads, once per leadership term |
//!
//! The desired state is read last, so that it is never older than the observed state that it is applied to.

use std::rc::Rc;
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::time::{sleep_until, timeout};
use tracing::{Instrument, info_span};
use troupe_actors::{Error, Key, RequestError, Selector};

use super::memory::RevisionRefusal;
use super::pass::Pass;
use super::task::{Tasks, is_refusal};
use crate::api::RolloutPolicy;
use crate::fleet::json;
use crate::fleet::owner::Owner;
use crate::fleet::plan::{Plan, Retry, RevisionStep};
use crate::fleet::spec::Spec;
use crate::fleet::template::Template;

/// The minimum time between two confirmations, per pool. The server decodes the owner's whole status to send its
/// metadata, so a large fleet confirms less often, and for more tasks at once.
const PAUSE_PER_POOL: Duration = Duration::from_micros(100);
/// How long one fleet's confirmation may delay that of another.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

pub struct Confirmed {
    plan: Plan,
    spec: Rc<Spec>,
    has_pools: bool,
}

impl<O: Owner> Pass<'_, O> {
    /// Checks the plan's inputs with live reads, and plans again if they show changes. Returns `None` if there is
    /// nothing left to do, or if the spec or policy turned out to be stale.
    pub async fn confirm(&self, plan: Plan) -> Result<Option<Confirmed>, Error> {
        let (pools, last) = (self.with_fleet(|fleet| fleet.slots.len()), self.memory.borrow().confirmed);
        let pause =
            last.map(|last| last + PAUSE_PER_POOL * pools.unwrap_or(0) as u32).filter(|it| *it > Instant::now());
        let mut planned = Some(plan);
        if let Some(until) = pause {
            sleep_until(until.into()).await;
            planned = self.plan_again().await?;
        }
        let _in_turn = timeout(LONGEST_WAIT, self.engine.confirming.lock()).await;
        let confirmed = self.read_inputs(planned).instrument(info_span!("confirm live")).await;
        self.memory.borrow_mut().confirmed = Some(Instant::now());
        confirmed
    }

    async fn plan_again(&self) -> Result<Option<Plan>, Error> {
        Ok(self.refresh().await?.and_then(|_| self.plan()))
    }

    async fn read_inputs(&self, mut planned: Option<Plan>) -> Result<Option<Confirmed>, Error> {
        let (mut has_revisions, mut has_workloads) = (false, false);
        while let Some((plan, spec)) = planned.zip(self.with_fleet(|fleet| fleet.spec.clone())) {
            let writes_revisions = plan.provision.is_some() || !plan.tidy.is_empty();
            let lacks_workloads =
                (plan.is_fleet_wide && !self.memory.borrow().is_surveyed) || (plan.rolls_back && !has_workloads);
            if !plan.missing_templates.is_empty() {
                self.read_templates(&spec, &plan).await?;
            } else if lacks_workloads || (writes_revisions && !has_revisions) {
                self.survey(&spec, lacks_workloads).await?;
                (has_revisions, has_workloads) = (true, has_workloads || lacks_workloads);
            } else {
                return self.read_shared_inputs(plan, spec).await;
            }
            planned = self.plan_again().await?;
        }
        Ok(None)
    }

    async fn read_templates(&self, spec: &Spec, plan: &Plan) -> Result<(), Error> {
        for name in &plan.missing_templates {
            let json =
                self.engine.sources.revisions.latest.read(self.cx, &Key::new(Some(&spec.namespace), name)).await?;
            let revision = json.and_then(|json| serde_json::from_str::<Value>(json.get()).ok());
            let template = revision.and_then(|mut it| Template::from_revision(json::remove(&mut it, &[], "data")?));
            self.with_fleet(|fleet| fleet.set_template(name, template));
        }
        Ok(())
    }

    async fn survey(&self, spec: &Spec, with_workloads: bool) -> Result<(), Error> {
        let (sources, cx, namespace) = (&self.engine.sources, self.cx, Some(&*spec.namespace));
        let labels = || Selector::labels(spec.selector.to_string());
        let revisions = sources.revisions.of(spec);
        let revisions = sources.revisions.latest.verify_all(cx, namespace, labels(), &revisions);
        if !with_workloads {
            return revisions.await.map(drop);
        }
        let (deployments, stateful_sets) = (sources.deployments.of(spec), sources.stateful_sets.of(spec));
        // Set before the reads, so that a write whose reply is lost during them can clear it again.
        self.memory.borrow_mut().is_surveyed = true;
        futures::try_join!(
            revisions,
            sources.deployments.latest.verify_all(cx, namespace, labels(), &deployments),
            sources.stateful_sets.latest.verify_all(cx, namespace, labels(), &stateful_sets),
        )
        .inspect_err(|_| self.memory.borrow_mut().is_surveyed = false)?;
        let workloads = sources.workloads_of(spec)?;
        self.with_fleet(|fleet| fleet.set_workloads(workloads));
        Ok(())
    }

    async fn read_shared_inputs(&self, plan: Plan, spec: Rc<Spec>) -> Result<Option<Confirmed>, Error> {
        let (sources, cx, tasks) = (&self.engine.sources, self.cx, plan.tasks.len());
        // One item of a metadata list costs the server about a fifth as much as a separate GET.
        let has_pools = tasks >= 8 && tasks * 5 >= sources.pools.cache.keys().len();
        let pools = async {
            match has_pools {
                true => sources.pools.verify_all(cx, None, Selector::default(), &sources.all_pools()).await,
                false => Ok(Default::default()),
            }
        };
        let overriders = async {
            let Some(latest) = &sources.overriders else { return Ok(Default::default()) };
            latest
                .verify_all(cx, Some(&spec.namespace), Selector::default(), &sources.overriders_in(&spec.namespace))
                .await
        };
        let (is_left_alone, has_its_policy, ..) =
            futures::try_join!(self.verify_owner(), self.verify_policy(), overriders, pools)?;
        let is_current = is_left_alone && has_its_policy;
        if has_pools {
            self.with_fleet(|fleet| fleet.set_pools(&sources.all_pools()));
        }
        Ok((is_current && self.follows_the_latest_spec()).then_some(Confirmed { plan, spec, has_pools }))
    }

    /// Whether the cached policy matches the live one. If not, the watch will deliver the new one. A missing policy is
    /// the most restrictive case, so it needs no check.
    async fn verify_policy(&self) -> Result<bool, Error> {
        let Some(Ok(cached)) = self.memory.borrow().policy.clone() else { return Ok(true) };
        let live: Option<RolloutPolicy> = self.engine.sources.policies.get(self.cx, &Key::of(&*cached)).await?;
        Ok(live.is_some_and(|live| live.spec == cached.spec))
    }

    /// Reads the owner's live metadata. Returns false if OpenYurt has written to it recently.
    pub async fn verify_owner(&self) -> Result<bool, Error> {
        let head = self.engine.sources.owners.verify(self.cx, &self.key).await?;
        Ok(!head.is_some_and(|head| self.shows_openyurt(head.get())))
    }

    pub fn follows_the_latest_spec(&self) -> bool {
        let sources = &self.engine.sources;
        let owner = sources.owners.get(&self.key).and_then(Result::ok);
        let inputs = owner.map(|owner| self.companions(&owner).digest(owner.meta()));
        inputs == Some(self.memory.borrow().spec_inputs)
    }

    /// Writes the plan's revisions. Returns the tasks that may proceed, and marks them as in progress.
    pub async fn write_revisions(&self, Confirmed { plan, spec, has_pools }: Confirmed) -> Result<Tasks, Error> {
        let mut tasks = Tasks { all: plan.tasks, spec, has_pools };
        if plan.provision.is_some() || !plan.tidy.is_empty() {
            let _permit = self.permit(&self.engine.permits, tasks.spec.size).await;
            let refusal = match self.send(plan.provision.as_ref(), plan.tidy).await {
                Ok(true) => None,
                Ok(false) => Some("the API server accepted a write to a revision, but admission undid it".into()),
                Err(error) if is_refusal(&error) && !error.is_already_exists() => Some(error.to_string()),
                Err(error) => return Err(error.into()),
            };
            tasks.all.retain(|_| refusal.is_none());
            let revision = self.with_fleet(|fleet| fleet.history.name.clone()).unwrap_or_default();
            let retry = Retry::quick(self.memory.borrow().revision_refusal.as_ref().map(|it| it.retry), Instant::now());
            self.memory.borrow_mut().revision_refusal =
                refusal.map(|message| RevisionRefusal { revision, message, retry });
            self.memory.borrow_mut().fruitless = None;
        }
        self.with_fleet(|fleet| tasks.all.iter().for_each(|task| fleet.begin(task)));
        Ok(tasks)
    }

    /// Sends the writes to revisions. Returns false if a patch had no effect.
    async fn send(&self, provision: Option<&Value>, tidy: Vec<RevisionStep>) -> Result<bool, RequestError> {
        let (revisions, cx) = (&self.engine.sources.revisions, self.cx);
        if let Some(body) = provision {
            // The server re-encodes an object to patch it, and rejects the patch if that changes the bytes of `data`.
            // So `data` is created as Go would encode it.
            revisions.latest.stored(revisions.writer.create(cx, &json::as_go_writes(body)).await?);
        }
        for step in tidy {
            match step {
                RevisionStep::Patch(of, patch) => {
                    let stored = revisions.latest.stored(revisions.writer.patch(cx, &of.metadata, patch).await?);
                    if stored.metadata.resource_version == of.metadata.resource_version {
                        return Ok(false);
                    }
                }
                RevisionStep::Delete(of) => {
                    revisions.writer.delete(cx, &of.metadata).await?;
                    revisions.latest.deleted(&of.metadata);
                }
            }
        }
        Ok(true)
    }
}
