//! Counting on the hot paths of caches and clients.

use std::time::Duration;

use http::{Method, StatusCode};
use prometheus::{IntCounter, IntGauge};

use super::Monitor;
use crate::informer::Entry;

/// Shared by all caches of one resource.
pub(crate) struct CacheMeters {
    pub(super) cached: IntGauge,
    pub(super) unreadable: IntGauge,
    pub(super) events: IntCounter,
    pub(super) relists: IntCounter,
}

impl CacheMeters {
    pub(crate) fn changed(&self, old: Option<&Entry>, new: Option<&Entry>) {
        let unreadable = |entry: Option<&Entry>| i64::from(entry.and_then(Entry::unreadable).is_some());
        self.cached.add(i64::from(new.is_some()) - i64::from(old.is_some()));
        self.unreadable.add(unreadable(new) - unreadable(old));
        self.events.inc();
    }

    pub(crate) fn relisted(&self) {
        self.relists.inc();
    }
}

impl Monitor {
    pub(crate) fn cache_meters(&self, resource: &str) -> CacheMeters {
        let (metrics, labels) = (&self.0.metrics, &[resource]);
        CacheMeters {
            cached: metrics.cached.with_label_values(labels),
            unreadable: metrics.unreadable.with_label_values(labels),
            events: metrics.events.with_label_values(labels),
            relists: metrics.relists.with_label_values(labels),
        }
    }

    pub(crate) fn requested(&self, host: &str, method: &Method, status: Option<StatusCode>, took: Duration) {
        let (metrics, method) = (&self.0.metrics, method.as_str());
        let code = status.as_ref().map_or("<error>", StatusCode::as_str);
        metrics.requests.with_label_values(&[code, method, host]).inc();
        metrics.request_time.with_label_values(&[method, host]).observe(took.as_secs_f64());
    }

    pub(crate) fn fenced_write(&self) {
        self.0.metrics.fenced_writes.inc();
    }

    pub(crate) fn dropped_spans(&self, count: usize) {
        self.0.metrics.dropped_spans.inc_by(count as u64);
    }
}
