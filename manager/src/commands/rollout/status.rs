//! `troupe rollout status`.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use clap::{Arg, ArgMatches, value_parser};
use serde_json::Value;
use tokio::time::{Instant, sleep};
use troupe_actors::config::Value as _;

use super::target::{NotFound, Snapshot, Target};
use crate::commands::cluster::code_of;
use crate::commands::terminal::{self, BOLD, YELLOW, printable};
use crate::fleet::{Overview, Verdict};

/// How often the daemon or set is polled. Its whole fleet is read when it has changed, or after [`REFRESH`].
const POLL: Duration = Duration::from_millis(500);
const REFRESH: Duration = Duration::from_secs(5);
/// Limited because the pools' names go into a label selector in a URL.
const MOST_POOLS_DIAGNOSED: usize = 200;

pub(super) fn flags() -> [Arg; 3] {
    let watch = Arg::new("watch").short('w').long("watch").value_name("BOOL").value_parser(value_parser!(bool));
    let watch = watch.num_args(0..=1).require_equals(true).default_missing_value("true");
    let timeout = Arg::new("timeout").long("timeout").value_name("DURATION").value_parser(Duration::parse);
    [
        watch.help("Wait until the rollout is complete or has failed, and show what changes"),
        Arg::new("wave")
            .long("wave")
            .value_name("NAME")
            .help("Watch only until this wave's pools have the new pods up"),
        timeout.help("Watch for this long at most, such as 10m. 0 is for ever"),
    ]
}

pub(super) async fn show(target: &Target<'_>, flags: &ArgMatches) -> Result<()> {
    let (wave, timeout) = (flags.get_one::<String>("wave").map(String::as_str), flags.get_one::<Duration>("timeout"));
    let watches = flags.get_one("watch").copied().unwrap_or(wave.is_some() || timeout.is_some());
    let deadline = timeout.filter(|it| !it.is_zero()).map(|it| Instant::now() + *it);
    let (mut snapshot, mut shown) = (target.read().await?, None);
    loop {
        let began = Instant::now();
        let overview = overview(target, &snapshot).await?;
        let verdict = overview.verdict(wave).map_err(anyhow::Error::msg)?;
        if shown.as_ref() != Some(&overview) {
            terminal::print(|out| match super::wants_json(flags) {
                true => terminal::json(&overview, out),
                false => text(&overview, shown.as_ref(), out),
            })?;
        }
        match verdict {
            Verdict::Failed => bail!("{target}: {}", overview.message),
            Verdict::Waiting if watches => {}
            _ => return Ok(()),
        }
        // A large fleet is read less often.
        let next = next(target, &snapshot.owner, POLL.max(4 * began.elapsed()));
        snapshot = match deadline {
            None => next.await?,
            Some(deadline) => {
                let timed = tokio::time::timeout_at(deadline, next).await;
                timed.map_err(|_| anyhow!("timed out waiting for {target}: {}", overview.message))??
            }
        };
        shown = Some(overview);
    }
}

async fn overview(target: &Target<'_>, snapshot: &Snapshot) -> Result<Overview> {
    let mut fleet = snapshot.fleet()?;
    let pods = match fleet.pods_of_interest(MOST_POOLS_DIAGNOSED) {
        Some(selector) => target.pods(&selector).await,
        None => Ok(Vec::new()),
    };
    let mut overview = fleet.overview(pods.as_deref().unwrap_or_default());
    overview.warnings.extend(pods.err().map(|error| format!("some causes are missing: {error:#}")));
    Ok(overview)
}

/// Waits for the next snapshot. Transient errors are retried, so the watch survives an API server restart.
async fn next(target: &Target<'_>, known: &Value, pause: Duration) -> Result<Snapshot> {
    let (since, mut has_warned) = (Instant::now(), false);
    loop {
        sleep(pause).await;
        let read = async {
            let is_due = since.elapsed() > REFRESH.max(4 * pause) || target.owner().await? != *known;
            if is_due { target.read().await.map(Some) } else { Ok(None) }
        };
        match read.await {
            Ok(Some(snapshot)) => return Ok(snapshot),
            Err(error) if error.is::<NotFound>() || matches!(code_of(&error), Some(401 | 403)) => return Err(error),
            Err(error) if !std::mem::replace(&mut has_warned, true) => {
                terminal::warn(&format!("{error:#}; trying again"))
            }
            _ => {}
        }
    }
}

/// Prints the overview: all of it the first time, and afterwards only what differs from `shown`.
fn text(overview: &Overview, shown: Option<&Overview>, out: &mut dyn Write) -> io::Result<()> {
    let or_dash = |text: &Option<String>| text.clone().unwrap_or_else(|| "-".into());
    let rows = overview.pools.iter().map(|it| {
        let revision = or_dash(&it.revision);
        [
            it.pool.clone(),
            or_dash(&it.wave),
            revision.rsplit('-').next().filter(|hash| !hash.is_empty()).unwrap_or(&revision).into(),
            or_dash(&Some(it.images.join(",")).filter(|images| !images.is_empty())),
            format!("{}/{}", it.ready_replicas, it.replicas),
            it.state.into(),
            it.cause.clone().unwrap_or_default(),
        ]
    });
    let table =
        terminal::table(["POOL", "WAVE", "REVISION", "IMAGES", "READY", "STATE", "CAUSE"], &Vec::from_iter(rows));
    let is_new = overview.pools.iter().map(|pool| shown.is_none_or(|shown| !shown.pools.contains(pool)));
    for (line, _) in table.iter().zip([shown.is_none()].into_iter().chain(is_new)).filter(|(_, is_new)| *is_new) {
        writeln!(out, "{line}")?;
    }
    for warning in overview.warnings.iter().filter(|it| shown.is_none_or(|shown| !shown.warnings.contains(it))) {
        writeln!(out, "{YELLOW}warning:{YELLOW:#} {}", printable(warning))?;
    }
    if shown.is_none_or(|shown| shown.message != overview.message) {
        writeln!(out, "{BOLD}{}:{BOLD:#} {}", printable(&overview.reason), printable(&overview.message))?;
    }
    Ok(())
}
