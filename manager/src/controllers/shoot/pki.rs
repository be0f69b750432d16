//! A Shoot's root keys, and the certificates that they sign.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, date_time_ymd,
};
use serde::Serialize;
use serde_json::Value;

use super::object::digest;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
pub(super) const AUTHORITY_LIFETIME: Duration = DAY.saturating_mul(3650);
pub(super) const CERTIFICATE_LIFETIME: Duration = DAY.saturating_mul(365);
/// Certificates are backdated by this much, for clocks that are behind.
const SKEW: Duration = Duration::from_secs(60 * 60);

pub(super) const TOKEN_KEY: &str = "service-account.key";
pub(super) const ENCRYPTION_KEY: &str = "encryption.key";
/// What cannot be made again. An authority's certificate can: its key is what others trust.
const KEYS: [&str; 5] = ["ca.key", "etcd-ca.key", "front-proxy-ca.key", TOKEN_KEY, ENCRYPTION_KEY];

/// The files of a Secret, by name.
pub(super) type Files = std::collections::BTreeMap<String, String>;

#[derive(Debug, thiserror::Error)]
pub(super) enum PkiError {
    #[error("the root keys lack {0}")]
    Missing(String),
    #[error("cannot make a key or certificate: {0}")]
    Signing(#[from] rcgen::Error),
    #[error("the system gives no random numbers")]
    Random,
}

/// Separate authorities, so that a certificate for one door opens no other.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(super) enum Authority {
    Cluster,
    Etcd,
    FrontProxy,
}

impl Authority {
    fn stem(self) -> &'static str {
        match self {
            Self::Cluster => "ca",
            Self::Etcd => "etcd-ca",
            Self::FrontProxy => "front-proxy-ca",
        }
    }

    fn params(self) -> CertificateParams {
        let mut params = CertificateParams::default();
        params.distinguished_name = distinguished(&format!("troupe-{}", self.stem()), None);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        params
    }

    pub(super) fn client(self, name: &'static str) -> Subject {
        Subject { authority: self, name, group: None, hosts: Vec::new(), is_client: true }
    }

    pub(super) fn server(self, name: &'static str, hosts: Vec<String>) -> Subject {
        Subject { hosts, is_client: false, ..self.client(name) }
    }
}

/// Whom a certificate is for.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(super) struct Subject {
    authority: Authority,
    name: &'static str,
    group: Option<&'static str>,
    hosts: Vec<String>,
    is_client: bool,
}

impl Subject {
    pub(super) fn in_group(self, group: &'static str) -> Self {
        Self { group: Some(group), ..self }
    }

    pub(super) fn also_client(self) -> Self {
        Self { is_client: true, ..self }
    }
}

/// A certificate and its key, as PEM.
pub(super) struct Identity {
    pub(super) certificate: String,
    pub(super) key: String,
}

/// The keys that a Shoot cannot outlive, with its authorities' certificates.
#[derive(Clone)]
pub(super) struct Roots(Files);

impl Roots {
    pub(super) fn generate(now: Timestamp) -> Result<Self, PkiError> {
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(|_| PkiError::Random)?;
        let mut files = Files::new();
        for name in KEYS {
            let key = match name {
                ENCRYPTION_KEY => BASE64_STANDARD.encode(random),
                _ => new_key()?.serialize_pem(),
            };
            files.insert(name.into(), key);
        }
        Self(files).renewed(now)
    }

    pub(super) fn read(secret: &Value) -> Result<Self, PkiError> {
        let roots = Self(files_of(secret));
        KEYS.iter().try_for_each(|name| roots.file(name).map(drop))?;
        Ok(roots)
    }

    /// The same keys with new certificates. Whoever holds an old one goes on trusting what they sign.
    pub(super) fn renewed(mut self, now: Timestamp) -> Result<Self, PkiError> {
        for authority in [Authority::Cluster, Authority::Etcd, Authority::FrontProxy] {
            let params = valid(authority.params(), now, AUTHORITY_LIFETIME);
            let certificate = params.self_signed(&self.key_of(authority)?)?;
            self.0.insert(format!("{}.crt", authority.stem()), certificate.pem());
        }
        Ok(self)
    }

    /// Tells these keys from any others, and gives nothing of them away.
    pub(super) fn fingerprint(&self) -> String {
        digest(KEYS.map(|name| self.file(name).unwrap_or_default()).join("\n"))
    }

    pub(super) fn files(&self) -> &Files {
        &self.0
    }

