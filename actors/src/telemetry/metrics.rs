//! The metric families. All but those named `troupe_` are controller-runtime's, with its labels and
//! buckets, so that dashboards and alerts made for it work. No label holds an object's name.

use std::{any::Any, collections::HashMap};

use parking_lot::Mutex;
use prometheus::{
    GaugeVec, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGaugeVec, Opts, Registry, TextEncoder,
    core::Collector,
};

const CONTROLLER: &[&str] = &["controller"];
const QUEUE: &[&str] = &["name", "controller"];

const RECONCILE_BUCKETS: &[f64] = &[
    0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.25, 1.5,
    1.75, 2.0, 2.5, 3.0, 3.5, 4.0, 4.5, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 15.0, 20.0, 25.0, 30.0, 40.0, 50.0, 60.0,
];
const QUEUE_BUCKETS: &[f64] = &[1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0, 1000.0];
const REQUEST_BUCKETS: &[f64] = &[0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0, 60.0];

/// The digests of each family's name, and of its labels and help.
type Identity = Vec<(u64, u64)>;

pub(super) struct Metrics {
    registry: Registry,
    /// The metrics that controllers have added.
    adopted: Mutex<HashMap<Identity, Box<dyn Any + Send>>>,

    pub(super) reconciles: IntCounterVec,
    pub(super) errors: IntCounterVec,
    pub(super) terminal_errors: IntCounterVec,
    pub(super) panics: IntCounterVec,
    pub(super) timeouts: IntCounterVec,
    pub(super) active_workers: IntGaugeVec,
    pub(super) workers: IntGaugeVec,
    pub(super) reconcile_time: HistogramVec,

    pub(super) depth: IntGaugeVec,
    pub(super) adds: IntCounterVec,
    pub(super) retries: IntCounterVec,
    pub(super) queue_time: HistogramVec,
    pub(super) work_time: HistogramVec,
    pub(super) unfinished_work: GaugeVec,
    pub(super) longest_running: GaugeVec,

    pub(super) leading: IntGaugeVec,
    pub(super) slow_renewals: IntCounterVec,
    pub(super) requests: IntCounterVec,
    pub(super) request_time: HistogramVec,

    pub(super) restarts: IntCounterVec,
    pub(super) degraded: IntGaugeVec,
    pub(super) overflows: IntCounterVec,
    pub(super) contested: IntGaugeVec,
    pub(super) cached: IntGaugeVec,
    pub(super) unreadable: IntGaugeVec,
    pub(super) events: IntCounterVec,
    pub(super) relists: IntCounterVec,
    pub(super) fenced_writes: IntCounter,
    pub(super) dropped_spans: IntCounter,
    pub(super) dropped_log_lines: IntCounter,
}

