//! The commands that only print.

use std::io::{self, Write};

use clap::{ArgMatches, Command};
use clap_complete::Shell;
use serde::Serialize;

use super::{Cast, Failure, roles};

pub(super) fn crds(cast: &Cast) -> Result<(), Failure> {
    output(cast, &documents(cast.crds().into_values().map(|crd| crd.stamped(&cast.inputs.owner)))?)
}

pub(super) fn rbac(cast: &Cast, args: &ArgMatches) -> Result<(), Failure> {
    output(cast, &documents(roles::objects(cast, args))?)
}

pub(super) fn config(cast: &Cast) -> Result<(), Failure> {
    output(cast, &cast.inputs.config.to_yaml())
}

pub(super) fn completions(shell: Option<Shell>, cli: &mut Command) -> Result<(), Failure> {
    let (name, mut script) = (cli.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell.unwrap_or(Shell::Bash), cli, name, &mut script);
    write_stdout(&script)
}

fn documents(objects: impl IntoIterator<Item = impl Serialize>) -> Result<String, Failure> {
    let document = |object| serde_saphyr::to_string(&object).map(|yaml| format!("---\n{yaml}"));
    objects.into_iter().map(document).collect::<Result<_, _>>().map_err(Failure::other)
}

fn output(cast: &Cast, text: &str) -> Result<(), Failure> {
    for warning in &cast.inputs.options.warnings {
        _ = writeln!(io::stderr(), "{}: warning: {warning}", cast.inputs.owner.program);
    }
    write_stdout(text.as_bytes())
}

pub(super) fn write_stdout(bytes: &[u8]) -> Result<(), Failure> {
    let mut stdout = io::stdout();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        // A reader such as `head` may have seen enough.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::other(format!("cannot write: {error}")))
        }
        _ => Ok(()),
    }
}
