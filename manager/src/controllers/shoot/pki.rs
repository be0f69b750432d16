//! A Shoot's root keys, and the certificates that they sign.

use std::{collections::BTreeSet, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, date_time_ymd,
};
use serde::Serialize;
use serde_json::Value;

use super::object::{annotation, digest};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const AUTHORITY_LIFETIME: Duration = DAY.saturating_mul(3650);
pub(super) const CERTIFICATE_LIFETIME: Duration = DAY.saturating_mul(365);
/// Certificates are backdated by this much, for clocks that are behind.
const SKEW: Duration = Duration::from_secs(60 * 60);

pub(super) const TOKEN_KEY: &str = "service-account.key";
const ENCRYPTION_KEY: &str = "encryption.key";
/// The root keys, which cannot be regenerated. A CA certificate can be, because clients trust its key.
const KEYS: [&str; 5] = ["ca.key", "etcd-ca.key", "front-proxy-ca.key", TOKEN_KEY, ENCRYPTION_KEY];

/// The name prefix of the second set of files during a rotation. That is the new set at first, and later the old one.
const OTHER: &str = "other.";
/// The file with the [`Rotation`].
const ROTATION: &str = "rotation";
/// The file with the encryption keys, one on each line, that restored data still needs.
const RESTORED_KEYS: &str = "restored-encryption.keys";
/// Annotation: when a Secret is due for renewal.
pub(super) const RENEW_AFTER: &str = "troupe.dev/renew-after";

/// The stage of a root key rotation. Every program runs with one stage before the next begins.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Rotation {
    /// The new keys are trusted, and not yet used.
    Trusting,
    /// The new keys are in use, except for the certificates that workers and users verify.
    Switching,
    /// Every Secret in the Shoot has been encrypted again.
    Prepared,
    /// The new keys are used for everything, and the old ones are still trusted.
    Completing,
}

/// The files of a Secret, by name.
pub(super) type Files = std::collections::BTreeMap<String, String>;

#[derive(Debug, thiserror::Error)]
pub(super) enum PkiError {
    #[error("the root keys lack {0}")]
    Missing(String),
    #[error("cannot make a key or certificate: {0}")]
    Signing(#[from] rcgen::Error),
    #[error("the operating system's random number generator failed")]
    Random,
}

/// A Shoot's CAs. They are separate so that a certificate for one purpose is not accepted for another.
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

    /// Whether the certificate comes from the cluster CA, which is the one that workers and users verify against.
    pub(super) fn is_outward(&self) -> bool {
        self.authority == Authority::Cluster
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

/// A Shoot's irreplaceable root keys, and its CA certificates.
#[derive(Clone)]
pub(super) struct Roots {
    files: Files,
    rotation: Option<Rotation>,
    pub(super) renew_after: Timestamp,
}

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
        Self { files, rotation: None, renew_after: now }.renewed(now)
    }

    pub(super) fn read(secret: &Value) -> Result<Self, PkiError> {
        Self::of(files_of(secret), renewal_time(secret).unwrap_or_default())
    }

    /// The reverse of [`stored`](Self::stored).
    pub(super) fn of(mut files: Files, renew_after: Timestamp) -> Result<Self, PkiError> {
        let stages = [Rotation::Trusting, Rotation::Switching, Rotation::Prepared, Rotation::Completing];
        let rotation = files.remove(ROTATION).and_then(|name| stages.into_iter().find(|it| format!("{it:?}") == name));
        let roots = Self { files, rotation, renew_after };
        KEYS.iter().try_for_each(|name| roots.file(name).map(drop))?;
        Ok(roots)
    }

    /// The same keys with new CA certificates. Clients with an old CA certificate still trust what these keys sign.
    pub(super) fn renewed(mut self, now: Timestamp) -> Result<Self, PkiError> {
        for authority in [Authority::Cluster, Authority::Etcd, Authority::FrontProxy] {
            let params = valid(authority.params(), now, AUTHORITY_LIFETIME);
            let certificate = params.self_signed(&self.key_of(authority)?)?;
            self.files.insert(format!("{}.crt", authority.stem()), certificate.pem());
        }
        Ok(Self { renew_after: now + AUTHORITY_LIFETIME / 5 * 4, ..self })
    }

    pub(super) fn rotation(&self) -> Option<Rotation> {
        self.rotation
    }

