//! Runs each Shoot's control plane on its Seed.
//!
//! [`scheduling`] decides which Seed a Shoot runs on, and when it may be changed. A [`reconcile`] reads the Seed, asks
//! the pure [`plan`] for the next step and has [`apply`] take it, first on the Seed and then within the Shoot.
//! [`report`] turns the outcome into status. A [`watch`] on the Seed triggers a reconcile when the control plane
//! changes.

mod addons;
mod apply;
mod blueprint;
mod configs;
mod credentials;
pub(crate) mod gate;
mod joining;
mod maintenance;
mod manifests;
mod members;
mod metrics;
mod news;
mod object;
mod pki;
pub(crate) mod placement;
mod plan;
mod platform;
mod rbac;
mod read;
mod reconcile;
mod report;
mod schedule;
mod scheduling;
mod watch;

use std::{cell::RefCell, collections::HashMap, sync::Arc, time::Duration};

use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt};
use troupe_actors::{
    Context, Controller, Crd, Editor, Error, Index, Key, Next, RawClient, Reader, Recorder, Rule, Setup, StatusWriter,
    config::{self, AnySetting, Setting},
};

use self::{
    metrics::Metrics,
    object::{Id, Rewrites},
    reconcile::{Halt, Reconciliation},
    report::{Outcome, Report},
    scheduling::{Scheduler, Wait},
};
use crate::{
    api::{ExtendedSeed, ExtendedShoot, Seed, Shoot},
    seeds::SeedConnector,
    updates::Update,
    versions::{self, Versions},
};

const CHECK_INTERVAL: Setting<Duration> = Setting::new(
    "shoot-check-interval",
    "30s",
    "How often a running Shoot's API server is probed, and a Seed that may not be watched is polled; at least 1s",
);

static AGENT_IMAGE: Setting<Option<Image>> = Setting::new(
    blueprint::AGENT_IMAGE,
    "",
    "Troupe's own image, as Seeds can pull it. Backups, moves, high availability and etcd's upkeep run it beside a Shoot",
);

struct Image(String);

impl config::Value for Image {
    const PLACEHOLDER: &str = "IMAGE";

    fn parse(text: &str) -> Result<Self, String> {
        let name = text.trim();
        let is_valid = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c));
        is_valid.then(|| Self(name.into())).ok_or_else(|| format!("{text:?} is not the name of an image"))
    }
}

/// The reason of an operation that a Seed refused or did not answer.
const WRITE_FAILED: &str = "WriteFailed";
/// The delay before retrying a reconcile that read stale data.
const SOON: Duration = Duration::from_millis(100);
/// A hibernated Shoot is checked once a day even if its watches show no change.
const LONGEST_REST: Duration = Duration::from_secs(24 * 60 * 60);

type Cursor = (String, Id);

pub(crate) struct Shoots {
    scheduler: Scheduler,
    connector: SeedConnector,
    /// For Seeds, and for the Shoots themselves, where Troupe is an administrator.
    client: RawClient,
    /// For the Secrets and ConfigMaps that Shoots and Seeds name, and for the kubeconfigs.
    garden: RawClient,
    seeds: Reader<ExtendedSeed>,
    shoots: Reader<ExtendedShoot>,
    status: StatusWriter<ExtendedShoot>,
    seed_status: StatusWriter<ExtendedSeed>,
    events: Recorder,
    editor: Editor<ExtendedShoot>,
    metrics: Metrics,
    agent_image: Option<String>,
    interval: Duration,
    versions: Versions,
    /// Shoots by the domain that they were granted.
    by_domain: Index<ExtendedShoot>,
    /// Held while a Shoot claims a domain.
    claiming: tokio::sync::Mutex<()>,
    /// Held while a Shoot claims a cluster's backups.
    restoring: tokio::sync::Mutex<()>,
    /// For each Shoot, the last Secret that was re-encrypted, and for which keys and data. If this is lost, the
    /// re-encryption just starts over.
    rewritten: RefCell<HashMap<Key<ExtendedShoot>, Cursor>>,
    /// How each Seed's admission mutated our objects. Without this, a policy that rewrites an image would cause an
    /// endless loop of writes.
    rewrites: RefCell<HashMap<Key<ExtendedShoot>, Rewrites>>,
}

impl Controller for Shoots {
    type Object = ExtendedShoot;
    const NAME: &str = "shoot";
    const SETTINGS: &[&dyn AnySetting] = &[&placement::STRATEGY, &CHECK_INTERVAL, &AGENT_IMAGE, &versions::OFFERED];

