//! The controller actor, with caches that the test fills itself and no request ever sent.

mod clusters;
mod lifecycle;
mod pacing;
mod wiring;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    sync::{Arc, mpsc},
    time::Duration,
};

use actix::{Actor, Arbiter, System};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{ResourceExt, core::ObjectMeta};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::sleep;
use troupe_config::{Options, Schema, settings};

use super::{
    Context, Controller, ControllerEnv, ControllerSpec, Error, Index, Inputs, PAUSED_ANNOTATION, Setup, Waker,
};
use crate::{
    client::{ClusterConfig, Endpoint, Term},
    cluster::{Clusters, InformerThread},
    core::{Id, Key, Kind, Next},
    crd::Owner,
    election::Leadership,
    informer::CacheWriter,
    mailbox::{CAPACITY, Inbox},
    supervisor::{Supervisor, Threads},
    telemetry::{InformerState, ProgramInfo},
};

const SECOND: Duration = Duration::from_secs(1);

fn inputs() -> Arc<Inputs> {
    let schema = Schema::new("test", settings::ALL.to_vec()).unwrap();
    let config = schema.load(&clap::Command::new("test").args(schema.args()).get_matches_from(["test"]), []).unwrap();
    let options = Options::new(&config, &["test"]).unwrap();
    Inputs::new(Owner { program: "test".into(), version: "1.0.0".into() }, config, options)
}

fn nowhere() -> Arc<Endpoint> {
    let cluster = ClusterConfig::new(String::new(), kube::Config::new("http://127.0.0.1:1".parse().unwrap()));
    Endpoint::new(cluster.into_keyring(), "test", None, Default::default())
}

/// The environment of `C`, and the writer of its own cache, which is synced.
fn env<C: Controller<Object = ConfigMap>>(leadership: Leadership) -> (ControllerEnv, CacheWriter) {
    let (inputs, spec) = (inputs(), ControllerSpec::of::<C>());
    let supervisor = Supervisor::start(inputs.telemetry.clone());
    let informers = InformerThread { supervisor, thread: Arbiter::current(), endpoint: nowhere() };
    let (declared, clusters) =
        (spec.declarations(&inputs).unwrap(), Clusters::new(informers, inputs.telemetry.clone()));
    let env = ControllerEnv::new(spec, &declared, inputs, nowhere(), clusters, leadership);
    let cache = CacheWriter::new(env.caches[0].clone(), 0);
    cache.set_state(InformerState::Synced, None);
    (env, cache)
}

fn put(cache: &CacheWriter, name: &str, value: &str) {
    let object = json!({ "metadata": { "namespace": "a", "name": name, "uid": name }, "data": { "value": value } });
    cache.put(&object.to_string()).unwrap();
    cache.announce();
}

fn value(map: &ConfigMap) -> String {
    map.data.as_ref().unwrap()["value"].clone()
}

/// Mirrors its objects into `MIRROR`, and blocks its thread while `GATE` is locked.
struct Mirror;

static GATE: Mutex<()> = Mutex::new(());
static MIRROR: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
static PROGRESS: Mutex<Option<mpsc::Sender<()>>> = Mutex::new(None);

impl Mirror {
    fn report() {
        _ = PROGRESS.lock().as_ref().unwrap().send(());
    }
}

impl Controller for Mirror {
    type Object = ConfigMap;
    const NAME: &str = "test";

    fn setup(_: &mut Setup<Self>) -> Self {
        Self
    }

    async fn reconcile(&self, map: Arc<ConfigMap>, _: &Context) -> Result<Next, Error> {
        MIRROR.lock().insert(map.name_any(), value(&map));
        Self::report();
        drop(GATE.lock());
        Ok(Next::Done)
    }

    async fn gone(&self, key: &Key<ConfigMap>, _: &Context) -> Result<(), Error> {
        MIRROR.lock().remove(key.name());
        Self::report();
        Ok(())
    }
}

