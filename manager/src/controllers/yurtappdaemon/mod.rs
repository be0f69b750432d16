//! The `yurtappdaemon` controller: one Deployment or StatefulSet in every NodePool that a daemon selects.
//!
//! [`sources`] gathers, [`plan`] decides, [`apply`] acts and [`status`] reports. Only the first and third do any I/O.

mod apply;
mod desired;
mod digest;
mod json;
mod memory;
mod openyurt;
mod plan;
mod preview;
mod render;
mod sources;
mod status;
mod template;
#[cfg(test)]
mod tests;
mod view;
mod wake;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use tracing::{Instrument, info_span};
use troupe_actors::{Context, Controller, Crd, Error, Key, Next, Recorder, Setup, StatusWriter, Waker};

use crate::api::{NodePool, YurtAppDaemon, YurtAppDaemonStatus as Status, YurtAppOverrider};
use apply::Applier;
use desired::Desired;
use memory::Memory;
use plan::{Plan, Stop};
pub(crate) use preview::{Action, Change, Objects, preview};
use sources::{Snapshot, Sources};
use status::events::{self, Event};
use status::{Blocked, Difference};

/// The least time between two status writes that report nothing but progress.
const STATUS_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Daemons {
    sources: Sources,
    applier: Applier,
    status: StatusWriter<YurtAppDaemon>,
    events: Recorder,
    waker: Waker<YurtAppDaemon>,
    memories: Rc<RefCell<HashMap<Key<YurtAppDaemon>, Memory>>>,
}

impl Controller for Daemons {
    type Object = YurtAppDaemon;
    const NAME: &str = "yurtappdaemon";

    fn setup(s: &mut Setup<Self>) -> Self {
        s.installs(Crd::of::<YurtAppDaemon>);
        s.installs(Crd::of::<YurtAppOverrider>);
        s.installs(Crd::of::<NodePool>);
        Self {
            sources: Sources::new(s),
            applier: Applier::new(s),
            status: s.status(),
            events: s.events(events::COMPONENT),
            waker: s.waker(),
            memories: s.shared(),
        }
    }

    async fn reconcile(&self, daemon: Arc<YurtAppDaemon>, cx: &Context) -> Result<Next, Error> {
        // The garbage collector does the rest.
        if daemon.metadata.deletion_timestamp.is_some() {
            return Ok(Next::Done);
        }
        let key = Key::of(&*daemon);
        let mut memory = self.memories.borrow_mut().remove(&key).unwrap_or_default();
        let mut pass = Pass { controller: self, cx, memory: &mut memory, now: Time(Timestamp::now()) };
        let next = pass.run(daemon).await;
        self.memories.borrow_mut().insert(key, memory);
        next
    }

    async fn gone(&self, key: &Key<YurtAppDaemon>, _: &Context) -> Result<(), Error> {
        self.memories.borrow_mut().remove(key);
        Ok(())
    }
}

/// One reconcile.
struct Pass<'a> {
    controller: &'a Daemons,
    cx: &'a Context,
    memory: &'a mut Memory,
    now: Time,
}

