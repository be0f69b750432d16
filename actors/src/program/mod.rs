//! The entry point: a name and some controllers make a whole program.

mod export;
mod failure;
pub(crate) mod listener;
mod logging;
mod manager;
mod print;
mod probes;
mod roles;
mod traces;

use std::{collections::BTreeMap, env, ffi::OsString, process::ExitCode, sync::Arc};

use clap::{Arg, ArgMatches, Command, value_parser};
use clap_complete::Shell;
use troupe_config::{Options, Schema, settings};

pub(crate) use self::failure::Failure;
use crate::{
    controller::{Controller, Declarations, Inputs, Role},
    crd::{Crd, Owner},
    status,
};

type Action = Box<dyn FnOnce(&ArgMatches) -> ExitCode>;

/// A controller manager, with the commands `run`, `status`, `crds`, `rbac`, `config` and `completions`.
///
/// Its name is also the Lease's default name, the field manager, and in capitals the prefix of its
/// environment variables.
pub struct Program {
    name: &'static str,
    version: &'static str,
    about: &'static str,
    examples: Vec<(&'static str, &'static str)>,
    kubernetes: Option<&'static str>,
    roles: Vec<Role>,
    commands: Vec<(Command, Action)>,
}

/// The controllers that are switched on, each with what it declared.
struct Cast {
    inputs: Arc<Inputs>,
    members: Vec<(Role, Declarations)>,
}

