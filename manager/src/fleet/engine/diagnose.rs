//! Lists the Pods of pools that are slow to become ready, to report why. There are too many Pods to cache or watch.

use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Event;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use troupe_actors::{RequestError, Selector};

use super::pass::Pass;
use crate::fleet::causes::{self, Cause, Pod};
use crate::fleet::owner::Owner;
use crate::fleet::template::Kind;
use crate::fleet::view::{SharedWorkload, Workload};

/// How long after a pool changes its Pods are first read. Most pools are ready before then.
const FIRST_DELAY: Duration = Duration::from_secs(3);
const LONGEST_DELAY: Duration = Duration::from_secs(24);
const DELAY_IF_FORBIDDEN: Duration = Duration::from_mins(10);
const POOLS_AT_ONCE: usize = 50;
const EVENT_LISTS_AT_ONCE: usize = 5;
/// Older Events are ignored. The StatefulSet controller retries at least this often.
const EVENT_AGE: SignedDuration = SignedDuration::from_mins(20);

/// When Pods were last read (or a pool first needed it), and the delay until the next read.
#[derive(Clone, Copy)]
pub struct Diagnosis {
    at: Instant,
    delay: Duration,
}

impl<O: Owner> Pass<'_, O> {
    pub async fn diagnose(&self) {
        let (has_suspects, has_new_ones) = self.with_fleet(|fleet| fleet.has_suspects()).unwrap_or_default();
        if !has_suspects {
            self.memory.borrow_mut().diagnosis = None;
            return;
        }
        let now = Instant::now();
        let last = *self.memory.borrow_mut().diagnosis.get_or_insert(Diagnosis { at: now, delay: FIRST_DELAY });
        let delay = if has_new_ones && last.delay <= LONGEST_DELAY { FIRST_DELAY } else { last.delay };
        if last.at + delay > now {
            return self.again_at(last.at + delay);
        }
        let suspects = self.with_fleet(|fleet| fleet.suspects(POOLS_AT_ONCE)).unwrap_or_default();
        let delay = match self.read_causes(&suspects).await {
            Ok(()) => (delay * 2).min(LONGEST_DELAY),
            Err(error) if error.code() == Some(403) => {
                let unknown = Cause::new("Unknown", &format!("the cause is unknown, since Troupe {error}"));
                self.with_fleet(|fleet| suspects.iter().for_each(|it| fleet.diagnose(it, Some(unknown.clone()))));
                DELAY_IF_FORBIDDEN
            }
            // The cause is only informational, so failing to read it does not fail the reconcile.
            Err(_) => LONGEST_DELAY,
        };
        self.memory.borrow_mut().diagnosis = Some(Diagnosis { at: now, delay });
        self.again_at(now + if has_new_ones && delay <= LONGEST_DELAY { FIRST_DELAY } else { delay });
    }

    async fn read_causes(&self, suspects: &[SharedWorkload]) -> Result<(), RequestError> {
        let selector = Selector::labels(self.with_fleet(|fleet| fleet.pods_of(suspects)).unwrap_or_default());
        let pods = self.engine.sources.pods.list::<Pod>(self.cx, self.key.namespace(), selector).await?;
        let (pods, mut event_lists): (Vec<_>, _) = (pods.into_iter().flatten().collect(), 0..EVENT_LISTS_AT_ONCE);
        for workload in suspects {
            let mut cause = causes::of_pods(workload, &pods, Timestamp::now());
            if cause.is_none()
                && workload.kind == Kind::StatefulSet
                && workload.health.replicas < workload.health.wanted
            {
                let Some(_) = event_lists.next() else { continue };
                cause = self.refusal_of_pods(workload).await?;
            }
            self.with_fleet(|fleet| fleet.diagnose(workload, cause));
        }
        Ok(())
    }

    /// Why a StatefulSet cannot create Pods. It reports that only in an Event, not in its status.
    async fn refusal_of_pods(&self, workload: &Workload) -> Result<Option<Cause>, RequestError> {
        let selector = Selector::fields(format!("involvedObject.uid={}", workload.uid()));
        let events = self.engine.sources.events.list::<Event>(self.cx, self.key.namespace(), selector).await?;
        let last = events.into_iter().flatten().max_by_key(|event| event.last_timestamp.clone());
        let is_recent =
            |it: &Event| it.last_timestamp.as_ref().is_some_and(|at| Timestamp::now().duration_since(at.0) < EVENT_AGE);
        let refusal = last.filter(|event| event.reason.as_deref() == Some("FailedCreate") && is_recent(event));
        Ok(refusal.and_then(|event| event.message).map(|message| Cause::refusal(&message)))
    }
}
