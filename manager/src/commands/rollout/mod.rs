//! `troupe rollout`: follows and steers the release of a daemon or set, through the API alone.

mod history;
mod status;
mod steer;
mod target;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Arg, ArgMatches, Command, value_parser};

use self::target::Target;
use super::cluster::{self, Cluster};
use super::terminal;

pub(crate) fn command() -> Command {
    let of_a_fleet = |name, about| {
        let target = Arg::new("target").value_name("NAME").required(true).num_args(1..=2);
        Command::new(name).about(about).arg(target.help("A daemon or set: NAME, yad/NAME or yas/NAME"))
    };
    let output = Arg::new("output")
        .short('o')
        .long("output")
        .value_name("FORMAT")
        .value_parser(["text", "json"])
        .default_value("text")
        .help("The form of the output");
    let number =
        |name: &'static str| Arg::new(name).long(name).value_name("NUMBER").value_parser(value_parser!(i64).range(0..));
    let pool = Arg::new("pool").value_name("POOL").required(true).help("The NodePool");
    Command::new("rollout")
        .about("Follow and steer the release of a YurtAppDaemon or YurtAppSet")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .arg(cluster::namespace_flag("Without it: the context's").global(true))
        .subcommands([
            of_a_fleet("status", "Show where each pool stands, or wait for the rollout")
                .after_help(
                    "Exit status: 1 if the rollout has failed, the time is up or there is an error, and otherwise 0.",
                )
                .args(status::flags())
                .arg(&output),
            of_a_fleet("history", "List the revisions")
                .args([number("revision").help("Print this revision's template"), output]),
            of_a_fleet("undo", "Go back to an earlier revision")
                .arg(number("to-revision").help("Without it: the one before")),
            of_a_fleet("promote", "Continue past a wave that is waiting for promotion"),
            of_a_fleet("skip", "Skip a pool in the current release").arg(pool),
            of_a_fleet("pause", "Stop updating further pools"),
            of_a_fleet("resume", "Continue a paused rollout"),
            of_a_fleet("approve", "Approve the workload deletions that the policy holds back"),
        ])
}

pub(crate) fn run(flags: &ArgMatches) -> ExitCode {
    cluster::block_on(rollout(flags)).inspect_err(terminal::complain).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn rollout(flags: &ArgMatches) -> Result<()> {
    let (verb, flags) = flags.subcommand().context("no command is given")?;
    let cluster = Cluster::connect(&cluster::options(flags)?)?;
    let words: Vec<_> = flags.get_many::<String>("target").into_iter().flatten().map(String::as_str).collect();
    let target = Target::find(&cluster, cluster.namespace(flags), &words.join("/")).await?;
    let said = match verb {
        "status" => return status::show(&target, flags).await,
        "history" => return history::show(&target, flags).await,
        "undo" => steer::undo(&target, revision(flags, "to-revision")).await,
        "promote" => steer::promote(&target).await,
        "skip" => steer::skip(&target, flags.get_one::<String>("pool").context("no pool is given")?).await,
        "approve" => steer::approve(&target).await,
        _ => steer::pause(&target, verb == "pause").await,
    };
    let said = said.with_context(|| target.to_string())?;
    terminal::print(|out| terminal::lines(&format!("{target} {said}"), out))
}

/// The revision number in a flag. As in kubectl, 0 means unset.
fn revision(flags: &ArgMatches, flag: &str) -> Option<i64> {
    flags.get_one(flag).copied().filter(|number| *number > 0)
}

fn wants_json(flags: &ArgMatches) -> bool {
    flags.get_one::<String>("output").is_some_and(|format| format == "json")
}
