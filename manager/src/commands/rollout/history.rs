//! `troupe rollout history`.

use anyhow::{Context, Result};
use clap::ArgMatches;
use serde_json::json;

use super::target::Target;
use crate::commands::terminal;
use crate::fleet::RevisionRow;

pub(super) async fn show(target: &Target<'_>, flags: &ArgMatches) -> Result<()> {
    let revisions = target.read_without_pools().await?.fleet()?.history();
    let as_json = super::wants_json(flags);
    if let Some(number) = super::revision(flags, "revision") {
        let found = revisions.iter().find(|it| it.revision == number);
        let template = &found.with_context(|| format!("{target} has no revision {number}"))?.template;
        let yaml = serde_saphyr::to_string(template)?;
        return terminal::print(
            |out| if as_json { terminal::json(template, out) } else { terminal::lines(&yaml, out) },
        );
    }
    let rows: Vec<_> = revisions.iter().map(row).collect();
    let table = terminal::table(["REVISION", "NAME", "STATE", "POOLS", "IMAGES", "CHANGE-CAUSE"], &rows);
    terminal::print(|out| match as_json {
        true => terminal::json(&json!({"revisions": revisions}), out),
        false => table.iter().try_for_each(|line| writeln!(out, "{line}")),
    })
}

fn row(it: &RevisionRow) -> [String; 6] {
    let state = match (it.current, it.last_good) {
        (true, _) => "current",
        (_, true) => "last good",
        _ => "-",
    };
    let cause = it.change_cause.clone().unwrap_or_else(|| "<none>".into());
    [it.revision.to_string(), it.name.clone(), state.into(), it.pools.to_string(), it.images.join(","), cause]
}
