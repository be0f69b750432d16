use rcgen::{
    BasicConstraints, CertificateParams, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose, date_time_ymd,
};
use rustls::{client::danger::ServerCertVerifier, pki_types::UnixTime};

use super::*;

type Change = fn(&mut CertificateParams);

const PLAIN: Change = |_| {};
const AUTHORITY: Change = |params| params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
const EXPIRED: Change = |params| params.not_after = date_time_ymd(2001, 1, 1);
const FOR_CLIENTS: Change = |params| params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
const NO_SIGNING: Change = |params| params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
const NO_DELEGATES: Change = |params| params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
const STRANGE: Change = |params| {
    params.custom_extensions = vec![rcgen::CustomExtension::from_oid_content(&[1, 2, 3, 4], vec![5, 0])];
    params.custom_extensions[0].set_criticality(true);
};

/// A self-signed certificate for `api.test`, and one for that name which it signed.
fn pair(changes: &[Change]) -> [CertificateDer<'static>; 2] {
    let fresh = || (CertificateParams::new(["api.test".to_owned()]).unwrap(), KeyPair::generate().unwrap());
    let ((mut params, key), (child, child_key)) = (fresh(), fresh());
    changes.iter().for_each(|change| change(&mut params));
    let parent = params.self_signed(&key).unwrap();
    [parent.into(), child.signed_by(&child_key, &Issuer::new(params, key)).unwrap().into()]
}

fn verdict(trusted: &CertificateDer, shown: &CertificateDer, name: &str) -> String {
    let verifier = Authorities::new(&[b"junk".to_vec(), trusted.to_vec()], &crypto::provider()).unwrap();
    let verified = verifier.verify_server_cert(shown, &[], &name.try_into().unwrap(), &[], UnixTime::now());
    verified.map_or_else(|error| format!("{error:?}"), |_| "trusted".into())
}

#[test]
fn a_servers_own_certificate_is_trusted_for_its_names_while_it_is_valid() {
    for (changes, name, expected) in [
        (&[PLAIN][..], "api.test", "trusted"),
        (&[AUTHORITY], "api.test", "trusted"),
        (&[AUTHORITY], "other.test", "NotValidForName"),
        (&[AUTHORITY, EXPIRED], "api.test", "Expired"),
        (&[AUTHORITY, FOR_CLIENTS], "api.test", "InvalidPurpose"),
    ] {
        let [own, _] = pair(changes);
        let said = verdict(&own, &own, name);
        assert!(said.contains(expected), "{said} and not {expected}");
    }
}

#[test]
fn only_a_valid_authority_vouches_for_others() {
    for (changes, expected) in [
        (&[AUTHORITY][..], "trusted"),
        (&[PLAIN], "UnknownIssuer"),
        (&[AUTHORITY, NO_SIGNING], "UnknownIssuer"),
        (&[AUTHORITY, EXPIRED], "Expired"),
        (&[AUTHORITY, STRANGE], "UnhandledCriticalExtension"),
    ] {
        let [parent, child] = pair(changes);
        let said = verdict(&parent, &child, "api.test");
        assert!(said.contains(expected), "{said} and not {expected}");
    }
    assert_ne!(verdict(&pair(&[AUTHORITY])[0], &pair(&[AUTHORITY])[1], "api.test"), "trusted");
}

#[test]
fn an_intermediate_counts_only_if_it_may_sign_and_its_root_allows_one() {
    for (root, intermediate, is_trusted) in
        [(AUTHORITY, PLAIN, true), (NO_DELEGATES, PLAIN, false), (AUTHORITY, NO_SIGNING, false)]
    {
        let mut chain: Vec<CertificateDer> = Vec::new();
        let mut issuer = None;
        for (name, changes) in
            [("root", [PLAIN, root]), ("intermediate", [AUTHORITY, intermediate]), ("leaf", [PLAIN; 2])]
        {
            let (mut params, key) =
                (CertificateParams::new(["api.test".to_owned()]).unwrap(), KeyPair::generate().unwrap());
            params.distinguished_name.push(rcgen::DnType::CommonName, name);
            changes.iter().for_each(|change| change(&mut params));
            let signed =
                issuer.as_ref().map_or_else(|| params.self_signed(&key), |issuer| params.signed_by(&key, issuer));
            chain.push(signed.unwrap().into());
            issuer = Some(Issuer::new(params, key));
        }
        let verifier = Authorities::new(&[chain[0].to_vec()], &crypto::provider()).unwrap();
        let name = "api.test".try_into().unwrap();
        let verified = verifier.verify_server_cert(&chain[2], &chain[1..2], &name, &[], UnixTime::now());
        assert_eq!(verified.is_ok(), is_trusted, "{verified:?}");
    }
}

#[test]
fn a_key_must_belong_to_its_certificate() {
    let [own, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed([]).unwrap());
    let load = |key: &KeyPair| {
        let identity = Identity { certificate: own.cert.pem().into(), key: key.serialize_pem().into() };
        identity.load(&crypto::provider()).map(drop)
    };
    assert_eq!(load(&own.signing_key), Ok(()));
    assert!(load(&other.signing_key).unwrap_err().contains("does not belong"));
}
