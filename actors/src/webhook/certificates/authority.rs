//! The program's own certificate authority (CA), and the steps of its renewal. Times are seconds since 1970.
//!
//! After two thirds of its lifetime a CA gets a successor, and both are trusted. Halfway from then to its expiry,
//! replicas switch to certificates that the successor signed. At its expiry the old CA is dropped.

use std::time::Duration;

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256, date_time_ymd,
};
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use x509_cert::{
    certificate::{CertificateInner, Raw},
    der::Decode,
};

use crate::client::crypto;

/// Certificates are backdated by this much, for clocks that are behind.
const SKEW: i64 = 3600;

#[derive(Clone, PartialEq)]
pub(super) struct Authority {
    /// Both in PEM.
    pub(super) certificate: String,
    pub(super) key: String,
    created: i64,
    pub(super) expires: i64,
}

/// The authority in use, and during a renewal its successor.
#[derive(Clone, PartialEq)]
pub(super) struct Authorities {
    pub(super) current: Authority,
    pub(super) next: Option<Authority>,
}

impl Authority {
    /// `None` unless it is an authority that [`new`](Self::new) could have made.
    pub(super) fn parse(certificate: &[u8], key: &[u8]) -> Option<Self> {
        let der = CertificateDer::from_pem_slice(certificate).ok()?;
        let ([from, expires], private) = (validity(&der)?, PrivateKeyDer::from_pem_slice(key).ok()?);
        let subject = CertificateInner::<Raw>::from_der(&der).ok()?.tbs_certificate().subject().to_string();
        CertifiedKey::from_der(vec![der], private, &crypto::provider()).ok()?;
        let [certificate, key] = [certificate, key].map(|pem| String::from_utf8_lossy(pem).into_owned());
        let is_ours = subject == format!("CN={SUBJECT}") && KeyPair::from_pem(&key).is_ok();
        is_ours.then_some(Self { certificate, key, created: from + SKEW, expires })
    }

    fn new(created: i64, expires: i64) -> Result<Self, String> {
        let key = new_key()?;
        let certificate = valid(authority_params(), created, expires).self_signed(&key).map_err(failed)?;
        Ok(Self { certificate: certificate.pem(), key: key.serialize_pem(), created, expires })
    }

    /// A certificate for one replica, whose key never leaves its memory.
    pub(super) fn issue(&self, host: &str, now: i64) -> Result<CertifiedKey, String> {
        let mut params = valid(CertificateParams::new([host.to_owned()]).map_err(failed)?, now, self.expires);
        params.distinguished_name = named("webhook server");
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let (issuer, key) =
            (Issuer::new(authority_params(), KeyPair::from_pem(&self.key).map_err(failed)?), new_key()?);
        let certificate = params.signed_by(&key, &issuer).map_err(failed)?;
        CertifiedKey::from_der(vec![certificate.into()], key.into(), &crypto::provider()).map_err(failed)
    }

    fn renews(&self) -> i64 {
        self.created + (self.expires - self.created) * 2 / 3
    }
}

impl Authorities {
    /// The CAs that should be stored at `now`, given the `stored` ones, oldest first.
    pub(super) fn plan(stored: impl Iterator<Item = Authority>, now: i64, lifetime: Duration) -> Result<Self, String> {
        let lifetime = i64::try_from(lifetime.as_secs()).map_err(failed)?;
        let mut alive = stored.filter(|authority| now < authority.expires);
        let current = alive.next().map_or_else(|| Authority::new(now, now + lifetime), Ok)?;
        // The successor must outlast the current CA, even if the lifetime setting has been shortened since.
        let successor = || Authority::new(now, (now + lifetime).max(current.expires + lifetime / 2));
        let next = alive.next().map(Ok).or_else(|| (now >= current.renews()).then(successor)).transpose()?;
        Ok(Self { current, next })
    }

    /// The CA bundle for the API server to trust, in PEM.
    pub(super) fn bundle(&self) -> String {
        [&self.current].into_iter().chain(&self.next).map(|authority| authority.certificate.as_str()).collect()
    }

    /// The CA that signs serving certificates. The successor takes over only once it is injected into every target.
    pub(super) fn signer(&self, now: i64, is_injected: bool) -> &Authority {
        self.next.as_ref().filter(|next| is_injected && now >= self.handover(next)).unwrap_or(&self.current)
    }

