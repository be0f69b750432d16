//! The commands that only print.

use std::io::{self, Write};

use clap::{ArgMatches, Command};
use clap_complete::Shell;
use serde::Serialize;

use super::{manifests::Installation, roles};
use crate::manager::{ControllerSet, ManagerError};

pub(super) fn crds(set: &ControllerSet) -> Result<(), ManagerError> {
    output(set, &documents(set.crds().into_values().map(|crd| crd.stamped(&set.inputs.owner)))?)
}

pub(super) fn rbac(set: &ControllerSet, args: &ArgMatches) -> Result<(), ManagerError> {
    output(set, &documents(roles::objects(set, roles::account(args)))?)
}

pub(super) fn webhooks(set: &ControllerSet) -> Result<(), ManagerError> {
    let objects =
        set.webhooks.iter().flat_map(|webhooks| webhooks.service().into_iter().chain(webhooks.configurations()));
    output(set, &documents(objects)?)
}

pub(super) fn manifests(installation: &Installation) -> Result<(), ManagerError> {
    output(&installation.set, &documents(installation.objects())?)
}

pub(super) fn config(set: &ControllerSet) -> Result<(), ManagerError> {
    output(set, &set.inputs.config.to_yaml())
}

pub(super) fn completions(shell: Option<Shell>, cli: &mut Command) -> Result<(), ManagerError> {
    let (name, mut script) = (cli.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell.unwrap_or(Shell::Bash), cli, name, &mut script);
    write_stdout(&script)
}

pub(super) fn documents(objects: impl IntoIterator<Item = impl Serialize>) -> Result<String, ManagerError> {
    let document = |object| serde_saphyr::to_string(&object).map(|yaml| format!("---\n{yaml}"));
    objects.into_iter().map(document).collect::<Result<_, _>>().map_err(ManagerError::other)
}

fn output(set: &ControllerSet, text: &str) -> Result<(), ManagerError> {
    for warning in &set.inputs.options.warnings {
        _ = writeln!(io::stderr(), "{}: warning: {warning}", set.inputs.owner.program);
    }
    write_stdout(text.as_bytes())
}

pub(super) fn write_stdout(bytes: &[u8]) -> Result<(), ManagerError> {
    let mut stdout = io::stdout();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        // A reader such as `head` may have seen enough.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(ManagerError::other(format!("cannot write: {error}")))
        }
        _ => Ok(()),
    }
}