impl Pass<'_> {
    async fn run(&mut self, daemon: Arc<YurtAppDaemon>) -> Result<Next, Error> {
        let sources = &self.controller.sources;
        if let Some(complaint) = sources.openyurt() {
            return self.block(&daemon, Blocked::OpenYurt(complaint)).await;
        }
        if let Some(next) = self.attempt(&sources.cached(daemon.clone())?).await? {
            return Ok(next);
        }
        let live = sources.live(self.cx, &daemon);
        let Some(live) = live.instrument(info_span!("confirm live")).await? else {
            return Ok(Next::Done);
        };
        self.memory.openyurt_wrote = live.openyurt_wrote;
        let next = self.attempt(&live).await?;
        next.ok_or_else(|| Error::retry("a workload of the daemon has no spec"))
    }

    /// `None` if it takes a live snapshot to go on.
    async fn attempt(&mut self, snapshot: &Snapshot) -> Result<Option<Next>, Error> {
        let daemon = &*snapshot.daemon;
        if let Some(wrote) = self.memory.openyurt_wrote {
            match Duration::try_from(openyurt::QUIET_PERIOD - self.now.0.duration_since(wrote)) {
                Ok(rest) => {
                    self.block(daemon, Blocked::OpenYurt(openyurt::complaint_about_writes())).await?;
                    return Ok(Some(Next::After(rest)));
                }
                Err(_) if snapshot.is_live => self.memory.openyurt_wrote = None,
                Err(_) => return Ok(None),
            }
        }

        let desired = match snapshot.desired() {
            Ok(desired) => desired,
            Err(why) => return self.block(daemon, Blocked::Invalid(why)).await.map(Some),
        };
        let observed = snapshot.observed();
        match info_span!("plan").in_scope(|| plan::plan(&desired, &observed, self.memory)) {
            Ok(plan) if !snapshot.is_live && self.would_overwrite_another(&desired, &plan) => Ok(None),
            Ok(plan) => self.carry_out(&desired, plan).await.map(Some),
            Err(Stop::Invalid(why)) => self.block(daemon, Blocked::Invalid(why)).await.map(Some),
            Err(Stop::Unconfirmed) => Ok(None),
        }
    }

    /// Whether the status needs a write, and the present one is not ours. It may be OpenYurt's.
    fn would_overwrite_another(&self, desired: &Desired, plan: &Plan) -> bool {
        let old = desired.daemon.status.as_ref();
        old.map(status::digest) != Some(self.memory.status)
            && status::difference(old, &status::of(desired, plan, &self.now)) != Difference::None
    }

    async fn carry_out(&mut self, desired: &Desired<'_>, mut plan: Plan<'_>) -> Result<Next, Error> {
        let (Daemons { applier, events, .. }, cx, daemon) = (self.controller, self.cx, desired.daemon);
        if let Err(error) = applier.revisions(cx, plan.provision.as_slice()).await {
            if apply::is_refusal(&error) && !error.is_already_exists() {
                self.block(daemon, Blocked::Revision(error.to_string())).await?;
            }
            return Err(error.into());
        }
        let outcome = applier.pools(cx, &mut plan.pools, self.memory).await?;
        for event in events::successes(daemon, &outcome) {
            events.normal(cx, &event.about, event.reason, &event.message).await;
        }
        outcome.conflict.map_or(Ok(()), Err)?;
        self.memory.trim(&plan);

        let status = status::of(desired, &plan, &self.now);
        let since_last = self.memory.status_written.map_or(Duration::MAX, |at| at.elapsed());
        let mut next = Next::Done;
        match status::difference(daemon.status.as_ref(), &status) {
            Difference::None => self.memory.status = status::digest(&status),
            Difference::Progress if since_last < STATUS_INTERVAL => next = Next::After(STATUS_INTERVAL - since_last),
            _ => self.report(daemon, &status, events::warnings(desired, &plan, &status)).await?,
        }
        applier.revisions(cx, &plan.tidy).await?;
        if outcome.has_more_to_do {
            // This also cuts short the backoff after a refusal.
            self.controller.waker.wake(Key::of(daemon));
        }
        outcome.refusal.map_or(Ok(next), |refusal| Err(refusal.into()))
    }

    async fn block(&mut self, daemon: &YurtAppDaemon, why: Blocked) -> Result<Next, Error> {
        match &why {
            Blocked::Invalid(fault) => self.cx.waiting_for(format!("a valid spec: {fault}")),
            Blocked::OpenYurt(sign) => self.cx.waiting_for(format!("OpenYurt to let go: {sign}")),
            // The reconcile fails with this.
            Blocked::Revision(_) => {}
        }
        let status = status::blocked(daemon, &why, &self.now);
        if status::difference(daemon.status.as_ref(), &status) != Difference::None {
            self.report(daemon, &status, events::of_blocked(daemon, &why, &status)).await?;
        }
        Ok(Next::Done)
    }

    async fn report(&mut self, daemon: &YurtAppDaemon, status: &Status, warnings: Vec<Event>) -> Result<(), Error> {
        let Daemons { events, status: writer, .. } = self.controller;
        for Event { about, reason, message } in warnings {
            tracing::warn!(reason, detail = message, "daemon needs attention");
            events.warning(self.cx, &about, reason, &message).await;
        }
        writer.replace(self.cx, &daemon.metadata, serde_json::to_value(status)?).await?;
        self.memory.status = status::digest(status);
        self.memory.status_written = Some(Instant::now());
        Ok(())
    }
}
