//! One reconcile of a fleet's owner.
//!
//! A pass usually has one round. If that round waits for slow writes, more rounds run concurrently to handle the other
//! pools and the status.

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};
use tracing::info_span;
use troupe_actors::{Context, Error, Key, Next, Selector};

use super::Engine;
use super::memory::{Changes, Memory};
use super::permits::Permits;
use crate::fleet::openyurt;
use crate::fleet::owner::Owner;
use crate::fleet::plan::{Fleet, Plan};
use crate::fleet::spec::{self, Companions, Spec};
use crate::fleet::status::Blocked;

/// After this long, a pass that is still waiting releases its worker and starts another round.
pub const TICK: Duration = Duration::from_millis(250);
/// How long a pass keeps starting tasks. This also bounds how stale their shared inputs can be.
const WORKING_TIME: Duration = Duration::from_secs(30);
/// How long assessing pools may block the controller's thread before it yields to other fleets.
const SLICE: Duration = Duration::from_millis(5);
/// Bounds how long planning blocks that thread, as the bytes of templates that one plan may render.
const RENDER_BUDGET: usize = 1 << 20;

pub struct Pass<'a, O: Owner> {
    pub engine: &'a Engine<O>,
    pub key: Key<O>,
    pub memory: &'a RefCell<Memory>,
    pub cx: &'a Context,
    pub began: Instant,
    /// Held by a round while it plans, confirms or reports.
    alone: Mutex<()>,
    /// Set when no further task may begin.
    is_stopped: Cell<bool>,
    /// When to requeue, if no event comes first.
    due: Cell<Option<Instant>>,
    /// The first error of a round or a task. Tasks that are already running still finish.
    error: Cell<Option<Error>>,
}

impl<'a, O: Owner> Pass<'a, O> {
    pub fn new(engine: &'a Engine<O>, key: Key<O>, memory: &'a RefCell<Memory>, cx: &'a Context) -> Self {
        let (alone, is_stopped, due, error) = Default::default();
        Self { engine, key, memory, cx, began: Instant::now(), alone, is_stopped, due, error }
    }

    pub async fn run(self) -> Result<Next, Error> {
        let mut rounds = FuturesUnordered::from_iter([self.round()]);
        loop {
            match timeout(TICK, rounds.next()).await {
                Ok(Some(result)) => result.unwrap_or_else(|error| self.fail(error)),
                Ok(None) => break,
                Err(_) => {
                    self.cx.release_worker();
                    rounds.extend(self.alone.try_lock().is_ok().then(|| self.round()));
                }
            }
        }
        self.memory.borrow().reported.waiting_for.iter().for_each(|what| self.cx.waiting_for(what));
        if let Some(error) = self.error.take() {
            let owner = self.engine.sources.owners.get(&self.key).and_then(Result::ok);
            if let Some((refusal, owner)) = error.request().filter(|it| it.code() == Some(403)).zip(owner) {
                self.block(&owner, Blocked::Forbidden(format!("Troupe {refusal}"))).await?;
            }
            return Err(error);
        }
        let (memory, now) = (self.memory.borrow(), Instant::now());
        let retries = [
            memory.fleet.as_ref().and_then(|fleet| fleet.next_retry(self.began)),
            memory.revision_refusal.as_ref().map(|refusal| refusal.retry.at).filter(|at| *at > self.began),
        ];
        let delay = retries.into_iter().chain([self.due.get()]).flatten().min().map(|at| at - now);
        let of_a_revision = memory.revision_refusal.as_ref().map(|refusal| refusal.message.clone());
        match (of_a_revision.or_else(|| memory.fleet.as_ref()?.first_refusal()), delay) {
            (Some(refusal), Some(delay)) => Err(Error::retry_after(refusal, delay)),
            (Some(refusal), None) => Err(Error::retry(refusal)),
            (None, delay) => Ok(delay.map_or(Next::Done, Next::After)),
        }
    }

