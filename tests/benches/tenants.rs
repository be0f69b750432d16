//! Measures what one user's large or broken objects cost the manager, and other users.

use std::time::{Duration, Instant};

use anyhow::ensure;
use serde_json::{Value, json};
use troupe_tests::bench::{Metrics, Progress, Setup, Spread, Table};
use troupe_tests::kinds::{DAEMON, DEPLOYMENT, NODE, NODE_POOL, OVERRIDER};
use troupe_tests::{Admission, Cluster, Manager, eventually};

use crate::fleet::population::{CONTROLLER, Population, daemon, daemon_name, pool, pool_name};
use crate::testbed::{Testbed, stop, writes};

const CONTAINER: &str = "/spec/workloadTemplate/deploymentTemplate/spec/template/spec/containers/0";

const ROWS: [(&str, usize); 6] = [
    ("A template of 1 MiB on 300 pools: peak RSS, MiB", 1),
    ("An overrider of 868 KiB for 300 pools, which is refused: peak RSS, MiB", 1),
    ("An annotation of 1 MiB for a pool of 300 nodes, which is refused: peak RSS, MiB", 1),
    ("An overrider of 8 KiB on 300 pools: CPU for a change of one workload's status, ms", 1),
    ("A template that the server refuses, on 200 pools: writes in 30 s", 0),
    ("Four daemons on 60 pools behind a webhook that hangs: another namespace's slowest repair, ms", 0),
];

pub(crate) async fn run(setup: &Setup) -> anyhow::Result<()> {
    let progress = Progress::new("tenants", setup.runs());
    let mut runs = Vec::new();
    for _ in 0..setup.runs() {
        progress.step("all cases");
        let pools = setup.size(300, 2);
        let (refused_overrider, status_change) = overriders(setup, pools).await?;
        runs.push([
            large_template(setup, pools).await?,
            refused_overrider,
            large_annotation(setup, pools).await?,
            status_change * 1e3,
            refused_template(setup).await?,
            hanging_webhook(setup).await? * 1e3,
        ]);
    }
    drop(progress);

    let mut table = Table::new(["", "Troupe"]);
    for (row, (title, digits)) in ROWS.into_iter().enumerate() {
        table.row(title, [format!("{:.digits$}", Spread::of(runs.iter().map(|run| run[row])))]);
    }
    println!("One user's objects; median (range) of {} runs\n\n{table}", setup.runs());
    Ok(())
}

async fn large_template(setup: &Setup, pools: usize) -> anyhow::Result<f64> {
    let (testbed, manager) = with_pools(setup, pools).await?;
    testbed.create(daemon_with("args", json!(["x".repeat(1 << 20)]))).await;
    rest_with(&testbed, &manager, |daemon| daemon["status"]["updatedPools"] == pools).await;
    peak(&testbed, manager).await
}

/// The peak with one that is too large, and the CPU for a change of status under one that is allowed.
async fn overriders(setup: &Setup, pools: usize) -> anyhow::Result<(f64, f64)> {
    let (testbed, manager) = with_pools(setup, pools).await?;
    let overrider = |size| {
        let subject = json!({"apiVersion": DAEMON.api_version, "kind": DAEMON.name, "name": daemon_name(0)});
        let patch = json!({"operation": "add", "path": "/metadata/annotations/big", "value": "x".repeat(size)});
        OVERRIDER.object("sites", json!({"subject": subject, "entries": [{"pools": ["*"], "patches": [patch]}]}))
    };
    testbed.apply(overrider(8 << 10)).await;
    testbed.create(daemon(0)).await;
    rest_with(&testbed, &manager, |daemon| daemon["status"]["updatedPools"] == pools).await;

    let (rows, before) = (testbed.rows(DEPLOYMENT, "").await?, testbed.used(&manager)?);
    let names: Vec<_> = rows.iter().take(20).filter_map(|row| row.first()?.as_str()).collect();
    for name in &names {
        testbed.patch_status(DEPLOYMENT, name, json!({"observedGeneration": 1, "replicas": 1})).await;
        testbed.rest(&manager, async |_| Ok(())).await;
    }
    let status_change = (testbed.used(&manager)? - before).cpu / names.len() as f64;

    testbed.apply(overrider(868 << 10)).await;
    rest_with(&testbed, &manager, |daemon| says(daemon, "exceed 64 KiB")).await;
    testbed.delete(OVERRIDER, "sites").await;
    Ok((peak(&testbed, manager).await?, status_change))
}