impl Default for Metrics {
    #[rustfmt::skip]
    fn default() -> Self {
        let registry = Registry::new();
        #[cfg(target_os = "linux")]
        registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self())).ok();
        let total = |name, help| register(&registry, IntCounter::new(name, help));
        let counter = |name, labels, help| register(&registry, IntCounterVec::new(Opts::new(name, help), labels));
        let gauge = |name, labels, help| register(&registry, IntGaugeVec::new(Opts::new(name, help), labels));
        let seconds = |name, labels, help| register(&registry, GaugeVec::new(Opts::new(name, help), labels));
        let histogram = |name, labels, buckets: &[f64], help| {
            register(&registry, HistogramVec::new(HistogramOpts::new(name, help).buckets(buckets.into()), labels))
        };
        Self {
            reconciles: counter("controller_runtime_reconcile_total", &["controller", "result"], "Reconciles, by result."),
            errors: counter("controller_runtime_reconcile_errors_total", CONTROLLER, "Reconciles that failed."),
            terminal_errors: counter("controller_runtime_terminal_reconcile_errors_total", CONTROLLER, "Failures that are not retried."),
            panics: counter("controller_runtime_reconcile_panics_total", CONTROLLER, "Reconciles that panicked."),
            timeouts: counter("controller_runtime_reconcile_timeouts_total", CONTROLLER, "Reconciles that ran out of time."),
            active_workers: gauge("controller_runtime_active_workers", CONTROLLER, "Reconciles under way."),
            workers: gauge("controller_runtime_max_concurrent_reconciles", CONTROLLER, "The number of workers."),
            reconcile_time: histogram("controller_runtime_reconcile_time_seconds", CONTROLLER, RECONCILE_BUCKETS, "How long reconciles took."),

            depth: gauge("workqueue_depth", &["name", "controller", "priority"], "Keys that are ready to run."),
            adds: counter("workqueue_adds_total", QUEUE, "Keys that became ready to run."),
            retries: counter("workqueue_retries_total", QUEUE, "Keys that were put back with a delay."),
            queue_time: histogram("workqueue_queue_duration_seconds", QUEUE, QUEUE_BUCKETS, "How long ready keys waited for a worker."),
            work_time: histogram("workqueue_work_duration_seconds", QUEUE, QUEUE_BUCKETS, "How long keys were worked on."),
            unfinished_work: seconds("workqueue_unfinished_work_seconds", QUEUE, "The summed age of the reconciles under way."),
            longest_running: seconds("workqueue_longest_running_processor_seconds", QUEUE, "The age of the oldest reconcile under way."),

            leading: gauge("leader_election_master_status", &["name"], "1 while this replica holds the Lease."),
            slow_renewals: counter("leader_election_slowpath_total", &["name"], "Renewals that had to read the Lease first."),
            requests: counter("rest_client_requests_total", &["code", "method", "host"], "Requests to API servers."),
            request_time: histogram("rest_client_request_duration_seconds", &["verb", "host"], REQUEST_BUCKETS, "How long until a request was answered."),

            restarts: counter("troupe_actor_restarts_total", &["actor"], "Restarts of an actor after a crash."),
            degraded: gauge("troupe_actor_degraded", &["actor"], "1 while an actor keeps crashing."),
            overflows: counter("troupe_inbox_overflows_total", CONTROLLER, "Times that an inbox overflowed, and every key was queued."),
            contested: gauge("troupe_contested_keys", CONTROLLER, "Keys that are slowed down because a write of theirs keeps being undone."),
            cached: gauge("troupe_cached_objects", &["resource"], "Objects in the caches."),
            unreadable: gauge("troupe_unreadable_objects", &["resource"], "Cached objects that do not decode."),
            events: counter("troupe_events_total", &["resource"], "Changes that informers broadcast."),
            relists: counter("troupe_relists_total", &["resource"], "Lists after an informer's first."),
            fenced_writes: total("troupe_fenced_writes_total", "Writes that were refused because the term as leader was over."),
            dropped_spans: total("troupe_dropped_spans_total", "Spans that did not reach the collector."),
            dropped_log_lines: total("troupe_dropped_log_lines_total", "Log lines that were dropped because standard error was not read in time."),
            registry,
            adopted: Mutex::default(),
        }
    }
}

impl Metrics {
    /// Registers a metric, unless an earlier `setup` has. Returns the one that is served.
    pub(super) fn adopt<M: Collector + Clone + 'static>(&self, metric: M) -> prometheus::Result<M> {
        let identity: Identity = metric.desc().iter().map(|family| (family.id, family.dim_hash)).collect();
        let mut adopted = self.adopted.lock();
        if let Some(earlier) = adopted.get(&identity).and_then(|earlier| earlier.downcast_ref::<M>()) {
            return Ok(earlier.clone());
        }
        self.registry.register(Box::new(metric.clone())).map_err(|error| {
            let names: Vec<_> = metric.desc().iter().map(|family| family.fq_name.as_str()).collect();
            prometheus::Error::Msg(format!("the metric {} cannot be added: {error}", names.join(", ")))
        })?;
        adopted.insert(identity, Box::new(metric.clone()));
        Ok(metric)
    }

    /// In Prometheus' text format.
    pub(super) fn text(&self) -> String {
        TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }
}

fn register<C: Collector + Clone + 'static>(registry: &Registry, collector: prometheus::Result<C>) -> C {
    let registered = collector.and_then(|collector| registry.register(Box::new(collector.clone())).map(|()| collector));
    registered.expect("the families above are valid and distinct")
}
