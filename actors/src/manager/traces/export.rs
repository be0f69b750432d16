//! The bounded queue of spans for the collector. It counts the spans that it drops.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use opentelemetry::Context;
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    trace::{BatchConfigBuilder, BatchSpanProcessor, Span, SpanData, SpanExporter, SpanProcessor},
};

use crate::telemetry::{RuntimeEvent, Telemetry};

const MOST_WAITING: usize = 4096;

/// Wraps the SDK's batch processor, which drops spans silently when full. This drops them first, and counts them.
#[derive(Debug)]
pub(super) struct Batches {
    inner: BatchSpanProcessor,
    tally: Arc<Tally>,
}

#[derive(Debug)]
struct Tallied<E> {
    inner: E,
    tally: Arc<Tally>,
}

struct Tally {
    waiting: AtomicUsize,
    failing: AtomicBool,
    telemetry: Telemetry,
}

impl std::fmt::Debug for Tally {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Tally").field("waiting", &self.waiting).finish_non_exhaustive()
    }
}

impl Batches {
    pub(super) fn new(exporter: impl SpanExporter + 'static, telemetry: Telemetry) -> Self {
        let tally = Arc::new(Tally { waiting: AtomicUsize::new(0), failing: AtomicBool::new(false), telemetry });
        let config = BatchConfigBuilder::default().with_max_queue_size(MOST_WAITING).build();
        let exporter = Tallied { inner: exporter, tally: tally.clone() };
        Self { inner: BatchSpanProcessor::builder(exporter).with_batch_config(config).build(), tally }
    }
}

impl SpanProcessor for Batches {
    fn on_start(&self, _: &mut Span, _: &Context) {}

    fn on_end(&self, span: SpanData) {
        let admit = |waiting| (waiting < MOST_WAITING).then_some(waiting + 1);
        match self.tally.waiting.fetch_update(Relaxed, Relaxed, admit) {
            Ok(_) => self.inner.on_end(span),
            Err(_) => self.tally.telemetry.dropped_spans(1),
        }
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.inner.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.inner.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.inner.set_resource(resource);
    }
}

impl<E: SpanExporter> SpanExporter for Tallied<E> {
    /// Logs when exports start to fail and when they recover, not for each batch.
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let (Tally { waiting, failing, telemetry }, spans) = (&*self.tally, batch.len());
        waiting.fetch_sub(spans, Relaxed);
        let result = self.inner.export(batch).await;
        match (&result, failing.swap(result.is_err(), Relaxed)) {
            (Err(error), false) => telemetry.record(RuntimeEvent::ExportFailed { error: &error.to_string() }),
            (Ok(()), true) => telemetry.record(RuntimeEvent::ExportResumed),
            _ => {}
        }
        result.inspect_err(|_| telemetry.dropped_spans(spans))
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.inner.set_resource(resource);
    }
}
