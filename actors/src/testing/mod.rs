//! Running one reconcile in a test, with no server.
//!
//! ```
//! # use std::sync::Arc;
//! # use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
//! # use serde_json::json;
//! # use troupe_actors::{Context, Controller, Error, Key, Next, Setup, Writer, kube::ResourceExt};
//! # struct Greeter(Writer<ConfigMap>);
//! # impl Controller for Greeter {
//! #     type Object = Namespace;
//! #     const NAME: &str = "greeter";
//! #     fn setup(s: &mut Setup<Self>) -> Self { Self(s.writes()) }
//! #     async fn reconcile(&self, namespace: Arc<Namespace>, cx: &Context) -> Result<Next, Error> {
//! #         self.0.create(cx, &json!({ "metadata": { "namespace": namespace.name_any(), "name": "greeting" } })).await?;
//! #         Ok(Next::Done)
//! #     }
//! # }
//! use troupe_actors::testing::Harness;
//!
//! let mut harness = Harness::<Greeter>::new();
//! let woken = harness.put(&json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": "shop" } }));
//! assert_eq!(woken, [Key::new(None, "shop")]);
//!
//! harness.fail_next("create", "configmaps", 403);
//! assert!(harness.reconcile(&woken[0]).result.is_err());
//!
//! let outcome = harness.reconcile(&woken[0]);
//! assert_eq!(outcome.writes[0].to_string(), "create configmaps shop/greeting");
//! ```

mod objects;
mod recording;
mod selectors;
#[cfg(test)]
mod tests;

use std::{ffi::OsString, iter, marker::PhantomData, sync::Arc};

use actix::{Arbiter, System, SystemRunner};
use k8s_openapi::{api::core::v1::Event, jiff::Timestamp};
use serde::Serialize;
use serde_json::json;
use troupe_config::{Options, Schema, settings};

pub use self::recording::Write;
use self::{
    objects::Object,
    recording::{Recording, Scripted},
};
use crate::{
    client::{ClusterConfig, Endpoint, crypto},
    cluster::{Clusters, InformerThread},
    controller::{Controller, ControllerEnv, ControllerSpec, Error, Inputs, SingleRun},
    core::{Key, Next, clock},
    crd::Owner,
    election::Leadership,
    informer::CacheWriter,
    supervisor::Supervisor,
    telemetry::InformerState,
};

const PROGRAM: &str = "test";
/// 2030-01-01T00:00:00Z.
const START: Timestamp = Timestamp::constant(1_893_456_000, 0);

/// One controller, with caches that the test fills, and requests that are recorded instead of sent.
///
/// It does not imitate the API server. No write is validated, stored or checked for its preconditions, and the caches
/// change only by [`put`](Self::put) and [`remove`](Self::remove). Tasks and services do not run.
///
/// Use it in a plain `#[test]`: it has a runtime of its own. Its methods panic when the test or the controller's `setup`
/// has a mistake, and a panic of the controller's passes through them.
pub struct Harness<C> {
    run: SingleRun,
    /// One writer for each shard of each cache, with the shard's namespace.
    shards: Vec<(CacheWriter, Option<String>)>,
    recording: Arc<Recording>,
    time: Timestamp,
    last_version: u64,
    system: SystemRunner,
    controller: PhantomData<C>,
}

/// What one reconcile did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome<K> {
    /// What it returned.
    pub result: Result<Next, Error>,
    /// Its writes in order, those that were made to fail included. Events and dry runs are not among them.
    pub writes: Vec<Write>,
    /// The Events that it recorded.
    pub events: Vec<Event>,
    /// The keys that it gave to a [`Waker`](crate::Waker), sorted.
    pub woken: Vec<Key<K>>,
    /// What it gave to [`Context::waiting_for`](crate::Context::waiting_for).
    pub waiting_for: Option<String>,
}

impl<C: Controller> Harness<C> {
    /// Runs the controller's `setup`. The caches are empty, and the time is the start of the year 2030 in UTC.
    #[track_caller]
    pub fn new() -> Self {
        Self::with_flags([""; 0])
    }

    /// Like [`new`](Self::new), with flags of the `run` command, such as the controller's settings.
    #[track_caller]
    pub fn with_flags(flags: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        let in_runtime = tokio::runtime::Handle::try_current().is_ok();
        assert!(!in_runtime, "a Harness has a runtime of its own, so use #[test] and not #[tokio::test]");
        crypto::provider();
        let spec = ControllerSpec::of::<C>();
        let inputs = or_panic(inputs(&spec, flags.into_iter().map(Into::into)));
        let declared = or_panic(spec.declarations(&inputs));
        let (system, recording) = (System::new(), Arc::<Recording>::default());
        let (run, shards) = system.block_on(async {
            let telemetry = &inputs.telemetry;
            let keyring = ClusterConfig::new(PROGRAM.into(), kube::Config::new(recording::home())).into_keyring();
            let endpoint = Endpoint::stubbed(keyring, recording.clone(), telemetry.clone());
            let (supervisor, thread) = (Supervisor::start(telemetry.clone()), Arbiter::current());
            let clusters =
                Clusters::new(InformerThread { supervisor, thread, endpoint: endpoint.clone() }, telemetry.clone());
            let env =
                ControllerEnv::new(spec, &declared, inputs.clone(), endpoint, clusters, Leadership::uncontested());
            let mut shards = Vec::new();
            for cache in &env.caches {
                for (shard, namespace) in cache.spec.namespaces.iter().enumerate() {
                    let (writer, _) = shards.push_mut((CacheWriter::new(cache.clone(), shard), namespace.clone()));
                    writer.set_state(InformerState::Synced, None);
                }
            }
            (clock::stopped_at(START, || SingleRun::new(env)), shards)
        });
        Self { run, shards, recording, time: START, last_version: 0, system, controller: PhantomData }
    }

