//! One replica of the manager: a child process of this binary, and its JSON log.

use std::fmt;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use troupe_sandbox::{Jaeger, Process, Sandbox, Signal};

use super::cluster::{observe, text};

pub(super) const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/troupe";

const FLAGS: &[&str] = &[
    "--controllers=*,yurtappset",
    "--leader-elect-resource-namespace=kube-system",
    "--health-probe-bind-address=127.0.0.1:0",
    "--metrics-bind-address=127.0.0.1:0",
    "--status-bind-address=127.0.0.1:0",
    "--log-format=json",
    // There is one API server, so none to wait for.
    "--establishing-delay=0s",
    // The local node runs this very program for that image.
    "--shoot-agent-image=troupe:demo",
];

pub(super) struct Replica {
    recipe: Recipe,
    process: Process,
}

struct Recipe {
    number: usize,
    command: &'static str,
    kubeconfig: PathBuf,
    log: PathBuf,
    variables: Vec<(&'static str, String)>,
}

impl Recipe {
    fn spawn(&self) -> Result<Process> {
        let log = File::create(&self.log).with_context(|| format!("cannot create {}", self.log.display()))?;
        let process = Process::spawn(std::env::current_exe()?, |command| {
            command.arg(self.command).args(FLAGS).arg("--kubeconfig").arg(&self.kubeconfig);
            command.stdout(Stdio::null()).stderr(log);
            isolate(command);
            command.envs(self.variables.iter().cloned());
        });
        process.context("cannot start the manager")
    }
}

/// Removes the environment variables that the user set for a real cluster, so that they do not affect the demo.
pub(super) fn isolate(command: &mut Command) {
    for (name, _) in std::env::vars_os() {
        let upper = name.to_string_lossy().to_uppercase();
        if upper.starts_with("TROUPE_")
            || upper.starts_with("OTEL_")
            || upper.ends_with("_PROXY")
            || upper == "RUST_LOG"
        {
            command.env_remove(name);
        }
    }
}

impl Replica {
    pub fn start(number: usize, command: &'static str, sandbox: &Sandbox, jaeger: Option<&Jaeger>) -> Result<Self> {
        let log = sandbox.dir().join(format!("logs/troupe-{number}.log"));
        let tracing = |jaeger: &Jaeger| {
            [
                ("OTEL_EXPORTER_OTLP_ENDPOINT", jaeger.otlp_endpoint()),
                ("OTEL_BSP_SCHEDULE_DELAY", "200".into()),
                ("TROUPE_STATUS_TRACE_URL", jaeger.trace_url("{id}")),
            ]
        };
        let recipe = Recipe {
            number,
            command,
            kubeconfig: sandbox.kubeconfig(),
            log,
            variables: jaeger.into_iter().flat_map(tracing).collect(),
        };
        Ok(Self { process: recipe.spawn()?, recipe })
    }

    /// With a new log. The old one gets the ending `.old`.
    pub fn restart(&mut self) -> Result<()> {
        fs::rename(&self.recipe.log, self.recipe.log.with_extension("old"))?;
        self.process = self.recipe.spawn()?;
        Ok(())
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub fn terminate(&mut self) -> Result<()> {
        Ok(self.process.signal(Signal::Terminate)?)
    }

    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.process.try_wait()?)
    }

    pub async fn wait_for_exit(&mut self) -> Result<ExitStatus> {
        Ok(observe("the replica to exit", async || self.exit_status()).await?.0)
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        match self.exit_status()? {
            Some(status) => bail!("{self} ended with {status}"),
            None => Ok(()),
        }
    }

    pub fn log(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(&self.recipe.log)?).into())
    }

    pub fn logged(&self, message: &str) -> Result<Vec<Value>> {
        let log = self.log()?;
        let entries = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        Ok(entries.filter(|entry| entry["message"] == message).collect())
    }

    pub fn status_url(&self) -> Result<String> {
        let serving = self.logged("serving status")?.pop();
        let serving = serving.with_context(|| format!("{self} serves no status"))?;
        Ok(format!("http://{}/", text(&serving["address"])))
    }

    pub fn leads(&self) -> Result<bool> {
        Ok(self.logged("became leader")?.len() > self.logged("stopped leading")?.len())
    }

    pub async fn wait_for_log(&mut self, message: &str) -> Result<(Value, Duration)> {
        observe(&format!("{self} to log {message:?}"), async || {
            self.ensure_running()?;
            Ok(self.logged(message)?.pop())
        })
        .await
    }
}

impl fmt::Display for Replica {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "replica {}", self.recipe.number)
    }
}
