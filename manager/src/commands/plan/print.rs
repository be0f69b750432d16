//! Writes a [`Report`] for a person or a program.

use std::io::{self, Write};

use anstyle::Style;

use super::report::{Action, Change, Problem, Report};
use crate::commands::terminal::{BOLD, DIM, GREEN, RED, YELLOW, counted, printable};

pub(super) fn json(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let text = serde_json::to_string_pretty(report)?;
    text.lines().try_for_each(|line| writeln!(out, "{}", printable(line)))
}

pub(super) fn text(report: &Report, out: &mut impl Write) -> io::Result<()> {
    for group in report.changes.chunk_by(|a, b| a.cause == b.cause) {
        writeln!(out, "{BOLD}{}{BOLD:#}", printable(&group[0].cause.to_string()))?;
        group.iter().try_for_each(|each| change(each, out))?;
        writeln!(out)?;
    }
    for each in &report.problems {
        writeln!(out, "{RED}problem:{RED:#} {}", printable(&problem(each)))?;
    }
    for note in &report.notes {
        writeln!(out, "{YELLOW}note:{YELLOW:#} {}", printable(note))?;
    }
    let problems = match report.problems.len() {
        0 => String::new(),
        count => format!(" Found {}.", counted(count, "problem")),
    };
    writeln!(out, "{BOLD}{}{problems}{BOLD:#}", summary(&report.changes))
}

pub(super) fn problem(Problem { object, message, source }: &Problem) -> String {
    match source {
        Some(source) => format!("{source}: {object}: {message}"),
        None => format!("{object}: {message}"),
    }
}

fn change(change: &Change, out: &mut impl Write) -> io::Result<()> {
    let (style, sign, verb) = match change.action {
        Action::Create => (GREEN, '+', "create"),
        Action::Change => (YELLOW, '~', "change"),
        Action::Adopt => (DIM, '=', "adopt"),
        Action::Delete => (RED, '-', "delete"),
        Action::Wait => (YELLOW, '>', "in its turn, change"),
    };
    let title = printable(&format!("{sign} {}: {verb} {} {}", change.pool, change.kind, change.name));
    write!(out, "  {style}{title}{style:#}")?;
    for (applies, mark) in [(change.restarts_pods, "restarts pods"), (change.evicts_pods, "evicts pods")] {
        if applies {
            write!(out, "  {RED}{BOLD}[{mark}]{RED:#}")?;
        }
    }
    writeln!(out)?;
    for line in change.difference.diff.lines() {
        let style = match line.chars().next() {
            Some('+') => GREEN,
            Some('-') => RED,
            Some('@') => DIM,
            _ => Style::new(),
        };
        writeln!(out, "      {style}{}{style:#}", printable(line))?;
    }
    Ok(())
}

fn summary(changes: &[Change]) -> String {
    if changes.is_empty() {
        return "No changes.".into();
    }
    let count = |counts: &dyn Fn(&Change) -> bool| changes.iter().filter(|change| counts(change)).count();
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
    let restarts = match count(&|change| change.restarts_pods) {
        0 => "No pods restart.".into(),
        count => format!("Pods restart in {}.", counted(count, "workload")),
    };
    let evictions = match count(&|change| change.evicts_pods) {
        0 => String::new(),
        count => format!(" Pods may be evicted from {}.", counted(count, "node")),
    };
    format!("Plan: {}. {restarts}{evictions}", parts.join(", "))
}
