//! One-line errors that say where a value came from.

use std::fmt::{self, Display};
use std::path::PathBuf;

/// A mistake in the configuration. It displays as one line: the source, then the cause.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub(crate) fn new(source: impl Display, why: impl Display) -> Self {
        let mut line = String::new();
        for c in format!("{source}: {why}").chars() {
            if c.is_control() {
                line.extend(c.escape_default());
            } else {
                line.push(c);
            }
        }
        Self(line)
    }
}

/// Where a setting got its value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Source {
    Default,
    File(Place),
    Variable(String),
    Flag,
}

impl Source {
    pub(crate) fn error(&self, setting: &str, why: impl Display) -> Error {
        match self {
            Self::Default => Error::new(format_args!("--{setting} (not set)"), why),
            Self::File(place) => Error::new(format_args!("{place}: {setting}"), why),
            Self::Variable(variable) => Error::new(variable, why),
            Self::Flag => Error::new(format_args!("--{setting}"), why),
        }
    }
}

/// A line of the configuration file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) path: PathBuf,
    pub(crate) line: u64,
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}", self.path.display(), self.line)
    }
}

/// Quotes a user's text for a message: invisible characters are escaped, and long text is cut.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((cut, _)) => format!("{:?}...", &text[..cut]),
        None => format!("{text:?}"),
    }
}
