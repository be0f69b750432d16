//! Starts the `nodepool` controller on pools that all have a new label, which it must put on every node.

use anyhow::ensure;
use serde_json::{Value, json};
use troupe_tests::bench::{Metrics, Progress, Setup};
use troupe_tests::kinds::{NODE, NODE_POOL};

use super::{Figures, Series, for_each};
use crate::fleet::population::{pool, pool_name};
use crate::testbed::{Testbed, Used, at_once, stop, writes};

const CONTROLLER: &str = "nodepool";
const IN_A_POOL: usize = 10;

pub(super) async fn measure(setup: &Setup, progress: &Progress) -> anyhow::Result<[Series; 2]> {
    let testbed = Testbed::start(setup).await?;
    let empty = testbed.baseline(CONTROLLER).await?;
    let sizes = setup.size([50, 500], [1, 2]);
    let mut series = sizes.map(|pools| Series::new(format!("{} nodes in {pools} pools", pools * IN_A_POOL)));
    for (new, series) in [0..sizes[0], sizes[0]..sizes[1]].into_iter().zip(&mut series) {
        let nodes = (new.start * IN_A_POOL..new.end * IN_A_POOL).map(node);
        testbed.create_all(new.clone().map(pool).chain(nodes)).await?;
        for _ in 0..setup.runs() {
            progress.step(&series.size);
            series.runs.push(run(&testbed, new.end, empty).await?);
        }
    }
    Ok(series)
}

async fn run(testbed: &Testbed, pools: usize, empty: Used) -> anyhow::Result<Figures> {
    let (nodes, round) = (pools * IN_A_POOL, testbed.unique("round"));
    let label = json!({ "spec": { "labels": { "round": round } } });
    at_once(0..pools, async |pool| testbed.try_patch(NODE_POOL, &pool_name(pool), label.clone()).await).await?;
    let node_writes = async || {
        anyhow::Ok(writes(&Metrics::of_api_server(testbed).await?, |request| request.get("resource") == "nodes"))
    };
    let before = node_writes().await?;

    let manager = testbed.troupe(CONTROLLER).start();
    let is_done = async |_: &Metrics| {
        let labelled = testbed.rows(NODE, &format!("round%3D{round}")).await?.len();
        ensure!(labelled == nodes, "{labelled} nodes have the label");
        let is_counted = |pool: &Value| {
            pool["status"]["readyNodeNum"] == IN_A_POOL
                && pool["status"]["observedGeneration"] == pool["metadata"]["generation"]
        };
        ensure!(testbed.try_list(NODE_POOL).await?.iter().all(is_counted), "a pool's status lags");
        Ok(())
    };
    let (used, _) = testbed.rest(&manager, is_done).await;
    stop(manager).await?;

    let mut figures = for_each(nodes, used - empty);
    figures.push(("Writes to each", (node_writes().await? - before) / nodes as f64));
    Ok(figures)
}

/// About what a kubelet registers.
fn node(number: usize) -> Value {
    let name = format!("node-{number:05}");
    let labels = json!({
        "apps.openyurt.io/desired-nodepool": pool_name(number / IN_A_POOL),
        "kubernetes.io/hostname": name,
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
    });
    let condition = |kind| json!({ "type": kind, "status": if kind == "Ready" { "True" } else { "False" } });
    let image =
        |number| json!({ "names": [format!("registry.example.com/app@sha256:{number:064}")], "sizeBytes": 1 << 26 });
    let room = json!({ "cpu": "4", "memory": "8Gi", "pods": "110" });
    let status = json!({
        "conditions": (["MemoryPressure", "DiskPressure", "PIDPressure", "Ready"].map(condition)),
        "images": Value::from_iter((0..10).map(image)),
        "capacity": room,
        "allocatable": room,
    });
    NODE.object(&name, json!({ "metadata": { "labels": labels }, "status": status }))
}
