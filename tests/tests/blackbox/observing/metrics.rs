//! Metrics that dashboards made for controller-runtime can read.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Stdio;

use anyhow::ensure;
use serde_json::json;
use troupe_tests::{Cluster, Lease, Manager, eventually};

use super::{crash_victim, get, heckle, rehearsal, script};

/// controller-runtime's families: name, type and labels.
const CONTRACT: &str = "
    controller_runtime_reconcile_total                 counter    controller result
    controller_runtime_reconcile_errors_total          counter    controller
    controller_runtime_terminal_reconcile_errors_total counter    controller
    controller_runtime_reconcile_panics_total          counter    controller
    controller_runtime_reconcile_timeouts_total        counter    controller
    controller_runtime_active_workers                  gauge      controller
    controller_runtime_max_concurrent_reconciles       gauge      controller
    controller_runtime_reconcile_time_seconds          histogram  controller
    workqueue_depth                                    gauge      controller name priority
    workqueue_adds_total                               counter    controller name
    workqueue_retries_total                            counter    controller name
    workqueue_queue_duration_seconds                   histogram  controller name
    workqueue_work_duration_seconds                    histogram  controller name
    workqueue_unfinished_work_seconds                  gauge      controller name
    workqueue_longest_running_processor_seconds        gauge      controller name
    leader_election_master_status                      gauge      name
    leader_election_slowpath_total                     counter    name
    rest_client_requests_total                         counter    code host method
    rest_client_request_duration_seconds               histogram  host verb";

pub struct Scrape(String);

type Labels<'a> = BTreeMap<&'a str, &'a str>;

impl Scrape {
    pub async fn of(manager: &Manager) -> Self {
        Self(get(manager, "metrics", "/metrics").await)
    }

    /// The sum of a family's series that have these labels. There must be one.
    pub fn sum(&self, name: &str, wanted: &[(&str, &str)]) -> f64 {
        let series = self
            .series(name)
            .filter(|(labels, _)| wanted.iter().all(|(label, value)| labels.get(label) == Some(value)));
        let sum = series.map(|(_, value)| value).reduce(|a, b| a + b);
        sum.unwrap_or_else(|| panic!("no {name} with {wanted:?} in\n{}", self.0))
    }

    fn series(&self, name: &str) -> impl Iterator<Item = (Labels<'_>, f64)> {
        self.0.lines().filter_map(move |line| {
            let rest = line.strip_prefix(name).filter(|rest| rest.starts_with(['{', ' ']))?;
            let (labels, value) = rest.rsplit_once(' ')?;
            let labels = labels.trim_matches(['{', '}']).split(',').filter_map(|pair| pair.split_once('='));
            Some((labels.map(|(label, value)| (label, value.trim_matches('"'))).collect(), value.parse().ok()?))
        })
    }

    fn buckets(&self, name: &str) -> Vec<f64> {
        let name = format!("{name}_bucket");
        let bounds = self.series(&name).map(|(labels, _)| labels["le"].parse().unwrap());
        bounds.take_while(|bound: &f64| bound.is_finite()).collect()
    }
}

/// A leader that has seen a success, a crash, a retry, a terminal error, a panic and an unreadable object.
async fn eventful_manager() -> (Manager, Scrape) {
    let cluster = Cluster::shared().await;
    let manager = rehearsal(&cluster).elected(Lease::LONG).flag("--concurrency=victim=3").ready().await;
    crash_victim(&cluster, &manager).await;
    script(&cluster, "private-name", json!({ "trick": "give-up" })).await;
    script(&cluster, "private-gibberish", json!({ "trick": "gibberish" })).await;
    heckle(&cluster, "private-role", "panic", "private words").await;
    let scrape = eventually("the failures to be counted", async || {
        let scrape = Scrape::of(&manager).await;
        ensure!(scrape.sum("controller_runtime_terminal_reconcile_errors_total", &[]) >= 2.0);
        ensure!(scrape.sum("controller_runtime_reconcile_panics_total", &[]) >= 2.0);
        Ok(scrape)
    })
    .await;
    (manager, scrape)
}

