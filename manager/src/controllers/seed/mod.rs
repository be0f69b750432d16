//! The Seed controller: reports each Seed's health, version and usage, and keeps what is in use from being deleted.

mod plan;
mod probe;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;
use tracing::{info, warn};
use troupe_actors::config::{AnySetting, Setting};
use troupe_actors::{
    Context, Controller, Crd, Editor, Error, Event, Index, Key, Next, RawClient, Reader, Rule, Setup, StatusWriter,
};

use self::probe::{Cause, Facts, Problem};
use crate::api::{Condition, ExtendedSeed, ExtendedShoot, Seed, extended::SEED_IS_LOST};
use crate::backup::Bucket;
use crate::census::Census;
use crate::seeds::{SeedConnector, cluster_name, key_of, root_cause};
use crate::updates::Update;
use crate::versions;

static PROBE_INTERVAL: Setting<Duration> = Setting::new(
    "seed-probe-interval",
    "10s",
    "How often each Seed's kubeconfig is read and its API server is probed; at least 100ms",
);

const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
/// How soon a Seed that has just missed a probe gets another.
const SECOND_CHANCE: Duration = Duration::from_secs(1);
/// In seconds. Expired backups are looked for this often, and when a Seed changes.
const EXPIRY_ROUND: i64 = 60 * 60;
const LONGEST_EXPIRY: Duration = Duration::from_secs(30);

/// A Seed's generation, and the number of an [`EXPIRY_ROUND`].
type Round = (Option<i64>, i64);

pub(crate) struct Seeds {
    interval: Duration,
    connector: SeedConnector,
    client: RawClient,
    seeds: Reader<ExtendedSeed>,
    shoots: Reader<ExtendedShoot>,
    /// Shoots by the Seed that they use or name.
    users: Index<ExtendedShoot>,
    /// Shoots by the Seeds that have a finalizer on them.
    hosts: Index<ExtendedShoot>,
    finalizers: Editor<ExtendedShoot>,
    editor: Editor<ExtendedSeed>,
    status: StatusWriter<ExtendedSeed>,
    census: Census<ExtendedSeed>,
    /// The Seeds that missed their last probe.
    missed: Rc<RefCell<HashSet<Key<ExtendedSeed>>>>,
    expired: RefCell<HashMap<Key<ExtendedSeed>, Round>>,
}

impl Controller for Seeds {
    type Object = ExtendedSeed;
    const NAME: &str = "seed";
    const SETTINGS: &[&dyn AnySetting] = &[&PROBE_INTERVAL];

    fn setup(s: &mut Setup<Self>) -> Self {
        s.needs_all_namespaces("a Seed's usage counts the Shoots of every namespace");
        s.installs(Crd::of::<Seed>);
        let versions = s.setting(&versions::OFFERED);
        s.installs(move || versions.shoot_crd());
        s.finalizer(Seed::FINALIZER);
        let by_host = s.index(|seed: &ExtendedSeed| seed.spec.shoot_ref.iter().map(ToString::to_string).collect());
        Self {
            interval: s.setting(&PROBE_INTERVAL).max(SHORTEST_INTERVAL),
            connector: SeedConnector::new(s),
            client: s.client(&["namespaces", "secrets"].map(|plural| Rule::cluster_wide("", plural, &["get"]))),
            seeds: s.objects(),
            shoots: s.watches(move |event, _| concerned(event, &by_host)),
            users: s.index(|shoot: &ExtendedShoot| plan::seeds_held_by(shoot)),
            hosts: s.index(|shoot: &ExtendedShoot| plan::seeds_holding(shoot)),
            finalizers: s.edits(),
            editor: s.edits(),
            status: s.status(),
            census: Census::new(s, "troupe_seeds", "Seeds, by whether they are Ready and by its reason."),
            missed: s.shared(),
            expired: RefCell::default(),
        }
    }

    async fn reconcile(&self, seed: Arc<ExtendedSeed>, cx: &Context) -> Result<Next, Error> {
        let name = seed.name_any();
        self.hold_only(seed.spec.shoot_ref.as_ref().map(key_of), &name, cx).await?;
        let probed = self.probe(&seed, cx).await;
        if self.is_first_miss(&seed, &probed) && seed.is_ready() {
            return Ok(Next::After(self.interval.min(SECOND_CHANCE)));
        }
        let users = self.users.get(&name);
        let placed = || users.iter().map(Arc::as_ref).filter(|shoot| shoot.placed_on() == Some(&name));
        let mut status = plan::status(&seed, probed, placed().count(), Timestamp::now());
        plan::note_halt(&mut status, placed(), Timestamp::now());
        if let Some(ready) = status.conditions.iter().find(|condition| condition.type_ == Condition::READY) {
            self.census.count(Key::of(&*seed), ready.status == "True", &ready.reason);
        }
        // Remove the "lost" annotation once the Seed is back, or the next short outage would count as a loss too.
        let is_back = status.conditions.iter().any(|it| it.type_ == Condition::READY && it.status == "True");
        if is_back && seed.annotations().contains_key(SEED_IS_LOST) {
            self.editor
                .patch(cx, &seed.metadata, json!({ "metadata": { "annotations": { SEED_IS_LOST: null } } }))
                .await?;
            return Ok(Next::After(Duration::ZERO));
        }
        if seed.status.as_ref() != Some(&status) {
            self.status.replace(cx, &seed.metadata, json!(status)).await?;
            let old = seed.status.iter().flat_map(|status| &status.conditions);
            for new in status.conditions.iter().filter(|new| !old.clone().any(|old| old == *new)) {
                info!(seed = name, ready = new.status, reason = new.message, "a Seed's health changed");
            }
        }
        self.expire_backups(&seed, &placed().filter_map(ExtendedShoot::identity).collect(), cx).await;
        Ok(Next::After(self.interval))
    }

