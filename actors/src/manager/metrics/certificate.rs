//! The certificate of the metrics listener.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::{CertifiedKey, SingleCertAndKey},
};
use tokio_rustls::TlsAcceptor;

use crate::client::{crypto, tls};

/// A connection has the files read again if they were last read this long ago.
const FRESH_FOR: Duration = Duration::from_secs(1);

/// Serves the files in `dir`, or else a self-signed certificate.
pub(super) fn acceptor(dir: Option<PathBuf>, program: &str) -> Result<TlsAcceptor, String> {
    let certificate: Arc<dyn ResolvesServerCert> = match dir {
        Some(dir) => Arc::new(Files { latest: Mutex::new((load(&dir)?, Instant::now())), dir }),
        None => Arc::new(SingleCertAndKey::from(self_signed(program)?)),
    };
    let config = ServerConfig::builder_with_provider(crypto::provider()).with_safe_default_protocol_versions();
    let config = config.map_err(|error| error.to_string())?.with_no_client_auth().with_cert_resolver(certificate);
    Ok(Arc::new(config).into())
}

#[derive(Debug)]
struct Files {
    dir: PathBuf,
    /// The last pair that was whole, and when the files were last read.
    latest: Mutex<(Arc<CertifiedKey>, Instant)>,
}

impl ResolvesServerCert for Files {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let (certificate, read) = &mut *self.latest.lock();
        if read.elapsed() >= FRESH_FOR {
            *read = Instant::now();
            match load(&self.dir) {
                Ok(loaded) => *certificate = loaded,
                Err(error) => tracing::warn!(error, "the metrics keep their old certificate"),
            }
        }
        Some(certificate.clone())
    }
}

/// No error quotes the key.
fn load(dir: &Path) -> Result<Arc<CertifiedKey>, String> {
    let (certificate, key) = (dir.join("tls.crt"), dir.join("tls.key"));
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&tls::read(&certificate)?).collect();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    let chain = chain.ok_or_else(|| format!("{certificate:?} is not a PEM certificate"))?;
    let secret = PrivateKeyDer::from_pem_slice(&tls::read(&key)?);
    let secret = secret.map_err(|_| format!("{key:?} is not a PEM private key without a passphrase"))?;
    let pair = CertifiedKey::from_der(chain, secret, &crypto::provider());
    pair.map(Arc::new).map_err(|error| format!("{key:?} cannot be used with {certificate:?}: {error}"))
}

fn self_signed(program: &str) -> Result<CertifiedKey, String> {
    let failed = |error: &dyn std::error::Error| format!("cannot make a certificate: {error}");
    let made = rcgen::generate_simple_self_signed([program.to_owned()]).map_err(|error| failed(&error))?;
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    CertifiedKey::from_der(vec![made.cert.into()], key, &crypto::provider()).map_err(|error| failed(&error))
}