    async fn round(&self) -> Result<(), Error> {
        let alone = self.alone.lock().await;
        let Some(mut owner) = self.refresh().await? else { return Ok(()) };
        let _alone = match self.plan().filter(|_| self.may_begin()) {
            None => alone,
            Some(plan) => {
                self.memory.borrow_mut().count_round();
                let Some(confirmed) = self.confirm(plan).await? else {
                    self.again_soon();
                    return Ok(());
                };
                let tasks = self.write_revisions(confirmed).await?;
                drop(alone);
                self.carry_out(tasks).await;
                let alone = self.alone.lock().await;
                let Some(refreshed) = self.refresh().await? else { return Ok(()) };
                owner = refreshed;
                // What a task learned from its live reads may produce no watch event, so requeue explicitly.
                if self.plan().is_some() {
                    self.again_soon();
                }
                alone
            }
        };
        if self.may_begin() {
            self.diagnose().await;
        }
        if let Some(at) = self.with_fleet(|fleet| fleet.next_review()).flatten() {
            self.again_at(
                Instant::now() + Timestamp::now().duration_until(at).max(SignedDuration::ZERO).unsigned_abs(),
            );
        }
        self.report(&owner).await
    }

    /// The next plan, or `None` if there is nothing to do now.
    pub fn plan(&self) -> Option<Plan> {
        let (memory, now) = (&mut *self.memory.borrow_mut(), Instant::now());
        let mut plan = info_span!("plan").in_scope(|| Some(memory.fleet.as_ref()?.plan(now)))?;
        if plan.is_empty() {
            (memory.fruitless, memory.revision_refusal) = (None, None);
        } else if memory.revision_refusal.as_ref().is_some_and(|refusal| refusal.retry.at > now) {
            plan.tidy.clear();
            plan.provision.is_none().then_some(())?;
        }
        (!plan.is_empty()).then_some(plan)
    }

    /// Brings the fleet up to date and returns its owner. `None` if the owner is gone, being deleted or blocked.
    pub async fn refresh(&self) -> Result<Option<Arc<O>>, Error> {
        let sources = &self.engine.sources;
        sources.drop_what_is_cached();
        let owner = sources.owners.get(&self.key).transpose()?;
        // If the owner is being deleted, the garbage collector removes its workloads.
        let Some(owner) = owner.filter(|owner| owner.meta().deletion_timestamp.is_none()) else {
            self.is_stopped.set(true);
            return Ok(None);
        };
        self.read_policy(&owner).await;
        let paused = troupe_actors::is_paused(owner.meta()).then_some(Blocked::Paused);
        let blocked = match paused.or_else(|| self.obstacle()) {
            None => self.follow(&owner)?.err().map(Blocked::Invalid),
            obstacle => obstacle,
        };
        if let Some(why) = blocked {
            self.is_stopped.set(true);
            self.memory.borrow_mut().fleet = None;
            self.memory.borrow_mut().revision_refusal = None;
            return self.block(&owner, why).await.map(|()| None);
        }
        let mut since = Instant::now();
        while self.with_fleet(Fleet::assess_next) == Some(true) {
            if since.elapsed() > SLICE {
                sleep(Duration::ZERO).await;
                since = Instant::now();
            }
        }
        self.with_fleet(|fleet| fleet.review(owner.status(), Timestamp::now()));
        Ok(Some(owner))
    }

    async fn read_policy(&self, owner: &O) {
        let mut policy = None;
        if let Some(name) = spec::policy_name(owner.meta()) {
            policy = Some(match self.engine.sources.policies.watch(self.cx, None, Selector::default()).await {
                Ok(watch) => match watch.get(&Key::new(self.key.namespace(), name)) {
                    Some(found) => found.map_err(|unreadable| format!("cannot be read ({})", unreadable.reason)),
                    None => Err("does not exist".into()),
                },
                Err(error) => Err(format!("cannot be read ({})", error.message())),
            });
        }
        self.memory.borrow_mut().policy = policy;
    }

    pub fn companions(&self, owner: &O) -> Companions {
        let overriders = self.engine.sources.overriders_in(self.key.namespace().unwrap_or_default());
        Companions::new(owner, overriders, self.memory.borrow().policy.clone())
    }

    /// Acquires a permit for the owner's namespace. If that has to wait, the worker is released for other fleets.
    pub async fn permit(&self, permits: &Permits, size: usize) -> impl Sized + use<O> {
        let mut permit = pin!(permits.acquire(self.key.namespace().unwrap_or_default(), size));
        if let Poll::Ready(permit) = futures::poll!(&mut permit) {
            return permit;
        }
        self.cx.release_worker();
        permit.await
    }

