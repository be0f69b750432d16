//! Writes the status, less often as the fleet grows.

use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use troupe_actors::Error;

use super::memory::Memory;
use super::pass::Pass;
use crate::api::Condition;
use crate::fleet::digest::Digest;
use crate::fleet::owner::Owner;
use crate::fleet::plan::Fleet;
use crate::fleet::status::conditions::find;
use crate::fleet::status::events::{self, Event};
use crate::fleet::status::{self, Blocked, Status, rollout};

/// How long running tasks may delay a status write.
const PATIENCE: Duration = Duration::from_secs(1);

/// What is known about the owner's last status.
#[derive(Default)]
pub struct Reported {
    /// The fleet version and the owner's resource version for which that status was correct.
    of: Option<(u64, Option<String>)>,
    at: Option<Instant>,
    digest: Digest,
    /// The owner's resource version before the last status write. The cache may still hold it for a while.
    replaced: Option<String>,
    is_rolling: bool,
    /// What `troupe status` shows.
    pub waiting_for: Option<String>,
}

impl<O: Owner> Pass<'_, O> {
    pub async fn report(&self, owner: &O) -> Result<(), Error> {
        let refusal = self.memory.borrow().revision_refusal.as_ref().map(|refusal| refusal.message.clone());
        if let Some(refusal) = refusal.filter(|_| self.with_fleet(|fleet| fleet.history.lacks_revision()) == Some(true))
        {
            return self.block(owner, Blocked::Revision(refusal)).await;
        }
        let (old, now) = (owner.status(), Time(Timestamp::now()));
        let mut is_rolling = self.memory.borrow().reported.is_rolling;
        let due = {
            let Memory { fleet, reported, .. } = &mut *self.memory.borrow_mut();
            fleet.as_ref().and_then(|fleet| {
                let status = status::with_lists(self.outline_if_due(owner, fleet, reported, &now)?, owner, fleet, &now);
                let is_stalled = status::is_stalled(&status, Some(fleet));
                self.engine.metrics.iter().for_each(|it| it.set(&self.key.to_string(), Some(fleet), is_stalled));
                let is_held_up = is_stalled || !status.troubled_pools.is_empty() || rollout::gate(fleet).is_some();
                let ready = find(&status, Condition::READY).filter(|ready| ready.status == "False" && is_held_up);
                reported.waiting_for = ready.map(|ready| format!("{}: {}", ready.reason, ready.message));
                let mut events = events::progress(owner, fleet, &status, &mut is_rolling);
                events.extend(events::warnings(owner, fleet, &status));
                Some((fleet.version, events, status))
            })
        };
        let Some((version, events, status)) = due else { return Ok(()) };
        let mut stored = owner.resource_version();
        if !status::is_stored(old, &status) {
            // A status that we did not write may be OpenYurt's, so check before overwriting it.
            let is_ours = old.map(status::digest) == Some(self.memory.borrow().reported.digest);
            if old.is_some() && !is_ours && !(self.verify_owner().await? && self.follows_the_latest_spec()) {
                self.again_soon();
                return Ok(());
            }
            stored = self.write(owner, &status, events).await?;
        }
        let reported = &mut self.memory.borrow_mut().reported;
        (reported.of, reported.digest) = (Some((version, stored)), status::digest(&status));
        (reported.at, reported.is_rolling) = (Some(Instant::now()), is_rolling);
        Ok(())
    }

    fn outline_if_due(&self, owner: &O, fleet: &Fleet, reported: &Reported, now: &Time) -> Option<Status> {
        let version = owner.resource_version();
        if reported.of == Some((fleet.version, version.clone())) || version == reported.replaced {
            return None;
        }
        // A running round will report when it ends. While a workload is unread, the status would be a guess.
        if (fleet.is_busy() && self.began.elapsed() < PATIENCE) || fleet.is_unclear() {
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
        self.memory.borrow_mut().reported.waiting_for = match &why {
            Blocked::Invalid(fault) => Some(format!("a valid spec: {fault}")),
            Blocked::OpenYurt(sign) => Some(format!("OpenYurt to stop managing it: {sign}")),
            Blocked::NoNodePools => Some("the NodePool CRD".into()),
            // The runtime already shows these, as a failed or paused reconcile.
            Blocked::Revision(_) | Blocked::Forbidden(_) | Blocked::Paused => None,
        };
        let status = status::blocked(owner, &why, &Time(Timestamp::now()));
        self.engine
            .metrics
            .iter()
            .for_each(|it| it.set(&self.key.to_string(), None, status::is_stalled(&status, None)));
        let is_replaced = owner.resource_version() == self.memory.borrow().reported.replaced;
        if !is_replaced && !status::is_stored(owner.status(), &status) {
            self.write(owner, &status, events::of_blocked(owner, &why, &status)).await?;
        }
        let reported = &mut self.memory.borrow_mut().reported;
        (reported.of, reported.digest) = (None, status::digest(&status));
        Ok(())
    }

    /// Writes the status and its Events. Returns the owner's new resource version.
    async fn write(&self, owner: &O, status: &Status, events: Vec<Event>) -> Result<Option<String>, Error> {
        let _permit = self.permit(&self.engine.status_permits.0, usize::MAX).await;
        let stored = self.engine.status.replace(self.cx, owner.meta(), serde_json::to_value(status)?).await?;
        for Event { about, is_warning, reason, message } in events {
            if is_warning {
                tracing::warn!(reason, detail = message, "fleet needs attention");
                self.engine.events.warning(self.cx, &about, reason, &message).await;
            } else {
                tracing::info!(reason, detail = message, "rollout");
                self.engine.events.normal(self.cx, &about, reason, &message).await;
            }
        }
        let old = owner.resource_version();
        self.memory.borrow_mut().reported.replaced = old.filter(|old| Some(old) != stored.resource_version.as_ref());
        Ok(stored.resource_version)
    }
}
