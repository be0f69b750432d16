use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A bar on standard error that goes when it is dropped. Where there is no terminal, each step is a line.
pub struct Progress(ProgressBar);

impl Progress {
    /// For a benchmark with this many steps.
    pub fn new(name: &str, steps: usize) -> Self {
        let style = ProgressStyle::with_template("{prefix} {bar:30} {pos}/{len} {elapsed} {wide_msg}");
        let bar = ProgressBar::new(steps as u64)
            .with_style(style.expect("a valid template"))
            .with_prefix(name.to_owned())
            .with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_secs(1));
        Self(bar)
    }

    /// Begins the next step.
    pub fn step(&self, what: impl Into<String>) {
        let Self(bar) = self;
        bar.set_message(what.into());
        bar.inc(1);
        if bar.is_hidden() {
            let (name, step, steps) = (bar.prefix(), bar.position(), bar.length().unwrap_or_default());
            eprintln!("{name} {step}/{steps}, at {} s: {}", bar.elapsed().as_secs(), bar.message());
        }
    }
}
