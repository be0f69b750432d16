//! Creates the edge fleet's Deployments on a new control plane for each run, and then weighs their cache.

use anyhow::ensure;
use serde_json::json;
use troupe_tests::bench::{Metrics, Progress, Setup};
use troupe_tests::kinds::LEASE;
use troupe_tests::{Fault, Lease, Match};

use super::{Figures, Series, for_each};
use crate::fleet::population::{CONTROLLER, Population};
use crate::testbed::{ELECTION, Testbed, of_resource};

const LARGE: Population = Population { daemons: 40, pools: 500 };
/// Another replica holds it for good.
const TAKEN: Lease = Lease { name: "taken", ..ELECTION };

pub(super) async fn measure(setup: &Setup, progress: &Progress) -> anyhow::Result<[Series; 2]> {
    let sizes = setup.size([Population::USUAL, LARGE], [Population { daemons: 1, pools: 1 }, Population::TINY]);
    let mut series = sizes.map(|size| Series::new(format!("{} Deployments ({size})", size.deployments())));
    for _ in 0..setup.runs() {
        for (size, series) in sizes.into_iter().zip(&mut series) {
            progress.step(&series.size);
            series.runs.push(run(setup, size).await?);
        }
    }
    Ok(series)
}

async fn run(setup: &Setup, population: Population) -> anyhow::Result<Figures> {
    let testbed = Testbed::start(setup).await?;
    let empty = testbed.baseline(CONTROLLER).await?;
    population.create(&testbed).await?;

    // A standby fills its caches and does nothing else, so what it gains with the Deployments is their cost.
    let holder = json!({ "spec": { "holderIdentity": "another", "leaseDurationSeconds": 24 * 60 * 60 } });
    testbed.create(LEASE.object(TAKEN.name, holder)).await;
    let proxy = testbed.proxy();
    let standby = testbed.troupe(CONTROLLER).elected(TAKEN).through(&proxy);
    let (without, _) = testbed.rest(&standby.start(), async |_| Ok(())).await;

    let (_, creation) = population.roll_out(&testbed).await?;

    let standby = standby.start();
    let relists = |metrics: &Metrics| of_resource(metrics, "troupe_relists_total", "deployments");
    let (listed, before) = testbed.rest(&standby, async |metrics| population.is_cached(metrics)).await;
    let watches = Match::verb("watch").resource("deployments");
    let _expired = proxy.inject(watches.clone().times(1), Fault::Expire);
    proxy.cut(watches);
    let has_relisted = async |metrics: &Metrics| {
        ensure!(relists(metrics) > relists(&before), "no relist yet");
        population.is_cached(metrics)
    };
    testbed.rest(&standby, has_relisted).await;
    let relisted = testbed.used(&standby)?;

    let count = population.deployments();
    let mut figures = for_each(count, creation - empty);
    figures.extend([
        ("A cached Deployment, KiB", (listed - without).heap_mib * 1024.0 / count as f64),
        ("Peak RSS after a relist, as a share of that before", relisted.peak_mib / listed.peak_mib),
    ]);
    Ok(figures)
}
