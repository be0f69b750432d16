//! Starts the `establishing` controller on CRDs with large schemas, each of which it must read, cache and judge.

use anyhow::ensure;
use serde_json::{Map, Value, json};
use troupe_tests::bench::{Metrics, Progress, Setup, Spread};
use troupe_tests::eventually_within;
use troupe_tests::kinds::CRD;

use super::{Series, for_each};
use crate::testbed::{LONGEST_JOB, Testbed, Used, of_resource, reconciles, stop};

const CONTROLLER: &str = "establishing";
/// With their descriptions they make 50 KiB.
const FIELDS: usize = 100;

pub(super) async fn measure(setup: &Setup, progress: &Progress) -> anyhow::Result<[Series; 2]> {
    let testbed = Testbed::start(setup).await?;
    let (empty, others) = (usual_baseline(setup, &testbed).await?, testbed.rows(CRD, "").await?.len());
    let sizes = setup.size([100, 1000], [1, 2]);
    let mut series = sizes.map(|count| Series::new(format!("{count} CRDs of {} KiB", crd(0).to_string().len() / 1024)));
    for (new, series) in [0..sizes[0], sizes[0]..sizes[1]].into_iter().zip(&mut series) {
        testbed.create_all(new.clone().map(crd)).await?;
        // The API server establishes them in turn, and its writes would count as the controller's work.
        eventually_within(LONGEST_JOB, "the CRDs to be served", async || {
            let groups = testbed.client().list_api_groups().await?.groups;
            let served = groups.iter().filter(|group| group.name.ends_with(".example.com")).count();
            ensure!(served == new.end, "{served} are");
            Ok(())
        })
        .await;
        let all = (others + new.end) as f64;
        let has_judged_all = async |metrics: &Metrics| {
            let cached = of_resource(metrics, "troupe_cached_objects", "customresourcedefinitions");
            ensure!(cached == all && reconciles(metrics) >= all, "{cached} CRDs are cached");
            ensure!(metrics.sum("troupe_unreadable_objects") == 0.0, "a CRD is unreadable");
            Ok(())
        };
        for _ in 0..setup.runs() {
            progress.step(&series.size);
            let manager = testbed.troupe(CONTROLLER).start();
            let (used, _) = testbed.rest(&manager, has_judged_all).await;
            stop(manager).await?;
            series.runs.push(for_each(new.end, used - empty));
        }
    }
    Ok(series)
}

/// One run on an empty cluster differs from the next by as much as a hundred CRDs cost.
async fn usual_baseline(setup: &Setup, testbed: &Testbed) -> anyhow::Result<Used> {
    let mut runs = Vec::new();
    for _ in 0..setup.runs() {
        runs.push(testbed.baseline(CONTROLLER).await?);
    }
    let median = |figure: fn(&Used) -> f64| Spread::of(runs.iter().map(figure)).median;
    Ok(Used { cpu: median(|run| run.cpu), peak_mib: median(|run| run.peak_mib), ..runs[0] })
}

fn crd(number: usize) -> Value {
    let description = "One of the many sentences that document this field. ".repeat(9);
    let field = |number| (format!("field{number}"), json!({ "type": "string", "description": description }));
    let schema = json!({ "type": "object", "properties": Map::from_iter((0..FIELDS).map(field)) });
    let spec = json!({
        "group": format!("group-{number}.example.com"),
        "names": { "plural": "widgets", "kind": "Widget" },
        "scope": "Namespaced",
        "versions": [{ "name": "v1", "served": true, "storage": true, "schema": { "openAPIV3Schema": schema } }],
    });
    CRD.object(&format!("widgets.group-{number}.example.com"), json!({ "spec": spec }))
}
