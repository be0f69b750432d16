//! Measures one daemon on ever more pools: what one step costs, and what a whole staged rollout does.

mod kubelets;
mod trial;

use troupe_tests::bench::{Progress, Setup, Spread, Table};

use self::trial::Measured;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The numbers of pools [default: 50,500,5000, or 4 with --tiny]
    #[arg(long, value_delimiter = ',')]
    pools: Vec<usize>,
}

type Row = (&'static str, usize, fn(&Measured) -> f64);

const ROWS: &[Row] = &[
    ("A repair: CPU, ms", 2, |it| it.repair.cpu * 1e3),
    ("A repair: live reads, KiB", 1, |it| it.repair.read / 1024.0),
    ("A new pool: CPU, ms", 2, |it| it.new_pool.cpu * 1e3),
    ("A new pool: live reads, KiB", 1, |it| it.new_pool.read / 1024.0),
    ("A staged turn: CPU, ms", 2, |it| it.turn.cpu * 1e3),
    ("A staged turn: live reads, KiB", 1, |it| it.turn.read / 1024.0),
    ("A staged rollout: the API server's CPU, s", 1, |it| it.rollout.server_cpu),
    ("The same, as a share of the bare writes'", 2, |it| it.rollout.server_cpu / it.bare_server_cpu),
    ("Writes of the daemon's status in that rollout", 0, |it| it.rollout.statuses),
    ("One such write: CPU, ms", 1, |it| it.status.cpu * 1e3),
    ("One such write: the API server's CPU, ms", 0, |it| it.status.server_cpu * 1e3),
    ("Peak RSS through all of that, MiB", 1, |it| it.peak_mib),
];

pub(crate) async fn run(setup: &Setup, Options { pools }: Options) -> anyhow::Result<()> {
    let sizes = if pools.is_empty() { setup.size(vec![50, 500, 5000], vec![4]) } else { pools };
    let progress = Progress::new("scale", sizes.len() * setup.runs());
    let mut columns: Vec<Vec<Measured>> = sizes.iter().map(|_| Vec::new()).collect();
    for _ in 0..setup.runs() {
        for (&pools, column) in sizes.iter().zip(&mut columns) {
            progress.step(format!("{pools} pools"));
            column.push(trial::run(setup, pools).await?);
        }
    }
    drop(progress);

    let mut table = Table::new(["Pools".to_owned()].into_iter().chain(sizes.iter().map(usize::to_string)));
    for &(title, digits, figure) in ROWS {
        table.row(title, columns.iter().map(|runs| format!("{:.digits$}", Spread::of(runs.iter().map(figure)))));
    }
    println!("One daemon; median (range) of {} runs\n\n{table}", setup.runs());
    Ok(())
}
