//! What to log, and in which form.

use crate::{Value, names};

/// The form of a log line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum LogFormat {
    /// Plain text, for people.
    Text,
    /// One JSON object a line.
    Json,
}

impl Value for LogFormat {
    const PLACEHOLDER: &'static str = "FORMAT";

    fn parse(text: &str) -> Result<Self, String> {
        match text.trim().to_ascii_lowercase().as_str() {
            "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            _ => Err(names::unknown("log format", text, &["text", "json"])),
        }
    }
}

/// Checks a list of `level` and `target=level`, and returns it without spaces.
///
/// `RUST_LOG`'s syntax reads a misspelt level as the name of a target, and then logs nothing.
pub(crate) fn filter(text: &str) -> Result<String, String> {
    const LEVELS: [&str; 6] = ["off", "error", "warn", "info", "debug", "trace"];
    let in_target = |c: char| c.is_ascii_alphanumeric() || "_-:".contains(c);
    let directive = |directive: &str| {
        let (target, level) = match directive.split_once('=') {
            Some((target, level)) if !target.is_empty() && target.chars().all(in_target) => {
                (format!("{target}="), level)
            }
            _ => (String::new(), directive),
        };
        match LEVELS.iter().find(|known| known.eq_ignore_ascii_case(level)) {
            Some(level) => Ok(target + level),
            None => Err(names::unknown("log level", level, &LEVELS)),
        }
    };
    let directives: Result<Vec<_>, _> = text.split(',').map(str::trim).map(directive).collect();
    Ok(directives?.join(","))
}
