//! The few requests that the sandbox makes of its own servers.

use std::time::Duration;

use reqwest::{Certificate, Client, ClientBuilder, RequestBuilder};
use serde_json::Value;

use crate::error::{Error, Result, root_cause};
use crate::pki::Identity;

#[allow(deprecated, reason = "kube uses ring too, and the alternative is a long C build")]
pub(crate) fn builder() -> ClientBuilder {
    // reqwest takes its cryptography from the process. A choice that the program made stands.
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder()
}

/// A client that trusts one authority, so a stranger on the same port is never taken for ours.
#[derive(Clone, Debug)]
pub(crate) struct Https(Client);

impl Https {
    pub(crate) fn new(authority: &str, identity: &Identity) -> Result<Self> {
        let build = || {
            let identity = format!("{}{}", identity.certificate, identity.key);
            builder()
                .tls_certs_only([Certificate::from_pem(authority.as_bytes())?])
                .identity(reqwest::Identity::from_pem(identity.as_bytes())?)
                .no_proxy()
                // A pooled connection would die with the runtime that opened it.
                .pool_max_idle_per_host(0)
                .timeout(Duration::from_secs(30))
                .build()
        };
        build().map(Self).map_err(|error| Error::Tls(root_cause(&error)))
    }

    pub(crate) async fn get(&self, url: &str) -> Result<Value> {
        send(url, self.0.get(url)).await
    }

    pub(crate) async fn post(&self, url: &str, body: Value) -> Result<Value> {
        let request = self.0.post(url).header("content-type", "application/json");
        send(url, request.body(body.to_string())).await
    }

    pub(crate) async fn apply(&self, url: &str, object: Value) -> Result<Value> {
        let request = self.0.patch(format!("{url}?fieldManager=sandbox"));
        let request = request.header("content-type", "application/apply-patch+yaml");
        send(url, request.body(object.to_string())).await
    }
}

/// A successful answer as JSON, or as a string if it is none.
async fn send(url: &str, request: RequestBuilder) -> Result<Value> {
    let failed = |reason| Error::Request { url: url.to_owned(), reason };
    let response = request.send().await.map_err(|error| failed(root_cause(&error)))?;
    let status = response.status();
    let text = response.text().await.map_err(|error| failed(root_cause(&error)))?;
    if !status.is_success() {
        return Err(failed(format!("{status}: {}", text.trim())));
    }
    Ok(serde_json::from_str(&text).unwrap_or(Value::String(text)))
}
