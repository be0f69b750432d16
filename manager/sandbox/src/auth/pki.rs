//! Keys and certificates.

use std::path::Path;
use std::{fmt, fs, io};

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};

use crate::error::{Error, Result, cannot};
use crate::host::folder::write_private;

/// A certificate and its private key.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Identity {
    /// The certificate, as PEM.
    pub certificate: String,
    /// The key, as PKCS #8 PEM.
    pub key: String,
}

impl Identity {
    /// Writes `<name>.crt` and `<name>.key`.
    pub(crate) fn write(&self, folder: &Path, name: &str) -> Result<()> {
        write_private(&folder.join(format!("{name}.crt")), &self.certificate)?;
        write_private(&folder.join(format!("{name}.key")), &self.key)
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Identity").field("certificate", &self.certificate).finish_non_exhaustive()
    }
}

pub(crate) struct Authority {
    issuer: Issuer<'static, KeyPair>,
    pub(crate) certificate: String,
}

impl Authority {
    /// Keeps `<name>.key` from an earlier run, so that what it signed stays valid, and writes `<name>.crt`.
    pub(crate) fn open(folder: &Path, name: &str) -> Result<Self> {
        let key = lasting_key(&folder.join(format!("{name}.key")))?;
        let mut params = CertificateParams::default();
        params.distinguished_name = subject(&format!("troupe-sandbox-{name}"), None);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        let certificate = params.self_signed(&key).map_err(tls)?.pem();
        write_private(&folder.join(format!("{name}.crt")), &certificate)?;
        Ok(Self { issuer: Issuer::new(params, key), certificate })
    }

    pub(crate) fn client(&self, user: &str, group: Option<&str>) -> Result<Identity> {
        let mut params = CertificateParams::default();
        params.distinguished_name = subject(user, group);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        self.sign(params)
    }

    /// For a server on loopback, with any further uses that it has for the same certificate.
    pub(crate) fn server(&self, also: &[ExtendedKeyUsagePurpose]) -> Result<Identity> {
        let mut params = CertificateParams::new(["127.0.0.1", "localhost"].map(String::from)).map_err(tls)?;
        params.distinguished_name = subject("localhost", None);
        params.extended_key_usages = [&[ExtendedKeyUsagePurpose::ServerAuth], also].concat();
        self.sign(params)
    }

    fn sign(&self, mut params: CertificateParams) -> Result<Identity> {
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.use_authority_key_identifier_extension = true;
        let key = new_key().map_err(tls)?;
        let certificate = params.signed_by(&key, &self.issuer).map_err(tls)?.pem();
        Ok(Identity { certificate, key: key.serialize_pem() })
    }
}

/// rcgen's default curve is P-384, on which etcd spends seconds at each start.
pub(crate) fn new_key() -> std::result::Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

/// The key in this file, which is made if it is not there.
pub(crate) fn lasting_key(path: &Path) -> Result<KeyPair> {
    match fs::read_to_string(path) {
        Ok(pem) => KeyPair::from_pem(&pem).map_err(|error| Error::Tls(format!("{}: {error}", path.display()))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let key = new_key().map_err(tls)?;
            write_private(path, &key.serialize_pem())?;
            Ok(key)
        }
        Err(error) => Err(cannot("read", path)(error)),
    }
}

pub(crate) fn subject(name: &str, organization: Option<&str>) -> DistinguishedName {
    let mut subject = DistinguishedName::new();
    subject.push(DnType::CommonName, name);
    if let Some(organization) = organization {
        subject.push(DnType::OrganizationName, organization);
    }
    subject
}

fn tls(error: rcgen::Error) -> Error {
    Error::Tls(error.to_string())
}
