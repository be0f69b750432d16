//! How a program reports that it stops early: one line, and an exit status.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::error::ErrorKind::{DisplayHelp, DisplayHelpOnMissingArgumentOrSubcommand, DisplayVersion};

use crate::manager::ManagerError;

pub(super) fn report(program: &str, error: &ManagerError) -> ExitCode {
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    _ = writeln!(io::stderr(), "{program}: {}", error.to_string().chars().map(escape).collect::<String>());
    ExitCode::from(if error.is_usage { 2 } else { 1 })
}

/// `--help` and `--version` are no failures, but clap ends with them the same way.
pub(super) fn help_or_mistake(error: &clap::Error) -> Result<ExitCode, ManagerError> {
    if !matches!(error.kind(), DisplayHelp | DisplayHelpOnMissingArgumentOrSubcommand | DisplayVersion) {
        return Err(ManagerError::of_flags(error));
    }
    _ = error.print();
    Ok(ExitCode::from(if error.use_stderr() { 2 } else { 0 }))
}
