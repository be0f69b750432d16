//! Keeps a ConfigMap in each of many namespaces, in several ways, and compares what that costs.

mod contender;
mod stage;

use clap::{Parser, ValueEnum};
use indicatif::ProgressBar;

use crate::{
    contender::Contender,
    stage::{Measured, Stage},
};

/// Keeps a ConfigMap in each of many namespaces, in several ways, and compares what that costs.
#[derive(Parser)]
#[command(name = "publisher")]
struct Options {
    /// How often each contender runs. They take turns
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// How many namespaces to create
    #[arg(long, default_value_t = 3000)]
    namespaces: usize,
    /// How many ConfigMaps to delete afterwards, one at a time
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u32).range(1..))]
    repairs: u32,
    /// Who takes part; all by default
    #[arg(long, value_delimiter = ',')]
    contenders: Vec<Contender>,
    /// Cargo passes this
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

type Column = (&'static str, fn(&Measured) -> f64);

const COLUMNS: [Column; 5] = [
    ("CPU to create, s", |run| run.cpu_to_create),
    ("CPU with repairs, s", |run| run.cpu),
    ("Peak RSS, MiB", |run| run.peak_mib),
    ("Repair p50, ms", |run| run.repair_ms(0.5)),
    ("Repair p99, ms", |run| run.repair_ms(0.99)),
];

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    // `cargo test --all-targets` runs benchmarks too, but without this flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let mut options = Options::parse();
    if options.contenders.is_empty() {
        options.contenders = Contender::value_variants().to_vec();
    }
    let programs = options.contenders.iter().map(|contender| contender.program()).collect::<Vec<_>>();
    let stage = Stage::set_up(options.namespaces).await?;

    let progress = ProgressBar::new(u64::from(options.runs) * options.contenders.len() as u64);
    let mut results: Vec<Vec<Measured>> = options.contenders.iter().map(|_| Vec::new()).collect();
    for _ in 0..options.runs {
        for ((&contender, program), runs) in options.contenders.iter().zip(&programs).zip(&mut results) {
            runs.push(stage.measure(contender, program.as_deref(), options.repairs as usize).await?);
            progress.inc(1);
        }
    }
    progress.finish_and_clear();

    println!(
        "{} namespaces, {} repairs; median (range) of {} runs\n",
        options.namespaces, options.repairs, options.runs
    );
    println!("| | {} |\n|---{}|", COLUMNS.map(|(title, _)| title).join(" | "), "|---".repeat(COLUMNS.len()));
    for (contender, runs) in options.contenders.iter().zip(&results) {
        let cells = COLUMNS.map(|(_, value)| summary(runs.iter().map(value).collect()));
        println!("| {} | {} |", contender.title(), cells.join(" | "));
    }
    Ok(())
}

fn summary(mut values: Vec<f64>) -> String {
    values.sort_by(f64::total_cmp);
    let count = values.len();
    let median = values[(count - 1) / 2].midpoint(values[count / 2]);
    format!("{median:.2} ({:.2} to {:.2})", values[0], values[count - 1])
}
