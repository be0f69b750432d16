//! Writes a [`Report`] for a person.

use std::io::{self, Write};

use anstyle::Style;

use super::alike;
use super::report::{Action, Change, Problem, Report};
use crate::commands::terminal::{BOLD, DIM, GREEN, RED, YELLOW, counted, printable};

const NAMES_SHOWN: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    Summary,
    Diffs,
    /// Diffs whose lines begin with their signs, as a highlighter wants them.
    Unindented,
}

pub(super) fn text(report: &Report, detail: Detail, out: &mut dyn Write) -> io::Result<()> {
    changes(report, detail, out)?;
    remarks(report, out)?;
    writeln!(out, "{BOLD}{}{BOLD:#}", summary(report))
}

pub(super) fn changes(report: &Report, detail: Detail, out: &mut dyn Write) -> io::Result<()> {
    for of_one in report.changes.chunk_by(|a, b| a.cause == b.cause) {
        writeln!(out, "{BOLD}{}{BOLD:#}", printable(&of_one[0].cause.to_string()))?;
        let (under_way, own): (Vec<_>, Vec<_>) = of_one.iter().partition(|change| change.under_way);
        if detail == Detail::Summary {
            for group in alike::groups(own.into_iter()) {
                title(&group.changes, out)?;
                group.lines().iter().try_for_each(|line| writeln!(out, "      {}", printable(line)))?;
            }
        } else {
            own.into_iter().try_for_each(|change| in_full(change, detail, out))?;
        }
        alike::groups(under_way.into_iter()).iter().try_for_each(|group| title(&group.changes, out))?;
        writeln!(out)?;
    }
    Ok(())
}

pub(super) fn remarks(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    report.problems.iter().try_for_each(|each| writeln!(out, "{RED}problem:{RED:#} {}", printable(&problem(each))))?;
    report.warnings.iter().try_for_each(|each| writeln!(out, "{YELLOW}warning:{YELLOW:#} {}", printable(each)))?;
    report.plain_notes().try_for_each(|each| writeln!(out, "{YELLOW}note:{YELLOW:#} {}", printable(each)))
}

pub(super) fn problem(Problem { object, message, source }: &Problem) -> String {
    match source {
        Some(source) => format!("{source}: {object}: {message}"),
        None => format!("{object}: {message}"),
    }
}

/// Prints the heading for one change, or for a group of similar ones.
fn title(changes: &[&Change], out: &mut dyn Write) -> io::Result<()> {
    let first = changes[0];
    let (style, sign, verb) = match first.action {
        Action::Create => (GREEN, '+', "create"),
        Action::Change => (YELLOW, '~', "change"),
        Action::Adopt => (DIM, '=', "adopt"),
        Action::Delete => (RED, '-', "delete"),
        Action::Wait => (YELLOW, '>', "in its turn, change"),
    };
    let title = match changes {
        [only] if only.pool.is_empty() => format!("{sign} {verb} {} {}", only.kind, only.name),
        [only] => format!("{sign} {}: {verb} {} {}", only.pool, only.kind, only.name),
        _ => {
            let names = changes.iter().map(|it| if it.kind == "Node" { &*it.name } else { &*it.pool });
            let more = changes.len().checked_sub(NAMES_SHOWN + 1).map(|more| format!(" and {} more", more + 1));
            let names = Vec::from_iter(names.take(NAMES_SHOWN)).join(", ") + &more.unwrap_or_default();
            format!("{sign} {verb} {}: {names}", counted(changes.len(), first.kind))
        }
    };
    write!(out, "  {style}{}{style:#}", printable(&title))?;
    let marks = [
        (first.has_own_restart(), RED.bold(), "restarts pods"),
        (first.evicts_pods, RED.bold(), "evicts pods"),
        (first.paused, YELLOW, "once resumed"),
        (first.under_way, DIM, "already under way"),
        (first.on_top.is_some(), DIM, "on top of a change under way"),
    ];
    marks.iter().filter(|mark| mark.0).try_for_each(|(_, style, mark)| write!(out, "  {style}[{mark}]{style:#}"))?;
    writeln!(out)
}

fn in_full(change: &Change, detail: Detail, out: &mut dyn Write) -> io::Result<()> {
    title(&[change], out)?;
    let indent = if detail == Detail::Unindented { "" } else { "      " };
    change.own().diff.lines().try_for_each(|line| {
        let style = match line.chars().next() {
            Some('+') => GREEN,
            Some('-') => RED,
            Some('@') => DIM,
            _ => Style::new(),
        };
        writeln!(out, "{indent}{style}{}{style:#}", printable(line))
    })
}

/// The last line of the plan. It contains no user-supplied text.
pub(super) fn summary(report: &Report) -> String {
    let own = report.own_changes().count();
    let under_way = report.changes.len() - own;
    let is_certain = !report.is_incomplete && report.problems.iter().all(|problem| problem.source.is_none());
    let mut summary = match (own, under_way) {
        (0, 0) if is_certain => "No changes.".into(),
        (0, 0) => "Nothing to change in what could be planned.".into(),
        (0, _) => "The files change nothing.".into(),
        _ => totals(report),
    };
    summary.extend((under_way > 0).then(|| format!(" Already under way: {}.", counted(under_way, "change"))));
    // Scripts look for "No changes." as the last line.
    let warnings = if report.changes.is_empty() && is_certain { 0 } else { report.warnings.len() };
    for (count, noun) in [(report.problems.len(), "problem"), (warnings, "warning")] {
        summary.extend((count > 0).then(|| format!(" Found {}.", counted(count, noun))));
    }
    summary
}

fn totals(report: &Report) -> String {
    let count = |counts: &dyn Fn(&Change) -> bool| report.own_changes().filter(|change| counts(change)).count();
    let actions = [
        (Action::Create, "to create"),
        (Action::Change, "to change"),
        (Action::Wait, "to change later"),
        (Action::Adopt, "to adopt"),
        (Action::Delete, "to delete"),
    ];
    let parts: Vec<_> = (actions.iter())
        .map(|(action, words)| (count(&|change| change.action == *action), words))
        .filter(|&(count, _)| count > 0)
        .map(|(count, words)| format!("{count} {words}"))
        .collect();
    let restarts = match count(&Change::has_own_restart) {
        0 => "No pods restart.".into(),
        count => format!("Pods restart in {}.", counted(count, "workload")),
    };
    let evictions = match count(&|change| change.evicts_pods) {
        0 => String::new(),
        count => format!(" Pods may be evicted from {}.", counted(count, "node")),
    };
    format!("Plan: {}. {restarts}{evictions}", parts.join(", "))
}
