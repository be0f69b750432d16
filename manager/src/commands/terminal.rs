//! Text for a terminal. `anstream` drops the styles where they are not wanted.

use std::io::{self, BufWriter, Write};

use anstyle::{AnsiColor, Style};
use anyhow::Context;
use serde::Serialize;
pub(super) use troupe_actors::printable;

pub(super) const BOLD: Style = Style::new().bold();
pub(super) const DIM: Style = Style::new().dimmed();
pub(super) const GREEN: Style = AnsiColor::Green.on_default();
pub(super) const RED: Style = AnsiColor::Red.on_default();
pub(super) const YELLOW: Style = AnsiColor::Yellow.on_default();

/// `1 pool`, `2 pools`.
pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn complain(error: &anyhow::Error) {
    let _ = writeln!(anstream::stderr(), "{RED}error:{RED:#} {}", printable(&format!("{error:#}")));
}

pub(super) fn warn(message: &str) {
    let _ = writeln!(anstream::stderr(), "{YELLOW}warning:{YELLOW:#} {}", printable(message));
}

/// Writes to standard output. A closed pipe, as with `head`, is not an error.
pub(super) fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = BufWriter::new(anstream::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

pub(super) fn lines(text: &str, out: &mut dyn Write) -> io::Result<()> {
    text.lines().try_for_each(|line| writeln!(out, "{}", printable(line)))
}

pub(super) fn json(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    lines(&serde_json::to_string_pretty(value)?, out)
}

/// The lines of a table: its header, and then its rows, aligned.
pub(super) fn table<const N: usize>(header: [&str; N], rows: &[[String; N]]) -> Vec<String> {
    let widths: [_; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).fold(header[column].len(), usize::max));
    let line = |cells: [&str; N]| {
        let cells = cells.iter().zip(widths).map(|(cell, width)| format!("{cell:0$}   ", width.min(200)));
        printable(cells.collect::<String>().trim_end())
    };
    let rows = rows.iter().map(|row| line(row.each_ref().map(String::as_str)));
    [format!("{DIM}{}{DIM:#}", line(header))].into_iter().chain(rows).collect()
}
