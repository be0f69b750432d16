//! Keeps the [`Fleet`] of each owner up to date from the caches, and carries out its plans.
//!
//! A reconcile is a [`pass`] of one or more rounds. A round applies the changes from the caches, makes a plan,
//! [`confirm`]s the plan's shared inputs with live reads, runs each [`task`], and [`report`]s the status.

mod confirm;
mod diagnose;
mod latest;
mod memory;
mod metrics;
mod pass;
mod permits;
mod report;
mod sources;
mod task;
mod wake;

use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Mutex;
use troupe_actors::config::{AnySetting, Setting, Value};
use troupe_actors::{Context, Controller, Crd, Error, Key, Next, Recorder, Setup, StatusWriter};

use self::memory::Memories;
use self::metrics::Metrics;
use self::pass::Pass;
use self::permits::{Permits, StatusPermits};
use self::sources::Sources;
use super::owner::Owner;
use crate::api::{NodePool, RolloutPolicy, syntax};

static OPENYURT_NAMESPACE: Setting<Namespace> = Setting::new(
    "openyurt-namespace",
    "kube-system",
    "The namespace of OpenYurt's yurt-manager. While it runs there, Troupe leaves OpenYurt's objects alone",
);

static METRICS: Setting<bool> = Setting::new(
    "fleet-metrics",
    "true",
    "Export metrics for each YurtAppDaemon and YurtAppSet, with its namespace and name as a label",
);

struct Namespace(String);

impl Value for Namespace {
    const PLACEHOLDER: &str = "NAMESPACE";

    fn parse(text: &str) -> Result<Self, String> {
        let name = text.trim();
        let is_valid = name.len() <= 63 && !name.contains('.') && syntax::is_subdomain(name);
        is_valid.then(|| Self(name.into())).ok_or_else(|| format!("{text:?} is not the name of a namespace"))
    }
}

pub const SETTINGS: &[&dyn AnySetting] = &[&METRICS, &OPENYURT_NAMESPACE];

/// The reconcile timeout. A pass starts tasks for 30 s, and the last task may wait for a slow webhook several times.
const TIME_LIMIT: Duration = Duration::from_mins(5);

pub struct Engine<O: Owner> {
    sources: Sources<O>,
    status: StatusWriter<O>,
    events: Recorder,
    memories: Rc<Memories<O>>,
    metrics: Option<Metrics>,
    permits: Rc<Permits>,
    status_permits: Rc<StatusPermits>,
    /// Makes fleets confirm one at a time. Under a client rate limit, the first fleet can then write without waiting
    /// for the reads of all the others.
    confirming: Mutex<()>,
    field_manager: String,
}

impl<O: Owner> Engine<O> {
    pub fn new<C: Controller<Object = O>>(s: &mut Setup<C>) -> Self {
        s.installs(Crd::of::<NodePool>);
        s.installs_if_allowed(Crd::of::<RolloutPolicy>);
        s.time_limit(TIME_LIMIT);
        let (memories, openyurt_namespace) = (s.shared::<Memories<O>>(), s.setting(&OPENYURT_NAMESPACE).0);
        wake::declare(s, &memories, &openyurt_namespace);
        let sources = Sources::new(s, openyurt_namespace);
        let (stale, ahead) = (memories.clone(), sources.clone());
        s.on_missed_changes(move || {
            stale.reload_all();
            ahead.forget_live_reads();
        });
        let metrics = s.setting(&METRICS).then(|| Metrics::new(s, O::FLAVOR));
        let (ended, shown) = (memories.clone(), metrics.clone());
        s.on_term_end(move |_| {
            for key in ended.forget_all() {
                shown.iter().for_each(|metrics| metrics.remove(&key.to_string()));
            }
        });
        Self {
            sources,
            status: s.status(),
            events: s.events(O::FLAVOR.component()),
            memories,
            metrics,
            permits: s.shared(),
            status_permits: s.shared(),
            confirming: Mutex::default(),
            field_manager: s.program().into(),
        }
    }

    pub async fn reconcile(&self, key: Key<O>, cx: &Context) -> Result<Next, Error> {
        let memory = self.memories.begin(&key);
        let next = Pass::new(self, key, &memory, cx).run().await;
        memory.borrow_mut().is_in_use = false;
        next
    }

    pub fn forget(&self, key: &Key<O>) {
        self.memories.forget(key);
        self.metrics.iter().for_each(|metrics| metrics.remove(&key.to_string()));
    }
}
