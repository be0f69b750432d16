//! `troupe convert`: the YurtAppSet for a daemon and its overrider.

use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Arg, ArgMatches, Command};

use super::cluster::{self, Cluster};
use super::terminal;
use super::world::{Files, Id, Kind, World};
use crate::fleet::{self, Objects};

pub(crate) fn command() -> Command {
    Command::new("convert")
        .about("Print the YurtAppSet for a YurtAppDaemon and its YurtAppOverrider, and write nothing")
        .arg(Arg::new("name").value_name("DAEMON").help("Without it: every daemon in the namespace, or in the files"))
        .args(Files::flags("Use no cluster, and read the daemons, overriders and pools from"))
        .arg(cluster::namespace_flag("Without it: the context's"))
}

pub(crate) fn run(flags: &ArgMatches) -> ExitCode {
    convert(flags).inspect_err(terminal::complain).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn convert(flags: &ArgMatches) -> Result<()> {
    let namespace = flags.get_one::<String>("namespace");
    let mut world = World::default();
    match Files::of_flags(flags)? {
        Some(mut files) => {
            world.apply(files.wanted(namespace.map_or("default", |it| it))).into_iter().try_for_each(Err)?
        }
        None => cluster::block_on(read(&mut world, flags))?,
    }
    let (pools, overriders) = (world.copies(Kind::NodePool), world.copies(Kind::YurtAppOverrider));
    let objects = Objects { pools: &pools, overriders: &overriders, ..Objects::default() };
    // As kubectl prints it, a name may have its kind in front.
    let name = flags.get_one::<String>("name").and_then(|name| name.rsplit('/').next());

    let mut sets = Vec::new();
    for (id, daemon) in world.all(Kind::YurtAppDaemon).filter(|(id, _)| name.is_none_or(|name| name == id.name)) {
        let (mut set, notes) = fleet::convert(daemon, &objects).map_err(|why| anyhow!("{id}: {why}"))?;
        if namespace.is_none() && world.sources.get(id).is_some_and(|it| it.text(&["metadata", "namespace"]).is_none())
        {
            set["metadata"].as_object_mut().map(|metadata| metadata.remove("namespace"));
        }
        notes.iter().for_each(|note| terminal::warn(&format!("{id}: {note}")));
        sets.push(serde_saphyr::to_string(&set).with_context(|| format!("cannot write the set for {id}"))?);
    }
    ensure!(!sets.is_empty(), "there is no YurtAppDaemon{}", name.map(|name| format!(" {name:?}")).unwrap_or_default());
    terminal::print(|out| out.write_all(sets.join("---\n").as_bytes()))
}

async fn read(world: &mut World, flags: &ArgMatches) -> Result<()> {
    let cluster = Cluster::connect(&cluster::options(flags)?)?;
    for kind in [Kind::YurtAppDaemon, Kind::YurtAppOverrider, Kind::NodePool] {
        let objects =
            cluster.list(&kind.resource(), kind.is_namespaced().then(|| cluster.namespace(flags)), "").await?;
        world.objects.extend(objects.into_iter().map(|object| (Id::of(kind, &object), object)));
    }
    Ok(())
}
