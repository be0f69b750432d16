//! How long a change waits behind a backlog, and beside a sibling that misbehaves.
//!
//! The program is `neighbours`.

use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, bail, ensure};
use clap::ValueEnum;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{ListParams, WatchEvent, WatchParams};
use serde_json::json;
use tokio::time::timeout;
use troupe_tests::bench::{Metrics, Progress, Setup, Spread, Table, quantile};
use troupe_tests::kinds::CONFIG_MAP;
use troupe_tests::{Cluster, Manager, PATIENCE, Replica, eventually};

use crate::testbed::{Testbed, at_once};

/// What the sibling does with every key, and the metric that proves it.
const SIBLINGS: [(&str, &str); 4] = [
    ("succeeds", "controller_runtime_reconcile_total"),
    ("panics", "controller_runtime_reconcile_panics_total"),
    ("spins", "controller_runtime_active_workers"),
    ("fails", "controller_runtime_reconcile_errors_total"),
];

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The parts to measure; all by default
    #[arg(long, value_delimiter = ',')]
    parts: Vec<Part>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    Backlog,
    Siblings,
}

pub(crate) async fn run(setup: &Setup, Options { parts }: Options) -> anyhow::Result<()> {
    let testbed = Testbed::start(setup).await?;
    for part in if parts.is_empty() { Part::value_variants() } else { &parts } {
        match part {
            Part::Backlog => backlog(setup, &testbed).await?,
            Part::Siblings => siblings(setup, &testbed).await?,
        }
    }
    Ok(())
}

/// Every key needs a write, and the changes are to those at the very end of the queue.
async fn backlog(setup: &Setup, testbed: &Testbed) -> anyhow::Result<()> {
    // With some to spare, so that 10,000 still wait when the last change is made.
    let (keys, changes) = setup.size((12_000, 50), (100, 2));
    let progress = Progress::new("backlog", 1 + setup.runs());
    progress.step(format!("creating {keys} ConfigMaps"));
    let street = Street::new(setup, testbed, keys).await?;
    let (mut runs, mut waiting) = (Vec::new(), Vec::new());
    for _ in 0..setup.runs() {
        progress.step("changing some");
        let round = testbed.unique("round");
        let manager = street.start(street.replica().controllers("healthy").env("ROUND", &round)).await;
        runs.push(street.time_changes(changes, &round).await?);
        waiting.push(Metrics::of(&manager).await.sum("workqueue_depth"));
    }
    drop(progress);

    let mut table = Table::new(["From sending a change until", "p50, ms", "Slowest, ms"]);
    for (title, time) in [("its reconcile runs", RECONCILED), ("the reconcile's write shows on a watch", ANSWERED)] {
        table.row(title, [0.5, 1.0].map(|share| format!("{:.1}", Spread::of(quantiles(&runs, time, share)))));
    }
    let (waiting, runs) = (Spread::of(waiting), setup.runs());
    println!("{changes} changes, after which {waiting:.0} keys still waited; median (range) of {runs} runs\n\n{table}");
    Ok(())
}

/// Both controllers have the same keys, and so share an informer.
async fn siblings(setup: &Setup, testbed: &Testbed) -> anyhow::Result<()> {
    let (keys, changes) = setup.size((1000, 500), (3, 3));
    let progress = Progress::new("siblings", setup.runs() * SIBLINGS.len());
    let street = Street::new(setup, testbed, keys).await?;
    let mut results = SIBLINGS.map(|_| Vec::new());
    for _ in 0..setup.runs() {
        for ((manner, proof), runs) in SIBLINGS.into_iter().zip(&mut results) {
            progress.step(format!("a sibling that {manner}"));
            let manager = street.start(street.replica().env("SIBLING", manner)).await;
            runs.push(street.time_changes(changes, "").await?);
            let shown = Metrics::of(&manager).await.sum_where(proof, |labels| labels.get("controller") == "sibling");
            ensure!(shown > 0.0, "there is no sign of a sibling that {manner}");
        }
    }
    drop(progress);

    let mut table = Table::new(["Beside a sibling that", "p50, ms", "p99, ms", "p99 as a share of the usual"]);
    for ((manner, _), runs) in SIBLINGS.iter().zip(&results) {
        let times = |runs, share| quantiles(runs, ANSWERED, share);
        let ratios = times(runs, 0.99).zip(times(&results[0], 0.99)).map(|(p99, usual)| p99 / usual);
        table.row(manner, [Spread::of(times(runs, 0.5)), Spread::of(times(runs, 0.99)), Spread::of(ratios)]);
    }
    println!("{changes} changes among {keys} keys; median (range) of {} runs\n\n{table}", setup.runs());
    Ok(())
}