#[test]
fn a_hundred_thousand_events_at_a_stalled_controller_stay_within_bounds_and_end_right() {
    System::new().block_on(async {
        let (progress, progressed) = mpsc::channel();
        *PROGRESS.lock() = Some(progress);
        let (env, cache) = env::<Mirror>(Leadership::uncontested());
        let inbox: Arc<Inbox> = env.inbox.clone();
        let mut threads = Threads::default();
        let thread = threads.spawn("mirror").unwrap();
        let gate = GATE.lock();
        put(&cache, "doomed", "");
        thread.spawn_fn(|| _ = env.into_factory()().start());
        progressed.recv().unwrap();

        let mut fullest = 0;
        for event in 0..100_000 {
            put(&cache, &(event % 100).to_string(), &event.to_string());
            fullest = fullest.max(inbox.len());
        }
        cache.remove(&Id::new(Some("a"), "doomed"));
        assert_eq!(fullest, CAPACITY);
        drop(gate);

        let expected: BTreeMap<_, _> =
            (99_900..100_000).map(|event| ((event % 100).to_string(), event.to_string())).collect();
        let mut runs = 0;
        while *MIRROR.lock() != expected {
            progressed.recv_timeout(SECOND * 60).unwrap();
            runs += 1;
        }
        assert!(runs <= 101, "{runs} runs for 101 keys");
    });
}

thread_local! {
    static NOTES: RefCell<Vec<String>> = RefCell::default();
}

fn note(line: impl Into<String>) {
    NOTES.with_borrow_mut(|notes| notes.push(line.into()));
}

/// What has been noted since the last call, once the actor has had time for it.
async fn notes() -> Vec<String> {
    sleep(SECOND).await;
    NOTES.take()
}

/// Does what its object's value says, and notes what it sees.
struct Scribe {
    by_value: Index<ConfigMap>,
    runs: Rc<RefCell<usize>>,
    waker: Waker<ConfigMap>,
}

impl Controller for Scribe {
    type Object = ConfigMap;
    const NAME: &str = "test";

    fn setup(s: &mut Setup<Self>) -> Self {
        note("built");
        s.keys_from(|| {
            futures::stream::once(async {
                sleep(SECOND * 100).await;
                Key::new(Some("a"), "alarm")
            })
        });
        let by_value = s.index(|map: &ConfigMap| {
            assert_ne!(value(map), "poison");
            vec![value(map)]
        });
        Self { by_value, waker: s.waker(), runs: s.shared() }
    }

    async fn reconcile(&self, map: Arc<ConfigMap>, cx: &Context) -> Result<Next, Error> {
        *self.runs.borrow_mut() += 1;
        match value(&map).as_str() {
            "panic" => assert!(*self.runs.borrow() > 2),
            "slow" => sleep(SECOND * 10).await,
            "write" => {
                let written = ObjectMeta { resource_version: Some("10".into()), ..ObjectMeta::default() };
                cx.stored(&Kind::of::<ConfigMap>(), &Id::of(&map.metadata), &written, &Default::default());
            }
            "wake" => self.waker.wake(Key::new(Some("a"), "sleeper")),
            "again" if *self.runs.borrow() == 1 => return Ok(Next::After(SECOND * 10)),
            _ => {}
        }
        let alike: Vec<_> = self.by_value.get(&value(&map)).iter().map(|map| map.name_any()).collect();
        note(format!("{} among {}", map.name_any(), alike.join(",")));
        Ok(Next::Done)
    }
}

fn with_scribe(leadership: Leadership, test: impl AsyncFnOnce(&CacheWriter)) {
    with_running::<Scribe>(leadership, async |cache, _| {
        notes().await;
        test(cache).await;
    });
}

/// Runs `test` beside the actor of `C`, in paused time.
fn with_running<C: Controller<Object = ConfigMap>>(
    leadership: Leadership,
    test: impl AsyncFnOnce(&CacheWriter, &Inputs),
) {
    System::new().block_on(async {
        tokio::time::pause();
        let (env, cache) = env::<C>(leadership);
        let inputs = env.inputs.clone();
        let _actor = env.into_factory()().start();
        test(&cache, &inputs).await;
    });
}

