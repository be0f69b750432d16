//! The demo's output. `→` is something that the demo did, and `✓` something that it then saw.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use crate::commands::terminal::{self, BOLD, DIM, GREEN, RED, printable};

/// Prints a line. Write errors are ignored, so that a closed pipe does not stop the cluster.
pub(super) fn say(line: &str) {
    let _ = writeln!(anstream::stdout(), "{line}");
}

pub(super) fn heading(title: &str) {
    say(&format!("\n{BOLD}{title}{BOLD:#}"));
}

pub(super) fn step(number: usize, title: &str) {
    heading(&format!("{number}. {title}"));
}

pub(super) fn did(action: &str) {
    say(&format!("   {DIM}→ {}{DIM:#}", printable(action)));
}

pub(super) fn saw(fact: &str) {
    say(&format!("   {GREEN}✓{GREEN:#} {}", printable(fact)));
}

pub(super) fn saw_after(time: Duration, fact: &str) {
    say(&format!("   {GREEN}✓{GREEN:#} {} {DIM}({}){DIM:#}", printable(fact), duration(time)));
}

pub(super) fn failed(error: &anyhow::Error) {
    let lines: Vec<_> = format!("{error:#}").lines().map(printable).collect();
    let _ = writeln!(anstream::stderr(), "{RED}error:{RED:#} {}", lines.join("\n"));
}

/// Aligned rows under a header.
pub(super) fn table<const N: usize>(header: [&str; N], rows: &[[String; N]]) {
    terminal::table(header, rows).iter().for_each(|line| say(&format!("       {line}")));
}

/// A command to copy, with what it is for.
pub(super) fn suggest(command: &str, purpose: &str) {
    match purpose {
        "" => say(&format!("   {command}")),
        _ => say(&format!("   {command:58}  {DIM}# {purpose}{DIM:#}")),
    }
}

pub(super) fn duration(time: Duration) -> String {
    match time.as_millis() {
        millis @ ..1000 => format!("{millis} ms"),
        _ => format!("{:.1} s", time.as_secs_f64()),
    }
}

/// A path as one word for a shell. Bytes that are not fit to print need the `$'…'` of bash and zsh.
pub(super) fn quoted(path: &Path) -> String {
    let bytes = path.as_os_str().as_encoded_bytes();
    match path.to_str() {
        Some(text) if bytes.iter().all(|c| c.is_ascii_alphanumeric() || b"/._-".contains(c)) => text.into(),
        Some(text) if printable(text) == text => format!("'{}'", text.replace('\'', r"'\''")),
        _ => format!("$'{}'", bytes.escape_ascii()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_one_word_for_the_shell() {
        assert_eq!(quoted(Path::new("/tmp/a-1/kubeconfig")), "/tmp/a-1/kubeconfig");
        assert_eq!(quoted(Path::new("/tmp/Jo's $HOME")), r"'/tmp/Jo'\''s $HOME'");
        assert_eq!(quoted(Path::new("/a'\n\x1b")), r"$'/a\'\n\x1b'");
    }
}
