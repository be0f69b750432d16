//! The one place where the runtime records what happens: as logs, metrics, spans and a snapshot.

mod board;
mod happening;
mod ledger;
mod log;
mod meters;
mod metrics;
pub(crate) mod snapshot;
pub(crate) mod spans;
mod subject;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use k8s_openapi::jiff::Timestamp;
use opentelemetry::KeyValue;
use opentelemetry_sdk::trace::SdkTracer;
use parking_lot::Mutex;

use self::{board::Board, log::Log, metrics::Metrics, spans::Spans};
pub(crate) use self::{
    board::{Wiring, informer_name},
    happening::{Ending, Happening, Listener, Report},
    ledger::Ledger,
    meters::{CacheMeters, RequestMeters},
    subject::{LOG_ONLY, Subject},
};

/// The longest text from outside that is kept.
const LONGEST_TEXT: usize = 1024;
const SAMPLE_EVERY: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub(crate) struct Monitor(Arc<Shared>);

#[derive(Default)]
struct Shared {
    log: Log,
    metrics: Metrics,
    spans: OnceLock<Spans>,
    board: Mutex<Board>,
}

impl Monitor {
    pub(crate) fn record(&self, happening: Happening<'_>) {
        self.0.log.write(happening);
        // The rest of what a reconcile tells is in its ledger, which shares no lock with other controllers.
        if matches!(happening, Happening::Reconciled { ending, .. } if !matches!(ending, Ending::Panicked(_))) {
            return;
        }
        self.0.board.lock().post(happening, &self.0.metrics);
        if let Some(spans) = self.spans() {
            trace(spans, happening);
        }
    }

    pub(crate) fn trace_with(&self, tracer: SdkTracer) {
        _ = self.0.spans.set(Spans::new(tracer));
    }

    /// `None` while tracing is off.
    pub(crate) fn spans(&self) -> Option<&Spans> {
        self.0.spans.get()
    }

    pub(crate) fn open_ledger(&self, controller: &'static str, workers: usize, wiring: Wiring) -> Arc<Ledger> {
        let ledger = Arc::new(Ledger::new(controller, workers, &self.0.metrics));
        self.0.board.lock().controllers.push((ledger.clone(), Arc::new(wiring)));
        ledger
    }

    /// In Prometheus' text format.
    pub(crate) fn metrics(&self) -> String {
        self.ledgers().iter().for_each(|ledger| ledger.refresh());
        self.0.metrics.text()
    }

    /// Keeps the history that the snapshot shows, for ever.
    pub(crate) async fn sample(self) {
        loop {
            tokio::time::sleep(SAMPLE_EVERY).await;
            self.ledgers().iter().for_each(|ledger| ledger.close_sample());
        }
    }

    fn ledgers(&self) -> Vec<Arc<Ledger>> {
        self.0.board.lock().controllers.iter().map(|(ledger, _)| ledger.clone()).collect()
    }
}

fn trace(spans: &Spans, happening: Happening<'_>) {
    let attribute = |key, value: &str| KeyValue::new(key, value.to_owned());
    match happening {
        Happening::Crashed { actor, cause, restart_in } => {
            spans.milestone(format!("{actor} restart"), restart_in, attribute("troupe.actor", actor), Some(cause));
        }
        Happening::Leading { identity } => {
            spans.milestone("became leader".into(), Duration::ZERO, attribute("troupe.identity", identity), None);
        }
        Happening::StoppedLeading { reason } => {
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
