//! Many hibernated Shoots at rest: what they cost their Seed, and Troupe.

use std::time::{Duration, Instant};

use anyhow::ensure;
use serde_json::json;
use troupe_tests::bench::{Metrics, Progress, Setup, Spread, Table, Usage};
use troupe_tests::kinds::{SECRET, SEED, SHOOT};
use troupe_tests::{Cluster, Manager, Match, Sandbox, eventually_within};

use crate::testbed::{Testbed, at_once, reconciles, stop};

/// Every watch is renewed in this time, and a poll would have come four times.
const WINDOW: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How many Shoots [default: 1000, or 3 with --tiny]
    #[arg(long, value_name = "N")]
    shoots: Option<usize>,
}

pub(crate) async fn run(setup: &Setup, options: Options) -> anyhow::Result<()> {
    let (count, window) =
        (options.shoots.unwrap_or(setup.size(1000, 3)), setup.size(WINDOW, Duration::from_millis(100)));
    let progress = Progress::new("hibernated", setup.runs() + 1);
    let flags = ["--audit-log-path="];
    let (garden, seed) =
        tokio::join!(Testbed::start(setup), Cluster::start_with(Sandbox::builder().api_server_flags(flags)));
    let (garden, proxy, mut access) = (garden?, seed.proxy(), seed.new_admin());
    let register = async |kubeconfig| {
        garden.apply(SECRET.object("far", json!({ "stringData": { "kubeconfig": kubeconfig } }))).await
    };

    progress.step(format!("creating {count} Shoots"));
    register(access.text()).await;
    let manager = garden.troupe("seed,shoot").start();
    let (provider, secret) =
        (json!({ "type": "local", "region": "local" }), json!({ "namespace": "default", "name": "far" }));
    garden.create(SEED.object("far", json!({ "spec": { "provider": provider, "secretRef": secret } }))).await;
    let spec = json!({ "provider": { "type": "local" }, "region": "local", "hibernation": { "enabled": true } });
    garden.create_all((0..count).map(|n| SHOOT.object(&format!("s{n}"), json!({ "spec": spec })))).await?;
    settle(&garden, &manager, count).await;
    let built_peak = Usage::of(manager.id()).peak_mib()?;
    stop(manager).await?;

    // From here on the proxy counts every request, whatever it is for.
    access.server = proxy.url();
    register(access.text()).await;
    let mut runs = Vec::new();
    for _ in 0..setup.runs() {
        progress.step(format!("starting again, and resting for {window:?}"));
        let manager = garden.troupe("seed,shoot").start();
        settle(&garden, &manager, count).await;
        let (usage, requests) = (Usage::of(manager.id()), || proxy.requests(Match::any()).len() as f64);
        let (before, cpu, began) = (requests(), usage.cpu_seconds()?, Instant::now());
        tokio::time::sleep(window).await;
        let seconds = began.elapsed().as_secs_f64();
        let share = (usage.cpu_seconds()? - cpu) / seconds * 100.0;
        runs.push([(requests() - before) / seconds, share, usage.rss_mib()?, usage.peak_mib()?]);
        stop(manager).await?;
    }
    drop(progress);

    let mut table = Table::new(["", "Troupe"]);
    let rows = ["Requests to the Seed in a second", "CPU, % of a core", "RSS, MiB", "Peak RSS since its start, MiB"];
    for (row, title) in rows.into_iter().enumerate() {
        table.row(title, [format!("{:.2}", Spread::of(runs.iter().map(|run| run[row])))]);
    }
    table.row("Peak RSS of the process that created them, MiB", [format!("{built_peak:.2}")]);
    println!("{count} hibernated Shoots at rest for {window:?}; median (range) of {} runs\n\n{table}", setup.runs());

    // Tiny benchmarks share their garden.
    let release = json!({ "metadata": { "finalizers": null } });
    if setup.tiny {
        at_once(0..count, async |n| garden.try_patch(SHOOT, &format!("s{n}"), release.clone()).await).await?;
        garden.patch(SEED, "far", release).await;
        garden.delete_all(SHOOT).await;
        garden.delete(SEED, "far").await;
    }
    Ok(())
}

/// Waits until this manager has been through every Shoot, and all are hibernated.
async fn settle(garden: &Testbed, manager: &Manager, count: usize) {
    eventually_within(Duration::from_mins(30), "every Shoot to be hibernated", async || {
        let is_through = async |metrics: &Metrics| {
            ensure!(reconciles(metrics) >= count as f64, "it has only begun");
            Ok(())
        };
        garden.rest(manager, is_through).await;
        let shoots = garden.try_list(SHOOT).await?;
        let asleep = shoots.iter().filter(|shoot| shoot["status"]["lastOperation"]["state"] == "Succeeded").count();
        ensure!(asleep == count, "{asleep} of {count} are");
        Ok(())
    })
    .await;
}
