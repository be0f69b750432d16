//! Measures handovers of Troupe and of kube-controller-manager, with the same lease settings.
//!
//! Every time is read from the API server's audit log.

mod contender;
mod trial;

use std::time::Duration;

use clap::ValueEnum;
use troupe_tests::Lease;
use troupe_tests::bench::{Progress, Setup, Spread, Table};

use self::contender::{Contender, Name};
use self::trial::{Outcome, Row};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The rows to measure; all by default, and sigterm alone with --tiny
    #[arg(long, value_delimiter = ',')]
    rows: Vec<Row>,
    /// The programs to measure
    #[arg(long, value_delimiter = ',', default_value = "kube-controller-manager,troupe")]
    contenders: Vec<Name>,
    /// How many requests may go at once before the limit of 20 a second applies
    #[arg(long, default_value = "30")]
    burst: u32,
}

pub(crate) async fn run(setup: &Setup, Options { rows, contenders, burst }: Options) -> anyhow::Result<()> {
    let rows = if rows.is_empty() { setup.size(Row::value_variants(), &[Row::Sigterm]) } else { &rows };
    let milliseconds = setup.size([15_000, 10_000, 2_000], [4_000, 3_000, 500]);
    let [duration, renew_deadline, retry_period] = milliseconds.map(Duration::from_millis);
    let lease = Lease { name: "handover", duration, renew_deadline, retry_period };
    let (troupe, runs) = (setup.binary("troupe"), setup.runs());

    let progress = Progress::new("handover", contenders.len() * rows.len() * runs);
    let mut table = Table::new([String::new()].into_iter().chain(contenders.iter().map(Name::to_string)));
    let mut entrants = Vec::new();
    for &name in &contenders {
        entrants.push(Contender::set_up(name, &troupe, lease, burst).await);
    }
    for &row in rows {
        let mut columns: Vec<_> = entrants.iter().map(|_| Vec::new()).collect();
        for _ in 0..runs {
            for (contender, outcomes) in entrants.iter().zip(&mut columns) {
                progress.step(format!("{}, {row:?}", contender.name));
                outcomes.push(trial::run(contender, row).await);
            }
        }
        table.row(row.title(lease), columns.iter().map(|outcomes| summary(row, outcomes)));
    }
    drop(progress);

    println!("Lease {duration:?} / {renew_deadline:?} / {retry_period:?}; median (range) of {runs} runs\n\n{table}");
    Ok(())
}

fn summary(row: Row, outcomes: &[Outcome]) -> String {
    let spread = Spread::of(outcomes.iter().map(|outcome| outcome.value));
    let exits = outcomes.iter().filter(|outcome| outcome.leader_exited).count();
    let exits = format!("{exits} of {} leaders exited", outcomes.len());
    match row {
        Row::Sigterm | Row::Sigkill => format!("{spread:.3} s"),
        Row::Freeze => format!("{spread:.0}; {exits}"),
        Row::Outage => format!("{spread:.3} s; {exits}"),
    }
}
