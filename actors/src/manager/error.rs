//! Why a manager does not start, or does not stop cleanly.

use std::fmt::Display;

use crate::client::ConnectError;

/// A manager could not start, or a thread of it did not end. It displays as one line that names the cause.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ManagerError {
    message: String,
    /// Whether the user's configuration is at fault.
    pub(crate) is_usage: bool,
}

impl ManagerError {
    pub(crate) fn usage(error: impl Display) -> Self {
        Self { message: error.to_string(), is_usage: true }
    }

    pub(crate) fn other(error: impl Display) -> Self {
        Self { message: error.to_string(), is_usage: false }
    }

    /// clap's message, without the usage that follows it.
    pub(crate) fn of_flags(error: &clap::Error) -> Self {
        let text = error.to_string();
        let paragraphs = text.trim_start_matches("error: ").split("\n\n");
        let useful = paragraphs.take_while(|part| !part.starts_with("Usage:") && !part.starts_with("For more"));
        let useful: Vec<_> = useful.map(|part| part.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
        Self::usage(useful.join("; "))
    }
}

impl From<troupe_config::Error> for ManagerError {
    fn from(error: troupe_config::Error) -> Self {
        Self::usage(error)
    }
}

impl From<ConnectError> for ManagerError {
    fn from(error: ConnectError) -> Self {
        Self::usage(error)
    }
}
