//! A sandbox, replicas of the program, and a relay that stands where their Service would.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use troupe_sandbox::{Process, Sandbox, eventually};

const PROGRAM: &str = env!("CARGO_BIN_EXE_doorman");
pub const MAPS: &str = "/api/v1/namespaces/default/configmaps";
pub const SECRET: &str = "/api/v1/namespaces/doorman-system/secrets/doorman-webhooks-ca";
pub const VALIDATING: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/doorman-webhooks";

pub fn doorman(args: &[&str]) -> Output {
    Command::new(PROGRAM).env_clear().args(args).output().expect("the program runs")
}

pub fn printed(args: &[&str]) -> String {
    let output = doorman(args);
    assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

pub fn doors(version: &str) -> String {
    format!("/apis/example.com/{version}/namespaces/default/doors")
}

pub struct Site {
    pub sandbox: Sandbox,
    client: kube::Client,
    flags: Vec<String>,
    endpoints: Arc<Mutex<Vec<SocketAddr>>>,
}

pub struct Replica {
    pub process: Process,
    log: PathBuf,
}

impl Site {
    pub async fn new(flags: &[&str]) -> Result<Self> {
        Self::on(Sandbox::builder().audit().start().await?, flags).await
    }

    /// The roles and the configurations are applied, as at a first install, and no replica runs yet.
    pub async fn on(sandbox: Sandbox, flags: &[&str]) -> Result<Self> {
        let (relay, endpoints) = (TcpListener::bind("127.0.0.1:0").await?, Arc::default());
        let url = format!("--webhook-url=https://{}", relay.local_addr()?);
        tokio::spawn(take_turns(relay, Arc::clone(&endpoints)));
        let flags = [flags, &[&url, "--leader-elect-resource-namespace=doorman-system"]].concat();
        sandbox.apply("{apiVersion: v1, kind: Namespace, metadata: {name: doorman-system}}").await?;
        sandbox.grant("doorman", &printed(&[&["rbac"], &*flags].concat())).await?;
        sandbox.apply(&printed(&[&["webhooks"], &*flags].concat())).await?;
        sandbox.user("doorman")?.write(sandbox.dir().join("doorman.kubeconfig"))?;
        let flags = flags.into_iter().map(String::from).collect();
        Ok(Self { client: sandbox.client().await?, sandbox, flags, endpoints })
    }

    pub fn configurations(&self) -> Result<Vec<Value>> {
        let args: Vec<_> = ["webhooks"].into_iter().chain(self.flags.iter().map(String::as_str)).collect();
        Ok(serde_saphyr::from_multiple(&printed(&args))?)
    }

    pub fn start(&self, name: &str, env: &[(&str, &str)]) -> Result<Replica> {
        let (log, kubeconfig) = (self.sandbox.dir().join(name), self.sandbox.dir().join("doorman.kubeconfig"));
        let stderr = File::create(&log)?;
        let process = Process::spawn(PROGRAM, |command| {
            command.env_clear().envs(env.iter().copied()).stderr(stderr);
            command.arg("run").args(&self.flags).arg("--kubeconfig").arg(kubeconfig);
            command.args(
                ["webhook", "health-probe", "metrics", "status"].map(|it| format!("--{it}-bind-address=127.0.0.1:0")),
            );
        })?;
        Ok(Replica { process, log })
    }

    /// As with a Service, replicas get new connections only once they are ready.
    pub async fn route_to(&self, replicas: &[&Replica]) {
        let mut endpoints = Vec::new();
        for replica in replicas {
            eventually("readiness", async || replica.get("probes", "/readyz").await).await;
            endpoints.push(replica.address("webhooks").await);
        }
        *self.endpoints.lock() = endpoints;
    }

    /// Waits until the API server has learnt of the CRD, of both configurations and of the authority.
    pub async fn until_called(&self) {
        eventually("the webhooks to be called", async || {
            let (map, warnings) = self.try_map("tell").await?;
            ensure!(map["data"]["colour"] == "red" && !warnings.is_empty(), "{map}");
            self.try_door().await
        })
        .await
    }

    /// Creates a ConfigMap as a dry run.
    pub async fn try_map(&self, order: &str) -> Result<(Value, Vec<String>)> {
        let map = json!({ "metadata": { "name": "trial" }, "data": { "do": order } });
        self.exchange("POST", &format!("{MAPS}?dryRun=All"), map).await
    }

    /// Creates a Door that must be converted, as a dry run.
    pub async fn try_door(&self) -> Result<()> {
        let door = door("v2", "trial", json!({ "width": 1 }));
        self.send("POST", &format!("{}?dryRun=All", doors("v2")), door).await.map(drop)
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        self.send("GET", path, Value::Null).await
    }

    pub async fn send(&self, method: &str, path: &str, body: Value) -> Result<Value> {
        Ok(self.exchange(method, path, body).await?.0)
    }

    /// The answer and its warnings. A PATCH is a server-side apply, and an error is the whole Status.
    pub async fn exchange(&self, method: &str, path: &str, body: Value) -> Result<(Value, Vec<String>)> {
        let content_type = if method == "PATCH" { "application/apply-patch+yaml" } else { "application/json" };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = http::Request::builder().method(method).uri(path).header("content-type", content_type);
        let (head, body) = self.client.send(request.body(body.into())?).await?.into_parts();
        let answer: Value = serde_json::from_slice(&body.collect_bytes().await?)?;
        ensure!(head.status.is_success(), "{answer}");
        let warnings = head.headers.get_all("warning").iter().flat_map(|it| it.to_str()).map(String::from);
        Ok((answer, warnings.collect()))
    }

    /// The requests that the replicas made.
    pub fn audit(&self) -> Result<Vec<Value>> {
        let log = fs::read_to_string(self.sandbox.audit_log().context("no audit log")?)?;
        let requests = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        Ok(requests.filter(|request| request["user"]["username"] == "doorman").collect())
    }
}

pub fn door(version: &str, name: &str, spec: Value) -> Value {
    json!({ "apiVersion": format!("example.com/{version}"), "kind": "Door", "metadata": { "name": name }, "spec": spec })
}

async fn take_turns(relay: TcpListener, endpoints: Arc<Mutex<Vec<SocketAddr>>>) {
    for turn in 0.. {
        let Ok((mut caller, _)) = relay.accept().await else { return };
        let Some(endpoint) = endpoints.lock().iter().cycle().nth(turn).copied() else { continue };
        tokio::spawn(async move { copy_bidirectional(&mut caller, &mut TcpStream::connect(endpoint).await?).await });
    }
}

impl Replica {
    /// The first line of the log with this message.
    pub async fn logged(&self, message: &str) -> Value {
        eventually(message, async || {
            let log = fs::read_to_string(&self.log)?;
            let mut lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            lines.find(|line| line["message"] == message).context(log.clone())
        })
        .await
    }

    pub async fn address(&self, listener: &str) -> SocketAddr {
        let line = self.logged(&format!("serving {listener}")).await;
        line["address"].as_str().and_then(|address| address.parse().ok()).expect("an address")
    }

    pub async fn get(&self, listener: &str, path: &str) -> Result<String> {
        let (mut stream, mut reply) = (TcpStream::connect(self.address(listener).await).await?, String::new());
        stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").as_bytes()).await?;
        stream.read_to_string(&mut reply).await?;
        ensure!(reply.starts_with("HTTP/1.1 200"), "{reply}");
        Ok(reply.split_once("\r\n\r\n").context("no body")?.1.to_owned())
    }

    /// What the status page says of the webhooks.
    pub async fn status(&self) -> Result<Value> {
        Ok(serde_json::from_str::<Value>(&self.get("status", "/status.json").await?)?["webhooks"].take())
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}:\n{}", self.log.display(), fs::read_to_string(&self.log).unwrap_or_default());
        }
    }
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: Result<T>, cause: &str) {
    let error = result.expect_err(cause).to_string();
    assert!(error.contains(cause), "{cause}: {error}");
}
