//! TLS settings that accept the certificates and keys that kubectl accepts, and trust no more than it does.

mod identity;
#[cfg(test)]
mod tests;
mod trust;

use std::{
    error::Error,
    fs::File,
    io::{self, Read},
    path::Path,
    sync::Arc,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::client::ConfigExt;
use rustls::{
    ClientConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use secrecy::ExposeSecret;
use tower::BoxError;

pub(crate) use self::identity::Identity;
use self::trust::Authorities;
use super::crypto;

const LARGEST_FILE: u64 = 16 << 20;

/// Whom a client trusts, and who it is.
#[derive(Default, PartialEq)]
pub(crate) struct TlsSettings {
    /// Each in DER. `None` stands for those of the operating system.
    pub(crate) authorities: Option<Vec<Vec<u8>>>,
    pub(crate) identity: Option<Identity>,
    pub(crate) insecure: bool,
}

impl TlsSettings {
    /// Reads the files that the configuration names, as they are now.
    pub(super) fn of(config: &kube::Config) -> Result<Self, String> {
        let user = &config.auth_info;
        let certificate = pem("client-certificate", user.client_certificate_data.as_deref(), &user.client_certificate)?;
        let identity = certificate.map(|certificate| {
            let key = user.client_key_data.as_ref().map(ExposeSecret::expose_secret);
            let key = pem("client-key", key, &user.client_key)?.ok_or("the client certificate has no client-key")?;
            Ok::<_, String>(Identity { certificate, key })
        });
        let authorities = match &config.root_cert_file {
            Some(file) => Some(authorities(&read(file)?)?),
            None => config.root_cert.clone(),
        };
        Ok(Self { authorities, identity: identity.transpose()?, insecure: config.accept_invalid_certs })
    }

    pub(crate) fn client_config(&self) -> Result<ClientConfig, BoxError> {
        let provider = crypto::provider();
        let mut config = match self.authorities.as_ref().filter(|_| !self.insecure) {
            Some(authorities) => ClientConfig::builder_with_provider(provider.clone())
                .with_safe_default_protocol_versions()?
                .dangerous()
                .with_custom_certificate_verifier(Arc::new(Authorities::new(authorities, &provider)?))
                .with_no_client_auth(),
            // kube has the verifier that asks the operating system, and the one that accepts anything.
            None => {
                let mut config = kube::Config::new(Default::default());
                (config.accept_invalid_certs, config.root_cert) = (self.insecure, self.insecure.then(Vec::new));
                config.rustls_client_config()?
            }
        };
        if let Some(identity) = &self.identity {
            config.client_auth_cert_resolver = Arc::new(identity.load(&provider)?);
        }
        Ok(config)
    }
}

/// The certificates in a bundle. As in kubectl, whatever else it holds is skipped.
pub(crate) fn authorities(pem: &[u8]) -> Result<Vec<Vec<u8>>, String> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem).flatten().map(|der| der.to_vec()).collect();
    if found.is_empty() { Err("the certificate authority holds no PEM certificate".into()) } else { Ok(found) }
}

/// The `tls.crt` and `tls.key` in a folder. No error quotes the key.
pub(crate) fn server_certificate(dir: &Path) -> Result<CertifiedKey, String> {
    let (certificate, key) = (dir.join("tls.crt"), dir.join("tls.key"));
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(&certificate)?).collect();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    let chain = chain.ok_or_else(|| format!("{certificate:?} is not a PEM certificate"))?;
    let secret = PrivateKeyDer::from_pem_slice(&read(&key)?);
    let secret = secret.map_err(|_| format!("{key:?} is not a PEM private key without a passphrase"))?;
    let pair = CertifiedKey::from_der(chain, secret, &crypto::provider());
    pair.map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => "it is not the key of the first certificate there".into(),
        error => error.to_string(),
    })
    .map_err(|why| format!("{key:?} cannot be used with {certificate:?}: {why}"))
}

pub(crate) fn read(file: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    match File::open(file).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)) {
        Ok(size) if size as u64 > LARGEST_FILE => Err(format!("{file:?} is larger than the limit of 16 MiB")),
        Ok(_) => Ok(bytes),
        Err(error) => Err(format!("cannot read {file:?}: {error}")),
    }
}

/// Base64 as a kubeconfig has it, which may be wrapped in lines.
pub(super) fn decode(base64: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(base64.split_whitespace().collect::<String>()).ok()
}

fn pem(field: &str, data: Option<&str>, file: &Option<String>) -> Result<Option<Vec<u8>>, String> {
    let data = data.map(|data| decode(data).ok_or_else(|| format!("{field}-data is not base64")));
    data.or_else(|| file.as_ref().map(|file| read(file.as_ref()))).transpose()
}

/// Whether the error is a TLS failure: the server was reached, but one side rejected the other.
pub(super) fn is_rejection(error: &(dyn Error + 'static)) -> bool {
    // An I/O error skips the error that it wraps when asked for its source.
    let cause = match error.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|cause| cause as _),
        None => error.source(),
    };
    error.is::<rustls::Error>() || cause.is_some_and(is_rejection)
}