#[test]
fn a_panic_rebuilds_the_controller_while_shared_state_and_running_reconciles_live_on() {
    with_scribe(Leadership::uncontested(), async |cache| {
        put(cache, "a", "slow");
        put(cache, "b", "panic");
        assert_eq!(notes().await, ["built", "b among b"]);
        sleep(SECOND * 10).await;
        assert_eq!(notes().await, ["a among a"]);
    });
}

#[test]
fn an_index_follows_its_cache_and_leaves_out_what_makes_it_panic() {
    with_scribe(Leadership::uncontested(), async |cache| {
        [("a", "x"), ("b", "x"), ("c", "poison")].iter().for_each(|(name, value)| put(cache, name, value));
        assert_eq!(notes().await, ["a among a,b", "b among a,b", "c among "]);
        cache.remove(&Id::new(Some("a"), "a"));
        put(cache, "b", "y");
        put(cache, "c", "x");
        assert_eq!(notes().await, ["b among b", "c among c"]);
    });
}

#[test]
fn a_delay_and_a_key_from_outside_each_bring_a_run() {
    with_scribe(Leadership::uncontested(), async |cache| {
        put(cache, "alarm", "again");
        for (wait, runs) in [(5, 0), (10, 1), (100, 1), (1000, 0)] {
            sleep(SECOND * wait).await;
            assert_eq!(notes().await.len(), runs, "after {wait} s more");
        }
    });
}

#[test]
fn one_key_wakes_another_also_after_a_panic() {
    with_scribe(Leadership::uncontested(), async |cache| {
        put(cache, "sleeper", "panic");
        notes().await;
        put(cache, "a", "wake");
        assert_eq!(notes().await, ["a among a", "sleeper among sleeper"]);
    });
}

#[test]
fn a_panic_does_not_set_back_a_stream_of_outside_keys() {
    with_scribe(Leadership::uncontested(), async |cache| {
        put(cache, "alarm", "x");
        sleep(SECOND * 90).await;
        put(cache, "poison", "panic");
        assert!(notes().await.contains(&"built".into()));
        sleep(SECOND * 10).await;
        assert_eq!(notes().await, ["alarm among alarm"]);
    });
}

#[test]
fn nothing_is_reconciled_while_a_cache_is_not_synced() {
    with_scribe(Leadership::uncontested(), async |cache| {
        cache.set_state(InformerState::Unsynced, None);
        put(cache, "a", "x");
        assert_eq!(notes().await, [""; 0]);
        cache.set_state(InformerState::Synced, None);
        assert_eq!(notes().await, ["a among a"]);
    });
}

#[test]
fn the_end_of_a_term_cancels_reconciles_and_the_next_term_begins_with_every_key() {
    let (announcer, leadership) = Leadership::elected();
    with_scribe(leadership, async |cache| {
        put(cache, "a", "x");
        put(cache, "b", "slow");
        assert_eq!(notes().await, [""; 0]);
        announcer.send_replace(Some(Term::endless()));
        assert_eq!(notes().await, ["a among a"]);

        announcer.send_replace(None);
        sleep(SECOND * 20).await;
        assert_eq!(notes().await, [""; 0]);
        announcer.send_replace(Some(Term::endless()));
        sleep(SECOND * 20).await;
        assert_eq!(notes().await, ["a among a", "b among b"]);
    });
}

