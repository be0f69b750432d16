//! One cache's statistics.

use std::sync::Arc;

use parking_lot::Mutex;
use prometheus::{IntCounter, IntGauge};

use super::{
    Telemetry, brief, now,
    snapshot::{Incident, InformerState},
};

pub(crate) struct CacheStats {
    pub(super) resource: String,
    /// `None` for the home cluster.
    pub(crate) cluster: Option<Arc<str>>,
    pub(super) figures: Mutex<Figures>,
    // All caches of one resource add to the same series.
    cached: IntGauge,
    unreadable: IntGauge,
    events: IntCounter,
    relists: IntCounter,
}

#[derive(Clone, Default)]
pub(super) struct Figures {
    pub(super) state: InformerState,
    pub(super) objects: i64,
    pub(super) unreadable: i64,
    pub(super) events: u64,
    pub(super) relists: u64,
    pub(super) last_error: Option<Incident>,
    /// The names of its informers.
    pub(super) actors: Vec<String>,
}

impl CacheStats {
    pub(crate) fn new(resource: &str, cluster: Option<Arc<str>>, telemetry: &Telemetry) -> Arc<Self> {
        let (metrics, labels) = (&telemetry.0.metrics, &[resource]);
        Arc::new(Self {
            resource: resource.to_owned(),
            cluster,
            figures: Mutex::default(),
            cached: metrics.cached.with_label_values(labels),
            unreadable: metrics.unreadable.with_label_values(labels),
            events: metrics.events.with_label_values(labels),
            relists: metrics.relists.with_label_values(labels),
        })
    }

    pub(crate) fn add_actor(&self, name: &str) {
        self.figures.lock().actors.push(name.to_owned());
    }

    /// Counts one change, which added this many objects and unreadable ones.
    pub(crate) fn changed(&self, objects: i64, unreadable: i64) {
        let mut figures = self.figures.lock();
        figures.objects += objects;
        figures.unreadable += unreadable;
        figures.events += 1;
        self.cached.add(objects);
        self.unreadable.add(unreadable);
        self.events.inc();
    }

    pub(crate) fn relisted(&self) {
        self.figures.lock().relists += 1;
        self.relists.inc();
    }

    pub(crate) fn set_state(&self, state: InformerState) {
        self.figures.lock().state = state;
    }

    pub(crate) fn failed(&self, error: String) {
        self.figures.lock().last_error = Some(Incident { at: now(), message: brief(error) });
    }
}

impl Drop for CacheStats {
    fn drop(&mut self) {
        let figures = self.figures.get_mut();
        self.cached.sub(figures.objects);
        self.unreadable.sub(figures.unreadable);
    }
}
