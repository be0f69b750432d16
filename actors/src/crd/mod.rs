//! CustomResourceDefinitions: how a controller describes one, and how the runtime installs it.
//!
//! A CRD that a program installs is annotated with the program's name, its version and a digest of the spec. These
//! decide whether a later start may replace the CRD. If they are removed, the CRD counts as someone else's and is never
//! touched again.

mod builder;
mod decide;
mod error;
mod install;
mod wait;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinition, CustomResourceDefinitionSpec,
};
use kube::core::ObjectMeta;
use kube::{CustomResourceExt, ResourceExt};
use sha2::{Digest, Sha256};

pub use builder::CrdBuilder;
pub(crate) use install::{install, is_forbidden};

const INSTALLED_BY: &str = "troupe.dev/installed-by";
const INSTALLED_VERSION: &str = "troupe.dev/installed-version";
const SPEC_DIGEST: &str = "troupe.dev/spec-digest";

/// A CustomResourceDefinition for the runtime to install.
///
/// It comes from a Rust type ([`Crd::of`]), from names alone ([`Crd::builder`]), or unchanged from
/// a [`CustomResourceDefinition`].
#[derive(Debug, Clone, PartialEq)]
pub struct Crd(CustomResourceDefinition);

/// The program that installs CRDs.
#[derive(Debug, Clone)]
pub(crate) struct Owner {
    pub(crate) program: String,
    pub(crate) version: String,
}

impl Crd {
    /// The CRD of a type that derives `kube::CustomResource`. Its printer columns end with the age.
    pub fn of<K: CustomResourceExt>() -> Self {
        Self::with_age_last(K::crd())
    }

    /// Starts a CRD that is namespaced, has one version and accepts any fields.
    ///
    /// ```
    /// let crd = troupe_actors::Crd::builder("example.com", "v1", "Widget", "widgets")
    ///     .short_name("wd")
    ///     .status()
    ///     .column("SIZE", "integer", ".spec.size")
    ///     .build();
    /// assert_eq!(crd.name(), "widgets.example.com");
    /// ```
    pub fn builder(group: &str, version: &str, kind: &str, plural: &str) -> CrdBuilder {
        CrdBuilder::new(group, version, kind, plural)
    }

    /// Also serves the version of `K`, unless it does already. Objects are still stored in the first version.
    ///
    /// The API server converts between versions by changing only `apiVersion`. Where their fields differ, use
    /// [`Setup::converts`](crate::Setup::converts) instead.
    ///
    /// # Panics
    /// If `K` is of another kind or scope.
    #[must_use]
    pub fn with_version<K: CustomResourceExt>(mut self) -> Self {
        let (ours, theirs) = (&mut self.0.spec, Self::of::<K>().0.spec);
        let kind = |spec: &CustomResourceDefinitionSpec| {
            format!("{} {}.{} ({})", spec.scope, spec.names.plural, spec.group, spec.names.kind)
        };
        assert!(kind(ours) == kind(&theirs), "{} cannot be a version of {}", kind(&theirs), kind(ours));
        for mut version in theirs.versions {
            version.storage = false;
            if ours.versions.iter().all(|known| known.name != version.name) {
                ours.versions.push(version);
            }
        }
        self
    }

    /// Each version, as `group/version`.
    pub(crate) fn api_versions(&self) -> impl Iterator<Item = String> {
        self.0.spec.versions.iter().map(|version| format!("{}/{}", self.0.spec.group, version.name))
    }

    /// The CRD's name: `<plural>.<group>`.
    pub fn name(&self) -> &str {
        self.0.metadata.name.as_deref().unwrap_or_default()
    }

    /// The name of the program that installed the CRD with this metadata, if this runtime did.
    pub fn installed_by(metadata: &ObjectMeta) -> Option<&str> {
        annotation(metadata, INSTALLED_BY)
    }

    /// The definition as `owner` installs it.
    pub(crate) fn stamped(self, owner: &Owner) -> CustomResourceDefinition {
        let (digest, mut definition) = (digest(&self.0.spec), self.0);
        definition.annotations_mut().extend([
            (INSTALLED_BY.to_owned(), owner.program.clone()),
            (INSTALLED_VERSION.to_owned(), owner.version.clone()),
            (SPEC_DIGEST.to_owned(), digest),
        ]);
        definition
    }

    /// The API server shows the age by itself only while a version has no columns.
    fn with_age_last(mut definition: CustomResourceDefinition) -> Self {
        let age = CustomResourceColumnDefinition {
            name: "AGE".to_owned(),
            type_: "date".to_owned(),
            json_path: ".metadata.creationTimestamp".to_owned(),
            ..Default::default()
        };
        for version in &mut definition.spec.versions {
            let columns = version.additional_printer_columns.get_or_insert_default();
            let declared = columns.iter().position(|column| column.name.eq_ignore_ascii_case(&age.name));
            let last = declared.map_or_else(|| age.clone(), |index| columns.remove(index));
            columns.push(last);
        }
        definition.into()
    }
}

impl From<CustomResourceDefinition> for Crd {
    fn from(mut definition: CustomResourceDefinition) -> Self {
        let spec = &definition.spec;
        let name = format!("{}.{}", spec.names.plural, spec.group);
        definition.metadata.name.get_or_insert(name);
        definition.status = None;
        Self(definition)
    }
}

impl From<Crd> for CustomResourceDefinition {
    fn from(crd: Crd) -> Self {
        crd.0
    }
}

fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

/// The server adds defaults to a spec, so what we sent is remembered by digest, not compared.
fn digest(spec: &CustomResourceDefinitionSpec) -> String {
    let mut json = serde_json::json!(spec);
    // Any crate in the build can turn on serde_json's `preserve_order`.
    json.sort_all_objects();
    let hash = Sha256::digest(json.to_string());
    hash[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_built_crd_has_what_was_asked_for_and_the_age_last() {
        let crd = Crd::builder("example.com", "v1", "Widget", "widgets")
            .short_name("wd")
            .cluster_scoped()
            .status()
            .column("SIZE", "integer", ".spec.size")
            .build();
        let expected = json!({
            "group": "example.com",
            "names": {"kind": "Widget", "plural": "widgets", "shortNames": ["wd"]},
            "scope": "Cluster",
            "versions": [{
                "name": "v1", "served": true, "storage": true,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    {"name": "SIZE", "type": "integer", "jsonPath": ".spec.size"},
                    {"name": "AGE", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
                ],
            }],
        });
        assert_eq!(json!(crd.0.spec), expected);
    }

    #[test]
    fn a_declared_age_column_moves_to_the_end() {
        let crd = Crd::builder("example.com", "v1", "Widget", "widgets")
            .column("Age", "date", ".metadata.creationTimestamp")
            .column("Size", "integer", ".spec.size")
            .build();
        let columns = crd.0.spec.versions[0].additional_printer_columns.iter().flatten();
        assert_eq!(columns.map(|c| &c.name).collect::<Vec<_>>(), ["Size", "Age"]);
    }

    #[test]
    fn the_digest_is_that_of_the_spec_as_sorted_json() {
        let spec = CustomResourceDefinitionSpec::default();
        // sha256sum of {"group":"","names":{"kind":"","plural":""},"scope":"","versions":[]}
        assert_eq!(digest(&spec), "b0748de7543fe6944907d2449030b9b4");
    }
}
