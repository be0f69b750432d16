//! The certificate of the metrics listener.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustls::{
    ServerConfig,
    pki_types::PrivateKeyDer,
    server::{ClientHello, ResolvesServerCert},
    sign::{CertifiedKey, SingleCertAndKey},
};
use tokio_rustls::TlsAcceptor;

use crate::client::{crypto, tls};

/// A new connection reloads the files if the last read is at least this old.
const FRESH_FOR: Duration = Duration::from_secs(1);

/// Serves the files in `dir`, or else a self-signed certificate.
pub(super) fn acceptor(dir: Option<PathBuf>, program: &str) -> Result<TlsAcceptor, String> {
    let certificate: Arc<dyn ResolvesServerCert> = match dir {
        Some(dir) => {
            Arc::new(Files { latest: Mutex::new((tls::server_certificate(&dir)?.into(), Instant::now())), dir })
        }
        None => Arc::new(SingleCertAndKey::from(self_signed(program)?)),
    };
    let config = ServerConfig::builder_with_provider(crypto::provider()).with_safe_default_protocol_versions();
    let config = config.map_err(|error| error.to_string())?.with_no_client_auth().with_cert_resolver(certificate);
    Ok(Arc::new(config).into())
}

#[derive(Debug)]
struct Files {
    dir: PathBuf,
    /// The last valid certificate and key, and when the files were last read.
    latest: Mutex<(Arc<CertifiedKey>, Instant)>,
}

impl ResolvesServerCert for Files {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let (certificate, read) = &mut *self.latest.lock();
        if read.elapsed() >= FRESH_FOR {
            *read = Instant::now();
            match tls::server_certificate(&self.dir) {
                Ok(loaded) => *certificate = loaded.into(),
                Err(error) => tracing::warn!(error, "the metrics keep their old certificate"),
            }
        }
        Some(certificate.clone())
    }
}

fn self_signed(program: &str) -> Result<CertifiedKey, String> {
    let failed = |error: &dyn std::error::Error| format!("cannot make a certificate: {error}");
    let made = rcgen::generate_simple_self_signed([program.to_owned()]).map_err(|error| failed(&error))?;
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    CertifiedKey::from_der(vec![made.cert.into()], key, &crypto::provider()).map_err(|error| failed(&error))
}
