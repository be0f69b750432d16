//! A real Jaeger on loopback, which takes OTLP through a relay.

mod relay;
mod thrift;
mod translate;

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::Value;

use self::relay::Relay;
use crate::control_plane::server::{PORT_ATTEMPTS, START_LIMIT, free_port, last_lines};
use crate::error::{Error, Result, cannot};
use crate::host::folder::Folder;
use crate::host::process::Process;
use crate::host::programs::Program;
use crate::https::Https;

/// Listeners that cannot be switched off, and that would bind every interface.
const UNUSED_LISTENERS: [&str; 7] = [
    "admin.http.host-port",
    "collector.grpc-server.host-port",
    "http-server.host-port",
    "processor.jaeger-binary.server-host-port",
    "processor.jaeger-compact.server-host-port",
    "processor.zipkin-compact.server-host-port",
    "query.grpc-server.host-port",
];

/// Jaeger 1.x's `jaeger-all-in-one`, with the newest 50,000 traces in memory. It listens on
/// `127.0.0.1` alone, without authentication, and ends when dropped or when this process dies.
pub struct Jaeger {
    relay: Relay,
    url: String,
    client: Https,
    process: Process,
    _folder: Folder,
}

impl Jaeger {
    /// Starts Jaeger, from `PATH` or else from a pinned package, and waits until it answers.
    pub async fn start() -> Result<Self> {
        let program = match Program::Jaeger.locate().await {
            Err(Error::Missing { reason, .. }) => Err(Error::NoJaeger(reason)),
            outcome => outcome,
        }?;
        // Another program can take a port between our choosing and Jaeger's binding it.
        for _ in 1..PORT_ATTEMPTS {
            match Self::launch(&program).await {
                Err(Error::Start { log, .. }) if log.contains("address already in use") => {}
                outcome => return outcome,
            }
        }
        Self::launch(&program).await
    }

    /// The value for `OTEL_EXPORTER_OTLP_ENDPOINT`. It takes uncompressed `http/protobuf`.
    pub fn otlp_endpoint(&self) -> String {
        self.relay.url()
    }

    /// The URL of Jaeger's web UI.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The address of the page that shows one trace.
    pub fn trace_url(&self, id: &str) -> String {
        format!("{}/trace/{id}", self.url)
    }

    /// The process id of `jaeger-all-in-one`.
    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// One trace, as the query API gives it. It is an error if none of its spans has arrived.
    pub async fn trace(&self, id: &str) -> Result<Value> {
        let mut answer = self.query(&format!("traces/{id}"), &[]).await?;
        Ok(answer["data"][0].take())
    }

    /// Up to 100 of a service's traces, each with a span that has all these attributes.
    pub async fn search(&self, service: &str, attributes: &[(&str, &str)]) -> Result<Vec<Value>> {
        let tags = Value::from_iter(attributes.iter().copied()).to_string();
        let parameters = [("service", service), ("tags", &tags), ("limit", "100")];
        match self.query("traces", &parameters).await?["data"].take() {
            Value::Array(traces) => Ok(traces),
            _ => Ok(Vec::new()),
        }
    }

    async fn query(&self, path: &str, parameters: &[(&str, &str)]) -> Result<Value> {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish();
        self.client.get(&format!("{}/api/{path}?{query}", self.url)).await
    }

    async fn launch(program: &Path) -> Result<Self> {
        let client = Https::anonymous();
        let [query, intake] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
        let relay = Relay::start(client.clone(), format!("http://{intake}/api/traces"))
            .map_err(cannot("start the OTLP relay for", program))?;

        let folder = Folder::temporary()?;
        let log = folder.logs().join("jaeger.log");
        let stdout = File::create(&log).map_err(cannot("create", &log))?;
        let stderr = stdout.try_clone().map_err(cannot("open", &log))?;
        let process = Process::spawn(program, |command| {
            command
                .env_clear()
                .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
                // It would trace its own queries, and send those spans to a fixed port.
                .env("JAEGER_DISABLED", "true")
                .args(UNUSED_LISTENERS.map(|flag| format!("--{flag}=127.0.0.1:0")))
                .arg(format!("--query.http-server.host-port={query}"))
                .arg(format!("--collector.http-server.host-port={intake}"))
                .args(["--collector.queue-size=20000", "--memory.max-traces=50000"])
                .arg("--log-level=error")
                .stdout(stdout)
                .stderr(stderr);
        })
        .map_err(cannot("run", program))?;

        let mut jaeger = Self { relay, url: format!("http://{query}"), client, process, _folder: folder };
        match jaeger.wait_until_ready().await {
            Ok(()) => Ok(jaeger),
            Err(reason) => Err(Error::Start { program: Program::Jaeger.name(), reason, log: last_lines(&log) }),
        }
    }

    /// The query service is the last part to start.
    async fn wait_until_ready(&mut self) -> Result<(), String> {
        let started = Instant::now();
        loop {
            if let Ok(Some(status)) = self.process.try_wait() {
                return Err(format!("ended with {status}"));
            }
            match self.query("services", &[]).await {
                Ok(_) => return Ok(()),
                Err(error) if started.elapsed() > START_LIMIT => {
                    return Err(format!("was not ready after {START_LIMIT:?} ({error})"));
                }
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }
}