#[tokio::test]
async fn metrics_have_the_names_labels_and_buckets_of_controller_runtime() {
    let (_manager, scrape) = eventful_manager().await;
    for row in CONTRACT.trim().lines() {
        let mut words = row.split_whitespace();
        let (name, kind) = (words.next().unwrap(), words.next().unwrap());
        assert!(scrape.0.contains(&format!("# TYPE {name} {kind}\n")), "{row}");
        let series = if kind == "histogram" { format!("{name}_count") } else { name.to_owned() };
        let labels: BTreeSet<Vec<_>> = scrape.series(&series).map(|(labels, _)| labels.into_keys().collect()).collect();
        assert_eq!(labels, BTreeSet::from([words.collect()]), "{name}");
    }

    let steps = [
        (5, 10, 5),
        (25, 25, 1),
        (50, 500, 50),
        (600, 1000, 100),
        (1250, 2000, 250),
        (2500, 5000, 500),
        (6000, 10_000, 1000),
        (15_000, 30_000, 5000),
        (40_000, 60_000, 10_000),
    ];
    let millis = steps.into_iter().flat_map(|(first, last, step)| (first..=last).step_by(step));
    let seconds: Vec<_> = millis.map(|millis| f64::from(millis) / 1000.0).collect();
    assert_eq!(scrape.buckets("controller_runtime_reconcile_time_seconds"), seconds);
    let powers: Vec<f64> = (-8..=3).map(|power| format!("1e{power}").parse().unwrap()).collect();
    assert_eq!(scrape.buckets("workqueue_queue_duration_seconds"), powers);
    assert_eq!(scrape.buckets("workqueue_work_duration_seconds"), powers);
    assert_eq!(
        scrape.buckets("rest_client_request_duration_seconds"),
        [0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0, 60.0]
    );

    let (victim, heckler) = (("controller", "victim"), ("controller", "heckler"));
    let reconciles = |result| scrape.sum("controller_runtime_reconcile_total", &[victim, ("result", result)]);
    assert!(reconciles("success") >= 1.0 && reconciles("error") >= 2.0);
    assert_eq!(reconciles("requeue") + reconciles("requeue_after"), 0.0);
    assert!(scrape.sum("workqueue_retries_total", &[heckler, ("name", "heckler")]) >= 1.0);
    assert!(scrape.sum("workqueue_adds_total", &[victim]) >= 3.0);
    assert!(scrape.sum("rest_client_requests_total", &[("method", "POST"), ("code", "201")]) >= 1.0);
    for (name, label, value) in [
        ("controller_runtime_max_concurrent_reconciles", Some(victim), 3.0),
        ("controller_runtime_reconcile_panics_total", Some(victim), 0.0),
        ("leader_election_master_status", Some(("name", "troupe")), 1.0),
        ("troupe_actor_restarts_total", Some(("actor", "victim")), 1.0),
        ("troupe_actor_degraded", None, 0.0),
        ("troupe_inbox_overflows_total", None, 0.0),
        ("troupe_cached_objects", Some(("resource", "configmaps")), 3.0),
        ("troupe_unreadable_objects", Some(("resource", "configmaps")), 1.0),
        ("troupe_fenced_writes_total", None, 0.0),
        ("troupe_dropped_spans_total", None, 0.0),
    ] {
        assert_eq!(scrape.sum(name, label.as_slice()), value, "{name}");
    }
    if cfg!(target_os = "linux") {
        assert!(scrape.sum("process_resident_memory_bytes", &[]) > 1e6);
    }
    assert!(!scrape.0.contains("private"), "no label holds an object's name or error");
}

#[tokio::test]
#[cfg_attr(not(promtool), ignore = "promtool is not on PATH")]
async fn promtool_finds_no_fault_with_the_metrics() {
    let (_manager, Scrape(text)) = eventful_manager().await;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let mut promtool = tokio::process::Command::new(env!("FOUND_PROMTOOL"));
    promtool.args(["check", "metrics"]).stdin(Stdio::from(file.reopen().unwrap()));
    let output = promtool.output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
