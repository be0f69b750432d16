//! One controller's statistics, and its failing, waiting and paused keys.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use opentelemetry::trace::SpanContext;
use parking_lot::Mutex;
use prometheus::{Gauge, Histogram, IntCounter, IntCounterVec, IntGauge};
use tokio::time::Instant;

use super::{
    CacheStats, Ending, Report, brief,
    metrics::Metrics,
    now,
    snapshot::{KeyState, Sample, Trouble},
};
use crate::core::{Id, Next};

const SAMPLES_KEPT: usize = 120;

/// How many keys are waiting, and how many ever have been.
#[derive(Clone, Copy, Default)]
pub(crate) struct QueueLoad {
    pub(crate) fresh: usize,
    pub(crate) backlog: usize,
    pub(crate) delayed: usize,
    pub(crate) adds: u64,
    pub(crate) retries: u64,
}

pub(crate) struct ControllerStats {
    pub(super) name: &'static str,
    pub(super) workers: usize,
    pub(super) meters: Meters,
    pub(super) state: Mutex<State>,
}

pub(super) struct Meters {
    succeeded: IntCounter,
    delayed: IntCounter,
    failed: IntCounter,
    pub(super) errors: IntCounter,
    terminal_errors: IntCounter,
    panics: IntCounter,
    timeouts: IntCounter,
    pub(super) reconcile_time: Histogram,
    work_time: Histogram,
    queue_time: Histogram,
    adds: IntCounter,
    retries: IntCounter,
    pub(super) overflows: IntCounter,
    active_workers: IntGauge,
    contested: IntGauge,
    fresh: IntGauge,
    backlog: IntGauge,
    unfinished_work: Gauge,
    longest_running: Gauge,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) load: QueueLoad,
    /// When each reconcile that is under way began.
    pub(super) running: Vec<Instant>,
    pub(super) notes: BTreeMap<Id, Note>,
    pub(super) history: VecDeque<Sample>,
    /// The caches that it has opened while running.
    pub(super) watches: Vec<Arc<CacheStats>>,
    sample: Sample,
}

pub(super) struct Note {
    pub(super) trouble: Trouble,
    contested: bool,
    error: Option<String>,
    waiting_for: Option<String>,
    attempts: u64,
    since: i64,
    next_run: Option<Instant>,
    span: Option<SpanContext>,
}

impl ControllerStats {
    pub(super) fn new(name: &'static str, workers: usize, metrics: &Metrics) -> Self {
        let (controller, queue) = (&[name], &[name, name]);
        let result = |result| metrics.reconciles.with_label_values(&[name, result]);
        let count = |family: &IntCounterVec| family.with_label_values(controller);
        // No reconcile ends this way, but dashboards expect the series.
        result("requeue");
        metrics.workers.with_label_values(controller).set(workers as i64);
        let meters = Meters {
            succeeded: result("success"),
            delayed: result("requeue_after"),
            failed: result("error"),
            errors: count(&metrics.errors),
            terminal_errors: count(&metrics.terminal_errors),
            panics: count(&metrics.panics),
            timeouts: count(&metrics.timeouts),
            overflows: count(&metrics.overflows),
            reconcile_time: metrics.reconcile_time.with_label_values(controller),
            work_time: metrics.work_time.with_label_values(queue),
            queue_time: metrics.queue_time.with_label_values(queue),
            adds: metrics.adds.with_label_values(queue),
            retries: metrics.retries.with_label_values(queue),
            active_workers: metrics.active_workers.with_label_values(controller),
            contested: metrics.contested.with_label_values(controller),
            // controller-runtime's priorities for a change and for an initial list.
            fresh: metrics.depth.with_label_values(&[name, name, "0"]),
            backlog: metrics.depth.with_label_values(&[name, name, "-100"]),
            unfinished_work: metrics.unfinished_work.with_label_values(queue),
            longest_running: metrics.longest_running.with_label_values(queue),
        };
        Self { name, workers, meters, state: Mutex::default() }
    }

    pub(crate) fn overflows(&self) -> IntCounter {
        self.meters.overflows.clone()
    }

    pub(crate) fn set_load(&self, load: QueueLoad) {
        let mut state = self.state.lock();
        state.sample.depth = state.sample.depth.max(load.fresh + load.backlog);
        state.load = load;
    }

