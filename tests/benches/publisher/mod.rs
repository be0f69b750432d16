//! Keeps a ConfigMap in each of many namespaces, in several ways, and compares what that costs.

mod chart;
mod collector;
mod contender;
mod stage;

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::ValueEnum;
use troupe_tests::bench::{Progress, Setup, Spread, Table};

use self::{chart::Panel, stage::Measured};
pub(crate) use self::{contender::Contender, stage::Stage};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How many namespaces to create [default: 3000]
    #[arg(long)]
    namespaces: Option<usize>,
    /// How many ConfigMaps to delete afterwards, one at a time [default: 2000]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    repairs: Option<u32>,
    /// Who takes part; all by default
    #[arg(long, value_delimiter = ',')]
    contenders: Vec<Contender>,
    /// Run them at once instead of in turns, which gives steadier ratios. Go's sits out: it would cache the others' work
    #[arg(long)]
    at_once: bool,
    /// Draw the results into this SVG file. A relative path starts at the workspace's root
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

type Column = (&'static str, fn(&Measured) -> f64);

const COLUMNS: [Column; 5] = [
    ("CPU to create, s", |run| run.cpu_to_create),
    ("CPU with repairs, s", |run| run.cpu),
    ("Peak RSS, MiB", |run| run.peak_mib),
    ("Repair p50, ms", |run| run.repair_ms(0.5)),
    ("Repair p99, ms", |run| run.repair_ms(0.99)),
];

/// Each run is compared with the other's in the same round.
const RATIOS: [(&str, Contender, Contender); 5] = [
    ("Troupe to Go", Contender::Troupe, Contender::Go),
    ("Troupe to kube", Contender::Troupe, Contender::Kube),
    ("Troupe to kube with views", Contender::Troupe, Contender::KubeViews),
    ("Troupe to the floor", Contender::Troupe, Contender::Floor),
    ("Traced to untraced", Contender::Traced, Contender::Troupe),
];

pub(crate) async fn run(setup: &Setup, options: Options) -> anyhow::Result<()> {
    let namespaces = options.namespaces.unwrap_or(setup.size(3000, 10));
    let repairs = options.repairs.unwrap_or(setup.size(2000, 5));
    let named = if options.contenders.is_empty() { Contender::value_variants() } else { &options.contenders };
    let takes_part =
        |contender: &Contender| named.contains(contender) && !(options.at_once && *contender == Contender::Go);
    let contenders: Vec<_> = Contender::value_variants().iter().copied().filter(takes_part).collect();
    ensure!(!contenders.is_empty(), "--at-once needs a contender other than go");
    let entrants: Vec<_> = contenders.iter().map(|&contender| (contender, contender.program(setup))).collect();
    let heats: Vec<_> = entrants.chunks(if options.at_once { entrants.len() } else { 1 }).collect();

    let progress = Progress::new("publisher", 1 + setup.runs() * heats.len());
    progress.step("creating namespaces");
    let stage = Stage::set_up(namespaces).await?;
    let mut results: Vec<Vec<Measured>> = contenders.iter().map(|_| Vec::new()).collect();
    for _ in 0..setup.runs() {
        let mut round = Vec::new();
        for heat in &heats {
            let titles = heat.iter().map(|(contender, _)| contender.title()).collect::<Vec<_>>().join("; ");
            progress.step(&titles);
            let measured = stage.measure(heat, repairs as usize).await;
            round.extend(measured.with_context(|| format!("{titles} failed\n{}", stage.last_words()))?);
        }
        results.iter_mut().zip(round).for_each(|(runs, run)| runs.push(run));
    }
    drop(progress);

    let mut table = Table::new([""].into_iter().chain(COLUMNS.map(|(title, _)| title)));
    for (contender, runs) in contenders.iter().zip(&results) {
        table.row(contender.title(), COLUMNS.map(|(_, value)| Spread::of(runs.iter().map(value))));
    }
    let runs_of = |wanted| Some(&results[contenders.iter().position(|&contender| contender == wanted)?]);
    for (title, ours, theirs) in RATIOS {
        if let Some((ours, theirs)) = runs_of(ours).zip(runs_of(theirs)) {
            let ratios = |value: fn(&Measured) -> f64| ours.iter().zip(theirs).map(move |(a, b)| value(a) / value(b));
            table.row(format!("**{title}**"), COLUMNS.map(|(_, value)| Spread::of(ratios(value))));
        }
    }
    let manner = if options.at_once { "at once" } else { "in turns" };
    println!(
        "{namespaces} namespaces, {repairs} repairs, {manner}; median (range) of {} runs\n\n{table}",
        setup.runs()
    );

    if let Some(file) = options.chart {
        let is_ours = |contender| matches!(contender, Contender::Troupe | Contender::Traced);
        let rows: Vec<_> = contenders.iter().map(|&contender| (contender.title(), is_ours(contender))).collect();
        let panels = [(COLUMNS[1], 2), (COLUMNS[2], 0)].map(|((title, value), decimals)| Panel {
            title,
            decimals,
            values: results.iter().map(|runs| Spread::of(runs.iter().map(value))).collect(),
        });
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(file);
        std::fs::write(&file, chart::draw(&rows, &panels))
            .with_context(|| format!("cannot write {}", file.display()))?;
    }
    Ok(())
}
