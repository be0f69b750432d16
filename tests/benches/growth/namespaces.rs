//! Has Troupe's publisher fill every namespace, on a control plane for each size.

use troupe_tests::bench::{Progress, Setup};

use super::{Series, for_each};
use crate::publisher::{Contender, Stage};
use crate::testbed::Used;

pub(super) async fn measure(setup: &Setup, progress: &Progress) -> anyhow::Result<[Series; 2]> {
    let troupe = [(Contender::Troupe, Contender::Troupe.program(setup))];
    let fill = async |stage: &Stage| {
        let run = stage.measure(&troupe, 0).await?.remove(0);
        anyhow::Ok(Used { cpu: run.cpu_to_create, peak_mib: run.peak_mib, heap_mib: 0.0, server_cpu: 0.0 })
    };
    let empty = fill(&Stage::set_up(0).await?).await?;
    let sizes = setup.size([3000, 30_000], [1, 10]);
    let mut series = sizes.map(|count| Series::new(format!("{count} namespaces")));
    for (count, series) in sizes.into_iter().zip(&mut series) {
        let stage = Stage::set_up(count).await?;
        for _ in 0..setup.runs() {
            progress.step(&series.size);
            series.runs.push(for_each(count, fill(&stage).await? - empty));
        }
    }
    Ok(series)
}
