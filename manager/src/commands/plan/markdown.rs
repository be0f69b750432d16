//! Writes a [`Report`] as a comment for a pull request. All that a user wrote is within code blocks.

use std::io::{self, Write};

use anstream::StripStream;

use super::print::{self, Detail};
use super::report::Report;

pub(super) fn write(report: &Report, detail: Detail, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "**{}**", print::summary(report))?;
    block("text", out, |out| print::remarks(report, out))?;
    block("text", out, |out| print::changes(report, Detail::Summary, out))?;
    if detail == Detail::Diffs && report.own_changes().next().is_some() {
        writeln!(out, "\n<details><summary>Every change in full</summary>")?;
        block("diff", out, |out| print::changes(report, Detail::Unindented, out))?;
        writeln!(out, "\n</details>")?;
    }
    Ok(())
}

fn block(language: &str, out: &mut dyn Write, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut plain = StripStream::new(Vec::new());
    fill(&mut plain)?;
    let bytes = plain.into_inner();
    let text = String::from_utf8_lossy(&bytes);
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    if text.is_empty() { Ok(()) } else { writeln!(out, "\n{fence}{language}\n{}\n{fence}", text.trim_end()) }
}
