//! A serving certificate that somebody else issues and renews, such as cert-manager.

use std::path::Path;

use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};

use super::authority::validity;
use crate::client::{crypto, tls};

/// The certificate in a folder, and when it expires. No error quotes the key.
pub(super) fn load(folder: &Path) -> Result<(CertifiedKey, i64), String> {
    let [certificate, key] = ["tls.crt", "tls.key"].map(|file| folder.join(file));
    let chain: Vec<_> = CertificateDer::pem_slice_iter(&tls::read(&certificate)?).flatten().collect();
    let [_, expires] = chain
        .first()
        .and_then(|own| validity(own))
        .ok_or_else(|| format!("{certificate:?} holds no PEM certificate"))?;
    let private = PrivateKeyDer::from_pem_slice(&tls::read(&key)?);
    let private = private.map_err(|_| format!("{key:?} holds no PEM private key without a passphrase"))?;
    let certified = CertifiedKey::from_der(chain, private, &crypto::provider());
    Ok((certified.map_err(|error| format!("{key:?} cannot be used with {certificate:?}: {error}"))?, expires))
}