#[test]
fn a_key_waits_until_the_cache_shows_its_write_and_a_second_at_most() {
    for (reached, waits) in [("9", true), ("10", false)] {
        with_scribe(Leadership::uncontested(), async |cache| {
            cache.advance("8");
            put(cache, "a", "write");
            sleep(SECOND / 4).await;
            put(cache, "a", "x");
            sleep(SECOND / 4).await;
            assert_eq!(NOTES.take(), ["a among a"]);
            cache.advance(reached);
            sleep(SECOND / 4).await;
            assert_eq!(NOTES.take().len(), usize::from(!waits));
            sleep(SECOND / 2).await;
            assert_eq!(NOTES.take().len(), usize::from(waits));
        });
    }
}

#[test]
fn a_controller_whose_workers_are_all_stuck_still_reads_its_inbox() {
    System::new().block_on(async {
        tokio::time::pause();
        let (env, cache) = env::<Scribe>(Leadership::uncontested());
        let inbox = env.inbox.clone();
        let _actor = env.into_factory()().start();
        (0..10).for_each(|n| put(&cache, &n.to_string(), "slow"));
        for name in ["during the nap", "after it"] {
            sleep(SECOND / 100).await;
            put(&cache, name, "x");
            sleep(SECOND / 5).await;
            assert_eq!(inbox.len(), 0, "{name}");
        }
    });
}

/// Has a predicate that lets nothing through, and a task that fails twice and then never returns.
struct Hermit;

impl Controller for Hermit {
    type Object = ConfigMap;
    const NAME: &str = "test";

    fn setup(s: &mut Setup<Self>) -> Self {
        s.wakes_if::<ConfigMap>(|_, _| false);
        let runs = s.shared::<Cell<u32>>();
        s.task("vigil", async move |_| {
            note("vigil");
            runs.update(|runs| runs + 1);
            if runs.get() <= 2 { Err(Error::retry("dozed off")) } else { std::future::pending().await }
        });
        Self
    }

    async fn reconcile(&self, map: Arc<ConfigMap>, _: &Context) -> Result<Next, Error> {
        note(value(&map));
        Ok(Next::Done)
    }
}

#[test]
fn a_task_waits_for_the_caches_and_is_shown_as_failing_until_it_has_run_for_a_while() {
    System::new().block_on(async {
        tokio::time::pause();
        let (env, cache) = env::<Hermit>(Leadership::uncontested());
        let inputs = env.inputs.clone();
        let failing = || {
            inputs.telemetry.snapshot(&ProgramInfo::default(), "").keys.into_iter().map(|key| (key.key, key.attempts))
        };
        cache.set_state(InformerState::Unsynced, None);
        let _actor = env.into_factory()().start();
        assert_eq!(notes().await, [""; 0]);

        cache.set_state(InformerState::Synced, None);
        assert_eq!(notes().await, ["vigil"; 3]);
        assert_eq!(failing().collect::<Vec<_>>(), [("task vigil".into(), 2)]);
        sleep(SECOND * 600).await;
        assert_eq!((failing().count(), notes().await.len()), (0, 0));
    });
}

#[test]
fn a_predicate_cannot_hide_that_an_object_is_resumed_adopted_or_being_deleted() {
    System::new().block_on(async {
        tokio::time::pause();
        let (env, cache) = env::<Hermit>(Leadership::uncontested());
        let _actor = env.into_factory()().start();
        notes().await;
        let owner = json!({ "apiVersion": "v1", "kind": "Pod", "name": "p", "uid": "p", "controller": true });
        for (value, mut metadata, runs) in [
            ("added", json!({}), 1),
            ("labelled", json!({ "labels": { "a": "b" } }), 0),
            ("paused", json!({ "annotations": { PAUSED_ANNOTATION: "true" } }), 0),
            ("resumed", json!({}), 1),
            ("adopted", json!({ "ownerReferences": [owner] }), 1),
            ("deleted", json!({ "ownerReferences": [owner], "deletionTimestamp": "2030-01-01T00:00:00Z" }), 1),
        ] {
            metadata["name"] = "a".into();
            cache.put(&json!({ "metadata": metadata, "data": { "value": value } }).to_string()).unwrap();
            cache.announce();
            assert_eq!(notes().await, vec![value; runs]);
        }
    });
}
