//! A running manager process.

use std::fs::File;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::Arc;

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use troupe_sandbox::{Process, Signal};

use crate::tail::Tail;
use crate::{cluster::Plane, eventually};

const LINES_SHOWN: usize = 60;

/// A process under test. It is killed when dropped, and prints the end of its log if the test failed.
pub struct Manager {
    user: String,
    process: Mutex<Process>,
    log: Mutex<Tail<Value>>,
    /// Keeps a shared control plane from being stopped beneath it.
    pub(crate) plane: Option<Arc<Plane>>,
}

impl Manager {
    /// Starts any program, with its output in the file `log`. For `run`, see [`Cluster::manager`](crate::Cluster::manager).
    pub fn spawn(program: &Path, user: String, log: &Path, configure: impl FnOnce(&mut Command)) -> Self {
        let stdout = File::create(log).expect("a log file");
        let stderr = stdout.try_clone().expect("a log file");
        let process = Process::spawn(program, |command| configure(command.stdout(stdout).stderr(stderr)));
        let parse = |line: &str| {
            Some(serde_json::from_str(line).ok().filter(Value::is_object).unwrap_or_else(|| json!({ "text": line })))
        };
        Self {
            user,
            process: Mutex::new(process.expect("the program starts")),
            log: Mutex::new(Tail::open(log, parse)),
            plane: None,
        }
    }

    /// Its name in the audit log.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.process.lock().id()
    }

    /// All that it has printed. A line that is no JSON object is `{"text": line}`.
    pub fn log(&self) -> Vec<Value> {
        self.log.lock().read().to_vec()
    }

    /// The log entries with this message.
    pub fn logged(&self, message: &str) -> Vec<Value> {
        self.log.lock().read().iter().filter(|entry| entry["message"] == message).cloned().collect()
    }

    /// Waits for the first log entry with this message.
    pub async fn wait_for_log(&self, message: &str) -> Value {
        self.wait_for_log_where(message, |_| true).await
    }

    /// Waits for the first log entry with this message that passes a test.
    pub async fn wait_for_log_where(&self, message: &str, test: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{} to log {message:?}", self.user), async || {
            let ended = self.exit_status();
            let entries = self.logged(message);
            let found = entries.iter().find(|entry| test(entry));
            assert!(found.is_some() || ended.is_none(), "{} ended without logging {message:?}: {ended:?}", self.user);
            found.cloned().with_context(|| format!("{} such entries, none as wanted", entries.len()))
        })
        .await
    }

    /// Waits until it has logged this message `count` times.
    pub async fn wait_for_log_count(&self, message: &str, count: usize) {
        eventually(&format!("{} to log {message:?} {count} times", self.user), async || {
            let seen = self.logged(message).len();
            ensure!(seen >= count, "{seen} times");
            Ok(())
        })
        .await;
    }

    /// The status and body of a probe, such as `/readyz?verbose`.
    pub async fn probe(&self, path: &str) -> (u16, String) {
        self.get("probes", path).await
    }

    /// The status and body of a page of the `probes` or `metrics` listener.
    pub(crate) async fn get(&self, listener: &str, path: &str) -> (u16, String) {
        let serving = self.wait_for_log(&format!("serving {listener}")).await;
        let ask = async {
            let mut stream = TcpStream::connect(serving["address"].as_str().context("no address")?).await?;
            stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
            let mut answer = String::new();
            stream.read_to_string(&mut answer).await?;
            let (head, body) = answer.split_once("\r\n\r\n").context("no HTTP answer")?;
            anyhow::Ok((head.split(' ').nth(1).context("no status")?.parse()?, body.to_owned()))
        };
        ask.await.unwrap_or_else(|error| panic!("cannot get {path} of {}: {error}", self.user))
    }

    /// Waits until `/readyz` passes.
    pub async fn wait_until_ready(&self) {
        eventually(&format!("{} to be ready", self.user), async || {
            let (status, body) = self.probe("/readyz").await;
            ensure!(status == 200, "{body}");
            Ok(())
        })
        .await;
    }

    /// Sends a signal.
    pub fn signal(&self, signal: Signal) {
        self.process.lock().signal(signal).expect("the signal is sent");
    }

    /// How it ended, if it has.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.process.lock().try_wait().expect("the process can be waited for")
    }

    /// Waits until it ends.
    pub async fn wait_for_exit(&self) -> ExitStatus {
        eventually(&format!("{} to end", self.user), async || self.exit_status().context("it runs")).await
    }

    /// Sends `SIGTERM`, and waits until it ends.
    pub async fn terminate(&self) -> ExitStatus {
        self.signal(Signal::Terminate);
        self.wait_for_exit().await
    }

    /// Sends `SIGKILL`, and waits until it ends.
    pub async fn kill(&self) {
        self.signal(Signal::Kill);
        self.wait_for_exit().await;
    }
}

impl Drop for Manager {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log.get_mut().read();
            let shown = &log[log.len().saturating_sub(LINES_SHOWN)..];
            eprintln!("--- the last {} of {} lines from {}", shown.len(), log.len(), self.user);
            shown.iter().for_each(|entry| eprintln!("{entry}"));
        }
    }
}
