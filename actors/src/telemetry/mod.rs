//! The one place where the runtime records what happens: as logs, metrics, spans and a snapshot.
//!
//! It is given plain data, and knows no cache or queue.

mod cache_stats;
mod controller_stats;
mod event;
mod log;
mod log_context;
mod meters;
mod metrics;
mod registry;
pub(crate) mod snapshot;
pub(crate) mod spans;
mod webhook_stats;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use k8s_openapi::jiff::Timestamp;
use opentelemetry::KeyValue;
use opentelemetry_sdk::trace::SdkTracer;
use parking_lot::Mutex;

pub(crate) use self::{
    cache_stats::CacheStats,
    controller_stats::{ControllerStats, QueueLoad},
    event::{Ending, Listener, Report, RuntimeEvent},
    log_context::{LOG_ONLY, LogContext},
    meters::RequestMeters,
    registry::{ProgramInfo, Wiring},
    snapshot::InformerState,
    webhook_stats::{CERTIFICATES_ACTOR, CallOutcome, HookStats, SERVER_ACTOR, WebhookStats},
};
use self::{log::Log, metrics::Metrics, registry::StatusRegistry, spans::Spans};

/// The longest text from outside that is kept.
const LONGEST_TEXT: usize = 1024;
const SAMPLE_EVERY: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub(crate) struct Telemetry(Arc<Shared>);

#[derive(Default)]
struct Shared {
    log: Log,
    metrics: Metrics,
    spans: OnceLock<Spans>,
    registry: Mutex<StatusRegistry>,
}

impl Telemetry {
    pub(crate) fn record(&self, event: RuntimeEvent<'_>) {
        // Skip the registry's lock: a reconcile's other results go into its controller's own stats.
        if let RuntimeEvent::Reconciled { controller, key, ending, took } = event
            && !matches!(ending, Ending::Panicked(_))
        {
            return log::reconciled(controller, key.as_str(), ending, took);
        }
        self.0.log.write(event);
        self.0.registry.lock().record(event, &self.0.metrics);
        if let Some(spans) = self.spans() {
            trace(spans, event);
        }
    }

    pub(crate) fn trace_with(&self, tracer: SdkTracer) {
        _ = self.0.spans.set(Spans::new(tracer));
    }

    /// `None` while tracing is off.
    pub(crate) fn spans(&self) -> Option<&Spans> {
        self.0.spans.get()
    }

    pub(crate) fn add_controller(
        &self,
        controller: &'static str,
        workers: usize,
        wiring: Wiring,
    ) -> Arc<ControllerStats> {
        let stats = Arc::new(ControllerStats::new(controller, workers, &self.0.metrics));
        self.0.registry.lock().controllers.push((stats.clone(), Arc::new(wiring)));
        stats
    }

    /// Has the snapshot show a cache for as long as it exists.
    pub(crate) fn add_cache(&self, cache: &Arc<CacheStats>) {
        let caches = &mut self.0.registry.lock().caches;
        caches.retain(|cache| cache.strong_count() > 0);
        caches.push(Arc::downgrade(cache));
    }

    /// In Prometheus' text format.
    pub(crate) fn metrics(&self) -> String {
        self.controller_stats().iter().for_each(|stats| stats.refresh());
        self.0.metrics.text()
    }

    /// Samples the history that the snapshot shows. Never returns.
    pub(crate) async fn sample(self) {
        loop {
            tokio::time::sleep(SAMPLE_EVERY).await;
            self.controller_stats().iter().for_each(|stats| stats.close_sample());
        }
    }

    fn controller_stats(&self) -> Vec<Arc<ControllerStats>> {
        self.0.registry.lock().controllers.iter().map(|(stats, _)| stats.clone()).collect()
    }
}

fn trace(spans: &Spans, event: RuntimeEvent<'_>) {
    let attribute = |key, value: &str| KeyValue::new(key, value.to_owned());
    match event {
        RuntimeEvent::Crashed { actor, cause, restart_in } => {
            spans.milestone(format!("{actor} restart"), restart_in, attribute("troupe.actor", actor), Some(cause));
        }
        RuntimeEvent::Leading { identity } => {
            spans.milestone("became leader".into(), Duration::ZERO, attribute("troupe.identity", identity), None);
        }
        RuntimeEvent::StoppedLeading { reason } => {
            spans.milestone("stopped leading".into(), Duration::ZERO, attribute("troupe.reason", reason), None);
        }
        _ => {}
    }
}

/// The time as the snapshot has it.
fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

fn brief(mut text: String) -> String {
    if text.len() > LONGEST_TEXT {
        text.truncate(text.floor_char_boundary(LONGEST_TEXT));
        text.push('…');
        text.shrink_to_fit();
    }
    text
}