    pub(super) fn next_step(&self, now: i64) -> i64 {
        match &self.next {
            None => self.current.renews(),
            Some(next) if now < self.handover(next) => self.handover(next),
            Some(_) => self.current.expires,
        }
    }

    /// When replicas switch to `next`. A successor that was made late, because no replica ran, still gets half of the
    /// remaining time.
    fn handover(&self, next: &Authority) -> i64 {
        next.created.midpoint(self.current.expires)
    }
}

/// From when and until when a certificate is valid.
pub(super) fn validity(der: &[u8]) -> Option<[i64; 2]> {
    let certificate = CertificateInner::<Raw>::from_der(der).ok()?;
    let validity = certificate.tbs_certificate().validity();
    Some([validity.not_before, validity.not_after].map(|time| time.to_unix_duration().as_secs().cast_signed()))
}

const SUBJECT: &str = "webhook authority";

fn authority_params() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = named(SUBJECT);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    params
}

fn named(name: &str) -> DistinguishedName {
    let mut subject = DistinguishedName::new();
    subject.push(DnType::CommonName, name);
    subject
}

fn valid(mut params: CertificateParams, from: i64, until: i64) -> CertificateParams {
    let time = |seconds: i64| date_time_ymd(1970, 1, 1) + Duration::from_secs(seconds.max(0).unsigned_abs());
    (params.not_before, params.not_after) = (time(from - SKEW), time(until));
    params
}

/// On P-256: Go's handshakes on rcgen's default, P-384, cost many times as much.
fn new_key() -> Result<KeyPair, String> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).map_err(failed)
}

fn failed(error: impl std::fmt::Display) -> String {
    format!("cannot make a certificate: {error}")
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: i64 = 1_800_000_000;

    /// Through PEM, as replicas see them.
    fn at(stored: Option<&Authorities>, age: i64, lifetime: u64) -> Authorities {
        let stored = stored.into_iter().flat_map(|stored| [&stored.current].into_iter().chain(&stored.next));
        let parsed = stored.map(|it| Authority::parse(it.certificate.as_bytes(), it.key.as_bytes()).unwrap());
        Authorities::plan(parsed, START + age, Duration::from_secs(lifetime)).unwrap()
    }

    #[test]
    fn a_successor_is_trusted_then_signs_and_then_stands_alone() {
        let first = at(None, 0, 600);
        assert!(at(Some(&first), 399, 600) == first && first.next_step(START) == START + 400);

        let both = at(Some(&first), 400, 600);
        let next = both.next.clone().unwrap();
        assert_eq!(both.bundle(), first.bundle() + &next.certificate);
        assert!(*both.signer(START + 499, true) == first.current && both.next_step(START + 400) == START + 500);
        assert!(*both.signer(START + 500, true) == next && both.next_step(START + 500) == START + 600);
        assert!(*both.signer(START + 599, false) == first.current, "it signs before it is trusted");

        assert!(at(Some(&both), 599, 600) == both);
        assert!(at(Some(&both), 600, 600) == Authorities { current: next, next: None });
    }

    #[test]
    fn after_a_long_absence_there_is_still_time_to_spread_the_successor_or_else_a_new_start() {
        let first = at(None, 0, 600);
        assert!(*at(Some(&first), 580, 600).signer(START + 589, true) == first.current);
        let anew = at(Some(&first), 600, 600);
        assert!(anew.current.expires == START + 1200 && anew.next.is_none());
    }

    #[test]
    fn a_successor_with_a_shorter_lifetime_still_outlasts_its_predecessor() {
        let both = at(Some(&at(None, 0, 600)), 400, 60);
        assert!(both.next.unwrap().expires > both.current.expires);
    }

    #[test]
    fn a_damaged_mismatched_or_foreign_pair_is_no_authority() {
        let [one, other] = [(); 2].map(|()| at(None, 0, 600).current);
        let foreign = rcgen::generate_simple_self_signed([]).unwrap();
        for (certificate, key) in [
            (one.certificate.clone(), other.key),
            (one.certificate, "key".into()),
            (foreign.cert.pem(), foreign.signing_key.serialize_pem()),
        ] {
            assert!(Authority::parse(certificate.as_bytes(), key.as_bytes()).is_none());
        }
    }
}
