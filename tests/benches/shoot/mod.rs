//! Times a Shoot from its creation to `Ready`, against starting the same four programs directly.

mod direct;

use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use futures::TryStreamExt;
use kube::core::{Request, WatchEvent, params::WatchParams};
use serde_json::{Value, json};
use troupe_tests::bench::{Progress, Setup, Spread, Table};
use troupe_tests::kinds::{SEED, SHOOT};
use troupe_tests::{Cluster, Node, Sandbox};

use self::direct::{AT_ONCE, IN_ORDER, Recipe};

const ROWS: [&str; 3] = [
    "A Shoot, from its creation to `Ready`",
    "Directly, each program once the one before it is ready",
    "Directly, all at once",
];

pub(crate) async fn run(setup: &Setup) -> anyhow::Result<()> {
    if let Some(reason) = Node::unsupported() {
        eprintln!("skipped: {reason}");
        return Ok(());
    }
    let troupe = setup.binary("troupe");
    let garden = Cluster::start_with(Sandbox::builder().node()).await;
    let _manager = garden.manager().program(troupe).controllers("seed,shoot").start();
    let provider = json!({ "type": "local", "region": "local" });
    garden.create(SEED.object("local", json!({ "spec": { "provider": provider } }))).await;
    garden.wait_for(SEED, "local", is_ready).await;
    // Discovery is no part of the first run.
    garden.path(SHOOT).await;

    let progress = Progress::new("shoot", setup.runs());
    let mut runs = Vec::new();
    for run in 1..=setup.runs() {
        let name = format!("run-{run}");
        progress.step(&name);
        let (hosted, shoot) = create(&garden, &name).await?;
        let (first, second) = (Recipe::copy(&garden, &shoot).await, Recipe::copy(&garden, &shoot).await);
        garden.delete(SHOOT, &name).await;
        garden.wait_until_gone(SHOOT, &name).await;
        runs.push([hosted, first.start(IN_ORDER).await, second.start(AT_ONCE).await]);
    }
    drop(progress);

    let times = |row: usize| Spread::of(runs.iter().map(|run| run[row].as_secs_f64()));
    let mut table = Table::new(["", "Time, s", "A Shoot takes"]);
    for (row, title) in ROWS.iter().enumerate() {
        table.row(title, [times(row).to_string(), format!("{:.2} times that", times(0).median / times(row).median)]);
    }
    println!("Median (range) of {} runs\n\n{table}", setup.runs());
    Ok(())
}

/// It watches, as `kubectl wait` does. To poll would be a quarter of the load on the cluster that it times.
async fn create(garden: &Cluster, name: &str) -> anyhow::Result<(Duration, Value)> {
    let spec = json!({ "provider": { "type": "local" }, "region": "local" });
    let started = Instant::now();
    let created = garden.create(SHOOT.object(name, json!({ "spec": spec }))).await;
    let version = created["metadata"]["resourceVersion"].as_str().context("no version")?;
    let request = Request::new(garden.path(SHOOT).await).watch(&WatchParams::default(), version)?;
    let mut events = pin!(garden.client().request_events::<Value>(request).await?);
    while let Some(event) = events.try_next().await? {
        if let WatchEvent::Modified(shoot) = event
            && is_ready(&shoot)
        {
            return Ok((started.elapsed(), shoot));
        }
    }
    bail!("the Shoot did not get ready: {:?}", garden.get(SHOOT, name).await)
}

fn is_ready(object: &Value) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}
