//! The few requests that the sandbox makes of its own servers.

use std::time::Duration;
use std::{io, thread};

use http::{Request, Response, header::CONTENT_TYPE, request};
use serde_json::Value;
use tokio::sync::oneshot;
use ureq::Agent;
use ureq::config::ConfigBuilder;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

use crate::auth::pki::Identity;
use crate::error::{Error, Result, root_cause};

const TIME_LIMIT: Duration = Duration::from_secs(30);
/// ureq zeroes four buffers for each connection. At its usual 128 KiB, that slows every unoptimised probe.
const BUFFER: usize = 8 << 10;
const LARGEST_REPLY: u64 = 256 << 20;

#[allow(deprecated, reason = "kube uses ring too, and the alternative is a long C build")]
pub(crate) fn agent(tls: TlsConfig) -> ConfigBuilder<AgentScope> {
    // ureq uses the process-wide crypto provider. This does nothing if the program has already installed one.
    let _ = rustls::crypto::ring::default_provider().install_default();
    Agent::config_builder().tls_config(tls)
}

/// Runs blocking work on a thread that no runtime waits for, so that giving up on it delays nothing.
pub(crate) async fn detached<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
    let (done, result) = oneshot::channel();
    thread::Builder::new().spawn(move || _ = done.send(work()))?;
    result.await.map_err(io::Error::other)
}

/// A client for servers on loopback. It belongs to no runtime, and follows no redirect.
#[derive(Clone, Debug)]
pub(crate) struct Https(Agent);

impl Https {
    /// A client that trusts only this CA, so that another server on the same port is never mistaken for ours.
    pub(crate) fn new(authority: &str, identity: &Identity) -> Result<Self> {
        let tls = || {
            let authority = RootCerts::new_with_certs(&[Certificate::from_pem(authority.as_bytes())?]);
            let chain = [Certificate::from_pem(identity.certificate.as_bytes())?];
            let identity = ClientCert::new_with_certs(&chain, PrivateKey::from_pem(identity.key.as_bytes())?);
            Ok(TlsConfig::builder().root_certs(authority).client_cert(Some(identity)).build())
        };
        tls().map(Self::with).map_err(|error: ureq::Error| Error::Tls(root_cause(&error)))
    }

    /// For plain HTTP, and for probes, which check no certificate.
    pub(crate) fn anonymous() -> Self {
        Self::with(TlsConfig::builder().disable_verification(true).build())
    }

    fn with(tls: TlsConfig) -> Self {
        // Servers are stopped and frozen on purpose, so no connection is kept.
        let agent = agent(tls).proxy(None).max_idle_connections(0).max_redirects(0).http_status_as_error(false);
        let agent = agent.input_buffer_size(BUFFER).output_buffer_size(BUFFER);
        Self(agent.timeout_global(Some(TIME_LIMIT)).build().new_agent())
    }

    pub(crate) async fn get(&self, url: &str) -> Result<Value> {
        self.json(Request::get(url), Vec::new()).await
    }

    pub(crate) async fn post(&self, url: &str, body: Value) -> Result<Value> {
        self.json(Request::post(url).header(CONTENT_TYPE, "application/json"), body.to_string().into()).await
    }

    pub(crate) async fn apply(&self, url: &str, object: Value) -> Result<Value> {
        let request = Request::patch(format!("{url}?fieldManager=sandbox"));
        self.json(request.header(CONTENT_TYPE, "application/apply-patch+yaml"), object.to_string().into()).await
    }

    /// Sends a request and returns its successful response as JSON, or as a string if it is not JSON.
    pub(crate) async fn json(&self, request: request::Builder, body: Vec<u8>) -> Result<Value> {
        let url = request.uri_ref().map(ToString::to_string).unwrap_or_default();
        let failed = |reason| Error::Request { url: url.clone(), reason };
        let (head, text) = self.send(request, body).await.map_err(failed)?.into_parts();
        if !head.status.is_success() {
            return Err(failed(format!("{}: {}", head.status, text.trim())));
        }
        Ok(serde_json::from_str(&text).unwrap_or(Value::String(text)))
    }

    /// Any answer, or why there is none.
    pub(crate) async fn send(&self, request: request::Builder, body: Vec<u8>) -> Result<Response<String>, String> {
        let agent = self.0.clone();
        let exchange = move || {
            let response = if body.is_empty() { agent.run(request.body(())?) } else { agent.run(request.body(body)?) };
            let (head, mut body) = response?.into_parts();
            let text = body.with_config().limit(LARGEST_REPLY).lossy_utf8(true).read_to_string()?;
            Ok(Response::from_parts(head, text))
        };
        detached(exchange).await.map_err(ureq::Error::Io).flatten().map_err(|error| root_cause(&error))
    }
}
