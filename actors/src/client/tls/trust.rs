//! Which servers a bundle of certificates vouches for, by Go's rules.
//!
//! rustls takes any certificate in a bundle for an authority, even one that has expired or may not sign. And it has no
//! place for a server's own certificate.

use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use x509_cert::{
    Version,
    certificate::{CertificateInner, Raw},
    der::{Decode, oid::ObjectIdentifier},
    ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage},
};

const SERVER_AUTH: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.5.5.7.3.1");
const ANY_USAGE: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.29.37.0");

#[derive(Debug)]
pub(super) struct Authorities {
    trusted: Vec<Trusted>,
    algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
struct Trusted {
    der: CertificateDer<'static>,
    /// In seconds since 1970.
    validity: [u64; 2],
    may_sign: bool,
    is_for_servers: bool,
}

impl Trusted {
    fn parse(der: &[u8]) -> x509_cert::der::Result<Self> {
        let certificate = CertificateInner::<Raw>::from_der(der)?;
        let fields = certificate.tbs_certificate();
        let is_authority = fields.get_extension::<BasicConstraints>()?.map(|(_, constraints)| constraints.ca);
        let signs = fields.get_extension::<KeyUsage>()?.is_none_or(|(_, usage)| usage.key_cert_sign());
        let purposes = fields.get_extension::<ExtendedKeyUsage>()?.map(|(_, purposes)| purposes.0);
        let validity = fields.validity();
        Ok(Self {
            der: der.to_vec().into(),
            validity: [validity.not_before, validity.not_after].map(|time| time.to_unix_duration().as_secs()),
            may_sign: signs && is_authority.unwrap_or(fields.version() != Version::V3),
            is_for_servers: purposes.is_none_or(|all| all.contains(&SERVER_AUTH) || all.contains(&ANY_USAGE)),
        })
    }

    fn check(&self, now: UnixTime) -> Result<(), CertificateError> {
        let [not_before, not_after] = self.validity;
        match now.as_secs() {
            now if now < not_before => Err(CertificateError::NotValidYet),
            now if now > not_after => Err(CertificateError::Expired),
            _ if !self.is_for_servers => Err(CertificateError::InvalidPurpose),
            _ => Ok(()),
        }
    }
}

impl Authorities {
    /// Skips what does not parse. An empty bundle trusts nobody.
    pub(super) fn new(bundle: &[Vec<u8>], provider: &CryptoProvider) -> Result<Self, &'static str> {
        let trusted: Vec<_> = bundle.iter().flat_map(|der| Trusted::parse(der)).collect();
        if trusted.is_empty() && !bundle.is_empty() {
            return Err("the certificate authority holds no valid X.509 certificate");
        }
        Ok(Self { trusted, algorithms: provider.signature_verification_algorithms })
    }
}

impl ServerCertVerifier for Authorities {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server_name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let server = ParsedCertificate::try_from(end_entity)?;
        if let Some(pinned) = self.trusted.iter().find(|trusted| trusted.der == *end_entity) {
            pinned.check(now)?;
        } else {
            let signers = self.trusted.iter().filter(|trusted| trusted.may_sign);
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(
                signers.clone().filter(|signer| signer.check(now).is_ok()).map(|signer| signer.der.clone()),
            );
            // `UnknownIssuer` would hide that the only authority has expired.
            if roots.is_empty() {
                signers.into_iter().try_for_each(|signer| signer.check(now))?;
            }
            verify_server_cert_signed_by_trust_anchor(&server, &roots, intermediates, now, self.algorithms.all)?;
        }
        verify_server_name(&server, server_name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
