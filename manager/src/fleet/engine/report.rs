//! Writes the status, less often as the fleet grows.

use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use troupe_actors::Error;

use super::pass::Pass;
use crate::fleet::digest::Digest;
use crate::fleet::plan::Fleet;
use crate::fleet::spec::Owner;
use crate::fleet::status::events::{self, Event};
use crate::fleet::status::{self, Blocked, Status};

/// How long tasks that are under way may keep the status waiting.
const PATIENCE: Duration = Duration::from_secs(1);

/// What the owner's status was last found or made to be.
#[derive(Default)]
pub struct Reported {
    /// The version of the fleet, and that of the owner, at which it was right.
    of: Option<(u64, Option<String>)>,
    at: Option<Instant>,
    digest: Digest,
    /// The version of the owner that the last write replaced. It can stay in the cache for a while.
    replaced: Option<String>,
}

impl<O: Owner> Pass<'_, O> {
    pub async fn report(&self, owner: &O) -> Result<(), Error> {
        let refusal = self.memory.borrow().revision_refusal.as_ref().map(|refusal| refusal.message.clone());
        if let Some(refusal) = refusal.filter(|_| self.with_fleet(|fleet| fleet.history.lacks_revision()) == Some(true))
        {
            return self.block(owner, Blocked::Revision(refusal)).await;
        }
        let (old, now) = (owner.status(), Time(Timestamp::now()));
        let due = {
            let memory = self.memory.borrow();
            memory.fleet.as_ref().and_then(|fleet| {
                let status =
                    status::with_lists(self.outline_if_due(owner, fleet, &memory.reported, &now)?, owner, fleet, &now);
                Some((fleet.version, events::warnings(owner, fleet, &status), status))
            })
        };
        let Some((version, warnings, status)) = due else { return Ok(()) };
        let mut stored = owner.resource_version();
        if !status::is_stored(old, &status) {
            // One that is not ours may be OpenYurt's.
            let is_ours = old.map(status::digest) == Some(self.memory.borrow().reported.digest);
            if old.is_some() && !is_ours && !(self.verify_owner().await? && self.follows_the_latest_spec()) {
                self.again_soon();
                return Ok(());
            }
            stored = self.write(owner, &status, warnings).await?;
        }
        let reported = &mut self.memory.borrow_mut().reported;
        (reported.of, reported.digest) = (Some((version, stored)), status::digest(&status));
        reported.at = Some(Instant::now());
        Ok(())
    }

    fn outline_if_due(&self, owner: &O, fleet: &Fleet, reported: &Reported, now: &Time) -> Option<Status> {
        let version = owner.resource_version();
        if reported.of == Some((fleet.version, version.clone())) || version == reported.replaced {
            return None;
        }
        // A round that is under way will report. Of a workload that is yet to be read, nothing true can be said.
        if (fleet.is_busy() && self.began.elapsed() < PATIENCE) || fleet.has_unread_workloads() {
            return None;
        }
        let pools = fleet.slots.len();
        let not_before = |interval| reported.at.map(|at| at + interval).filter(|at| *at > Instant::now());
        let too_early = |at| {
            self.again_at(at);
            None
        };
        if let Some(at) = not_before(status::interval_of_news(pools)) {
            return too_early(at);
        }
        let outline = status::outline(owner, fleet, now);
        match not_before(status::interval(pools)) {
            Some(at) if !status::has_news(owner.status(), &outline) => too_early(at),
            _ => Some(outline),
        }
    }

    pub async fn block(&self, owner: &O, why: Blocked) -> Result<(), Error> {
        match &why {
            Blocked::Invalid(fault) => self.cx.waiting_for(format!("a valid spec: {fault}")),
            Blocked::OpenYurt(sign) => self.cx.waiting_for(format!("OpenYurt to let go: {sign}")),
            Blocked::NoNodePools => self.cx.waiting_for("the NodePool CRD"),
            // The reconcile fails with this.
            Blocked::Revision(_) => {}
        }
        let status = status::blocked(owner, &why, &Time(Timestamp::now()));
        let is_replaced = owner.resource_version() == self.memory.borrow().reported.replaced;
        if !is_replaced && !status::is_stored(owner.status(), &status) {
            self.write(owner, &status, events::of_blocked(owner, &why, &status)).await?;
        }
        let reported = &mut self.memory.borrow_mut().reported;
        (reported.of, reported.digest) = (None, status::digest(&status));
        Ok(())
    }

    /// Gives the owner's new version.
    async fn write(&self, owner: &O, status: &Status, warnings: Vec<Event>) -> Result<Option<String>, Error> {
        let stored = self.engine.status.replace(self.cx, owner.meta(), serde_json::to_value(status)?).await?;
        for Event { about, reason, message } in warnings {
            tracing::warn!(reason, detail = message, "daemon needs attention");
            self.engine.events.warning(self.cx, &about, reason, &message).await;
        }
        let old = owner.resource_version();
        self.memory.borrow_mut().reported.replaced = old.filter(|old| Some(old) != stored.resource_version.as_ref());
        Ok(stored.resource_version)
    }
}
