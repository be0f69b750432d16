//! Counting on the hot path of clients.

use std::time::Duration;

use http::{Method, StatusCode};
use parking_lot::Mutex;
use prometheus::{Histogram, IntCounter, core::Collector};

use super::Telemetry;

/// One client's requests to one host.
pub(crate) struct RequestMeters {
    telemetry: Telemetry,
    host: String,
    /// The few that it has used, which are quicker to find here than by their labels.
    series: Mutex<Vec<Series>>,
}

type Series = (Method, Option<StatusCode>, IntCounter, Histogram);

impl RequestMeters {
    pub(crate) fn count(&self, method: &Method, status: Option<StatusCode>, took: Duration) {
        let mut series = self.series.lock();
        let (.., requests, times) = match series.iter().position(|known| known.0 == method && known.1 == status) {
            Some(known) => &series[known],
            None => {
                let (metrics, verb, host) = (&self.telemetry.0.metrics, method.as_str(), self.host.as_str());
                let code = status.as_ref().map_or("<error>", StatusCode::as_str);
                let requests = metrics.requests.with_label_values(&[code, verb, host]);
                series.push_mut((
                    method.clone(),
                    status,
                    requests,
                    metrics.request_time.with_label_values(&[verb, host]),
                ))
            }
        };
        requests.inc();
        times.observe(took.as_secs_f64());
    }
}

impl Telemetry {
    pub(crate) fn request_meters(&self, host: String) -> RequestMeters {
        RequestMeters { telemetry: self.clone(), host, series: Mutex::default() }
    }

    pub(crate) fn adopt<M: Collector + Clone + 'static>(&self, metric: M) -> prometheus::Result<M> {
        self.0.metrics.adopt(metric)
    }

    pub(crate) fn fenced_write(&self) {
        self.0.metrics.fenced_writes.inc();
    }

    pub(crate) fn dropped_log_lines(&self) -> IntCounter {
        self.0.metrics.dropped_log_lines.clone()
    }

    pub(crate) fn dropped_spans(&self, count: usize) {
        self.0.metrics.dropped_spans.inc_by(count as u64);
    }
}
