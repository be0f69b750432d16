//! Why a program stops early: one line, and an exit status.

use std::{
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
};

use clap::error::ErrorKind;

use crate::client::ConnectError;

pub(crate) enum Failure {
    /// `--help` and `--version` are no failures, but clap ends with them the same way.
    Help(clap::Error),
    Usage(String),
    Other(String),
}

impl Failure {
    pub(crate) fn other(error: impl Display) -> Self {
        Self::Other(error.to_string())
    }

    pub(super) fn report(self, program: &str) -> ExitCode {
        let (line, status) = match self {
            Self::Help(help) => {
                _ = help.print();
                return ExitCode::from(if help.use_stderr() { 2 } else { 0 });
            }
            Self::Usage(line) => (line, 2),
            Self::Other(line) => (line, 1),
        };
        let escape = |c: char| {
            if c.is_control() { c.escape_default().to_string() } else { c.to_string() }
        };
        _ = writeln!(io::stderr(), "{program}: {}", line.chars().map(escape).collect::<String>());
        ExitCode::from(status)
    }
}

impl From<clap::Error> for Failure {
    fn from(error: clap::Error) -> Self {
        use ErrorKind::{DisplayHelp, DisplayHelpOnMissingArgumentOrSubcommand, DisplayVersion};
        if matches!(error.kind(), DisplayHelp | DisplayHelpOnMissingArgumentOrSubcommand | DisplayVersion) {
            return Self::Help(error);
        }
        let text = error.to_string();
        let paragraphs = text.trim_start_matches("error: ").split("\n\n");
        let useful = paragraphs.take_while(|part| !part.starts_with("Usage:") && !part.starts_with("For more"));
        let useful: Vec<_> = useful.map(|part| part.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
        Self::Usage(useful.join("; "))
    }
}

impl From<troupe_config::Error> for Failure {
    fn from(error: troupe_config::Error) -> Self {
        Self::Usage(error.to_string())
    }
}

impl From<ConnectError> for Failure {
    fn from(error: ConnectError) -> Self {
        Self::Usage(error.to_string())
    }
}
