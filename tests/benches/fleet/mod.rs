//! The shipped binary on an edge fleet: what it costs to create, and what each kind of change costs afterwards.

pub(crate) mod population;
mod trial;

use troupe_tests::bench::{Progress, Setup, Spread, Table};

use self::population::Population;
use self::trial::Measured;

/// A title, the digits to show, and the figure.
type Row = (&'static str, usize, fn(&Measured) -> f64);

const ROWS: [Row; 19] = [
    ("Creation: CPU, s", 2, |run| run.creation.cpu),
    ("Creation: the API server's CPU, s", 2, |run| run.creation.server_cpu),
    ("Creation: CPU as a share of the API server's", 3, |run| run.creation.cpu / run.creation.server_cpu),
    ("Creation: peak RSS, MiB", 1, |run| run.creation.peak_mib),
    ("Creation: writes to Deployments", 0, |run| run.deployment_writes),
    ("Creation: other writes (revisions, statuses, Events)", 0, |run| run.other_writes),
    ("Pool status updates: reconciles", 0, |run| run.pool_updates.reconciles),
    ("Pool status updates: CPU, s", 3, |run| run.pool_updates.cpu),
    ("One workload's status changes: CPU, ms", 1, |run| run.one_change.cpu * 1000.0),
    ("One workload's status changes: live reads", 0, |run| run.one_change.lists),
    ("All of a daemon's change, one by one: writes", 0, |run| run.burst.writes),
    ("All of a daemon's change, one by one: reconciles", 0, |run| run.burst.reconciles),
    ("All of a daemon's change, one by one: CPU, ms", 0, |run| run.burst.cpu * 1000.0),
    ("Idle: writes", 0, |run| run.idle_writes),
    ("Peak RSS after all of that, MiB", 1, |run| run.peak_mib),
    ("Reconciles that failed in all of that", 0, |run| run.failures),
    ("Restart: writes", 0, |run| run.restart_writes),
    ("Restart: CPU, s", 2, |run| run.restart.cpu),
    ("Restart: peak RSS, MiB", 1, |run| run.restart.peak_mib),
];

pub(crate) async fn run(setup: &Setup) -> anyhow::Result<()> {
    let population = setup.size(Population::USUAL, Population::TINY);
    let pool_updates = 2 * population.pools;
    let progress = Progress::new("fleet", setup.runs());
    let mut runs = Vec::new();
    for _ in 0..setup.runs() {
        progress.step(population.to_string());
        runs.push(trial::run(setup, population, pool_updates).await?);
    }
    drop(progress);

    let mut table = Table::new(["", "Troupe"]);
    for (title, digits, figure) in ROWS {
        table.row(title, [format!("{:.digits$}", Spread::of(runs.iter().map(figure)))]);
    }
    println!("{population}, {pool_updates} pool status updates; median (range) of {} runs\n\n{table}", runs.len());
    Ok(())
}
