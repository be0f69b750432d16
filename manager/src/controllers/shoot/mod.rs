//! Runs each Shoot's control plane on its Seed.
//!
//! [`scheduling`] says where, and when it may be changed. A [`reconcile`] reads the Seed, asks the pure [`plan`] for
//! the next step and has [`apply`] take it. [`report`] turns the outcome into status. A [`watch`] on the Seed wakes the
//! Shoot when its control plane changes.

mod apply;
mod blueprint;
mod credentials;
pub(crate) mod gate;
mod joining;
mod manifests;
mod object;
mod pki;
pub(crate) mod placement;
mod plan;
mod reconcile;
mod report;
mod schedule;
mod scheduling;
mod watch;

use std::{cell::RefCell, collections::HashMap, sync::Arc, time::Duration};

use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt};
use troupe_actors::{
    Context, Controller, Crd, Error, Key, Next, RawClient, Reader, Recorder, Rule, Setup, StatusWriter,
    config::{AnySetting, Setting},
};

use self::{
    object::Rewrites,
    reconcile::{Halt, Reconciliation},
    report::{Outcome, Report},
    scheduling::Scheduler,
};
use crate::{
    api::{Seed, Shoot},
    seeds::SeedConnector,
};

const CHECK_INTERVAL: Setting<Duration> = Setting::new(
    "shoot-check-interval",
    "30s",
    "How often a running Shoot's API server is probed, and a Seed that may not be watched is polled; at least 1s",
);

/// The reason of an operation that a Seed refused or did not answer.
const WRITE_FAILED: &str = "WriteFailed";
/// The pause before a reconcile that read something stale is made again.
const SOON: Duration = Duration::from_millis(100);
/// A hibernated Shoot is checked once a day even if its watches show no change.
const LONGEST_REST: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) struct Shoots {
    scheduler: Scheduler,
    connector: SeedConnector,
    /// For Seeds, and for the Shoots themselves, where Troupe is an administrator.
    client: RawClient,
    /// For the kubeconfig beside each Shoot.
    garden: RawClient,
    seeds: Reader<Seed>,
    shoots: Reader<Shoot>,
    status: StatusWriter<Shoot>,
    seed_status: StatusWriter<Seed>,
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
        let (kept, scaled) = (["list", "watch", "create", "update"], ["list", "watch", "create", "update", "patch"]);
        // A Seed may be the cluster that Troupe runs on.
        let on_a_seed = [
            Rule::cluster_wide("", "namespaces", &["get", "list", "watch", "create", "update", "delete"]),
            Rule::cluster_wide("", "pods", &["list", "watch"]),
            Rule::cluster_wide("", "persistentvolumeclaims", &["list", "watch", "create"]),
            Rule::cluster_wide("", "configmaps", &kept),
            Rule::cluster_wide("", "secrets", &kept),
            Rule::cluster_wide("", "services", &kept),
            Rule::cluster_wide("networking.k8s.io", "networkpolicies", &kept),
            Rule::cluster_wide("apps", "deployments", &scaled),
            Rule::cluster_wide("apps", "statefulsets", &scaled),
        ];
        Self {
            scheduler: Scheduler::new(s),
            connector: SeedConnector::new(s),
            client: s.client(&on_a_seed),
            garden: s.client(&[Rule::cluster_wide("", "secrets", &["get", "create", "update", "delete"])]),
            seeds: s.reads(),
            shoots: s.objects(),
            status: s.status(),
            seed_status: s.status(),
            events: s.events("shoot"),
            interval: s.setting(&CHECK_INTERVAL).max(Duration::from_secs(1)),
            rewrites: RefCell::default(),
        }
    }

    async fn reconcile(&self, shoot: Arc<Shoot>, cx: &Context) -> Result<Next, Error> {
        let mut run = Reconciliation::new(self, &shoot, cx);
        let ending = run.converge().await;
        self.conclude(run, ending).await
    }

    async fn cleanup(&self, shoot: Arc<Shoot>, cx: &Context) -> Result<Next, Error> {
        let mut run = Reconciliation::new(self, &shoot, cx);
        let is_forced = shoot.annotations().get(Shoot::FORCE_DELETION).is_some_and(|value| value == "true");
        // Force is for a Seed that is gone. It gives no right to strand the Shoots on this one.
        if is_forced && self.scheduler.serves_as(&shoot).is_none() {
            run.walk_away().await;
        } else if let Err(halt) = run.tear_down().await {
            return self.conclude(run, Err(halt)).await;
        }
        run.withdraw_kubeconfig().await?;
        Ok(Next::Done)
    }

    async fn paused(&self, shoot: Arc<Shoot>, cx: &Context) -> Result<(), Error> {
        if let Some(conditions) = report::paused(&shoot) {
            self.status.patch(cx, &shoot.metadata, serde_json::json!({"conditions": conditions})).await?;
        }
        Ok(())
    }

    async fn gone(&self, key: &Key<Shoot>, cx: &Context) -> Result<(), Error> {
        self.rewrites.borrow_mut().remove(key);
        cx.close_cluster(&reconcile::cluster_name(key));
        self.scheduler.forget(key, cx).await
    }
}

impl Shoots {
    /// Writes the status if it has changed, and says when to come back.
    async fn conclude(&self, run: Reconciliation<'_>, ending: Result<Outcome, Halt>) -> Result<Next, Error> {
        let Reconciliation { shoot, cx, mut report, alarm, rests_until, .. } = run;
        let outcome = match ending {
            Ok(outcome) | Err(Halt::With(outcome)) => outcome,
            Err(Halt::Stale) => return Ok(Next::After(SOON)),
            Err(Halt::Turned(wait)) => {
                self.publish(shoot, &mut report, &reconcile::outcome_of(&wait), cx).await?;
                // A deletion is not over while it waits.
                let is_deleting = shoot.metadata.deletion_timestamp.is_some();
                let is_idle = wait.next == Next::Done && is_deleting;
                return Ok(if is_idle { Next::After(self.interval) } else { wait.next });
            }
            Err(Halt::Error(error)) => return Err(error),
        };
        self.publish(shoot, &mut report, &outcome, cx).await?;
        let until = |time: Timestamp| time.duration_since(Timestamp::now()).try_into().unwrap_or_default();
        let pause = match rests_until.filter(|_| outcome == Outcome::Asleep) {
            Some(time) => LONGEST_REST.min(until(time)).max(self.interval),
            None => report.pause(&outcome, self.interval),
        };
        Ok(Next::After(alarm.map_or(pause, |alarm| pause.min(until(alarm)))))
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
