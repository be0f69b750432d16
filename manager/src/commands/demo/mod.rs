//! `troupe demo`: a real control plane, two replicas of the manager, and a tour that reports what it observes.

mod bucket;
mod cluster;
mod fleet;
mod kubelets;
mod narrator;
mod observing;
mod policy;
mod props;
mod release;
mod replica;
mod resilience;
mod shoot;
mod stage;
mod stunt;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use tokio::signal::unix::{SignalKind, signal};

use self::stage::Stage;

/// The exit status of a program that Ctrl-C cut short.
const INTERRUPTED: u8 = 130;
const REPLICA_COMMAND: &str = "demo-replica";

pub(crate) fn command() -> Command {
    let switch = |name: &'static str| Arg::new(name).long(name).action(ArgAction::SetTrue);
    Command::new("demo")
        .about("Start a real API server on loopback, run the manager on it, and take a tour")
        .arg(
            Arg::new("dir")
                .long("dir")
                .value_name("DIR")
                .value_parser(value_parser!(PathBuf))
                .help("Keep the cluster's state here, with the admin's DIR/kubeconfig. Without it: a temporary folder"),
        )
        .arg(switch("once").help("Exit after the tour, with status 1 if a step failed"))
        .arg(switch("empty").help("Skip the tour, and create no pool, daemon, Seed or Shoot"))
        .arg(switch("bucket").help("Also start an S3 server, for the backups of Shoots"))
}

pub(crate) fn run(flags: &ArgMatches) -> ExitCode {
    let result = tokio::runtime::Builder::new_current_thread().enable_all().build().map(|runtime| {
        let result = runtime.block_on(until_interrupted(flags));
        // A download that was being unpacked must not delay the exit.
        runtime.shutdown_background();
        result
    });
    result.context("cannot start").flatten().unwrap_or_else(|error| {
        narrator::failed(&error);
        ExitCode::FAILURE
    })
}

/// Runs the demo until it ends or gets a signal. Dropping the `show` future stops every process that it started.
async fn until_interrupted(flags: &ArgMatches) -> Result<ExitCode> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut status = if flags.get_flag("once") { INTERRUPTED } else { 0 };
    tokio::select! {
        result = show(flags, &mut status) => result?,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    narrator::say("\nStopped. Nothing is left running.");
    Ok(status.into())
}

async fn show(flags: &ArgMatches, status: &mut u8) -> Result<()> {
    let (once, with_tour) = (flags.get_flag("once"), !flags.get_flag("empty"));
    let dir = flags.get_one::<PathBuf>("dir");
    let mut stage = Stage::set(dir, with_tour, flags.get_flag("bucket")).await?;
    let outcome = if with_tour { tour(&mut stage).await } else { Ok(()) };
    if let Err(error) = &outcome {
        narrator::failed(&stage.explain(error));
    }
    *status = outcome.is_err().into();
    if once {
        stage.suggest_staying(dir);
        return Ok(());
    }
    observing::suggest_pages(&stage);
    stage.suggest_commands();
    stage.watch_replicas().await
}

async fn tour(stage: &mut Stage) -> Result<()> {
    narrator::step(1, "Troupe establishes a CRD");
    policy::establish(stage).await?;
    narrator::step(2, "Nodes join their pools");
    fleet::join(&stage.cluster).await?;
    narrator::step(3, "A daemon spreads over the edge pools");
    fleet::spread(&stage.cluster).await?;
    narrator::step(4, "A pool comes and goes");
    fleet::come_and_go(&stage.cluster).await?;
    narrator::step(5, "A deleted Deployment is repaired");
    fleet::repair(&stage.cluster).await?;
    narrator::step(6, "A release goes to a canary first");
    release::canary(stage).await?;
    narrator::step(7, "A bad image stops at the canary, and is undone");
    release::bad_image(stage).await?;
    narrator::step(8, "A controller crashes, and the others work on");
    resilience::crash(stage).await?;
    narrator::step(9, "The leader hands over");
    resilience::hand_over(stage).await?;
    narrator::step(10, "Traces and the status page say why");
    observing::explain(stage).await?;
    narrator::step(11, "A Shoot becomes a cluster of its own");
    shoot::create_and_use(&stage.cluster).await
}

/// How the demo starts its replicas: `troupe run`, with the controller that crashes.
pub(crate) fn replica_command() -> Command {
    let flags = Arg::new("flags").num_args(0..).allow_hyphen_values(true);
    Command::new(REPLICA_COMMAND).hide(true).arg(flags.value_parser(value_parser!(OsString)))
}

pub(crate) fn run_replica(flags: &ArgMatches) -> ExitCode {
    let flags = flags.get_many::<OsString>("flags").into_iter().flatten().cloned();
    let args = ["troupe".into(), "run".into()].into_iter().chain(flags);
    crate::program().controller::<stunt::Stunts>().main_from(args)
}