    pub(super) fn file(&self, name: &str) -> Result<&str, PkiError> {
        let file = self.0.get(name).filter(|file| !file.is_empty());
        file.map(String::as_str).ok_or_else(|| PkiError::Missing(name.into()))
    }

    pub(super) fn issue(&self, subject: &Subject, now: Timestamp) -> Result<Identity, PkiError> {
        let mut params = valid(CertificateParams::new(subject.hosts.clone())?, now, CERTIFICATE_LIFETIME);
        params.distinguished_name = distinguished(subject.name, subject.group);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.use_authority_key_identifier_extension = true;
        if !subject.hosts.is_empty() {
            params.insert_extended_key_usage(ExtendedKeyUsagePurpose::ServerAuth);
        }
        if subject.is_client {
            params.insert_extended_key_usage(ExtendedKeyUsagePurpose::ClientAuth);
        }
        let issuer = Issuer::new(subject.authority.params(), self.key_of(subject.authority)?);
        let key = new_key()?;
        Ok(Identity { certificate: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
    }

    fn key_of(&self, authority: Authority) -> Result<KeyPair, PkiError> {
        Ok(KeyPair::from_pem(self.file(&format!("{}.key", authority.stem()))?)?)
    }
}

/// The files of a Secret that are text.
pub(super) fn files_of(secret: &Value) -> Files {
    let decode = |value: &Value| String::from_utf8(BASE64_STANDARD.decode(value.as_str()?).ok()?).ok();
    super::object::entries(&secret["data"]).filter_map(|(name, value)| Some((name.clone(), decode(value)?))).collect()
}

fn valid(mut params: CertificateParams, now: Timestamp, lifetime: Duration) -> CertificateParams {
    let now = date_time_ymd(1970, 1, 1) + Duration::from_secs(now.as_second().unsigned_abs());
    (params.not_before, params.not_after) = (now - SKEW, now + lifetime);
    params
}

fn distinguished(name: &str, group: Option<&str>) -> DistinguishedName {
    let mut subject = DistinguishedName::new();
    subject.push(DnType::CommonName, name);
    if let Some(group) = group {
        subject.push(DnType::OrganizationName, group);
    }
    subject
}

/// On P-256: Go's handshakes on rcgen's default, P-384, cost many times as much.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rustls::{
        RootCertStore,
        client::{WebPkiServerVerifier, danger::ServerCertVerifier},
        pki_types::{CertificateDer, UnixTime, pem::PemObject},
    };

    use super::*;

    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, which plays no part here")]
    fn trusts(roots: &Roots, file: &str, server: &Identity, host: &'static str, at: Timestamp) -> bool {
        let der = |pem: &str| CertificateDer::from_pem_slice(pem.as_bytes()).unwrap();
        let mut store = RootCertStore::empty();
        store.add(der(roots.file(file).unwrap())).unwrap();
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let verifier = WebPkiServerVerifier::builder_with_provider(store.into(), provider).build().unwrap();
        let at = UnixTime::since_unix_epoch(Duration::from_secs(at.as_second().unsigned_abs()));
        verifier.verify_server_cert(&der(&server.certificate), &[], &host.try_into().unwrap(), &[], at).is_ok()
    }

    #[test]
    fn a_certificate_is_good_for_its_hosts_its_authority_and_a_year() {
        let now = Timestamp::now();
        let roots = Roots::generate(now).unwrap();
        let server = roots.issue(&Authority::Cluster.server("api", vec!["api".into(), "::1".into()]), now).unwrap();
        assert!(trusts(&roots, "ca.crt", &server, "api", now + DAY * 364));
        assert!(trusts(&roots, "ca.crt", &server, "::1", now));
        assert!(!trusts(&roots, "ca.crt", &server, "api", now + DAY * 366));
        assert!(!trusts(&roots, "ca.crt", &server, "other", now));
        assert!(!trusts(&roots, "etcd-ca.crt", &server, "api", now));
        assert!(!trusts(&Roots::generate(now).unwrap(), "ca.crt", &server, "api", now));
    }

    #[test]
    fn a_renewed_authority_is_trusted_by_holders_of_its_old_certificate() {
        let now = Timestamp::now();
        let old = Roots::generate(now).unwrap();
        let later = now + DAY * 3000;
        let new = old.clone().renewed(later).unwrap();
        let server = new.issue(&Authority::Cluster.server("api", vec!["api".into()]), later).unwrap();
        assert!(trusts(&old, "ca.crt", &server, "api", later));
        assert_ne!(old.file("ca.crt").unwrap(), new.file("ca.crt").unwrap());
        assert_eq!(old.fingerprint(), new.fingerprint());
    }
}
