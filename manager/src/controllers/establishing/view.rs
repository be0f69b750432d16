//! What is cached of a CRD: its name and conditions, and never its schemas.

use k8s_openapi::ByteString;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub(super) const NAMES_ACCEPTED: &str = "NamesAccepted";
pub(super) const ESTABLISHED: &str = "Established";

#[derive(Debug, Clone, PartialEq, Deserialize, kube::Resource)]
#[resource(inherit = CustomResourceDefinition)]
#[serde(from = "Wire")]
pub(crate) struct CrdView {
    pub(super) metadata: ObjectMeta,
    pub(super) conditions: Vec<Condition>,
    /// Whether the conversion webhook has a CA bundle without a certificate in it.
    pub(super) has_invalid_ca: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Condition {
    pub(super) r#type: String,
    pub(super) status: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) last_transition_time: Option<Time>,
    /// The list is written back whole, so the fields of later Kubernetes versions must survive.
    #[serde(flatten)]
    pub(super) rest: Map<String, Value>,
}

impl CrdView {
    pub(super) fn condition(&self, r#type: &str) -> Option<&Condition> {
        self.conditions.iter().find(|c| c.r#type == r#type)
    }

    pub(super) fn is(&self, r#type: &str) -> bool {
        self.condition(r#type).is_some_and(|c| c.status == "True")
    }
}

#[derive(Deserialize)]
struct Wire {
    metadata: ObjectMeta,
    spec: Option<Spec>,
    status: Option<Status>,
}

#[derive(Deserialize)]
struct Spec {
    conversion: Option<Value>,
}

#[derive(Deserialize)]
struct Status {
    conditions: Option<Vec<Condition>>,
}

impl From<Wire> for CrdView {
    fn from(Wire { mut metadata, spec, status }: Wire) -> Self {
        // `kubectl apply` copies the whole schema into an annotation. The runtime reads ours.
        if let Some(annotations) = &mut metadata.annotations {
            annotations.retain(|key, _| key.starts_with("troupe.dev/"));
        }
        metadata.annotations.take_if(|kept| kept.is_empty());
        let conversion = spec.and_then(|spec| spec.conversion).unwrap_or_default();
        let bundle = ByteString::deserialize(&conversion["webhook"]["clientConfig"]["caBundle"]);
        Self {
            metadata,
            conditions: status.and_then(|status| status.conditions).unwrap_or_default(),
            has_invalid_ca: bundle.is_ok_and(|ByteString(pem)| !is_valid_ca(&pem)),
        }
    }
}

/// The API server's rule: a bundle is empty, or at least one certificate in it parses.
fn is_valid_ca(pem: &[u8]) -> bool {
    let certificates = CertificateDer::pem_slice_iter(pem).flatten();
    let (parsed, _) = RootCertStore::empty().add_parsable_certificates(certificates);
    pem.is_empty() || parsed > 0
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn no_copy_of_the_schema_is_kept() {
        let schema = json!({"openAPIV3Schema": {"description": "BULK"}});
        let crd: CrdView = from_value(json!({
            "metadata": {"annotations": {
                "kubectl.kubernetes.io/last-applied-configuration": schema.to_string(),
                "troupe.dev/paused": "true",
            }},
            "spec": {"versions": [{"name": "v1", "schema": schema}]},
            "status": {"conditions": null},
        }))
        .unwrap();
        let kept = format!("{crd:?}");
        assert!(!kept.contains("BULK") && kept.contains("troupe.dev/paused"), "{kept}");
    }

    #[test]
    fn a_bundle_that_only_looks_like_a_certificate_is_invalid() {
        assert!(is_valid_ca(b""));
        for pem in [
            "junk",
            "-----BEGIN CERTIFICATE-----",
            "-----BEGIN CERTIFICATE-----\nanVuaw==\n-----END CERTIFICATE-----\n",
        ] {
            assert!(!is_valid_ca(pem.as_bytes()), "{pem}");
        }
    }
}
