//! The entry point: a name and some controllers make a whole program.

mod failure;
mod log_writer;
mod logging;
mod manifests;
mod print;
mod roles;
mod run;
mod status;

use std::{env, ffi::OsString, panic::resume_unwind, process::ExitCode, thread};

use clap::{Arg, ArgMatches, Command, value_parser};
use clap_complete::Shell;
use troupe_config::Schema;

use crate::{
    controller::{Controller, ControllerSpec},
    manager::{Catalog, ManagerError},
};

type Action = Box<dyn FnOnce(&ArgMatches) -> ExitCode>;

/// A controller manager, with the commands `run`, `status`, `crds`, `rbac`, `manifests`, `config` and
/// `completions`. One that has webhooks also has `webhooks`.
///
/// The program's name is also the default name of the Lease, the field manager, and (in capitals) the prefix of its
/// environment variables. To write your own `main`, use [`Manager`](crate::Manager) instead.
pub struct Program {
    catalog: Catalog,
    about: &'static str,
    examples: Vec<(&'static str, &'static str)>,
    kubernetes: Option<&'static str>,
    image_flag: Option<&'static str>,
    commands: Vec<(Command, Action)>,
}

impl Program {
    /// A program without controllers. `version` is a semantic version: it decides whether this
    /// program may upgrade a CRD that another release of it installed.
    pub fn new(name: &'static str, version: &'static str) -> Self {
        Self {
            catalog: Catalog { name, version, controllers: Vec::new() },
            about: "A Kubernetes controller manager",
            examples: Vec::new(),
            kubernetes: None,
            image_flag: None,
            commands: Vec::new(),
        }
    }

    /// Sets the line that `--help` begins with.
    #[must_use]
    pub fn about(self, about: &'static str) -> Self {
        Self { about, ..self }
    }

    /// Adds an example to the end of `--help`: what it does, and its command line.
    #[must_use]
    pub fn example(mut self, purpose: &'static str, command: &'static str) -> Self {
        self.examples.push((purpose, command));
        self
    }

    /// Makes `--version` print the versions of Kubernetes that the program is for, such as `1.29 to 1.34`.
    #[must_use]
    pub fn kubernetes(self, range: &'static str) -> Self {
        Self { kubernetes: Some(range), ..self }
    }

    /// Makes `manifests` pass its `--image` to the Pods as the setting `name`, unless the user gives that flag. Use it
    /// for a controller that runs the program's own image elsewhere.
    #[must_use]
    pub fn image_flag(self, name: &'static str) -> Self {
        Self { image_flag: Some(name), ..self }
    }

    /// Adds a controller, and its settings.
    #[must_use]
    pub fn controller<C: Controller>(mut self) -> Self {
        self.catalog.controllers.push(ControllerSpec::of::<C>());
        self
    }

    /// Adds a command. `action` gets its arguments, on the thread that called [`main`](Self::main).
    #[must_use]
    pub fn command(mut self, command: Command, action: impl FnOnce(&ArgMatches) -> ExitCode + 'static) -> Self {
        self.commands.push((command, Box::new(action)));
        self
    }

