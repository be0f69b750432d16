//! The sandbox's fault proxy, and what the tests' own servers share.

use std::sync::{Arc, LazyLock};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;
use troupe_sandbox::ApiServer;
use troupe_sandbox::proxy::Proxy;

use crate::cluster::Cluster;

/// Servers run apart from their tests, so that a test that blocks its thread does not stop them.
pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().expect("a runtime")
});

impl Cluster {
    /// A proxy for the API server. Give each replica its own to fault them one by one.
    pub fn proxy(&self) -> Proxy {
        self.proxy_for(self.sandbox().api_server())
    }

    /// A proxy for one of the sandbox's API servers.
    pub fn proxy_for(&self, server: &ApiServer) -> Proxy {
        self.sandbox().proxy(server).unwrap_or_else(|error| panic!("{error}"))
    }

    /// TLS for a server on loopback, with a certificate from the cluster's authority.
    pub(crate) fn acceptor(&self) -> anyhow::Result<TlsAcceptor> {
        let identity = self.sandbox().serving_identity()?;
        let chain = vec![CertificateDer::from_pem_slice(identity.certificate.as_bytes())?];
        #[allow(deprecated, reason = "kube uses ring too, and the alternative is a long C build")]
        let config = rustls::ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
        Ok(Arc::new(config.with_single_cert(chain, PrivateKeyDer::from_pem_slice(identity.key.as_bytes())?)?).into())
    }
}
