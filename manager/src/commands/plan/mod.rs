//! `troupe plan`: what the controllers would change, for the cluster as it is or with files applied.

mod alike;
mod markdown;
mod predict;
mod print;
mod prune;
mod report;
mod scope;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::builder::NonEmptyStringValueParser;
use clap::{Arg, ArgAction, ArgMatches, Command};
use troupe_actors::config::Options;

use self::print::Detail;
use self::report::{Action, Change, Problem, Report};
use self::scope::Scope;
use super::cluster::{self, Cluster};
use super::terminal::{self, counted};
use super::world::{Files, Id, Kind, Refused};

/// The exit statuses of `kubectl diff`.
const NO_CHANGES: u8 = 0;
const CHANGES: u8 = 1;
const FAILED: u8 = 2;

pub(crate) fn command() -> Command {
    let switch = |name: &'static str| Arg::new(name).long(name).action(ArgAction::SetTrue);
    let namespace =
        cluster::namespace_flag("The namespace of the files' objects that name none. Without it: the context's");
    let output = Arg::new("output")
        .short('o')
        .long("output")
        .value_name("FORMAT")
        .value_parser(["text", "json", "markdown"])
        .default_value("text")
        .help("The form of the plan");
    let selector = Arg::new("selector")
        .short('l')
        .long("selector")
        .value_name("SELECTOR")
        .value_parser(NonEmptyStringValueParser::new())
        .requires("prune")
        .help("The label selector for --prune, such as app.kubernetes.io/part-of=shops");
    let fail_on = Arg::new("fail-on")
        .long("fail-on")
        .value_name("WHAT")
        .value_delimiter(',')
        .value_parser(["delete", "restart", "warning"])
        .action(ArgAction::Append)
        .help("Exit with 1 only if the plan has one of these, and otherwise with 0");
    Command::new("plan")
        .about("Show what the controllers would change, and write nothing")
        .after_help("Exit status: 0 if nothing would change, 1 if something would, 2 on an error.")
        .args(Files::flags("Plan as if you applied"))
        .args([namespace.requires("filename"), output])
        .arg(switch("summary").help("Group the pools that change alike, and show no diffs"))
        .arg(
            switch("prune")
                .requires("filename")
                .requires("selector")
                .help("Plan as if the objects that match --selector and are in no file were deleted"),
        )
        .args([selector, fail_on])
}

pub(crate) fn run(flags: &ArgMatches) -> ExitCode {
    plan(flags).inspect_err(terminal::complain).unwrap_or(FAILED).into()
}

fn plan(flags: &ArgMatches) -> Result<u8> {
    let (options, files) = (cluster::options(flags)?, Files::of_flags(flags)?);
    let (report, refused) = cluster::block_on(survey(options, files, flags))?;
    let detail = if flags.get_flag("summary") { Detail::Summary } else { Detail::Diffs };
    terminal::print(|out| match flags.get_one::<String>("output").map(String::as_str) {
        Some("json") => terminal::json(&report, out),
        Some("markdown") => markdown::write(&report, detail, out),
        _ => print::text(&report, detail, out),
    })?;

    refused.into_iter().try_for_each(Err)?;
    if let Some(problem) = report.problems.iter().find(|problem| problem.source.is_some()) {
        bail!(print::problem(problem));
    }
    let Some(feared) = flags.get_many::<String>("fail-on") else {
        return Ok(if report.changes.is_empty() { NO_CHANGES } else { CHANGES });
    };
    let found = feared.map(String::as_str).filter(|&what| match what {
        "delete" => report.own_changes().any(|change| change.action == Action::Delete),
        "restart" => report.own_changes().any(|change| change.has_own_restart() || change.evicts_pods),
        _ => !report.warnings.is_empty(),
    });
    let found = found.inspect(|what| terminal::warn(&format!("the plan has a {what}, which --fail-on names")));
    Ok(if found.count() > 0 { CHANGES } else { NO_CHANGES })
}

async fn survey(options: Options, files: Option<Files>, flags: &ArgMatches) -> Result<(Report, Vec<Refused>)> {
    let cluster = Cluster::connect(&options)?;
    let scope = Scope { controllers: options.controllers, namespaces: options.namespaces };
    let (mut report, has_files, mut files) = (Report::default(), files.is_some(), files.unwrap_or_default());

    let mut wanted = files.wanted(cluster.namespace(flags));
    for (kind, &count) in &files.others {
        let note = format!("left out {} of kind {kind}", counted(count, "object"));
        if Files::is_ours(kind) { report.warn_of_a_gap(note) } else { report.notes.push(note) }
    }
    for unwatched in wanted.extract_if(.., |object| !scope.watches(&object.id)) {
        let is_off = unwatched.id.kind == Kind::YurtAppSet && !scope.reads(Kind::YurtAppSet);
        let remedy = if is_off { "; add --controllers='*,yurtappset'" } else { "" };
        report.warn_of_a_gap(format!("left out {}, by --controllers or --namespaces{remedy}", unwatched.id));
    }

    let in_files: Vec<_> = wanted.iter().map(|object| object.id.clone()).collect();
    let mut world = scope.read(&cluster, &in_files, &mut report.notes).await?;
    let mut anyway = has_files.then(Report::default);
    anyway.iter_mut().for_each(|anyway| predict::predict(&world, &scope, anyway));
    let refused = world.apply(wanted);
    report.problems.extend(refused.iter().map(|it| Problem {
        object: it.id.clone(),
        message: it.why.clone(),
        source: Some(it.place.clone()),
    }));

    let mut pruned: Vec<Change> = Vec::new();
    if let Some(selector) = flags.get_one::<String>("selector") {
        let in_files = BTreeSet::from_iter(&in_files);
        // As in kubectl, -n keeps a prune to that namespace and to those which the files name.
        let is_near = |id: &Id| {
            !id.kind.is_namespaced()
                || flags.get_one::<String>("namespace").is_none_or(|given| *given == id.namespace)
                || in_files.iter().any(|kept| kept.namespace == id.namespace)
        };
        for id in prune::candidates(&cluster, &scope, &world, selector).await? {
            if !in_files.contains(&id) && is_near(&id) {
                pruned.extend(prune::remove(&mut world, &id));
            }
        }
    }
    predict::predict(&world, &scope, &mut report);
    anyway.iter().for_each(|anyway| report.set_apart(anyway));
    report.changes.extend(pruned);
    Ok((report, refused))
}
