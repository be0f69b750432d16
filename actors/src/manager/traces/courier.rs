//! The HTTP client that sends spans to the OTLP collector.

use std::{path::Path, time::Duration};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use opentelemetry_http::{HttpClient, HttpError};
use tokio::runtime::Handle;

use super::variable;
use crate::client::tls::{self, Identity, TlsSettings};

const USUAL_TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_REPLY: usize = 64 << 10;

/// The exporter's thread has no reactor, so its requests are handed to a runtime that has one.
#[derive(Debug)]
pub(super) struct Courier {
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    runtime: Handle,
    timeout: Duration,
}

impl Courier {
    pub(super) fn from_env(https: bool) -> Result<Self, String> {
        // A minimal image has no root certificates, and needs none for a collector on plain HTTP.
        let tls =
            if https { tls_settings()? } else { TlsSettings { authorities: Some(Vec::new()), ..Default::default() } };
        let tls = tls.client_config().map_err(|error| format!("the TLS settings for the OTLP collector: {error}"))?;
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().build();
        let client = Client::builder(TokioExecutor::new()).build(connector);
        Ok(Self { client, runtime: Handle::current(), timeout: timeout() })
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

#[async_trait::async_trait]
impl HttpClient for Courier {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let response = self.client.request(request.map(Full::new));
        let exchange = async {
            let (head, body) = response.await?.into_parts();
            Ok::<_, HttpError>(Response::from_parts(
                head,
                Limited::new(body, LARGEST_REPLY).collect().await?.to_bytes(),
            ))
        };
        let limit = self.timeout;
        self.runtime.spawn(async move { tokio::time::timeout(limit, exchange).await }).await??
    }
}
