//! Decides the next stage of a rotation, once every program runs with the current root keys.

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use x509_cert::{
    Certificate,
    der::DecodePem,
    ext::pkix::{AuthorityKeyIdentifier, SubjectKeyIdentifier},
};

use super::{
    Action,
    health::{is_rolled_out, is_serving, is_stopping},
    tasks::Run,
};
use crate::{
    api::extended::RotationPhase,
    controllers::shoot::{
        blueprint::Home,
        manifests::{Program, Slot},
        object::{Id, Inventory, Kind},
        pki::{Roots, Rotation, decode},
    },
};

/// Label, on a Node: which authority it is known to trust and to have a certificate from.
pub(crate) const AUTHORITY: &str = "troupe.dev/authority";

#[derive(Debug, PartialEq)]
pub(crate) enum Next {
    Rest,
    Advance,
    /// Encrypt every Secret with the present key first.
    RewriteAndAdvance,
    /// Workers may rejoin under the new CA. Advance once the owner has asked for completion and all have rejoined.
    AwaitWorkers {
        is_asked: bool,
    },
}

/// The phase to report and the next action. The phase follows the keys on the Seed, unless the owner has made a request
/// that the keys do not reflect yet.
pub(crate) fn next(stage: Option<Rotation>, phase: Option<RotationPhase>) -> (Option<RotationPhase>, Next) {
    use RotationPhase::*;
    match (stage, phase) {
        (None, Some(Preparing)) | (Some(Rotation::Trusting), _) => (Some(Preparing), Next::Advance),
        (Some(Rotation::Switching), _) => (Some(Preparing), Next::RewriteAndAdvance),
        (Some(Rotation::Prepared), Some(Completing)) => (phase, Next::AwaitWorkers { is_asked: true }),
        (Some(Rotation::Prepared), _) => (Some(Prepared), Next::AwaitWorkers { is_asked: false }),
        (Some(Rotation::Completing), _) => (Some(Completing), Next::Advance),
        (None, Some(Completing | Completed)) => (Some(Completed), Next::Rest),
        (None, Some(Prepared) | None) => (None, Next::Rest),
    }
}

/// Whether nothing still uses earlier keys: no terminating Pod, and no running backup whose manifest contains them.
pub(crate) fn is_quiet(home: &Home, seed: &Inventory, now: Timestamp) -> bool {
    let tunnel = Program::Konnectivity;
    !seed.all(Kind::Pod).any(|pod| is_stopping(pod, now))
        && !Run::of(Slot::Chore, home, seed, now).is_some_and(|run| run.is_active())
        && (!is_serving(tunnel, home, seed) || seed.get(&tunnel.id(home)).is_some_and(is_rolled_out))
}

/// The value of [`AUTHORITY`] for the new keys.
pub(crate) fn authority(roots: &Roots) -> String {
    format!("{:.16}", roots.fingerprint())
}

/// Labels the nodes that have joined under the new CA. The CertificateSigningRequests that prove it last only an hour.
///
/// A certificate that a kubelet renewed by itself proves nothing: it may not trust the new authority.
pub(crate) fn recognise(roots: &Roots, shoot: &Inventory) -> Vec<Action> {
    let key = roots.file("ca.crt").ok().and_then(|pem| {
        let (_, id) =
            Certificate::from_pem(pem).ok()?.tbs_certificate().get_extension::<SubjectKeyIdentifier>().ok()??;
        Some(id.0)
    });
    let joined = |request: &Value| {
        request["spec"]["username"].as_str().filter(|user| user.starts_with("system:bootstrap:"))?;
        let certificate = Certificate::from_pem(decode(&request["status"]["certificate"])?).ok()?;
        let (_, issuer) = certificate.tbs_certificate().get_extension::<AuthorityKeyIdentifier>().ok()??;
        let subject = certificate.tbs_certificate().subject().to_string();
        let name = subject.split(',').find_map(|part| part.strip_prefix("CN=system:node:"))?;
        (key.is_some() && issuer.key_identifier == key).then(|| Kind::Node.named("", name))
    };
    let joined =
        std::collections::BTreeSet::<Id>::from_iter(shoot.all(Kind::CertificateSigningRequest).filter_map(joined));
    joined
        .into_iter()
        .filter(|node| shoot.get(node).is_some())
        .map(|it| Action::Label(it, AUTHORITY, authority(roots)))
        .collect()
}
