//! Starts a program on a loopback port and waits until it is ready.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::error::{Error, Result, cannot};
use crate::host::process::Process;
use crate::host::programs::{Program, pinned};
use crate::https::Https;

pub(crate) const START_LIMIT: Duration = Duration::from_secs(180);
pub(crate) const PORT_ATTEMPTS: usize = 5;

/// A command line in which later flags replace earlier ones of the same name.
#[derive(Clone, Debug, Default)]
pub(crate) struct Flags(Vec<OsString>);

impl Flags {
    pub(crate) fn set(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        let mut flag = OsString::from(format!("--{name}="));
        flag.push(value);
        self.0.push(flag);
        self
    }

    /// Go programs add up repeated list flags, so an override must remove the default.
    pub(crate) fn overridden_by(mut self, flags: &[String]) -> Self {
        let name = |flag: &str| flag.split('=').next().map(str::to_owned);
        self.0.retain(|old| flags.iter().all(|new| name(new) != name(&old.to_string_lossy())));
        self.0.extend(flags.iter().map(OsString::from));
        self
    }
}

/// How to run one server.
#[derive(Debug)]
pub(crate) struct Server {
    pub(crate) program: Program,
    /// The pinned version to run. `None` uses whatever is installed.
    pub(crate) version: Option<String>,
    pub(crate) flags: Flags,
    /// Adds the flags that name the port.
    pub(crate) listen: fn(Flags, u16) -> Flags,
    pub(crate) logs: PathBuf,
    pub(crate) client: Https,
    /// Paths that all answer 200 once the server is ready.
    pub(crate) probes: &'static [&'static str],
}

impl Server {
    /// Starts the server on a free port. Retries, because another program can take the port before the server binds it.
    pub(crate) async fn start_anywhere(&self, preferred: Option<u16>) -> Result<(Process, u16)> {
        let mut port = preferred.filter(|port| is_free(*port)).unwrap_or_else(free_port);
        for _ in 1..PORT_ATTEMPTS {
            match self.start(port).await {
                Err(Error::Start { log, .. }) if log.contains("address already in use") => port = free_port(),
                outcome => return Ok((outcome?, port)),
            }
        }
        Ok((self.start(port).await?, port))
    }

    pub(crate) async fn start(&self, port: u16) -> Result<Process> {
        let program = match &self.version {
            Some(version) => pinned(self.program.name(), version).await?,
            None => self.program.locate().await?,
        };
        let log = self.logs.join(format!("{}-{port}.log", self.program.name()));
        let stdout = File::create(&log).map_err(cannot("create", &log))?;
        let stderr = stdout.try_clone().map_err(cannot("open", &log))?;
        let mut process = Process::spawn(&program, |command| {
            // ETCD_*, proxy and in-cluster variables would all change what these programs do.
            command.env_clear().envs(["PATH", "HOME"].iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
            command.args((self.listen)(self.flags.clone(), port).0).stdout(stdout).stderr(stderr);
        })
        .map_err(cannot("run", &program))?;

        let started = Instant::now();
        let reason = loop {
            if let Some(status) = process.try_wait().map_err(cannot("wait for", &program))? {
                break format!("ended with {status}");
            }
            match self.probe(port).await {
                Ok(()) => return Ok(process),
                Err(error) if started.elapsed() > START_LIMIT => {
                    break format!("was not ready after {START_LIMIT:?} ({error})");
                }
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        };
        Err(Error::Start { program: self.program.name(), reason, log: last_lines(&log) })
    }

    async fn probe(&self, port: u16) -> Result<()> {
        for path in self.probes {
            self.client.get(&format!("{}{path}", url(port))).await?;
        }
        Ok(())
    }
}

pub(crate) fn url(port: u16) -> String {
    format!("https://127.0.0.1:{port}")
}

/// Chooses below the range that outgoing connections draw from, so that the port of a stopped
/// server is still free when it starts again. If none is free, the server will say why.
pub(crate) fn free_port() -> u16 {
    let random = || fastrand::u16(12_000..30_000);
    std::iter::repeat_with(random).take(100).find(|port| is_free(*port)).unwrap_or_else(random)
}

fn is_free(port: u16) -> bool {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()
}

pub(crate) fn last_lines(log: &Path) -> String {
    let bytes = fs::read(log).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(10)..].join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_override_replaces_the_default_of_that_name_alone() {
        let flags = Flags::default().set("a", "1").set("ab", "2").set("c", "3");
        let flags = flags.overridden_by(&["--a=4", "--a=5", "--c"].map(String::from));
        assert_eq!(flags.0, ["--ab=2", "--a=4", "--a=5", "--c"]);
    }
}