/// From the sending of a change.
struct Times {
    reconciled: Duration,
    answered: Duration,
}

const RECONCILED: fn(&Times) -> Duration = |times| times.reconciled;
const ANSWERED: fn(&Times) -> Duration = |times| times.answered;

/// In milliseconds, for each run.
fn quantiles(runs: &[Vec<Times>], time: fn(&Times) -> Duration, share: f64) -> impl Iterator<Item = f64> {
    runs.iter().map(move |run| quantile(run.iter().map(|times| time(times).as_secs_f64() * 1000.0), share))
}

/// A namespace full of ConfigMaps, for the neighbours to work on.
struct Street {
    cluster: Cluster,
    program: PathBuf,
    keys: usize,
}

impl Street {
    async fn new(setup: &Setup, testbed: &Testbed, keys: usize) -> anyhow::Result<Self> {
        let cluster = testbed.in_new_namespace().await;
        at_once(0..keys, async |key| cluster.try_create(CONFIG_MAP.object(&name(key), json!({}))).await).await?;
        Ok(Self { cluster, program: setup.binary("neighbours"), keys })
    }

    fn replica(&self) -> Replica {
        self.cluster.manager().program(&self.program).in_own_namespace()
    }

    /// Waits until the healthy controller is at work.
    async fn start(&self, replica: Replica) -> Manager {
        let manager = replica.ready().await;
        eventually("a first reconcile", async || {
            let (metrics, name) = (Metrics::of(&manager).await, "controller_runtime_reconcile_total");
            ensure!(metrics.sum_where(name, |labels| labels.get("controller") == "healthy") > 0.0);
            Ok(())
        })
        .await;
        manager
    }

    /// Changes the last keys, one at a time.
    async fn time_changes(&self, changes: usize, round: &str) -> anyhow::Result<Vec<Times>> {
        let maps = Api::<ConfigMap>::namespaced(self.cluster.client(), self.cluster.namespace());
        let mut times = Vec::new();
        let probe = json!({ "metadata": { "labels": { "probed": "true" } } });
        let version =
            maps.list(&ListParams::default().limit(1)).await?.metadata.resource_version.context("no version")?;
        let mut events = maps.watch(&WatchParams::default().labels("probed"), &version).await?.boxed();
        for key in (0..self.keys).rev().take(changes) {
            let (question, mut patch) = (self.cluster.unique("question"), probe.clone());
            patch["data"]["question"] = json!(question);
            let (answer, began) = (question + round, UNIX_EPOCH.elapsed()?);
            self.cluster.try_patch(CONFIG_MAP, &name(key), patch).await?;
            let reconciled = loop {
                match timeout(PATIENCE, events.try_next()).await.context("no answer")?? {
                    Some(WatchEvent::Modified(ConfigMap { data: Some(data), .. }))
                        if data.get("answer") == Some(&answer) =>
                    {
                        break Duration::from_micros(data.get("at").context("no time")?.parse()?);
                    }
                    Some(WatchEvent::Error(status)) => bail!("the watch failed: {status}"),
                    Some(_) => {}
                    None => bail!("the watch ended"),
                }
            };
            let [reconciled, answered] = [reconciled, UNIX_EPOCH.elapsed()?].map(|time| time.saturating_sub(began));
            times.push(Times { reconciled, answered });
        }
        Ok(times)
    }
}

fn name(key: usize) -> String {
    format!("map-{key:05}")
}
