//! The caches that `setup` declares. They exist before any cluster is reached, as when only rules are printed.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{
    informer::{Cache, CacheSpec},
    telemetry::Telemetry,
};

pub(crate) struct DeclaredCaches {
    telemetry: Telemetry,
    all: Mutex<Vec<Arc<Cache>>>,
}

impl DeclaredCaches {
    pub(crate) fn new(telemetry: Telemetry) -> Self {
        Self { telemetry, all: Mutex::default() }
    }

    /// Controllers that ask for equal caches get the same one.
    pub(crate) fn of(&self, spec: CacheSpec) -> Arc<Cache> {
        let mut all = self.all.lock();
        if let Some(cache) = all.iter().find(|cache| cache.spec == spec) {
            return cache.clone();
        }
        let cache = Cache::new(spec, None, self.telemetry.clone());
        self.telemetry.add_cache(&cache.stats);
        all.push_mut(cache).clone()
    }

    pub(crate) fn all(&self) -> Vec<Arc<Cache>> {
        self.all.lock().clone()
    }
}
