//! Turns the parser's errors into messages, with hints for the usual mistakes.

use serde_saphyr::budget::BudgetBreach::{Depth, ScalarBytes};
use serde_saphyr::{Error as Cause, RenderOptions, UserMessageFormatter};

use super::MAX_ALIASED_VALUES;
use crate::error::quoted;

/// What is wrong with a file, and where.
#[derive(Debug)]
pub struct Error {
    /// From 1.
    pub line: u64,
    /// One line, without the place.
    pub why: String,
}

impl Error {
    /// For a reader's own rules.
    pub fn new(line: u64, why: impl ToString) -> Self {
        Self { line, why: why.to_string() }
    }
}

/// `line` stands in where the parser gives none.
pub(super) fn explain(error: &Cause, text: &str, line: u64, max_expansion: usize) -> Error {
    let line = error.location().map_or(line, |location| location.line());
    let mut cause = error;
    while let Cause::AliasError { error, .. } | Cause::WithSnippet { error, .. } = cause {
        cause = error;
    }
    let why = match cause {
        Cause::AliasReplayLimitExceeded { .. } => format!("aliases expand to more than {MAX_ALIASED_VALUES} values"),
        Cause::Budget { breach: ScalarBytes { .. }, .. } => {
            format!("aliases expand to more than {} MiB", max_expansion >> 20)
        }
        Cause::Budget { breach: Depth { .. }, .. } => "nested too deeply".into(),
        Cause::RecursiveReferencesRequireWeakTypes { .. } => "an alias refers to a value that contains it".into(),
        Cause::UnsupportedTag { tag, .. } => format!("the YAML tag {} is not supported", quoted(tag)),
        // Only keys are read as strings.
        Cause::Unexpected { expected: "string scalar", .. } | Cause::NullIntoString { .. } => {
            "a key must be text".into()
        }
        _ => {
            let message = error.render_with_options(RenderOptions::new(&UserMessageFormatter));
            let (line, why) = with_hint(text, line, message.split(" at line ").next().unwrap_or_default());
            return Error::new(line, format_args!("invalid YAML: {why}"));
        }
    };
    Error { line, why }
}

/// The parser often points a line or more away from a mistake that is hard to see.
fn with_hint(text: &str, line: u64, why: &str) -> (u64, String) {
    let find = |test: &dyn Fn(u64, &str) -> bool| Some((1..).zip(text.lines()).find(|&(at, text)| test(at, text))?.0);
    let is_near = |at: u64| at == line || at + 1 == line;
    // Further away, an indented line may be part of a script in a block of text.
    let find_before = |test: fn(&str) -> bool| {
        find(&|at, text| (is_near(at) || (at < line && !text.starts_with([' ', '#']))) && test(text.trim_start()))
    };
    let has_tab = |at, text: &str| at >= line && text.trim_start_matches(' ').starts_with('\t');
    let has_bare = |text: &str| [" *", "[*", ",*", "]:"].iter().any(|bare| text.contains(bare));
    if let Some(at) = find(&|_, text| text.contains('\0')) {
        (at, "not UTF-8 text; save the file as UTF-8".into())
    } else if let Some(at) = find(&has_tab).filter(|_| why.contains("tab")) {
        (at, "indent with spaces, not tabs".into())
    } else if let Some(at) = find_before(|text| text.contains(":\u{a0}")) {
        (at, "the space after the colon is a no-break space".into())
    } else if let Some(at) = find_before(|text| text.starts_with("```")) {
        (at, "remove the Markdown fence".into())
    } else if let Some(at) = find_before(|text| text.starts_with("//")) {
        (at, "// does not start a comment in JSON or YAML".into())
    } else if let Some(at) = find(&|at, text| is_near(at) && text.contains('\u{a0}')) {
        (line, format!("{why}; line {at} has a no-break space"))
    } else if find(&|at, text| at == line && has_bare(text)).is_some() {
        (line, format!("{why}; a value that starts with * or [ needs quotes"))
    } else {
        (line, why.into())
    }
}
