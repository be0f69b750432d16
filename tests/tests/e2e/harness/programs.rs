//! Runs kubectl, helm and the like from `PATH`.

use std::process::Stdio;

use anyhow::{Context, ensure};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

/// What the command prints, or its complaint.
pub async fn output(command: &mut Command) -> anyhow::Result<String> {
    let description = format!("{:?}", command.as_std());
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await.context(description.clone())?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "{description}: {}\n{stdout}{stderr}", output.status);
    Ok(stdout.into_owned())
}

/// A `kubectl port-forward`, which ends when this is dropped.
pub struct PortForward {
    /// On loopback.
    pub address: String,
    _kubectl: Child,
}

impl PortForward {
    pub async fn start(kubectl: &mut Command) -> Self {
        let mut kubectl = kubectl.stdout(Stdio::piped()).kill_on_drop(true).spawn().expect("kubectl runs");
        let mut line = String::new();
        BufReader::new(kubectl.stdout.as_mut().expect("a pipe")).read_line(&mut line).await.expect("text");
        let address = line.strip_prefix("Forwarding from ").and_then(|rest| rest.split(' ').next());
        Self { address: address.unwrap_or_else(|| panic!("kubectl port-forward: {line}")).into(), _kubectl: kubectl }
    }
}
