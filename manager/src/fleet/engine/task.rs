//! Carries out tasks: reads one pool and its workloads from the server, renders, and writes.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::pin::pin;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use futures::{FutureExt, StreamExt, stream};
use kube::CustomResourceExt;
use serde_json::Value;
use tokio::time::timeout;
use troupe_actors::{Error, Key, Metadata, RequestError};

use super::pass::{Pass, TICK};
use super::permits::Permits;
use super::sources::of_kind;
use crate::api::NodePool;
use crate::fleet::json;
use crate::fleet::owner::Owner;
use crate::fleet::plan::{Action, Edit, Step, Task, Verb, Verdict};
use crate::fleet::render::last_applied::{self, LastApplied};
use crate::fleet::spec::Spec;
use crate::fleet::template::Kind;
use crate::fleet::view::SharedWorkload;

/// A write that takes longer is mentioned in the status.
const SLOW: Duration = Duration::from_secs(5);

pub struct Tasks {
    pub all: Vec<Task>,
    pub spec: Rc<Spec>,
    /// Whether the tasks' NodePools were already checked against the API server.
    pub has_pools: bool,
}

/// Why a task did not go through.
enum Setback {
    /// The task was planned from stale data.
    Stale,
    /// The write was rejected. Only this pool fails, and it is retried with backoff.
    Refused(Verb, String),
    /// The object was changed or deleted after it was read.
    Conflict(RequestError),
    /// The pass fails, and begins no further task.
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Setback {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// How many workloads a round has created and deleted.
type Tally = RefCell<BTreeMap<(&'static str, Kind), usize>>;

impl<O: Owner> Pass<'_, O> {
    pub async fn carry_out(&self, tasks: Tasks) {
        let tally = Tally::default();
        let mut runs = tasks.all.iter().map(|task| self.run_task(task, &tasks, &tally));
        // The first task gets a head start, so that the others know what mutating admission does and do not slow it
        // down.
        let mut first = pin!(futures::future::OptionFuture::from(runs.next()).fuse());
        let is_slow = timeout(TICK, &mut first).await.is_err();
        let others = stream::iter(runs).for_each_concurrent(Permits::WIDTH, |run| run);
        futures::join!(futures::future::OptionFuture::from(is_slow.then_some(first)), others);

        for ((verb, kind), count) in tally.take() {
            // The reason and message are the same as OpenYurt's.
            let (reason, message) =
                (format!("Successful {verb}Workload"), format!("{verb} {count} Workload type({kind})"));
            self.engine.events.normal(self.cx, &tasks.spec.reference(), &reason, &message).await;
        }
    }

    async fn run_task(&self, task: &Task, tasks: &Tasks, tally: &Tally) {
        let _permit =
            if self.may_begin() { Some(self.permit(&self.engine.permits, tasks.spec.size).await) } else { None };
        let result = if self.may_begin() { Some(self.try_task(task, tasks, tally).await) } else { None };
        let now = Instant::now();
        if matches!(result, Some(Ok(()) | Err(Setback::Refused(..)))) {
            self.memory.borrow_mut().fruitless = None;
        }
        match result {
            None | Some(Err(Setback::Stale)) => {}
            Some(Ok(())) => _ = self.with_fleet(|fleet| fleet.succeed(task, now)),
            Some(Err(Setback::Refused(verb, message))) => {
                _ = self.with_fleet(|it| it.refuse(task, verb, &message, now))
            }
            Some(Err(Setback::Conflict(error))) => self.note(error.into()),
            Some(Err(Setback::Failed(error))) => self.fail(error),
        }
        self.with_fleet(|fleet| fleet.finish(task));
    }

    async fn try_task(&self, task: &Task, tasks: &Tasks, tally: &Tally) -> Result<(), Setback> {
        let live = self.read(task, tasks).await?;
        if matches!(task.action, Action::Retire) && self.may_have_gone_with_its_crd(task).await? {
            self.with_fleet(|fleet| fleet.vanish(task));
            return Ok(());
        }
        let steps = self.with_fleet(|fleet| fleet.still_wants(task).then(|| fleet.steps(task, live)));
        for step in steps.flatten().ok_or(Setback::Stale)?.map_err(|why| Setback::Refused(task.verb(), why))? {
            let began = Instant::now();
            let (verb, kind) = match step {
                Step::Create(kind, body, sent) => ("Create", self.create(task, &tasks.spec, kind, body, *sent).await?),
                Step::Delete(workload) => ("Delete", self.delete(task, &tasks.spec, &workload).await?),
                Step::Update(edit) => ("", self.update(task, &tasks.spec, edit).await?),
            };
            self.with_fleet(|fleet| fleet.slow_write = Some(began.elapsed()).filter(|took| *took > SLOW));
            if !verb.is_empty() {
                *tally.borrow_mut().entry((verb, kind)).or_default() += 1;
            }
        }
        Ok(())
    }

    /// Reads the task's pool and workloads from the API server and updates the fleet. Returns the whole workloads.
    async fn read(&self, task: &Task, Tasks { spec, has_pools, .. }: &Tasks) -> Result<Vec<Value>, Setback> {
        let known =
            self.with_fleet(|it| it.still_wants(task).then(|| Some(it.slot(&task.pool)?.site.workloads.clone())));
        let known = known.flatten().flatten().ok_or(Setback::Stale)?;
        let (sources, cx, key) = (&self.engine.sources, self.cx, Key::new(None, &task.pool));
        let pool = async { if *has_pools { Ok(None) } else { sources.pools.read(cx, &key).await } };
        let workloads = known.iter().map(async |workload| {
            of_kind!(sources, workload.kind, |it| it
                .latest
                .read(cx, &Key::new(Some(&spec.namespace), workload.name()))
                .await)
        });
        let (_, workloads) = futures::try_join!(pool, try_join_all(workloads))?;
        self.with_fleet(|fleet| fleet.set_pool(&task.pool, sources.pools.get(&key).as_ref()));

        let mut live = Vec::new();
        for (known, json) in known.iter().zip(workloads) {
            let latest = sources.workload(&spec.namespace, known.kind, known.name())?;
            let version = latest.as_ref().and_then(|latest| latest.metadata.resource_version.clone());
            self.with_fleet(|fleet| fleet.set_workload(&task.pool, known.kind, known.name(), latest));
            let json = json.filter(|json| !self.shows_openyurt(json.get()));
            let whole = json.map(|json| serde_json::from_str::<Value>(json.get())).transpose()?;
            live.extend(whole.filter(|whole| whole["metadata"]["resourceVersion"].as_str() == version.as_deref()));
        }
        if live.len() == known.len() { Ok(live) } else { Err(Setback::Stale) }
    }

    /// Whether the NodePool may have been deleted along with its CRD, which is no request to delete its workloads.
    async fn may_have_gone_with_its_crd(&self, task: &Task) -> Result<bool, RequestError> {
        let sources = &self.engine.sources;
        if sources.pools.get(&Key::new(None, &task.pool)).is_some() {
            return Ok(false);
        }
        let known_since = self.with_fleet(|fleet| fleet.slot(&task.pool)?.site.known_since()).flatten();
        match sources.crds.get::<Metadata<NodePool>>(self.cx, &Key::new(None, NodePool::crd_name())).await {
            Ok(crd) => Ok(crate::pools::may_have_taken_along(crd.as_ref().map(|crd| &crd.metadata), known_since)),
            // The RBAC of Troupe 0.1.0 allows this read only if Troupe installs its own CRDs.
            Err(error) if error.code() == Some(403) => Ok(false),
            Err(error) => Err(error),
        }
    }

    async fn create(
        &self,
        task: &Task,
        spec: &Spec,
        kind: Kind,
        body: Value,
        sent: LastApplied,
    ) -> Result<Kind, Setback> {
        let (sources, cx, name) = (&self.engine.sources, self.cx, json::text(&body["metadata"]["name"]));
        let created =
            of_kind!(sources, kind, |it| it.writer.create(cx, &body).await.map(|new| it.latest.stored(new).into()));
        match created {
            Ok(workload) => self.stored(task, spec, workload, sent, true).await,
            Err(error) if error.is_already_exists() => {
                of_kind!(sources, kind, |it| it.latest.read(cx, &Key::new(Some(&spec.namespace), name)).await)?;
                let found = sources.workload(&spec.namespace, kind, name)?;
                self.with_fleet(|fleet| fleet.set_workload(&task.pool, kind, name, found));
                let is_ours = self.with_fleet(|fleet| !fleet.still_wants(task)) == Some(true);
                return Err(if is_ours { Setback::Stale } else { self.setback(Verb::Create, error) });
            }
            Err(error) => return Err(self.setback(Verb::Create, error)),
        }
        Ok(kind)
    }

    async fn update(&self, task: &Task, spec: &Spec, edit: Box<Edit>) -> Result<Kind, Setback> {
        let (sources, cx, old) = (&self.engine.sources, self.cx, edit.workload.clone());
        let dry_run = async |body| match of_kind!(sources, old.kind, |it| it
            .writer
            .dry_run_replace(cx, &old.metadata, body)
            .await)
        {
            Err(error) if error.code() == Some(422) => Ok(None),
            other => other.map(Some),
        };
        match edit.vet(dry_run).await.map_err(|error| self.setback(Verb::Update, error))? {
            Verdict::Park => _ = self.with_fleet(|fleet| fleet.park(task)),
            Verdict::Accept(last_applied) => {
                _ = self.with_fleet(|fleet| fleet.accept(task, &old, *last_applied, false))
            }
            Verdict::Send { edit, may_record, loses_changes } => {
                let (body, sent) = edit.into_body();
                let stored = of_kind!(sources, old.kind, |it| {
                    it.writer.replace(cx, &old.metadata, body).await.map(|new| it.latest.stored(new).into())
                });
                self.stored(task, spec, stored.map_err(|error| self.setback(Verb::Update, error))?, sent, may_record)
                    .await;
                if loses_changes {
                    let message = format!(
                        "admission had changed the old pods of {}, but did not change the new ones",
                        old.name()
                    );
                    self.engine.events.warning(cx, &spec.reference(), "AdmissionChangesLost", &message).await;
                }
            }
        }
        Ok(old.kind)
    }

    async fn delete(&self, task: &Task, spec: &Spec, workload: &SharedWorkload) -> Result<Kind, Setback> {
        let (of, kind) = (&workload.metadata, workload.kind);
        of_kind!(self.engine.sources, kind, |it| it.writer.delete(self.cx, of).await.map(|()| it.latest.deleted(of)))
            .map_err(|error| self.setback(Verb::Delete, error))?;
        self.with_fleet(|fleet| fleet.set_workload(&task.pool, kind, workload.name(), None));
        let (pool, name) = (&*task.pool, workload.name());
        tracing::info!(pool, kind = kind.name(), name, "deleted a workload");
        let message = format!("deleted the {kind} {name} of the pool {pool}");
        self.engine.events.normal(self.cx, &spec.reference(), "WorkloadDeleted", &message).await;
        Ok(kind)
    }

    async fn stored(&self, task: &Task, spec: &Spec, workload: SharedWorkload, sent: LastApplied, may_record: bool) {
        // The cache may already hold a newer version than this write returned.
        let latest = self.engine.sources.workload(&spec.namespace, workload.kind, workload.name());
        self.with_fleet(|fleet| {
            fleet.set_workload(&task.pool, workload.kind, workload.name(), latest.unwrap_or(Some(workload.clone())));
            fleet.stored(task, &workload, sent, may_record);
        });
        if workload.last_applied.is_none() {
            let message = format!(
                "admission removes the annotation {} from workloads, so a staged rollout forgets its progress when Troupe restarts",
                last_applied::ANNOTATION
            );
            self.engine.events.warning(self.cx, &spec.reference(), "AnnotationDropped", &message).await;
        }
    }

    fn setback(&self, verb: Verb, error: RequestError) -> Setback {
        // After a lost reply or a 5xx, the write may still have been stored and given its pool a turn.
        if error.code().is_none_or(|code| code >= 500) && !error.message().contains("failed calling webhook") {
            self.memory.borrow_mut().is_surveyed = false;
        }
        match error.is_conflict() || error.is_not_found() {
            true => Setback::Conflict(error),
            false => Setback::Refused(verb, error.message().into()),
        }
    }
}

/// Whether the server rejected the write itself, as opposed to a conflict or a missing object.
pub fn is_refusal(error: &RequestError) -> bool {
    error.code().is_some() && !error.is_conflict() && !error.is_not_found()
}
