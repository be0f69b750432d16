//! Who takes part, and what the kernel says that they used.

use std::{fs, path::PathBuf};

use anyhow::Context;
use troupe_tests::optimised_binary;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Contender {
    Go,
    Kube,
    Floor,
    Troupe,
    Traced,
}

impl Contender {
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Go => "kube-controller-manager (its one worker)",
            Self::Kube => "kube's `Controller`, tuned",
            Self::Floor => "The floor: no queue, no recovery",
            Self::Troupe => "Troupe, with election and metrics",
            Self::Traced => "The same, tracing every reconcile",
        }
    }

    /// Builds it. Go's comes with the sandbox.
    pub(crate) fn program(self) -> Option<PathBuf> {
        let name = match self {
            Self::Go => return None,
            Self::Kube => "publisher-kube",
            Self::Floor => "publisher-floor",
            Self::Troupe | Self::Traced => "publisher-troupe",
        };
        Some(optimised_binary(name))
    }
}

/// User and system time of all threads, those that have ended included.
pub(crate) fn cpu_seconds(process: u32) -> anyhow::Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).context("this benchmark needs Linux's /proc")?;
    let (_, after_name) = stat.rsplit_once(')').context("no name")?;
    let ticks = after_name.split_whitespace().skip(11).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()?;
    Ok(ticks / rustix::param::clock_ticks_per_second() as f64)
}

pub(crate) fn peak_mib(process: u32) -> anyhow::Result<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status"))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("the contender has ended")?;
    Ok(peak.trim().trim_end_matches(" kB").parse::<f64>()? / 1024.0)
}