async fn large_annotation(setup: &Setup, nodes: usize) -> anyhow::Result<f64> {
    let testbed = Testbed::start(setup).await?;
    let labels = json!({"metadata": {"labels": {"apps.openyurt.io/desired-nodepool": pool_name(0)}}});
    testbed.create_all((0..nodes).map(|number| NODE.object(&format!("node-{number}"), labels.clone()))).await?;
    let manager = testbed.troupe("nodepool").start();
    let mut large = pool(0);
    large["spec"]["annotations"] = json!({"example.com/big": "x".repeat(1 << 20)});
    testbed.create(large).await;
    testbed.wait_for(NODE_POOL, &pool_name(0), |pool| says(pool, "InvalidSpec")).await;
    testbed.rest(&manager, async |_| Ok(())).await;
    peak(&testbed, manager).await
}

async fn refused_template(setup: &Setup) -> anyhow::Result<f64> {
    let (testbed, manager) = with_pools(setup, setup.size(200, 2)).await?;
    let so_far =
        async || anyhow::Ok(writes(&Metrics::of_api_server(&testbed).await?, |it| it.get("resource") == "deployments"));
    let before = so_far().await?;
    testbed.create(daemon_with("volumeMounts", json!([{"name": "absent", "mountPath": "/data"}]))).await;
    tokio::time::sleep(Duration::from_secs(setup.size(30, 1))).await;
    testbed.wait_for(DAEMON, &daemon_name(0), |daemon| says(daemon, "WorkloadFailed")).await;
    let sent = so_far().await? - before;
    stop(manager).await?;
    Ok(sent)
}

async fn hanging_webhook(setup: &Setup) -> anyhow::Result<f64> {
    let (testbed, pools) = (Testbed::start(setup).await?, setup.size(60, 2));
    let population = Population { daemons: 1, pools };
    population.create(&testbed).await?;
    let (manager, _) = population.roll_out(&testbed).await?;
    let (hung, workloads) = (testbed.in_new_namespace().await, testbed.list(DEPLOYMENT).await);
    let probe = DEPLOYMENT.object("probe", json!({"spec": workloads[0]["spec"]}));
    let admit = |it: &mut Value| if it["metadata"]["name"] == "probe" { Admission::Allow } else { Admission::Hang };
    let webhook = hung.webhook(probe, Duration::from_secs(10), admit).await;
    for number in 0..4 {
        hung.create(daemon(number)).await;
    }
    eventually("writes to hang", async || {
        ensure!(webhook.calls().len() >= 4);
        Ok(())
    })
    .await;

    // One a second, so that they fall before, at and after the webhook's timeouts.
    let mut slowest = Duration::ZERO;
    for name in workloads.iter().take(setup.size(25, 1)).filter_map(|it| it["metadata"]["name"].as_str()) {
        slowest = slowest.max(repair(&testbed, name).await);
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    stop(manager).await?;
    hung.delete_all(DAEMON).await;
    Ok(slowest.as_secs_f64())
}

async fn repair(cluster: &Cluster, name: &str) -> Duration {
    let began = Instant::now();
    cluster.patch(DEPLOYMENT, name, json!({"spec": {"replicas": 7}})).await;
    cluster.wait_for(DEPLOYMENT, name, |workload| workload["spec"]["replicas"] == 1).await;
    began.elapsed()
}

async fn with_pools(setup: &Setup, pools: usize) -> anyhow::Result<(Testbed, Manager)> {
    let testbed = Testbed::start(setup).await?;
    Population { daemons: 0, pools }.create(&testbed).await?;
    let manager = testbed.troupe(CONTROLLER).start();
    testbed.rest(&manager, async |_| Ok(())).await;
    Ok((testbed, manager))
}

fn daemon_with(field: &str, value: Value) -> Value {
    let mut daemon = daemon(0);
    daemon.pointer_mut(CONTAINER).expect("the daemon has a container")[field] = value;
    daemon
}

fn says(object: &Value, text: &str) -> bool {
    object["status"]["conditions"].to_string().contains(text)
}

async fn rest_with(testbed: &Testbed, manager: &Manager, is_done: impl Fn(&Value) -> bool) {
    let is_done = async |_: &Metrics| {
        ensure!(testbed.try_get(DAEMON, &daemon_name(0)).await?.is_some_and(|it| is_done(&it)), "the status lags");
        Ok(())
    };
    testbed.rest(manager, is_done).await;
}

async fn peak(testbed: &Testbed, manager: Manager) -> anyhow::Result<f64> {
    let peak = testbed.used(&manager)?.peak_mib;
    stop(manager).await?;
    Ok(peak)
}
