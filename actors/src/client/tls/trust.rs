//! Which servers a bundle of certificates vouches for, by Go's rules.
//!
//! rustls treats every certificate in a bundle as an unrestricted CA, even one that has expired or may not sign. It
//! also cannot trust a server's own certificate directly.

use std::collections::BTreeSet;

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
/// The standard extensions, which Go knows, are beneath this.
const STANDARD_EXTENSIONS: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.29");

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
    /// How many authorities may stand between it and a server.
    path_length: Option<u8>,
    is_for_servers: bool,
    is_understood: bool,
}

impl Trusted {
    fn parse(der: &[u8]) -> x509_cert::der::Result<Self> {
        let certificate = CertificateInner::<Raw>::from_der(der)?;
        let fields = certificate.tbs_certificate();
        let constraints = fields.get_extension::<BasicConstraints>()?.map(|(_, constraints)| constraints);
        let is_authority = constraints.as_ref().map(|constraints| constraints.ca);
        let mut critical = fields.extensions().into_iter().flatten().filter(|extension| extension.critical);
        let signs = fields.get_extension::<KeyUsage>()?.is_none_or(|(_, usage)| usage.key_cert_sign());
        let purposes = fields.get_extension::<ExtendedKeyUsage>()?.map(|(_, purposes)| purposes.0);
        let validity = fields.validity();
        Ok(Self {
            der: der.to_vec().into(),
            validity: [validity.not_before, validity.not_after].map(|time| time.to_unix_duration().as_secs()),
            may_sign: signs && is_authority.unwrap_or(fields.version() != Version::V3),
            path_length: constraints.and_then(|constraints| constraints.path_len_constraint),
            is_understood: critical.all(|extension| extension.extn_id.parent() == Some(STANDARD_EXTENSIONS)),
            is_for_servers: purposes.is_none_or(|all| all.contains(&SERVER_AUTH) || all.contains(&ANY_USAGE)),
        })
    }

    fn check(&self, now: UnixTime) -> Result<(), CertificateError> {
        let [not_before, not_after] = self.validity;
        match now.as_secs() {
            now if now < not_before => Err(CertificateError::NotValidYet),
            now if now > not_after => Err(CertificateError::Expired),
            _ if !self.is_for_servers => Err(CertificateError::InvalidPurpose),
            _ if !self.is_understood => Err(CertificateError::UnhandledCriticalExtension),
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

    fn verify_chain(&self, server: &ParsedCertificate, chain: &[CertificateDer], now: UnixTime) -> Result<(), Error> {
        let signers = self.trusted.iter().filter(|trusted| trusted.may_sign);
        let valid: Vec<_> = signers.clone().filter(|signer| signer.check(now).is_ok()).collect();
        // `UnknownIssuer` would hide that the only authority has expired.
        if valid.is_empty() {
            signers.into_iter().try_for_each(|signer| signer.check(now))?;
        }
        let chain = chain.iter().filter(|der| Trusted::parse(der).is_ok_and(|link| link.may_sign));
        let mut verdict = Err(CertificateError::UnknownIssuer.into());
        for length in valid.iter().map(|signer| signer.path_length).collect::<BTreeSet<_>>() {
            let mut roots = RootCertStore::empty();
            let alike = valid.iter().filter(|signer| signer.path_length == length);
            roots.add_parsable_certificates(alike.map(|signer| signer.der.clone()));
            let chain: Vec<_> = chain.clone().take(length.map_or(usize::MAX, usize::from)).cloned().collect();
            match verify_server_cert_signed_by_trust_anchor(server, &roots, &chain, now, self.algorithms.all) {
                Err(Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {}
                other => verdict = verdict.or(other),
            }
        }
        verdict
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
            self.verify_chain(&server, intermediates, now)?;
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
