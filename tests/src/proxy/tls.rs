//! Both ends of the proxy's TLS. It calls the server as the user who called it.

use std::sync::Arc;

use hyper::body::Incoming;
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
use troupe_sandbox::{Credentials, Identity, Kubeconfig};

use crate::cluster::Cluster;

pub(super) type Upstream = Client<HttpsConnector<HttpConnector>, Incoming>;

pub(crate) struct Tls {
    pub(crate) acceptor: TlsAcceptor,
    roots: Arc<RootCertStore>,
    users: Arc<Mutex<Vec<Kubeconfig>>>,
}

impl Tls {
    pub(crate) fn new(cluster: &Cluster) -> anyhow::Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(cluster.new_user().authority.as_bytes())?)?;
        let roots = Arc::new(roots);
        let verifier =
            WebPkiClientVerifier::builder_with_provider(roots.clone(), ring()).allow_unauthenticated().build()?;
        let (certificate, key) = decode(&cluster.sandbox().serving_identity()?)?;
        let config = ServerConfig::builder_with_provider(ring())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![certificate], key)?;
        Ok(Self { acceptor: Arc::new(config).into(), roots, users: cluster.plane.users.clone() })
    }

    /// A client with the certificate that a caller showed. Tokens need none: they travel in a header.
    pub(super) fn upstream(&self, shown: Option<&CertificateDer>) -> anyhow::Result<Upstream> {
        let known = self.users.lock().iter().rev().find_map(|user| match &user.credentials {
            Credentials::Certificate(identity) => {
                decode(identity).ok().filter(|(certificate, _)| Some(certificate) == shown)
            }
            _ => None,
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
