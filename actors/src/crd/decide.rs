//! What to do about a CRD, given the one in the cluster.

use std::cmp::Ordering;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceDefinitionVersion,
};
use kube::ResourceExt;
use semver::Version;

use super::{INSTALLED_BY, INSTALLED_VERSION, SPEC_DIGEST, annotation};

/// What the installer did, or why it did nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Installed {
    Created,
    Upgraded,
    /// Installed by this program, and up to date.
    Current,
    /// Installed by a later version of this program, or by a version that cannot be compared with ours.
    Newer,
    /// Installed by someone else.
    Foreign,
}

/// Compares the ownership annotations of the `wanted` CRD with those of the `live` one.
pub(super) fn decide(wanted: &CustomResourceDefinition, live: &CustomResourceDefinition) -> Installed {
    let both = |key| [live, wanted].map(|crd| annotation(&crd.metadata, key).unwrap_or_default());
    let is_same = |key| matches!(both(key), [live, wanted] if live == wanted);
    if !is_same(INSTALLED_BY) {
        return Installed::Foreign;
    }
    let age = match both(INSTALLED_VERSION).map(Version::parse) {
        [Ok(live), Ok(wanted)] => Some(live.cmp_precedence(&wanted)),
        _ => is_same(INSTALLED_VERSION).then_some(Ordering::Equal),
    };
    match age {
        Some(Ordering::Equal) if is_same(SPEC_DIGEST) => Installed::Current,
        // Record the new version even if the spec is equal, or a release between the two could replace the CRD.
        Some(Ordering::Equal | Ordering::Less) => Installed::Upgraded,
        Some(Ordering::Greater) | None => Installed::Newer,
    }
}

/// The `live` CRD with the `wanted` spec. Its uid and resourceVersion make the write conditional.
pub(super) fn upgraded(wanted: &CustomResourceDefinition, live: CustomResourceDefinition) -> CustomResourceDefinition {
    let mut next = CustomResourceDefinition { metadata: live.metadata, ..wanted.clone() };
    next.labels_mut().extend(wanted.labels().clone());
    next.annotations_mut().extend(wanted.annotations().clone());

    // Objects may still be stored in a version that we no longer define.
    let stored = live.status.and_then(|status| status.stored_versions).unwrap_or_default();
    let is_wanted = |name: &str| wanted.spec.versions.iter().any(|version| version.name == name);
    for version in live.spec.versions {
        if stored.contains(&version.name) && !is_wanted(&version.name) {
            next.spec.versions.push(CustomResourceDefinitionVersion { storage: false, ..version });
        }
    }

    // A conversion webhook's CA is commonly injected by another controller.
    let injected = live.spec.conversion.and_then(|conversion| conversion.webhook?.client_config?.ca_bundle);
    let webhook = next.spec.conversion.as_mut().and_then(|conversion| conversion.webhook.as_mut());
    if let Some(client) = webhook.and_then(|webhook| webhook.client_config.as_mut()) {
        client.ca_bundle = client.ca_bundle.take().or(injected);
    }
    next
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::super::{Crd, Owner};
    use super::*;

    fn widgets(api_version: &str) -> Crd {
        Crd::builder("example.com", api_version, "Widget", "widgets").build()
    }

    fn by(program: &str, version: &str, crd: &Crd) -> CustomResourceDefinition {
        crd.clone().stamped(&Owner { program: program.to_owned(), version: version.to_owned() })
    }

    #[test]
    fn a_crd_without_our_name_on_it_is_left_alone() {
        let wanted = by("troupe", "2.0.0", &widgets("v2"));
        assert_eq!(decide(&wanted, &widgets("v1").0), Installed::Foreign);
        assert_eq!(decide(&wanted, &by("other", "1.0.0", &widgets("v1"))), Installed::Foreign);
    }

    #[test]
    fn our_crd_moves_forwards_and_never_backwards() {
        use Installed::{Current, Newer, Upgraded};
        for (live, ours, with_same_spec, with_other_spec) in [
            ("0.9.0", "0.10.0", Upgraded, Upgraded),
            ("1.0.0-rc.1", "1.0.0", Upgraded, Upgraded),
            ("1.0.0", "1.0.0", Current, Upgraded),
            ("1.0.0+b", "1.0.0+a", Current, Upgraded),
            ("dev", "dev", Current, Upgraded),
            ("0.10.0", "0.9.0", Newer, Newer),
            ("dev", "1.0.0", Newer, Newer),
            ("1.0.0", "dev", Newer, Newer),
        ] {
            let wanted = by("troupe", ours, &widgets("v1"));
            let outcomes = ["v1", "v2"].map(|api| decide(&wanted, &by("troupe", live, &widgets(api))));
            assert_eq!(outcomes, [with_same_spec, with_other_spec], "{live} to {ours}");
        }
    }

    #[test]
    fn an_upgrade_keeps_the_metadata_of_others_and_then_settles() {
        let wanted = by("troupe", "2.0.0", &widgets("v1"));
        let mut live = by("troupe", "1.0.0", &widgets("v1"));
        live.metadata.resource_version = Some("7".to_owned());
        live.labels_mut().insert("team".to_owned(), "edge".to_owned());
        live.annotations_mut().insert("note".to_owned(), "keep".to_owned());
        let next = upgraded(&wanted, live);
        assert_eq!(next.resource_version().unwrap(), "7");
        assert_eq!(next.labels()["team"], "edge");
        assert_eq!(next.annotations()["note"], "keep");
        assert_eq!(decide(&wanted, &next), Installed::Current);
    }

    #[test]
    fn an_upgrade_keeps_only_those_old_versions_that_hold_objects() {
        let mut live = by("troupe", "1.0.0", &widgets("v1"));
        live.spec.versions.extend(widgets("v0").0.spec.versions);
        live.status = from_value(json!({"storedVersions": ["v1"]})).unwrap();
        let next = upgraded(&by("troupe", "2.0.0", &widgets("v2")), live);
        let versions: Vec<_> = next.spec.versions.iter().map(|v| (&*v.name, v.served, v.storage)).collect();
        assert_eq!(versions, [("v2", true, true), ("v1", true, false)]);
    }

    #[test]
    fn an_upgrade_keeps_an_injected_ca_bundle() {
        let with_client = |client| {
            let mut crd = by("troupe", "1.0.0", &widgets("v1"));
            let webhook = json!({"clientConfig": client, "conversionReviewVersions": ["v1"]});
            crd.spec.conversion = from_value(json!({"strategy": "Webhook", "webhook": webhook})).unwrap();
            crd
        };
        let live = with_client(json!({"url": "old", "caBundle": "Y2E="}));
        let next = upgraded(&with_client(json!({"url": "new"})), live);
        assert_eq!(next.spec, with_client(json!({"url": "new", "caBundle": "Y2E="})).spec);
    }
}