    /// Counts a reconcile as running until the returned guard is dropped, which also happens on cancellation.
    pub(crate) fn begin(&self, waited: Duration) -> Running<'_> {
        self.meters.queue_time.observe(waited.as_secs_f64());
        let (mut state, began) = (self.state.lock(), Instant::now());
        state.sample.wait_ms = state.sample.wait_ms.max(waited.as_secs_f64() * 1000.0);
        state.running.push(began);
        Running { stats: self, began }
    }

    /// The span of the key's last run, if that failed.
    pub(crate) fn last_attempt(&self, id: &Id) -> Option<SpanContext> {
        self.state.lock().notes.get(id).filter(|note| note.attempts > 0)?.span.clone()
    }

    pub(crate) fn note(&self, next_run: Option<Instant>, id: Id, Report { ending, waiting_for, fight, span }: Report) {
        let contested = fight.is_some();
        let error = fight.into_iter().chain(ending.error()).reduce(|fight, error| format!("{fight}; {error}"));
        let (error, waiting_for) = (error.map(brief), waiting_for.map(brief));
        let mut state = self.state.lock();
        let last = state.notes.remove(&id);
        let trouble = match ending {
            _ if contested => Trouble::Failing,
            Ending::Paused => Trouble::Paused,
            Ending::Succeeded(_) if waiting_for.is_some() => Trouble::Waiting,
            Ending::Succeeded(_) => return,
            _ if ending.is_terminal() => Trouble::Terminal,
            _ => Trouble::Failing,
        };
        let attempts = if error.is_some() { last.as_ref().map_or(0, |last| last.attempts) + 1 } else { 0 };
        let since = last.filter(|last| last.trouble == trouble).map_or_else(now, |last| last.since);
        state.notes.insert(id, Note { trouble, contested, error, waiting_for, attempts, since, next_run, span });
    }

    pub(crate) fn watch_opened(&self, cache: Arc<CacheStats>) {
        self.state.lock().watches.push(cache);
    }

    pub(crate) fn watch_closed(&self, cache: &Arc<CacheStats>) {
        let watches = &mut self.state.lock().watches;
        if let Some(index) = watches.iter().position(|open| Arc::ptr_eq(open, cache)) {
            watches.swap_remove(index);
        }
    }

    /// A standby has no keys.
    pub(crate) fn forget_keys(&self) {
        self.state.lock().notes.clear();
    }

    pub(super) fn close_sample(&self) {
        let mut state = self.state.lock();
        let next = Sample { depth: state.load.fresh + state.load.backlog, ..Sample::default() };
        let sample = Sample { at: now(), ..std::mem::replace(&mut state.sample, next) };
        if state.history.len() == SAMPLES_KEPT {
            state.history.pop_front();
        }
        state.history.push_back(sample);
    }

    /// Brings up to date the metrics that are cheaper to work out when asked than to keep.
    pub(super) fn refresh(&self) {
        let (state, meters) = (self.state.lock(), &self.meters);
        let ages = || state.running.iter().map(|began| began.elapsed().as_secs_f64());
        meters.active_workers.set(state.running.len() as i64);
        meters.unfinished_work.set(ages().fold(0.0, |sum, age| sum + age));
        meters.longest_running.set(ages().fold(0.0, f64::max));
        meters.contested.set(state.notes.values().filter(|note| note.contested).count() as i64);
        meters.fresh.set(state.load.fresh as i64);
        meters.backlog.set(state.load.backlog as i64);
        meters.adds.inc_by(state.load.adds - meters.adds.get());
        meters.retries.inc_by(state.load.retries - meters.retries.get());
    }
}

pub(crate) struct Running<'a> {
    stats: &'a ControllerStats,
    began: Instant,
}

impl Running<'_> {
    /// Counts the reconcile, and says how long it took.
    pub(crate) fn end(self, ending: &Ending) -> Duration {
        let (meters, took) = (&self.stats.meters, self.began.elapsed());
        let (result, particular) = match ending {
            Ending::Succeeded(Next::Done) | Ending::Paused => (&meters.succeeded, None),
            Ending::Succeeded(Next::After(_)) => (&meters.delayed, None),
            Ending::Failed { terminal, .. } => (&meters.failed, terminal.then_some(&meters.terminal_errors)),
            Ending::TimedOut(_) => (&meters.failed, Some(&meters.timeouts)),
            Ending::Panicked(_) => (&meters.failed, Some(&meters.panics)),
        };
        let errors = u64::from(!matches!(ending, Ending::Succeeded(_) | Ending::Paused));
        result.inc();
        particular.inspect(|counter| counter.inc());
        meters.errors.inc_by(errors);
        meters.reconcile_time.observe(took.as_secs_f64());
        meters.work_time.observe(took.as_secs_f64());

        let sample = &mut self.stats.state.lock().sample;
        sample.reconciles += 1;
        sample.errors += errors;
        sample.work_ms = sample.work_ms.max(took.as_secs_f64() * 1000.0);
        took
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let running = &mut self.stats.state.lock().running;
        if let Some(index) = running.iter().position(|&began| began == self.began) {
            running.swap_remove(index);
        }
    }
}

impl Note {
    /// The words are in lower case.
    pub(super) fn matches(&self, controller: &str, id: &Id, words: &[&str]) -> bool {
        // The names of the state in JSON, and on the page.
        let state = match self.trouble {
            _ if self.contested => "failing contested",
            Trouble::Failing => "failing",
            Trouble::Terminal => "terminal",
            Trouble::Waiting => "waiting",
            Trouble::Paused => "paused",
        };
        let texts =
            [Some(controller), Some(id.as_str()), Some(state), self.error.as_deref(), self.waiting_for.as_deref()];
        words.iter().all(|word| texts.iter().flatten().any(|text| text.to_lowercase().contains(word)))
    }

    pub(super) fn state(&self, controller: &str, id: &Id) -> KeyState {
        KeyState {
            controller: controller.to_owned(),
            key: id.as_str().to_owned(),
            state: self.trouble,
            contested: self.contested,
            error: self.error.clone(),
            waiting_for: self.waiting_for.clone(),
            attempts: self.attempts,
            since: self.since,
            next_run: self.next_run.map(|due| now() + (due - Instant::now()).as_millis() as i64),
            trace_id: self.span.as_ref().map(|span| span.trace_id().to_string()),
        }
    }
}