    /// The names of its controllers, in the order in which they were added.
    pub fn controller_names(&self) -> Vec<&'static str> {
        self.catalog.controller_names()
    }

    /// All settings of `run`, for a command that reads the same flags, variables and file.
    pub fn schema(&self) -> Result<Schema, troupe_config::Error> {
        self.catalog.schema()
    }

    /// Parses the command line and runs the command. Return the result from `main`.
    ///
    /// The exit status is 0 after a clean stop, 2 for bad usage or configuration, and 1 otherwise.
    pub fn main(self) -> ExitCode {
        self.main_from(env::args_os())
    }

    /// Like [`main`](Self::main), with the given arguments. The first is the program's own name.
    pub fn main_from(self, args: impl IntoIterator<Item = impl Into<OsString>>) -> ExitCode {
        let name = self.catalog.name;
        self.execute(args.into_iter().map(Into::into).collect()).unwrap_or_else(|error| failure::report(name, &error))
    }

    fn execute(mut self, args: Vec<OsString>) -> Result<ExitCode, ManagerError> {
        // With two providers linked, rustls panics in whatever needs one before the choice is made.
        crate::client::crypto::provider();
        self.catalog.check_names()?;
        let schema = self.schema().map_err(ManagerError::other)?;
        let mut cli = self.cli(&schema);
        let matches = match cli.try_get_matches_from_mut(args) {
            Ok(matches) => matches,
            Err(error) => return failure::help_or_mistake(&error),
        };
        let Some((command, args)) = matches.subcommand() else {
            return Ok(ExitCode::SUCCESS);
        };

        if let Some(index) = self.commands.iter().position(|(added, _)| added.get_name() == command) {
            let (_, action) = self.commands.swap_remove(index);
            return Ok(action(args));
        }
        let (catalog, config) = (&self.catalog, || schema.load(args, env::vars_os()));
        match command {
            "completions" => print::completions(args.get_one("shell").copied(), &mut cli),
            "run" => outside_runtime(|| run::run(catalog, config()?)),
            "status" => print::write_stdout(outside_runtime(|| status::report(&schema, args))?.as_bytes()),
            "crds" => print::crds(&catalog.select(config()?)?),
            "rbac" => print::rbac(&catalog.select(config()?)?, args),
            "webhooks" => print::webhooks(&catalog.select(config()?)?),
            "manifests" => print::manifests(&manifests::Installation::new(catalog, &schema, self.image_flag, args)?),
            _ => print::config(&catalog.select(config()?)?),
        }?;
        Ok(ExitCode::SUCCESS)
    }

    fn cli(&self, schema: &Schema) -> Command {
        let configured = |name, about| Command::new(name).about(about).args(schema.args());
        let shell = Arg::new("shell").value_name("SHELL").required(true).value_parser(value_parser!(Shell));
        let controllers = format!("Controllers: {}", self.controller_names().join(", "));
        let range = self.kubernetes.map(|range| format!(" (Kubernetes {range})")).unwrap_or_default();
        let heading = if self.examples.is_empty() { "" } else { "\n\nExamples:" };
        let examples = self.examples.iter().map(|(purpose, command)| format!("\n  # {purpose}\n  {command}\n"));
        let webhooks = || configured("webhooks", "Print the webhook configurations and their Service");
        let later =
            self.catalog.has_webhooks().then(webhooks).into_iter().chain([manifests::command(self.catalog.name)]);
        // Skip a built-in command if the program defines its own with that name, as an older one may.
        let later = later.filter(|ours| self.commands.iter().all(|(added, _)| added.get_name() != ours.get_name()));
        Command::new(self.catalog.name)
            .version(format!("{}{range}", self.catalog.version))
            .about(self.about)
            .after_help(format!("{controllers}{heading}{}", examples.collect::<String>()))
            .subcommand_required(true)
            .arg_required_else_help(true)
            .subcommand(configured("run", "Run the manager").after_help(&controllers))
            .subcommand(status::command(schema))
            .subcommands(self.commands.iter().map(|(command, _)| command.clone()))
            .subcommand(configured("crds", "Print the CRDs of the enabled controllers"))
            .subcommand(configured("rbac", "Print the roles that the enabled controllers need").arg(roles::argument()))
            .subcommands(later)
            .subcommand(configured("config", "Print the effective configuration"))
            .subcommand(Command::new("completions").about("Print a shell's completion script").arg(shell))
    }
}

/// A runtime cannot be started within another, as under `#[tokio::main]`, so there `work` gets a thread of its own.
fn outside_runtime<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    if tokio::runtime::Handle::try_current().is_err() {
        return work();
    }
    thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|panic| resume_unwind(panic))
}
