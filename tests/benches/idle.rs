//! All five controllers with nothing to do. The runs are processes that lead side by side, each under its own Lease.

use std::time::{Duration, Instant};

use anyhow::ensure;
use troupe_tests::bench::{Metrics, Progress, Setup, Spread, Table, Usage};

use crate::testbed::Testbed;

const CONTROLLERS: usize = 5;
/// Long enough for every watch to be renewed about twice.
const WINDOW: Duration = Duration::from_secs(60);

pub(crate) async fn run(setup: &Setup) -> anyhow::Result<()> {
    let window = setup.size(WINDOW, Duration::from_millis(100));
    let progress = Progress::new("idle", setup.runs() + 1);
    let testbed = Testbed::start(setup).await?;
    let (mut managers, mut starts) = (Vec::new(), Vec::new());
    for run in 0..setup.runs() {
        progress.step("starting");
        let replica = testbed.troupe("*").flag(format!("--leader-elect-resource-name=idle-{run}"));
        let (replica, began) = (replica.user(&testbed.new_admin()), Instant::now());
        let manager = replica.ready().await;
        starts.push(began.elapsed().as_secs_f64() * 1000.0);
        manager.wait_for_log("became leader").await;
        manager.wait_for_log_count("caches are synced", CONTROLLERS).await;
        testbed.rest(&manager, async |_| Ok(())).await;
        managers.push(manager);
    }

    progress.step(format!("idling for {window:?}"));
    let read = |figure: fn(Usage) -> anyhow::Result<f64>| -> anyhow::Result<Vec<f64>> {
        managers.iter().map(|manager| figure(Usage::of(manager.id()))).collect()
    };
    let (before, began) = (read(Usage::cpu_seconds)?, Instant::now());
    tokio::time::sleep(window).await;
    let (after, seconds) = (read(Usage::cpu_seconds)?, began.elapsed().as_secs_f64());
    let shares = before.iter().zip(after).map(|(before, after)| (after - before) / seconds * 100.0);
    drop(progress);

    let mut table = Table::new(["", "Troupe"]);
    table.row("CPU, % of a core", [format!("{:.3}", Spread::of(shares))]);
    table.row("RSS, MiB", [format!("{:.1}", Spread::of(read(Usage::rss_mib)?))]);
    table.row("Of that, not the pages of files, MiB", [format!("{:.1}", Spread::of(read(Usage::heap_mib)?))]);
    table.row("From start to ready, ms", [format!("{:.0}", Spread::of(starts))]);
    let bytes = setup.binary("troupe").metadata()?.len();
    table.row("The binary, MiB", [format!("{:.1}", bytes as f64 / f64::from(1 << 20))]);
    for manager in &managers {
        ensure!(Metrics::of(manager).await.sum("leader_election_master_status") == 1.0, "a manager does not lead");
    }
    println!("Idle for {window:?} with every controller; median (range) of {} runs\n\n{table}", setup.runs());
    Ok(())
}
