//! Measures handovers of Troupe and of kube-controller-manager, with the same lease settings.
//!
//! Every time is read from the API server's audit log.

mod contender;
mod trial;

use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use troupe_tests::{Lease, shipped_binary};

use crate::contender::{Contender, Name};
use crate::trial::{Outcome, Row};

/// Measures handovers of Troupe and of kube-controller-manager, with the same lease settings.
#[derive(Parser)]
#[command(name = "handover")]
struct Options {
    /// How often to measure each row for each contender
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// The rows to measure
    #[arg(long, value_delimiter = ',', default_value = "sigterm,sigkill,freeze,outage")]
    rows: Vec<Row>,
    /// The programs to measure
    #[arg(long, value_delimiter = ',', default_value = "kube-controller-manager,troupe")]
    contenders: Vec<Name>,
    /// Use a lease of 4 s / 3 s / 0.5 s instead of 15 s / 10 s / 2 s, for a quick try
    #[arg(long)]
    tiny: bool,
    /// Measure this binary instead of building one as it ships
    #[arg(long, value_name = "PATH")]
    troupe: Option<PathBuf>,
    /// Cargo passes this
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    // `cargo test --all-targets` runs benchmarks too, but without this flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return;
    }
    let options = Options::parse();
    let milliseconds = if options.tiny { [4_000, 3_000, 500] } else { [15_000, 10_000, 2_000] };
    let [duration, renew_deadline, retry_period] = milliseconds.map(Duration::from_millis);
    let lease = Lease { name: "handover", duration, renew_deadline, retry_period };
    // Cargo runs benchmarks in their package's folder, so a relative path would mislead.
    let troupe = options
        .troupe
        .map_or_else(shipped_binary, |path| PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("..").join(path));

    let mut columns = Vec::new();
    for &name in &options.contenders {
        let contender = Contender::set_up(name, &troupe, lease).await;
        let mut cells = Vec::new();
        for &row in &options.rows {
            let mut outcomes = Vec::new();
            for run in 1..=options.runs {
                let outcome = trial::run(&contender, row).await;
                eprintln!("{name}, {row:?}, run {run}: {outcome:?}");
                outcomes.push(outcome);
            }
            cells.push(summary(row, &outcomes));
        }
        columns.push(cells);
    }

    println!("Lease {duration:?} / {renew_deadline:?} / {retry_period:?}; median (range) of {} runs\n", options.runs);
    let names: Vec<_> = options.contenders.iter().map(Name::to_string).collect();
    println!("| | {} |\n|---|{}", names.join(" | "), "---|".repeat(names.len()));
    for (index, row) in options.rows.iter().enumerate() {
        let cells: Vec<_> = columns.iter().map(|cells| cells[index].as_str()).collect();
        println!("| {} | {} |", row.title(lease), cells.join(" | "));
    }
}

fn summary(row: Row, outcomes: &[Outcome]) -> String {
    let mut values: Vec<f64> = outcomes.iter().map(|outcome| outcome.value).collect();
    values.sort_by(f64::total_cmp);
    let count = values.len();
    let (least, median, most) = (values[0], values[(count - 1) / 2].midpoint(values[count / 2]), values[count - 1]);
    let exits = outcomes.iter().filter(|outcome| outcome.leader_exited).count();
    match row {
        Row::Sigterm | Row::Sigkill => format!("{median:.3} s ({least:.3} to {most:.3})"),
        Row::Freeze => format!("{median} ({least} to {most}); {exits} of {count} leaders exited"),
        Row::Outage => {
            format!("{median:.3} s ({least:.3} to {most:.3}); {exits} of {count} leaders exited")
        }
    }
}
