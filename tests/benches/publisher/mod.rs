//! Keeps a ConfigMap in each of many namespaces, in several ways, and compares what that costs.

mod contender;
mod stage;

use clap::ValueEnum;
use troupe_tests::bench::{Progress, Setup, Spread, Table};

use self::{
    contender::Contender,
    stage::{Measured, Stage},
};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How many namespaces to create [default: 3000]
    #[arg(long)]
    namespaces: Option<usize>,
    /// How many ConfigMaps to delete afterwards, one at a time [default: 2000]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    repairs: Option<u32>,
    /// Who takes part; all by default. They take turns
    #[arg(long, value_delimiter = ',')]
    contenders: Vec<Contender>,
}

type Column = (&'static str, fn(&Measured) -> f64);

const COLUMNS: [Column; 5] = [
    ("CPU to create, s", |run| run.cpu_to_create),
    ("CPU with repairs, s", |run| run.cpu),
    ("Peak RSS, MiB", |run| run.peak_mib),
    ("Repair p50, ms", |run| run.repair_ms(0.5)),
    ("Repair p99, ms", |run| run.repair_ms(0.99)),
];

pub(crate) async fn run(setup: &Setup, options: Options) -> anyhow::Result<()> {
    let namespaces = options.namespaces.unwrap_or(setup.size(3000, 10));
    let repairs = options.repairs.unwrap_or(setup.size(2000, 5));
    let contenders = if options.contenders.is_empty() { Contender::value_variants() } else { &options.contenders };
    let programs = contenders.iter().map(|contender| contender.program(setup)).collect::<Vec<_>>();

    let progress = Progress::new("publisher", 1 + setup.runs() * contenders.len());
    progress.step("creating namespaces");
    let stage = Stage::set_up(namespaces).await?;
    let mut results: Vec<Vec<Measured>> = contenders.iter().map(|_| Vec::new()).collect();
    for _ in 0..setup.runs() {
        for ((&contender, program), runs) in contenders.iter().zip(&programs).zip(&mut results) {
            progress.step(contender.title());
            runs.push(stage.measure(contender, program.as_deref(), repairs as usize).await?);
        }
    }
    drop(progress);

    let mut table = Table::new([""].into_iter().chain(COLUMNS.map(|(title, _)| title)));
    for (contender, runs) in contenders.iter().zip(&results) {
        table.row(contender.title(), COLUMNS.map(|(_, value)| Spread::of(runs.iter().map(value))));
    }
    println!("{namespaces} namespaces, {repairs} repairs; median (range) of {} runs\n\n{table}", setup.runs());
    Ok(())
}
