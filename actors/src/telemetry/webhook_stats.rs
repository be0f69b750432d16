//! Counting the calls of webhooks. Only a program that has some gets these metric families.

use std::sync::Arc;

use http::StatusCode;
use parking_lot::Mutex;
use prometheus::{
    Histogram, HistogramOpts, HistogramTimer, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts,
};

use super::{
    Telemetry, brief, now,
    snapshot::{Actor, Incident, Webhook, Webhooks},
};

pub(crate) const SERVER_ACTOR: &str = "webhook server";
pub(crate) const CERTIFICATES_ACTOR: &str = "webhook certificates";

pub(crate) enum CallOutcome {
    /// Allowed, or for a conversion, converted.
    Allowed,
    Denied,
    Failed(String),
}

pub(crate) struct WebhookStats {
    pub(crate) hooks: Vec<Arc<HookStats>>,
    expiry: IntGauge,
    trouble: Mutex<Option<Incident>>,
}

pub(crate) struct HookStats {
    pub(crate) name: Arc<str>,
    /// As in controller-runtime, the label is the path.
    label: String,
    requests: IntCounterVec,
    latency: Histogram,
    in_flight: IntGauge,
    panics: IntCounter,
    denials: IntCounter,
    failures: IntCounter,
    last_failure: Mutex<Option<Incident>>,
}

/// A call under way. One that is dropped, because its caller has gone, is timed but has no status.
pub(crate) struct Call<'a> {
    stats: &'a HookStats,
    _timer: HistogramTimer,
}

impl Telemetry {
    #[rustfmt::skip]
    pub(crate) fn add_webhooks(&self, names: impl Iterator<Item = String>) -> prometheus::Result<Arc<WebhookStats>> {
        const WEBHOOK: &[&str] = &["webhook"];
        let counter = |name, labels, help| self.adopt(IntCounterVec::new(Opts::new(name, help), labels)?);
        let requests = counter("controller_runtime_webhook_requests_total", &["webhook", "code"], "Calls of webhooks, by HTTP status.")?;
        let denials = counter("troupe_webhook_denials_total", WEBHOOK, "Writes that a webhook denied.")?;
        let failures = counter("troupe_webhook_failures_total", WEBHOOK, "Calls that ended in an error, a panic or the timeout.")?;
        let panics = self.adopt(IntCounter::new("controller_runtime_webhook_panics_total", "Calls of webhooks that panicked.")?)?;
        let in_flight = self.adopt(IntGaugeVec::new(Opts::new("controller_runtime_webhook_requests_in_flight", "Calls under way."), WEBHOOK)?)?;
        let latency = self.adopt(HistogramVec::new(HistogramOpts::new("controller_runtime_webhook_latency_seconds", "How long calls took."), WEBHOOK)?)?;
        let expiry = self.adopt(IntGauge::new("troupe_webhook_certificate_expiry_timestamp_seconds", "When the serving certificate expires, or 0 without one.")?)?;

        let hook = |name: String| {
            let label = format!("/{name}");
            ["200", "500"].iter().for_each(|code| _ = requests.with_label_values(&[&label, *code]));
            Arc::new(HookStats {
                name: name.into(),
                requests: requests.clone(),
                latency: latency.with_label_values(&[&label]),
                in_flight: in_flight.with_label_values(&[&label]),
                panics: panics.clone(),
                denials: denials.with_label_values(&[&label]),
                failures: failures.with_label_values(&[&label]),
                last_failure: Mutex::default(),
                label,
            })
        };
        let stats = Arc::new(WebhookStats { hooks: names.map(hook).collect(), expiry, trouble: Mutex::default() });
        self.0.registry.lock().webhooks = Some(stats.clone());
        Ok(stats)
    }
}

impl WebhookStats {
    /// In seconds since 1970.
    pub(crate) fn serves_until(&self, expires: i64) {
        self.expiry.set(expires);
    }

    pub(crate) fn set_trouble(&self, trouble: Option<String>) {
        let mut earlier = self.trouble.lock();
        let at = earlier.as_ref().map_or_else(now, |first| first.at);
        *earlier = trouble.map(|message| Incident { at, message: brief(message) });
    }

    pub(super) fn snapshot(&self, actor: impl Fn(&str) -> Actor) -> Webhooks {
        let hook = |stats: &Arc<HookStats>| Webhook {
            name: stats.name.to_string(),
            in_flight: stats.in_flight.get().unsigned_abs(),
            calls: stats.latency.get_sample_count(),
            denials: stats.denials.get(),
            failures: stats.failures.get(),
            last_failure: stats.last_failure.lock().clone(),
        };
        Webhooks {
            server: actor(SERVER_ACTOR),
            certificates: actor(CERTIFICATES_ACTOR),
            certificate_expires: Some(self.expiry.get().saturating_mul(1000)).filter(|at| *at > 0),
            error: self.trouble.lock().clone(),
            hooks: self.hooks.iter().map(hook).collect(),
        }
    }
}

impl HookStats {
    pub(crate) fn begin(&self) -> Call<'_> {
        self.in_flight.inc();
        Call { stats: self, _timer: self.latency.start_timer() }
    }

    pub(crate) fn panicked(&self) {
        self.panics.inc();
    }
}

impl Call<'_> {
    pub(crate) fn end(self, status: StatusCode, outcome: CallOutcome) {
        let stats = self.stats;
        stats.requests.with_label_values(&[&stats.label, status.as_str()]).inc();
        match outcome {
            CallOutcome::Allowed => {}
            CallOutcome::Denied => stats.denials.inc(),
            CallOutcome::Failed(why) => {
                stats.failures.inc();
                *stats.last_failure.lock() = Some(Incident { at: now(), message: brief(why) });
            }
        }
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.stats.in_flight.dec();
    }
}