    /// Advances a rotation by one stage, which may start or finish it.
    pub(super) fn rotated(mut self, now: Timestamp) -> Result<Self, PkiError> {
        self.rotation = match self.rotation {
            None => {
                let new = Self::generate(now)?.files;
                self.files.extend(new.into_iter().map(|(name, file)| (format!("{OTHER}{name}"), file)));
                Some(Rotation::Trusting)
            }
            Some(Rotation::Trusting) => {
                self = Self { renew_after: now + AUTHORITY_LIFETIME / 5 * 4, ..self.swapped() };
                Some(Rotation::Switching)
            }
            Some(Rotation::Switching) => Some(Rotation::Prepared),
            Some(Rotation::Prepared) => Some(Rotation::Completing),
            Some(Rotation::Completing) => {
                self.files.retain(|name, _| !name.starts_with(OTHER));
                None
            }
        };
        Ok(self)
    }

    /// The old keys, while workers and users may still trust those alone.
    pub(super) fn outward(&self) -> Option<Self> {
        matches!(self.rotation, Some(Rotation::Switching | Rotation::Prepared)).then(|| self.swapped())
    }

    fn swapped(&self) -> Self {
        let mut swapped = self.clone();
        for (name, other) in self.files.iter().filter_map(|(name, file)| Some((name.strip_prefix(OTHER)?, file))) {
            let own = swapped.files.insert(name.into(), other.clone());
            swapped.files.extend(own.map(|own| (format!("{OTHER}{name}"), own)));
        }
        swapped
    }

    /// A file, and during a rotation its counterpart.
    pub(super) fn trusted(&self, name: &str) -> Result<Vec<&str>, PkiError> {
        Ok([self.file(name)?].into_iter().chain(self.file(&format!("{OTHER}{name}")).ok()).collect())
    }

    /// All keys for the encryption of Secrets. The first one encrypts new writes.
    pub(super) fn encryption_keys(&self) -> Vec<&str> {
        encryption_keys(&self.files).collect()
    }

    /// These roots, plus the encryption keys needed to read restored data that was written under `theirs`.
    pub(super) fn also_decrypting(mut self, theirs: &Files) -> Self {
        if *theirs == self.stored() {
            return self;
        }
        let restored = self.file(RESTORED_KEYS).unwrap_or_default().lines().chain(encryption_keys(theirs));
        let others = BTreeSet::from_iter(restored.filter(|key| Some(*key) != self.file(ENCRYPTION_KEY).ok()));
        let others = Vec::from_iter(others).join("\n");
        self.files.extend((!others.is_empty()).then(|| (RESTORED_KEYS.into(), others)));
        self
    }

    /// These roots without the keys that only restored data needs, or `None` if there are no such keys.
    pub(super) fn without_restored_keys(&self) -> Option<Self> {
        let mut rest = self.clone();
        rest.files.remove(RESTORED_KEYS).map(|_| rest)
    }

    /// Whether `fingerprint` matches either set of keys. After a rotation switches keys, the record briefly has the
    /// old.
    pub(super) fn has_keys(&self, fingerprint: &str) -> bool {
        self.fingerprint() == fingerprint || self.swapped().fingerprint() == fingerprint
    }

    /// A digest that identifies these keys without revealing them.
    pub(super) fn fingerprint(&self) -> String {
        digest(KEYS.map(|name| self.file(name).unwrap_or_default()).join("\n"))
    }

    pub(super) fn files(&self) -> &Files {
        &self.files
    }

    /// The files of the Secret.
    pub(super) fn stored(&self) -> Files {
        self.files.clone().into_iter().chain(self.rotation.map(|it| (ROTATION.into(), format!("{it:?}")))).collect()
    }

    pub(super) fn file(&self, name: &str) -> Result<&str, PkiError> {
        let file = self.files.get(name).filter(|file| !file.is_empty());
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

fn encryption_keys(files: &Files) -> impl Iterator<Item = &str> {
    let names = [ENCRYPTION_KEY.to_owned(), format!("{OTHER}{ENCRYPTION_KEY}"), RESTORED_KEYS.to_owned()];
    names.into_iter().filter_map(|name| files.get(&name)).flat_map(|file| file.lines())
}

pub(super) fn renewal_time(secret: &Value) -> Option<Timestamp> {
    annotation(secret, RENEW_AFTER)?.parse().ok()
}

/// The files of a Secret that are text.
pub(super) fn files_of(secret: &Value) -> Files {
    super::object::entries(&secret["data"]).filter_map(|(name, value)| Some((name.clone(), decode(value)?))).collect()
}

/// Decodes a Base64 field as UTF-8.
pub(super) fn decode(value: &Value) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(value.as_str()?).ok()?).ok()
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

/// Generates a P-256 key. Go's TLS handshakes cost many times as much with rcgen's default, P-384.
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