    async fn cleanup(&self, seed: Arc<ExtendedSeed>, cx: &Context) -> Result<Next, Error> {
        let name = seed.name_any();
        if let Some(user) = self.first_user(&seed, cx).await? {
            cx.waiting_for(format!("the deletion of the Shoot {user}"));
            // Keep probing: the Seed's Shoots can be deleted only while it is known to be healthy.
            return self.reconcile(seed, cx).await;
        }
        self.hold_only(None, &name, cx).await?;
        Ok(Next::Done)
    }

    /// Removes our finalizer from the hosting Shoot of a Seed whose own finalizer was removed by hand.
    async fn gone(&self, key: &Key<ExtendedSeed>, cx: &Context) -> Result<(), Error> {
        self.missed.borrow_mut().remove(key);
        self.expired.borrow_mut().remove(key);
        self.census.forget(key);
        cx.close_cluster(&cluster_name(key.name()));
        if !self.hosts.get(key.name()).is_empty() {
            let namesake = self.seeds.live::<ExtendedSeed>(cx, key).await?;
            let host = namesake.and_then(|seed| seed.spec.shoot_ref.as_ref().map(key_of));
            self.hold_only(host, key.name(), cx).await?;
        }
        Ok(())
    }
}

impl Seeds {
    async fn probe(&self, seed: &ExtendedSeed, cx: &Context) -> Result<Facts, Problem> {
        probe::probe(self.client.get(&*self.connector.connect(seed, cx).await?)).await
    }

    /// Deletes expired backups. Work beyond the time limit is left for the next round, so that probing continues.
    async fn expire_backups(&self, seed: &ExtendedSeed, living: &HashSet<&str>, cx: &Context) {
        let Some(settings) = &seed.extensions.backup else { return };
        let (key, round) = (Key::of(seed), (seed.metadata.generation, Timestamp::now().as_second() / EXPIRY_ROUND));
        if self.expired.borrow_mut().insert(key, round) == Some(round) {
            return;
        }
        let expire = async {
            let bucket = Bucket::open(settings, &self.client, cx).await?;
            bucket.expire(|cluster| living.contains(cluster), Timestamp::now()).await
        };
        if let Ok(Err(error)) = tokio::time::timeout(LONGEST_EXPIRY, expire).await {
            warn!(seed = seed.name_any(), error = root_cause(&error), "cannot delete the backups that have expired");
        }
    }

    /// Whether this is the first failed probe in a row. Reporting a single one would make every Shoot on the Seed
    /// Unknown.
    fn is_first_miss(&self, seed: &ExtendedSeed, probed: &Result<Facts, Problem>) -> bool {
        let mut missed = self.missed.borrow_mut();
        if probed.as_ref().is_err_and(|problem| problem.cause == Cause::Unreachable) {
            return missed.insert(Key::of(seed));
        }
        missed.remove(&Key::of(seed));
        false
    }

    /// Puts the Seed's finalizer on `host`, and takes it off every other Shoot.
    async fn hold_only(&self, host: Option<Key<ExtendedShoot>>, seed: &str, cx: &Context) -> Result<(), Error> {
        let mut shoots = self.hosts.get(seed);
        shoots.extend(host.as_ref().and_then(|host| self.shoots.get(host)?.ok()));
        for shoot in shoots {
            let is_held = host == Some(Key::of(&*shoot));
            if let Some(finalizers) = plan::host_finalizers(&shoot, seed, is_held) {
                let patch = json!({"metadata": {"finalizers": finalizers}});
                self.finalizers.patch(cx, &shoot.metadata, patch).await?;
            }
        }
        Ok(())
    }

    /// A Shoot that blocks the Seed's deletion. If the cache has none, a live list confirms that.
    async fn first_user(&self, seed: &ExtendedSeed, cx: &Context) -> Result<Option<Key<ExtendedShoot>>, Error> {
        if let Some(shoot) = self.users.get(&seed.name_any()).iter().find(|shoot| plan::holds(shoot, seed)) {
            return Ok(Some(Key::of(&**shoot)));
        }
        let shoots = self.shoots.live_list::<ExtendedShoot>(cx, None, None).await?;
        Ok(shoots.into_iter().find_map(|shoot| match shoot {
            Ok(shoot) => plan::holds(&shoot, seed).then(|| Key::of(&shoot)),
            Err(unreadable) => Some(Key::new(unreadable.metadata.namespace.as_deref(), &unreadable.metadata.name?)),
        }))
    }
}

/// The Seeds to reconcile for a Shoot event: those that the Shoot hosts, and those that it starts or stops using.
fn concerned(event: &Event<ExtendedShoot>, by_host: &Index<ExtendedSeed>) -> Vec<Key<ExtendedSeed>> {
    let moved = match event {
        Event::Updated { old, new } => {
            old.placed_on() != new.placed_on()
                || Update::of(old.status.as_ref()) != Update::of(new.status.as_ref())
                || plan::seeds_held_by(old) != plan::seeds_held_by(new)
        }
        Event::Added(_) | Event::Deleted(_) => true,
    };
    let mut names = Vec::new();
    for shoot in event.objects() {
        names.extend(by_host.get(&Key::of(&**shoot).to_string()).iter().map(|seed| seed.name_any()));
        names.extend(plan::seeds_holding(shoot));
        if moved {
            names.extend(plan::seeds_held_by(shoot));
        }
    }
    names.iter().map(|name| Key::new(None, name)).collect()
}