    fn setup(s: &mut Setup<Self>) -> Self {
        s.installs(Crd::of::<Seed>);
        let (versions, offered) = (s.setting(&versions::OFFERED), s.setting(&versions::OFFERED));
        s.installs(move || offered.shoot_crd());
        s.finalizer(Shoot::FINALIZER);
        let kept = ["get", "list", "watch", "create", "update", "delete"];
        // A Seed may be the cluster that Troupe runs on.
        let on_a_seed = [
            Rule::cluster_wide("", "namespaces", &kept),
            Rule::cluster_wide("", "events", &["list"]),
            Rule::cluster_wide("", "pods", &["get", "list", "watch", "create", "delete"]),
            Rule::cluster_wide("", "persistentvolumeclaims", &["get", "list", "watch", "create", "patch", "delete"]),
            Rule::cluster_wide("policy", "poddisruptionbudgets", &["get", "list", "create", "update", "delete"]),
            Rule::cluster_wide("", "configmaps", &kept),
            Rule::cluster_wide("", "secrets", &kept),
            Rule::cluster_wide("", "services", &kept),
            Rule::cluster_wide("networking.k8s.io", "networkpolicies", &kept),
            Rule::cluster_wide("apps", "deployments", &["get", "list", "watch", "create", "update", "patch", "delete"]),
            Rule::cluster_wide("apps", "statefulsets", &["list", "watch", "create", "update", "patch"]),
        ];
        Self {
            scheduler: Scheduler::new(s),
            connector: SeedConnector::new(s),
            client: s.client(&on_a_seed),
            garden: s.client(&[
                Rule::cluster_wide("", "secrets", &["get", "list", "create", "update", "delete"]),
                Rule::cluster_wide("", "configmaps", &["get"]),
                Rule::cluster_wide("", "namespaces", &["get"]),
            ]),
            seeds: s.reads(),
            shoots: s.objects(),
            status: s.status(),
            seed_status: s.status(),
            events: s.events("shoot"),
            interval: s.setting(&CHECK_INTERVAL).max(Duration::from_secs(1)),
            editor: s.edits(),
            metrics: Metrics::new(s),
            agent_image: s.setting(&AGENT_IMAGE).map(|image| image.0),
            versions,
            by_domain: s.index(|shoot: &ExtendedShoot| Vec::from_iter(shoot.status_extensions.domain.clone())),
            claiming: tokio::sync::Mutex::default(),
            restoring: tokio::sync::Mutex::default(),
            rewritten: RefCell::default(),
            rewrites: RefCell::default(),
        }
    }

    async fn reconcile(&self, shoot: Arc<ExtendedShoot>, cx: &Context) -> Result<Next, Error> {
        let mut run = Reconciliation::new(self, &shoot, cx);
        let ending = run.converge().await;
        self.conclude(run, ending).await
    }

    async fn cleanup(&self, shoot: Arc<ExtendedShoot>, cx: &Context) -> Result<Next, Error> {
        let mut run = Reconciliation::new(self, &shoot, cx);
        let is_forced = shoot.annotations().get(Shoot::FORCE_DELETION).is_some_and(|value| value == "true");
        // Forced deletion is for a Seed that is gone. It must not strand the Shoots that this Shoot hosts.
        if is_forced && self.scheduler.serves_as(&shoot).is_none() {
            run.walk_away().await;
        } else if let Err(halt) = run.tear_down().await {
            return self.conclude(run, Err(halt)).await;
        }
        run.withdraw_kubeconfigs(Vec::new()).await?;
        self.events.normal(cx, &shoot.object_ref(&()), "Deleted", "The Shoot is deleted").await;
        Ok(Next::Done)
    }

    async fn paused(&self, shoot: Arc<ExtendedShoot>, cx: &Context) -> Result<(), Error> {
        self.metrics.pause(Key::of(&*shoot));
        self.scheduler.updates(|updates| updates.note(Key::of(&*shoot), None));
        if let Some(conditions) = report::paused(&shoot) {
            self.status.patch(cx, &shoot.metadata, serde_json::json!({"conditions": conditions})).await?;
        }
        Ok(())
    }

    async fn gone(&self, key: &Key<ExtendedShoot>, cx: &Context) -> Result<(), Error> {
        self.rewrites.borrow_mut().remove(key);
        self.rewritten.borrow_mut().remove(key);
        self.metrics.forget(key);
        cx.close_cluster(&reconcile::cluster_name(key));
        self.scheduler.forget(key, cx).await
    }
}

impl Shoots {
    /// Writes the status if it has changed, and returns when to reconcile next.
    async fn conclude(&self, run: Reconciliation<'_>, ending: Result<Outcome, Halt>) -> Result<Next, Error> {
        let Reconciliation { shoot, cx, mut report, alarm, rests_until, .. } = run;
        let outcome = match ending {
            Ok(outcome) | Err(Halt::With(outcome)) => outcome,
            Err(Halt::Stale) => return Ok(Next::After(SOON)),
            Err(Halt::Turned(wait)) => {
                self.publish(shoot, &mut report, &reconcile::outcome_of(&wait), cx).await?;
                // Keep requeueing: `Done` would end a deletion, and backups continue while a Shoot waits.
                let is_deleting = shoot.metadata.deletion_timestamp.is_some();
                let has_backups = wait.reason == Wait::GATE && report.extended.backup.last.is_some();
                let is_idle = wait.next == Next::Done && (is_deleting || has_backups);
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
        shoot: &ExtendedShoot,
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
        self.metrics.count(Key::of(shoot), report);
        let status = report.to_write();
        if let Some(status) = status.clone() {
            self.status.replace(cx, &shoot.metadata, status).await?;
        }
        // Only after the write, so that an update slot is never freed while a stored status still claims it.
        let update = shoot.placed_on().zip(Update::of(Some(&report.status)));
        self.scheduler.updates(|updates| updates.note(Key::of(shoot), update));
        let Some(news::Event { is_warning, reason, message }) =
            status.and(news::event(shoot.status.as_ref(), report, outcome))
        else {
            return Ok(());
        };
        if is_warning {
            tracing::warn!(reason, error = message, "shoot is in error");
            self.events.warning(cx, &shoot.object_ref(&()), &reason, &message).await;
        } else {
            let is_settled = matches!(outcome, Outcome::Running | Outcome::Asleep);
            tracing::info!(reason, "{}", if is_settled { "shoot is settled" } else { "an operation begins" });
            self.events.normal(cx, &shoot.object_ref(&()), &reason, &message).await;
        }
        Ok(())
    }
}
