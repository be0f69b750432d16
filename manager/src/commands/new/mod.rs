//! `troupe new`: a new operator, with a test, a Dockerfile and a README.

mod library;
mod names;
mod project;

use std::{fs, io, path::Path, process::ExitCode};

use anyhow::{Context, Result, bail};
use clap::{Arg, ArgMatches, Command};

use self::{library::Library, project::Project};
use super::terminal;

pub(crate) fn command() -> Command {
    let required = |name, value, help| Arg::new(name).value_name(value).required(true).help(help);
    Command::new("new").about("Write a new operator into a folder of its name").args([
        required("name", "NAME", "The program's name, such as widget-operator").value_parser(names::program),
        required("group", "GROUP", "The API group of its kind, such as example.com")
            .long("group")
            .value_parser(names::group),
        required("kind", "KIND", "The kind that it reconciles, such as Widget").long("kind").value_parser(names::kind),
        required("library", "PATH|GIT", "A clone of Troupe's repository, or its git URL").long("library"),
    ])
}

pub(crate) fn run(flags: &ArgMatches) -> ExitCode {
    new(flags).inspect_err(terminal::complain).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn new(flags: &ArgMatches) -> Result<()> {
    let [name, group, kind, library] =
        ["name", "group", "kind", "library"].map(|flag| flags.get_one::<String>(flag).map_or("", String::as_str));
    let library = Library::find(library)?;
    let mut files = Project { name, group, kind, library: &library }.files();
    files.extend(library.lock_file().map(|lock| ("Cargo.lock", lock)));
    write(Path::new(name), &files)?;
    terminal::print(|out| {
        writeln!(
            out,
            "Wrote {name}/. Its README.md says how to run and deploy it. To test it:\n\n  cd {name} && cargo test"
        )
    })
}

/// Nothing is overwritten, and nothing is left of a folder that could not be finished.
fn write(folder: &Path, files: &[(&str, String)]) -> Result<()> {
    match fs::create_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => bail!("{} exists already", folder.display()),
        created => created.with_context(|| format!("cannot create {}", folder.display()))?,
    }
    let written = files.iter().try_for_each(|(file, text)| {
        let path = folder.join(file);
        let written = fs::create_dir_all(path.parent().unwrap_or(folder)).and_then(|()| fs::write(&path, text));
        written.with_context(|| format!("cannot write {}", path.display()))
    });
    written.inspect_err(|_| _ = fs::remove_dir_all(folder))
}
