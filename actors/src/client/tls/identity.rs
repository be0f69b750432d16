//! A client certificate and its key.

use memchr::memmem;
use rustls::{
    Error, InconsistentKeys,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};

/// The curve's object identifier, in DER.
const P521: &[u8] = &[0x06, 0x05, 0x2b, 0x81, 0x04, 0x00, 0x23];
const SUPPORTED: &str = "use RSA of 2048 to 4096 bits, ECDSA on P-256 or P-384, or Ed25519";

/// Both in PEM.
#[derive(PartialEq)]
pub(crate) struct Identity {
    pub(crate) certificate: Vec<u8>,
    pub(crate) key: Vec<u8>,
}

impl Identity {
    /// No error quotes the key.
    pub(super) fn load(&self, provider: &CryptoProvider) -> Result<SingleCertAndKey, String> {
        let chain: Vec<_> = CertificateDer::pem_slice_iter(&self.certificate).flatten().collect();
        if chain.is_empty() {
            return Err("the client certificate is not a PEM certificate".into());
        }
        let key = PrivateKeyDer::from_pem_slice(&self.key)
            .map_err(|_| "the client key is not a PEM private key without a passphrase")?;
        let is_p521 = memmem::find(key.secret_der(), P521).is_some();
        let key = provider.key_provider.load_private_key(key).map_err(|_| match is_p521 {
            true => format!("the client key is on the curve P-521, which is not supported: {SUPPORTED}"),
            false => format!("the client key is damaged, or of a type that is not supported: {SUPPORTED}"),
        })?;
        let certified = CertifiedKey::new(chain, key);
        match certified.keys_match() {
            Err(Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => {
                Err("the client key does not belong to the client certificate".into())
            }
            // Leave other errors for the server to judge. rustls cannot read X.509 version 1, which MicroK8s issues.
            _ => Ok(certified.into()),
        }
    }
}
