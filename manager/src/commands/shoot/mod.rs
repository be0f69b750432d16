//! `troupe shoot`: commands for a Shoot's owner. They need no rights beyond the owner's.

mod backups;
mod describe;
mod join;
mod login;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Arg, ArgMatches, Command};
use kube::api::ApiResource;

use self::login::Login;
use super::cluster::{self, Cluster};
use super::terminal;
use crate::api::{ExtendedShoot, Shoot};

pub(crate) fn command() -> Command {
    let of_a_shoot = |name, about| {
        Command::new(name).about(about).arg(Arg::new("name").value_name("NAME").required(true).help("The Shoot"))
    };
    let server =
        Arg::new("server").long("server").value_name("URL").value_parser(login::https_url).help(
            "Reach the Shoot here and not at its own address, such as https://127.0.0.1:6443 for a forwarded port",
        );
    let access = Arg::new("access")
        .long("access")
        .value_name("NAME")
        .help("An entry of spec.access. Without it: the administrator");
    Command::new("shoot")
        .about("Log in to a Shoot, join a node to it, see how it is, or restore a backup")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .arg(cluster::namespace_flag("Without it: the context's").global(true))
        .subcommands([
            of_a_shoot("kubeconfig", "Print a kubeconfig, which is good for at least four hours")
                .args([&access, &server]),
            of_a_shoot("join-command", "Create a bootstrap token, and print the command that joins a node with it")
                .args([join::ttl_flag(), server]),
            of_a_shoot("describe", "Show its address, add-ons, conditions and Events"),
            of_a_shoot("backups", "List the backups that it can be restored from"),
            of_a_shoot("restore", "Roll it back to a backup. What was written since is undone").arg(backups::flag()),
        ])
}

pub(crate) fn run(flags: &ArgMatches) -> ExitCode {
    cluster::block_on(shoot(flags)).inspect_err(terminal::complain).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn shoot(flags: &ArgMatches) -> Result<()> {
    let (verb, flags) = flags.subcommand().context("no command is given")?;
    let garden = Cluster::connect(&cluster::options(flags)?)?;
    let flag = |name| flags.get_one::<String>(name).map(String::as_str);
    let (namespace, name) = (garden.namespace(flags), flag("name").context("no Shoot is given")?);
    let found = garden.get(&ApiResource::erase::<Shoot>(&()), Some(namespace), name).await?;
    let found = found.with_context(|| format!("there is no Shoot {name:?} in the namespace {namespace}"))?;
    let shoot: ExtendedShoot = serde_json::from_value(found).context("the Shoot cannot be read")?;
    let print_styled =
        |lines: Vec<String>| terminal::print(|out| lines.iter().try_for_each(|it| writeln!(out, "{it}")));
    let text = match verb {
        "describe" => return print_styled(describe::lines(&garden, &shoot).await),
        "backups" => return print_styled(backups::list(&shoot)?),
        "restore" => backups::restore(&garden, &shoot, flag("backup").context("no backup is given")?).await?,
        "join-command" => join::command(&Login::read(&garden, &shoot, None, flag("server")).await?, flags).await?,
        _ => {
            let login = Login::read(&garden, &shoot, flag("access"), flag("server")).await?;
            if let Err(error) = login.connect().await {
                terminal::warn(&format!("{error:#}"));
            }
            serde_saphyr::to_string(&login.kubeconfig())?
        }
    };
    terminal::print(|out| terminal::lines(&text, out))
}