    /// Adds or updates an object, and returns the keys that this wakes, sorted. So it also tests mappings and predicates.
    ///
    /// The object is a typed one, or JSON with an `apiVersion` and a `kind`. It goes into each cache whose selector and
    /// namespaces it matches, and live reads find it too. It gets a UID and a new resource version if it has none.
    #[track_caller]
    pub fn put(&mut self, object: &impl Serialize) -> Vec<Key<C::Object>> {
        let mut object = self.parse(object);
        self.last_version += 1;
        object.complete(self.last_version);
        let json = object.json.to_string();
        for cache in self.shards_of(&object) {
            if or_panic(selectors::matches(&cache.cache.spec.selector, &object.json)) {
                or_panic(cache.put(&json));
            } else {
                cache.remove(&object.id);
            }
        }
        self.recording.state.lock().objects.put(object);
        self.woken()
    }

    /// Removes the object with the same kind, namespace and name, and returns the keys that this wakes, sorted.
    #[track_caller]
    pub fn remove(&mut self, object: &impl Serialize) -> Vec<Key<C::Object>> {
        let object = self.parse(object);
        let was_there = self.recording.state.lock().objects.remove(&object);
        assert!(was_there, "cannot remove {:?}, which was never put", object.id);
        self.shards_of(&object).for_each(|cache| cache.remove(&object.id));
        self.woken()
    }

    /// Sets the time that [`Context::now`](crate::Context::now), [`Conditions`](crate::Conditions) and Events have.
    /// It stands still until the next call. Tokio's timers are not affected.
    pub fn set_time(&mut self, time: Timestamp) {
        self.time = time;
    }

    /// Refuses one request of the next reconcile with this HTTP status. A 409 is `AlreadyExists` for a create, and
    /// otherwise a conflict.
    ///
    /// `verb` is `get`, `list`, `create`, `update`, `patch`, `apply` or `delete`. `resource` is a plural such as
    /// `deployments`, or `deployments/status`. Failures and answers for the same requests are used in order.
    #[track_caller]
    pub fn fail_next(&mut self, verb: &str, resource: &str, code: u16) {
        assert!((400..600).contains(&code), "{code} is not an HTTP error status (400 to 599)");
        self.recording.script(verb, resource, Scripted::Failure(code));
    }

    /// Like [`fail_next`](Self::fail_next), but the request succeeds with this reply: a live read that is newer than the
    /// cache, say. For a list, give an array of objects.
    #[track_caller]
    pub fn answer_next(&mut self, verb: &str, resource: &str, reply: &impl Serialize) {
        self.recording.script(verb, resource, Scripted::Reply(json!(reply)));
    }

    /// Runs a key once, as the runtime would: `reconcile`, or else `gone`, `paused`, `cleanup` or `unreadable`. If the
    /// controller has a finalizer that the object lacks, the run only adds it.
    ///
    /// # Panics
    /// If a response scripted with `fail_next` or `answer_next` was never requested.
    #[track_caller]
    pub fn reconcile(&mut self, key: &Key<C::Object>) -> Outcome<C::Object> {
        let run = || self.system.block_on(self.run.run(key.id.clone()));
        let (result, waiting_for) = clock::stopped_at(self.time, run);
        let (writes, events, unused) = self.recording.take();
        let outcome = Outcome { result, writes, events, woken: self.woken(), waiting_for };
        assert!(
            unused.is_empty(),
            "these requests were scripted, but not made: {unused:?}\n{:#?}",
            (&outcome.result, &outcome.writes)
        );
        outcome
    }

    fn woken(&mut self) -> Vec<Key<C::Object>> {
        let woken = clock::stopped_at(self.time, || self.system.block_on(async { self.run.woken() }));
        woken.into_iter().map(Key::from_id).collect()
    }

    #[track_caller]
    fn parse(&self, object: &impl Serialize) -> Object {
        let cached = self.shards.iter().map(|(writer, _)| writer.cache.kind());
        or_panic(Object::new(or_panic(serde_json::to_value(object)), cached))
    }

    fn shards_of<'a>(&'a self, object: &'a Object) -> impl Iterator<Item = &'a CacheWriter> {
        let covers = |scope: &Option<String>| scope.is_none() || scope.as_deref() == object.id.namespace();
        let shards =
            self.shards.iter().filter(move |(writer, scope)| object.is_of(writer.cache.kind()) && covers(scope));
        shards.map(|(writer, _)| writer)
    }
}

impl<C: Controller> Default for Harness<C> {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

fn inputs(spec: &ControllerSpec, flags: impl Iterator<Item = OsString>) -> anyhow::Result<Arc<Inputs>> {
    let schema = Schema::new(PROGRAM, settings::ALL.iter().chain(spec.settings).copied().collect())?;
    let command = clap::Command::new(PROGRAM).args(schema.args());
    let config = schema.load(&command.try_get_matches_from(iter::once(PROGRAM.into()).chain(flags))?, [])?;
    let options = Options::new(&config, &[spec.name])?;
    Ok(Inputs::new(Owner { program: PROGRAM.into(), version: "0.0.0".into() }, config, options))
}

#[track_caller]
fn or_panic<T>(result: Result<T, impl std::fmt::Display>) -> T {
    match result {
        Ok(value) => value,
        Err(mistake) => panic!("{mistake}"),
    }
}
