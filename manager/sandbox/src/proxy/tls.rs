//! Both ends of the proxy's TLS. It calls the server as the user who called it.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::Full;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use parking_lot::Mutex;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;

use crate::auth::pki::Identity;

pub(super) type Upstream = Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

pub(super) struct Tls {
    pub(super) acceptor: TlsAcceptor,
    roots: Arc<RootCertStore>,
    users: Arc<Mutex<Vec<Identity>>>,
}

impl Tls {
    pub(super) fn new(authority: &str, own: &Identity, users: Arc<Mutex<Vec<Identity>>>) -> anyhow::Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(authority.as_bytes())?)?;
        let roots = Arc::new(roots);
        let verifier =
            WebPkiClientVerifier::builder_with_provider(roots.clone(), ring()).allow_unauthenticated().build()?;
        let (certificate, key) = decode(own)?;
        let config = ServerConfig::builder_with_provider(ring())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![certificate], key)?;
        Ok(Self { acceptor: Arc::new(config).into(), roots, users })
    }

    /// A client with the certificate that a caller showed. Tokens need none: they travel in a header.
    pub(super) fn upstream(&self, shown: Option<&CertificateDer>) -> anyhow::Result<Upstream> {
        let known = shown.and_then(|shown| {
            self.users.lock().iter().rev().flat_map(decode).find(|(certificate, _)| certificate == shown)
        });
        let config = ClientConfig::builder_with_provider(ring())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(self.roots.clone());
        let config = match known {
            Some((certificate, key)) => config.with_client_auth_cert(vec![certificate], key)?,
            None => config.with_no_client_auth(),
        };
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let connector =
            HttpsConnectorBuilder::new().with_tls_config(config).https_only().enable_http1().wrap_connector(tcp);
        Ok(Client::builder(TokioExecutor::new()).build(connector))
    }
}

#[allow(deprecated, reason = "kube uses ring too, and the alternative is a long C build")]
fn ring() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn decode(identity: &Identity) -> anyhow::Result<(CertificateDer<'static>, PrivateKeyDer<'static>)> {
    let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes())?;
    Ok((certificate, PrivateKeyDer::from_pem_slice(identity.key.as_bytes())?))
}
