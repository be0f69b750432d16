//! The HTTP client that sends spans to the OTLP collector.

use std::{
    path::Path,
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use http::{Request, Response, Uri, header::HOST};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use opentelemetry_http::{HttpClient, HttpError};
use tokio::runtime::Handle;

use super::variable;
use crate::client::{
    Connector, Pool, Term, host_and_port,
    tls::{self, Identity, TlsSettings},
};

const USUAL_TIMEOUT: Duration = Duration::from_secs(10);

/// The exporter's thread has no reactor, so its requests are handed to a runtime that has one.
pub(super) struct Courier {
    connector: HttpsConnector<Connector>,
    /// The exporter works out the collector's address, so the first request tells it.
    pool: OnceLock<Arc<Pool>>,
    runtime: Handle,
    timeout: Duration,
}

impl Courier {
    pub(super) fn from_env(https: bool) -> Result<Self, String> {
        // A minimal image has no root certificates, and needs none for a collector on plain HTTP.
        let tls =
            if https { tls_settings()? } else { TlsSettings { authorities: Some(Vec::new()), ..Default::default() } };
        let tls = tls.client_config().map_err(|error| format!("the TLS settings for the OTLP collector: {error}"))?;
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1();
        let connector = connector.wrap_connector(Connector { proxy: None, term: Term::endless() });
        Ok(Self { connector, pool: OnceLock::new(), runtime: Handle::current(), timeout: timeout() })
    }
}

impl std::fmt::Debug for Courier {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Courier").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}

fn tls_settings() -> Result<TlsSettings, String> {
    let identity = match (file("CLIENT_CERTIFICATE", Ok)?, file("CLIENT_KEY", Ok)?) {
        (Some(certificate), Some(key)) => Some(Identity { certificate, key }),
        (None, None) => None,
        _ => return Err("variables OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and _CLIENT_KEY: set both or neither".into()),
    };
    Ok(TlsSettings { authorities: file("CERTIFICATE", |pem| tls::authorities(&pem))?, identity, insecure: false })
}

fn file<T>(suffix: &str, parse: impl FnOnce(Vec<u8>) -> Result<T, String>) -> Result<Option<T>, String> {
    let Some((path, name)) = variable(suffix) else { return Ok(None) };
    tls::read(Path::new(&path)).and_then(parse).map(Some).map_err(|problem| format!("variable {name}: {problem}"))
}

/// In milliseconds, where zero means no limit. As the specification asks, any other text counts as unset.
fn timeout() -> Duration {
    match variable("TIMEOUT").and_then(|(value, _)| value.trim().parse().ok()) {
        Some(0) => Duration::MAX,
        milliseconds => milliseconds.map_or(USUAL_TIMEOUT, Duration::from_millis),
    }
}

/// Without the scheme's own port, since a gateway may match the header exactly.
fn host_of<B>(request: &Request<B>) -> Vec<u8> {
    let (url, given) = (request.uri(), request.headers().get(HOST));
    let (host, usual_port) = (host_and_port(url), if url.scheme_str() == Some("https") { ":443" } else { ":80" });
    given.map_or(host.strip_suffix(usual_port).unwrap_or(&host).as_bytes(), |given| given.as_bytes()).to_vec()
}

#[async_trait::async_trait]
impl HttpClient for Courier {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let server = Uri::builder().scheme(request.uri().scheme_str().unwrap_or_default());
        let server =
            server.authority(request.uri().authority().map_or("", |it| it.as_str())).path_and_query("/").build()?;
        let exchange = {
            let _runtime = self.runtime.enter();
            self.pool
                .get_or_init(|| Pool::new(server, host_of(&request), self.connector.clone()))
                .clone()
                .fetch(request)
        };
        let limit = self.timeout;
        self.runtime.spawn(async move { tokio::time::timeout(limit, exchange).await }).await??
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_is_the_users_or_the_collectors_without_a_usual_port() {
        for (request, expected) in [
            (Request::post("https://otlp.example:443/v1/traces"), "otlp.example"),
            (Request::post("http://otlp.example:443"), "otlp.example:443"),
            (Request::post("http://[::1]:80"), "[::1]"),
            (Request::post("http://10.0.0.1:4318").header(HOST, "otlp.example"), "otlp.example"),
        ] {
            assert_eq!(host_of(&request.body(()).unwrap()), expected.as_bytes());
        }
    }
}
