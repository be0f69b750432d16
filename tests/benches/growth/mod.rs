//! What an object costs at the usual size, and at ten times that.
//!
//! What the same controller uses on an empty cluster is taken off first, or growth would hide behind it.

mod crds;
mod deployments;
mod namespaces;
mod nodes;

use clap::ValueEnum;
use troupe_tests::bench::{Progress, Setup, Spread, Table};

use crate::testbed::Used;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The kinds to measure; all by default
    #[arg(long, value_delimiter = ',')]
    kinds: Vec<Kind>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Kind {
    Namespaces,
    Deployments,
    Nodes,
    Crds,
}

/// The figures of one run, each with its title.
type Figures = Vec<(&'static str, f64)>;

/// The runs at one size.
struct Series {
    size: String,
    runs: Vec<Figures>,
}

pub(crate) async fn run(setup: &Setup, Options { kinds }: Options) -> anyhow::Result<()> {
    for kind in if kinds.is_empty() { Kind::value_variants() } else { &kinds } {
        let progress = Progress::new("growth", 2 * setup.runs());
        let [usual, large] = match kind {
            Kind::Namespaces => namespaces::measure(setup, &progress).await?,
            Kind::Deployments => deployments::measure(setup, &progress).await?,
            Kind::Nodes => nodes::measure(setup, &progress).await?,
            Kind::Crds => crds::measure(setup, &progress).await?,
        };
        drop(progress);

        let mut table = Table::new(["", &usual.size, &large.size, "Ratio"]);
        for (row, (title, _)) in usual.runs[0].iter().enumerate() {
            let [usual, large] = [&usual, &large].map(|series| series.runs.iter().map(move |figures| figures[row].1));
            let ratios = usual.clone().zip(large.clone()).map(|(usual, large)| large / usual);
            table.row(title, [Spread::of(usual), Spread::of(large), Spread::of(ratios)]);
        }
        println!("Growth; median (range) of {} runs\n\n{table}", setup.runs());
    }
    Ok(())
}

impl Series {
    fn new(size: impl ToString) -> Self {
        Self { size: size.to_string(), runs: Vec::new() }
    }
}

fn for_each(objects: usize, used: Used) -> Figures {
    let objects = objects as f64;
    vec![("CPU for each, µs", used.cpu * 1e6 / objects), ("Peak RSS for each, KiB", used.peak_mib * 1024.0 / objects)]
}
