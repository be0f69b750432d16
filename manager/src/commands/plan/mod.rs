//! `troupe plan`: what the controllers would change, for the cluster as it is or with files applied.

mod admit;
mod apply;
mod cluster;
mod manifest;
mod predict;
mod print;
mod report;
#[cfg(test)]
mod tests;
mod world;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use troupe_actors::Controller;
use troupe_actors::config::{Options, Selection};

use self::cluster::Cluster;
use self::manifest::Manifest;
use self::report::Report;
use self::world::{Kind, World};
use super::terminal::{RED, counted, printable};
use crate::controllers::nodepool::{Definition, Pools};
use crate::controllers::yurtappdaemon::Daemons;

/// The exit statuses of `kubectl diff`.
const NO_CHANGES: u8 = 0;
const CHANGES: u8 = 1;
const FAILED: u8 = 2;

/// The flags of `run` that decide what the controllers see.
const SHARED_FLAGS: [&str; 5] = ["config", "kubeconfig", "context", "controllers", "namespaces"];

pub(crate) fn command(flags_of_run: Vec<Arg>) -> Command {
    let files = Arg::new("filename")
        .short('f')
        .long("filename")
        .value_name("FILE")
        .value_parser(value_parser!(PathBuf))
        .action(ArgAction::Append)
        .help("Plan as if this YAML or JSON were applied; - is standard input. May be repeated");
    let namespace = Arg::new("namespace")
        .short('n')
        .long("namespace")
        .value_name("NAME")
        .requires("filename")
        .help("The namespace of the files' objects that name none. Without it: the context's");
    let output = Arg::new("output")
        .short('o')
        .long("output")
        .value_name("FORMAT")
        .value_parser(["text", "json"])
        .default_value("text")
        .help("The form of the plan");
    Command::new("plan")
        .about("Show what the controllers would change, and write nothing")
        .after_help("Exit status: 0 if nothing would change, 1 if something would, 2 on an error.")
        .args([files, namespace, output])
        .args(flags_of_run.into_iter().filter(|flag| SHARED_FLAGS.contains(&flag.get_id().as_str())))
}

pub(crate) fn run(flags: &ArgMatches) -> ExitCode {
    let status = plan(flags).unwrap_or_else(|error| {
        complain(&format!("{error:#}"));
        FAILED
    });
    status.into()
}

fn complain(message: &str) {
    let _ = writeln!(anstream::stderr(), "{RED}error:{RED:#} {}", printable(message));
}

fn plan(flags: &ArgMatches) -> Result<u8> {
    let program = crate::program();
    let config = program.schema()?.load(flags, std::env::vars_os())?;
    let options = Options::new(&config, &program.controller_names())?;
    let mut manifests = Vec::new();
    for path in flags.get_many::<PathBuf>("filename").into_iter().flatten() {
        manifests.extend(manifest::read(path)?);
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let report = runtime.block_on(survey(options, manifests, flags.get_one("namespace")))?;

    let mut out = BufWriter::new(anstream::stdout().lock());
    let printed = match flags.get_one::<String>("output").map(String::as_str) {
        Some("json") => print::json(&report, &mut out),
        _ => print::text(&report, &mut out),
    };
    match printed.and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
        result => result.context("cannot write the plan")?,
    }

    let status = if report.changes.is_empty() { NO_CHANGES } else { CHANGES };
    let in_files = report.problems.iter().find(|problem| problem.source.is_some());
    in_files.map_or(Ok(status), |problem| anyhow::bail!(print::problem(problem)))
}

async fn survey(options: Options, manifests: Vec<Manifest>, namespace: Option<&String>) -> Result<Report> {
    let cluster = Cluster(troupe_actors::connect_unfenced(
        crate::NAME,
        options.kubeconfig.as_deref(),
        options.context.as_deref(),
    )?);
    let scope = Scope { controllers: options.controllers, namespaces: options.namespaces };
    let mut report = Report::default();

    let namespace = namespace.map_or(cluster.0.default_namespace(), String::as_str);
    let (mut wanted, others) = apply::sort_out(manifests, namespace)?;
    for (kind, count) in others {
        report.notes.push(format!("left out {} of kind {kind}", counted(count, "object")));
    }
    for unwatched in wanted.extract_if(.., |object| !scope.watches(&object.id)) {
        report.notes.push(format!("left out {}, by --controllers or --namespaces", unwatched.id));
    }

    let mut world = cluster.read(&scope, &mut report.notes).await?;
    apply::apply(&mut world, wanted)?;
    cluster.read_owned(&mut world).await?;
    predict::predict(&world, &scope, &mut report);
    Ok(report)
}

/// What a manager with the same flags would look at.
struct Scope {
    controllers: Selection,
    /// Empty means all.
    namespaces: Vec<String>,
}

impl Scope {
    fn reads(&self, kind: Kind) -> bool {
        let (pools, daemons) = (self.controllers.is_on(Pools::NAME), self.controllers.is_on(Daemons::NAME));
        match kind {
            Kind::NodePool => pools || daemons,
            Kind::Node => pools,
            Kind::YurtAppDaemon | Kind::YurtAppOverrider => daemons,
        }
    }

    fn watches(&self, id: &world::Id) -> bool {
        let is_anywhere = self.namespaces.is_empty() || !id.kind.is_namespaced();
        self.reads(id.kind) && (is_anywhere || self.namespaces.contains(&id.namespace))
    }

    fn runs_nodepool(&self, world: &World) -> bool {
        match world.pool_definition() {
            Definition::Ours => self.controllers.is_on(Pools::NAME),
            Definition::Foreign => self.controllers.is_named(Pools::NAME),
        }
    }
}