    fn obstacle(&self) -> Option<Blocked> {
        let sources = &self.engine.sources;
        if let Some(rest) =
            self.memory.borrow().openyurt_wrote.and_then(|it| openyurt::rest_of_quiet_period(it, Timestamp::now()))
        {
            self.again_at(Instant::now() + rest);
            return Some(Blocked::OpenYurt(sources.openyurt().unwrap_or_else(openyurt::complaint_about_writes)));
        }
        (sources.openyurt().map(Blocked::OpenYurt))
            .or((!sources.pools.cache.is_served()).then_some(Blocked::NoNodePools))
    }

    /// Applies the pending changes to the fleet. The inner error describes an invalid spec, for the user.
    fn follow(&self, owner: &O) -> Result<Result<(), String>, Error> {
        let companions = self.companions(owner);
        let (sources, memory) = (&self.engine.sources, &mut *self.memory.borrow_mut());
        let (inputs, known) = (companions.digest(owner.meta()), memory.fleet.take());
        let known = known.filter(|fleet| Some(&fleet.spec.owner.uid) == owner.meta().uid.as_ref());
        let kept = known.as_ref().filter(|_| inputs == memory.spec_inputs).map(|fleet| fleet.spec.clone());
        let (has_new_spec, is_new) = (kept.is_none(), known.is_none());
        let spec = match kept.map_or_else(|| Spec::new(owner, &companions).map(Rc::new), Ok) {
            Ok(spec) => spec,
            Err(why) => return Ok(Err(why)),
        };
        let revisions = sources.revisions_near(&spec)?;
        let followed = match known {
            Some(mut fleet) => fleet.follow(spec.clone(), revisions).map(|()| fleet),
            None => Fleet::new(spec.clone(), revisions, owner.status()),
        };
        let mut fleet = match followed {
            Ok(fleet) => fleet,
            Err(why) => return Ok(Err(why)),
        };

        let Changes { has_missed_some, pools, workloads } = std::mem::take(&mut memory.changes);
        if has_new_spec || has_missed_some {
            fleet.set_pools(&sources.all_pools());
        }
        if is_new || has_missed_some {
            fleet.set_workloads(sources.workloads_of(&spec)?);
            owner.status().into_iter().for_each(|status| fleet.recall(status));
            fleet.render_budget = RENDER_BUDGET;
            memory.is_surveyed = false;
        }
        for name in pools {
            fleet.set_pool(&name, sources.pools.get(&Key::new(None, &name)).as_ref());
        }
        for (pool, kind, name) in workloads {
            fleet.set_workload(&pool, kind, &name, sources.workload(&spec.namespace, kind, &name)?);
        }
        memory.revision_refusal.take_if(|refusal| refusal.revision != fleet.history.name);
        (memory.fleet, memory.spec_inputs) = (Some(fleet), inputs);
        Ok(Ok(()))
    }

    /// Calls `use_it` with the fleet. `None` if the owner has become blocked meanwhile.
    pub fn with_fleet<T>(&self, use_it: impl FnOnce(&mut Fleet) -> T) -> Option<T> {
        self.memory.borrow_mut().fleet.as_mut().map(use_it)
    }

    pub fn may_begin(&self) -> bool {
        if self.began.elapsed() > WORKING_TIME {
            self.is_stopped.set(true);
            self.again_at(Instant::now());
        }
        !self.is_stopped.get()
    }

    pub fn again_at(&self, at: Instant) {
        self.due.set(Some(self.due.get().map_or(at, |due| due.min(at))));
    }

    /// Requeues at once, or with backoff after repeated rounds without progress, to avoid a busy loop.
    pub fn again_soon(&self) {
        self.again_at(self.memory.borrow().fruitless.flatten().map_or_else(Instant::now, |retry| retry.at));
    }

    pub fn fail(&self, error: Error) {
        self.is_stopped.set(true);
        self.note(error);
    }

    /// Records an error for the pass to return at its end, without stopping other tasks.
    pub fn note(&self, error: Error) {
        self.error.set(self.error.take().or(Some(error)));
    }

    /// Whether the `managedFields` in this JSON show a recent write by OpenYurt. If so, the fleet stops writing.
    pub fn shows_openyurt(&self, json: &str) -> bool {
        let wrote = openyurt::wrote_after(&self.engine.field_manager, json);
        let wrote = wrote.filter(|wrote| openyurt::rest_of_quiet_period(*wrote, Timestamp::now()).is_some());
        if wrote.is_some() {
            self.is_stopped.set(true);
            self.again_at(Instant::now());
            self.memory.borrow_mut().openyurt_wrote = wrote;
        }
        wrote.is_some()
    }
}
