//! The cryptography behind TLS.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

/// The process's provider, which becomes *ring* unless the program has chosen another.
///
/// kube takes it from the process too, and would panic if two were linked and none was chosen.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is kube's default")]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    let ring = rustls::crypto::ring::default_provider;
    _ = ring().install_default();
    CryptoProvider::get_default().map_or_else(|| Arc::new(ring()), Arc::clone)
}
