use std::fs;

use anyhow::Context;

/// What Linux says that a running process has used.
#[derive(Clone, Copy, Debug)]
pub struct Usage(u32);

impl Usage {
    /// Of the process with this id.
    pub fn of(process: u32) -> Self {
        Self(process)
    }

    /// User and system time of all threads, those that have ended included.
    ///
    /// The kernel counts living threads in nanoseconds, and the whole process in ticks that are rounded down. Both
    /// can only fall short, so the greater is exact until a thread ends, and then within two ticks (20 ms).
    pub fn cpu_seconds(self) -> anyhow::Result<f64> {
        let stat = self.read("stat")?;
        let (_, after_name) = stat.rsplit_once(')').context("a process without a name")?;
        let ticks: f64 = after_name.split_whitespace().skip(11).take(2).map(str::parse::<f64>).sum::<Result<_, _>>()?;
        let nanoseconds: f64 = fs::read_dir(format!("/proc/{}/task", self.0))?
            .filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("schedstat")).ok())
            .filter_map(|times| times.split(' ').next()?.parse::<f64>().ok())
            .sum();
        Ok((ticks / rustix::param::clock_ticks_per_second() as f64).max(nanoseconds / 1e9))
    }

    /// The resident memory now.
    pub fn rss_mib(self) -> anyhow::Result<f64> {
        self.mib("VmRSS:")
    }

    /// The resident memory now, less the pages of the program's and its libraries' files.
    pub fn heap_mib(self) -> anyhow::Result<f64> {
        self.mib("RssAnon:")
    }

    /// The most resident memory since the start, or since [`reset_peak`](Self::reset_peak).
    pub fn peak_mib(self) -> anyhow::Result<f64> {
        self.mib("VmHWM:")
    }

    /// Lowers the peak to what is resident now.
    pub fn reset_peak(self) -> anyhow::Result<()> {
        fs::write(format!("/proc/{}/clear_refs", self.0), "5").context("cannot reset the peak")
    }

    fn mib(self, field: &str) -> anyhow::Result<f64> {
        let status = self.read("status")?;
        let value = status.lines().find_map(|line| line.strip_prefix(field)).context("the process has ended")?;
        Ok(value.trim().trim_end_matches(" kB").parse::<f64>()? / 1024.0)
    }

    fn read(self, file: &str) -> anyhow::Result<String> {
        let path = format!("/proc/{}/{file}", self.0);
        fs::read_to_string(&path).with_context(|| format!("cannot read {path}: benchmarks need Linux"))
    }
}
