//! Every benchmark, in one program. Results go to standard output as Markdown, and progress to standard error.

mod admission;
mod backup;
mod fleet;
mod growth;
mod handover;
mod hibernated;
mod idle;
mod isolation;
mod publisher;
mod scale;
mod shoot;
mod tenants;
mod testbed;

use clap::{CommandFactory, Parser, Subcommand};
use troupe_tests::bench::Setup;

/// Measures Troupe against a real API server. Without a command, it runs every benchmark
#[derive(Parser)]
#[command(name = "benchmarks")]
struct Arguments {
    #[command(subcommand)]
    benchmark: Option<Benchmark>,
    #[command(flatten)]
    setup: Setup,
    /// Cargo passes this
    #[arg(long = "bench", global = true, hide = true)]
    _bench: bool,
}

#[derive(Subcommand)]
enum Benchmark {
    /// Keeps a ConfigMap in each of many namespaces, in several ways, and compares what that costs
    Publisher(publisher::Options),
    /// Measures the shipped binary on 20 daemons and 100 pools
    Fleet,
    /// Measures one daemon on 50, 500 and 5,000 pools
    Scale(scale::Options),
    /// Measures what one user's large or broken objects cost Troupe, and other users
    Tenants,
    /// Compares what an object costs at the usual size and at ten times that, and weighs the cache
    Growth(growth::Options),
    /// Times a change behind a backlog, and beside a sibling that panics, spins or fails
    Isolation(isolation::Options),
    /// Measures all five controllers with nothing to do
    Idle,
    /// Times handovers of Troupe and of kube-controller-manager, with the same lease settings
    Handover(handover::Options),
    /// Times the placement of Shoots and a round of the gate, in fleets of growing size
    Admission,
    /// Times a Shoot's creation, against starting the same four programs directly
    Shoot,
    /// Times a Shoot's backup and restore with 1 GiB of data, against etcdctl and a plain copy
    Backup,
    /// Measures what many hibernated Shoots at rest cost their Seed, and Troupe
    Hibernated(hibernated::Options),
}

impl Benchmark {
    /// Each one, with its default options, and the publisher in both its manners.
    fn all() -> Vec<Self> {
        let named = |command: &clap::Command| Arguments::parse_from(["", command.get_name()]).benchmark;
        let at_once = Arguments::parse_from(["", "publisher", "--at-once"]).benchmark;
        at_once.into_iter().chain(Arguments::command().get_subcommands().filter_map(named)).collect()
    }

    async fn run(self, setup: &Setup) -> anyhow::Result<()> {
        match self {
            Self::Publisher(options) => publisher::run(setup, options).await,
            Self::Fleet => fleet::run(setup).await,
            Self::Scale(options) => scale::run(setup, options).await,
            Self::Tenants => tenants::run(setup).await,
            Self::Growth(options) => growth::run(setup, options).await,
            Self::Isolation(options) => isolation::run(setup, options).await,
            Self::Idle => idle::run(setup).await,
            Self::Handover(options) => handover::run(setup, options).await,
            Self::Admission => admission::run(setup),
            Self::Shoot => shoot::run(setup).await,
            Self::Backup => backup::run(setup).await,
            Self::Hibernated(options) => hibernated::run(setup, options).await,
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    // `cargo test --all-targets` runs benchmarks too, but without this flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let Arguments { benchmark, setup, .. } = Arguments::parse();
    for benchmark in benchmark.map_or_else(Benchmark::all, |one| vec![one]) {
        benchmark.run(&setup).await?;
    }
    Ok(())
}