impl Program {
    /// A program without controllers. `version` is a semantic version: it decides whether this
    /// program may upgrade a CRD that another release of it installed.
    pub fn new(name: &'static str, version: &'static str) -> Self {
        Self {
            name,
            version,
            about: "A Kubernetes controller manager",
            examples: Vec::new(),
            kubernetes: None,
            roles: Vec::new(),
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

    /// Has `--version` name the versions of Kubernetes that the program is for, such as `1.29 to 1.34`.
    #[must_use]
    pub fn kubernetes(self, range: &'static str) -> Self {
        Self { kubernetes: Some(range), ..self }
    }

    /// Adds a controller, and its settings.
    #[must_use]
    pub fn controller<C: Controller>(mut self) -> Self {
        self.roles.push(Role::of::<C>());
        self
    }

    /// Adds a command. `action` gets its arguments, and is called outside any async runtime.
    #[must_use]
    pub fn command(mut self, command: Command, action: impl FnOnce(&ArgMatches) -> ExitCode + 'static) -> Self {
        self.commands.push((command, Box::new(action)));
        self
    }

    /// The names of its controllers, in the order in which they were added.
    pub fn controller_names(&self) -> Vec<&'static str> {
        self.roles.iter().map(|role| role.name).collect()
    }

    /// All settings of `run`, for a command that reads the same flags, variables and file.
    pub fn schema(&self) -> Result<Schema, troupe_config::Error> {
        let own = self.roles.iter().flat_map(|role| role.settings);
        Schema::new(self.name, settings::ALL.iter().chain(own).copied().collect())
    }

    /// Does what the command line says. Return the result from `main`.
    ///
    /// The status is 0 after a clean stop, 2 for bad usage or configuration, and 1 otherwise.
    pub fn main(self) -> ExitCode {
        self.main_from(env::args_os())
    }

    /// Like [`main`](Self::main), with the given arguments. The first is the program's own name.
    pub fn main_from(self, args: impl IntoIterator<Item = impl Into<OsString>>) -> ExitCode {
        let name = self.name;
        self.execute(args.into_iter().map(Into::into).collect()).unwrap_or_else(|failure| failure.report(name))
    }

    fn execute(mut self, args: Vec<OsString>) -> Result<ExitCode, Failure> {
        // With two providers linked, rustls panics in whatever needs one before the choice is made.
        crate::client::crypto::provider();
        self.check_names()?;
        let schema = self.schema().map_err(Failure::other)?;
        let mut cli = self.cli(&schema);
        let matches = cli.try_get_matches_from_mut(args)?;
        let Some((command, args)) = matches.subcommand() else {
            return Ok(ExitCode::SUCCESS);
        };

        if let Some(index) = self.commands.iter().position(|(added, _)| added.get_name() == command) {
            let (_, action) = self.commands.swap_remove(index);
            return Ok(action(args));
        }
        match command {
            "completions" => print::completions(args.get_one("shell").copied(), &mut cli),
            "run" => manager::run(self.cast(&schema, args)?),
            "status" => print::write_stdout(status::command::report(&schema, args)?.as_bytes()),
            "crds" => print::crds(&self.cast(&schema, args)?),
            "rbac" => print::rbac(&self.cast(&schema, args)?, args),
            _ => print::config(&self.cast(&schema, args)?),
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
        Command::new(self.name)
            .version(format!("{}{range}", self.version))
            .about(self.about)
            .after_help(format!("{controllers}{heading}{}", examples.collect::<String>()))
            .subcommand_required(true)
            .arg_required_else_help(true)
            .subcommand(configured("run", "Run the manager").after_help(&controllers))
            .subcommand(status::command::command(schema))
            .subcommands(self.commands.iter().map(|(command, _)| command.clone()))
            .subcommand(configured("crds", "Print the CRDs of the enabled controllers"))
            .subcommand(configured("rbac", "Print the roles that the enabled controllers need").arg(roles::argument()))
            .subcommand(configured("config", "Print the effective configuration"))
            .subcommand(Command::new("completions").about("Print a shell's completion script").arg(shell))
    }

    fn check_names(&self) -> Result<(), Failure> {
        let names = self.controller_names();
        for (index, name) in names.iter().enumerate() {
            let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
            if !name.starts_with(|c: char| c.is_ascii_lowercase()) || !name.chars().all(allowed) {
                return Err(Failure::other(format!(
                    "controller {name:?}: a name is a lower-case letter, then more of them, digits and dashes"
                )));
            }
            if names[..index].contains(name) {
                return Err(Failure::other(format!("controller {name}: two controllers have this name")));
            }
        }
        Ok(())
    }

    fn cast(&self, schema: &Schema, args: &ArgMatches) -> Result<Cast, Failure> {
        let config = schema.load(args, env::vars_os())?;
        let options = Options::new(&config, &self.controller_names())?;
        let inputs = Inputs::new(Owner { program: self.name.into(), version: self.version.into() }, config, options);
        let on = self.roles.iter().filter(|role| inputs.options.controllers.is_on(role.name));
        let members = on.map(|role| Ok((*role, role.declarations(&inputs)?))).collect::<Result<_, String>>();
        let members: Vec<(Role, Declarations)> = members.map_err(Failure::other)?;
        let cast = Cast { inputs, members };
        cast.check_namespaces()?;
        Ok(cast)
    }
}

impl Cast {
    /// The members' CRDs, by name.
    fn crds(&self) -> BTreeMap<String, Crd> {
        let crds = self.members.iter().flat_map(|(_, declared)| &declared.crds).map(|crd| crd.build());
        crds.map(|crd| (crd.name().to_owned(), crd)).collect()
    }

    /// Leaving such controllers out of `*` would be handier, but could stop one that a cluster relies on.
    fn check_namespaces(&self) -> Result<(), Failure> {
        let refusal = |(role, declared): &(Role, Declarations)| Some((role.name, declared.needs_all_namespaces?));
        let refusals: Vec<_> = self.members.iter().filter_map(refusal).collect();
        let Inputs { config, options, .. } = &*self.inputs;
        if refusals.is_empty() || options.namespaces.is_empty() {
            return Ok(());
        }
        let reasons = refusals.iter().map(|(name, why)| format!("the {name} controller cannot be confined: {why}; "));
        let cure = match refusals.len() == self.members.len() {
            true => "leave out --namespaces".to_owned(),
            false => {
                let off: String = refusals.iter().map(|(name, _)| format!("-{name},")).collect();
                let rest = config.get(&settings::CONTROLLERS).join(",");
                format!("to run the others, use --controllers='{off}{rest}'")
            }
        };
        Err(config.invalid(&settings::NAMESPACES, reasons.collect::<String>() + &cure).into())
    }
}
