//! The kubelet's TLS bootstrap: exchanges a bootstrap token for a node's client certificate.

use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use kube::config::AuthInfo;
use kube::{Api, Client, Config, ResourceExt};
use rcgen::CertificateParams;
use serde_json::{from_value, json};
use tokio::time::{sleep, timeout};

use crate::auth::pki::{new_key, subject};

const SIGNING_LIMIT: Duration = Duration::from_secs(120);

/// A client of the user `system:node:<name>`. Of `config` it takes only the server and its authority.
pub(super) async fn join(config: Config, name: &str, token: String) -> Result<Client> {
    let client_with = |auth_info| {
        let mut config = config.clone();
        config.auth_info = auth_info;
        Client::try_from(config)
    };
    let key = new_key()?;
    let mut params = CertificateParams::default();
    params.distinguished_name = subject(&format!("system:node:{name}"), Some("system:nodes"));
    let request = from_value(json!({
        "metadata": { "generateName": "node-csr-" },
        "spec": {
            "request": BASE64_STANDARD.encode(params.serialize_request(&key)?.pem()?),
            "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
            "usages": ["digital signature", "client auth"],
        },
    }))?;

    let requests: Api<CertificateSigningRequest> =
        Api::all(client_with(AuthInfo { token: Some(token.into()), ..AuthInfo::default() })?);
    let request = requests.create(&Default::default(), &request).await;
    let request = request.context("cannot request a certificate with the bootstrap token")?.name_any();
    let signed = async {
        loop {
            let status = requests.get(&request).await?.status;
            if let Some(certificate) = status.and_then(|status| status.certificate) {
                return anyhow::Ok(certificate.0);
            }
            sleep(Duration::from_millis(100)).await;
        }
    };
    let certificate = timeout(SIGNING_LIMIT, signed).await;
    let certificate = certificate
        .with_context(|| format!("the certificate request {request} was not approved and signed in time"))??;
    Ok(client_with(AuthInfo {
        client_certificate_data: Some(BASE64_STANDARD.encode(certificate)),
        client_key_data: Some(BASE64_STANDARD.encode(key.serialize_pem()).into()),
        ..AuthInfo::default()
    })?)
}
