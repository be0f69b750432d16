//! Runs each Shoot's control plane on its Seed.
//!
//! [`admission`] says where, and when it may be changed. A [`visit`] reads the Seed, asks the pure
//! [`plan`] for the next step and has [`remote`] take it. [`report`] turns the outcome into status.
//! A [`lookout`] watches a Seed only during an operation, so every Shoot is visited at an interval.

mod admission;
mod blueprint;
mod credentials;
pub(crate) mod gate;
mod joining;
mod lookout;
mod manifests;
mod object;
mod pki;
pub(crate) mod placement;
mod plan;
mod remote;
mod report;
mod schedule;
mod visit;

use std::{cell::RefCell, collections::HashMap, sync::Arc, time::Duration};

use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt};
use troupe_actors::{
    Context, Controller, Crd, Error, Key, Next, RawClient, Reader, Recorder, Rule, Setup, StatusWriter,
    config::{AnySetting, Setting},
};

use self::{
    admission::Admission,
    lookout::Lookouts,
    object::Rewrites,
    report::{Outcome, Report},
    visit::{Halt, Visit},
};
use crate::{
    api::{Seed, Shoot},
    seeds::Reach,
};

const CHECK_INTERVAL: Setting<Duration> = Setting::new(
    "shoot-check-interval",
    "30s",
    "How often each Shoot is checked for health and drift, once a second at most",
);

/// The reason of an operation that a Seed refused or did not answer.
const WRITE_FAILED: &str = "WriteFailed";
/// The pause before a reconcile that read something stale is made again.
const SOON: Duration = Duration::from_millis(100);

pub(crate) struct Shoots {
    admission: Admission,
    reach: Reach,
    lookouts: Lookouts,
    garden: RawClient,
    seeds: Reader<Seed>,
    shoots: Reader<Shoot>,
    status: StatusWriter<Shoot>,
    events: Recorder,
    interval: Duration,
    /// Without these, a Seed whose policies rewrite an image would be written to without end.
    rewrites: RefCell<HashMap<Key<Shoot>, Rewrites>>,
}

impl Controller for Shoots {
    type Object = Shoot;
    const NAME: &str = "shoot";
    const SETTINGS: &[&dyn AnySetting] = &[&placement::STRATEGY, &CHECK_INTERVAL];

    fn setup(s: &mut Setup<Self>) -> Self {
        s.installs(Crd::of::<Seed>);
        s.installs(Crd::of::<Shoot>);
        s.finalizer(Shoot::FINALIZER);
        let (kept, scaled) = (["list", "create", "update"], ["list", "watch", "create", "update", "patch"]);
        let on_a_seed = [
            Rule::cluster_wide("", "namespaces", &["get", "create", "update", "delete"]),
            Rule::cluster_wide("", "pods", &["list", "watch"]),
            Rule::cluster_wide("", "persistentvolumeclaims", &["list", "create"]),
            Rule::cluster_wide("", "configmaps", &kept),
            Rule::cluster_wide("", "secrets", &kept),
            Rule::cluster_wide("", "services", &kept),
            Rule::cluster_wide("networking.k8s.io", "networkpolicies", &kept),
            Rule::cluster_wide("apps", "deployments", &scaled),
            Rule::cluster_wide("apps", "statefulsets", &scaled),
        ];
        Self {
            admission: Admission::new(s),
            reach: Reach::new(s, &on_a_seed),
            lookouts: Lookouts::new(s.waker()),
            garden: s.client(&[Rule::cluster_wide("", "secrets", &["get", "create", "update", "delete"])]),
            seeds: s.reads(),
            shoots: s.objects(),
            status: s.status(),
            events: s.events("shoot"),
            interval: s.setting(&CHECK_INTERVAL).max(Duration::from_secs(1)),
            rewrites: RefCell::default(),
        }
    }

    async fn reconcile(&self, shoot: Arc<Shoot>, cx: &Context) -> Result<Next, Error> {
        let mut visit = Visit::new(self, &shoot, cx);
        let ending = visit.tend().await;
        self.conclude(visit, ending).await
    }

    async fn cleanup(&self, shoot: Arc<Shoot>, cx: &Context) -> Result<Next, Error> {
        let mut visit = Visit::new(self, &shoot, cx);
        let is_forced = shoot.annotations().get(Shoot::FORCE_DELETION).is_some_and(|value| value == "true");
        // Force is for a Seed that is gone. It gives no right to strand the Shoots on this one.
        if is_forced && self.admission.serves_as(&shoot).is_none() {
            visit.walk_away().await;
        } else if let Err(halt) = visit.tear_down().await {
            return self.conclude(visit, Err(halt)).await;
        }
        visit.withdraw_kubeconfig().await?;
        Ok(Next::Done)
    }

    async fn gone(&self, key: &Key<Shoot>, cx: &Context) -> Result<(), Error> {
        self.rewrites.borrow_mut().remove(key);
        self.admission.forget(key, cx).await
    }
}

impl Shoots {
    /// Writes the status if it has changed, and says when to come back.
    async fn conclude(&self, visit: Visit<'_>, ending: Result<Outcome, Halt>) -> Result<Next, Error> {
        let Visit { shoot, cx, mut report, alarm, .. } = visit;
        let outcome = match ending {
            Ok(outcome) | Err(Halt::With(outcome)) => outcome,
            Err(Halt::Stale) => return Ok(Next::After(SOON)),
            Err(Halt::Turned(wait)) => {
                self.publish(shoot, &mut report, &visit::outcome_of(&wait), cx).await?;
                // A deletion is not over while it waits.
                let is_deleting = shoot.metadata.deletion_timestamp.is_some();
                let is_idle = wait.next == Next::Done && is_deleting;
                return Ok(if is_idle { Next::After(self.interval) } else { wait.next });
            }
            Err(Halt::Error(error)) => return Err(error),
        };
        self.publish(shoot, &mut report, &outcome, cx).await?;
        let until_alarm = alarm.map(|alarm| alarm.duration_since(Timestamp::now()).try_into().unwrap_or_default());
        Ok(Next::After(report.pause(&outcome, self.interval).min(until_alarm.unwrap_or(Duration::MAX))))
    }

    async fn publish(
        &self,
        shoot: &Shoot,
        report: &mut Report<'_>,
        outcome: &Outcome,
        cx: &Context,
    ) -> Result<(), Error> {
        report.conclude(outcome);
        match outcome {
            Outcome::Working(stage) => cx.waiting_for(&stage.subject),
            Outcome::Pending(why) | Outcome::Failed(why) => cx.waiting_for(&why.message),
            Outcome::Running | Outcome::Asleep => {}
        }
        if shoot.status.as_ref() == Some(&report.status) {
            return Ok(());
        }
        self.status.replace(cx, &shoot.metadata, serde_json::to_value(&report.status)?).await?;
        let Some(ready) = report.news() else {
            return Ok(());
        };
        let (about, reason, message) = (shoot.object_ref(&()), &ready.reason, &ready.message);
        match outcome {
            Outcome::Failed(_) => {
                tracing::warn!(reason, error = message, "shoot is in error");
                self.events.warning(cx, &about, reason, message).await;
            }
            Outcome::Running | Outcome::Asleep => {
                tracing::info!(reason, "shoot is settled");
                self.events.normal(cx, &about, reason, message).await;
            }
            Outcome::Working(_) | Outcome::Pending(_) => {}
        }
        Ok(())
    }
}
