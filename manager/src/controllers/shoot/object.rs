//! Objects on other clusters as plain JSON: what we want, what is there, and whether they differ.

use std::{collections::BTreeMap, fmt};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use troupe_actors::{DynamicKind, Key, View};

/// Label: on everything that Troupe makes for a Shoot, with Troupe's name as its value.
pub(super) const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// Label: the optional component that an object belongs to. The object is deleted when the spec drops that component.
pub(super) const COMPONENT: &str = "troupe.dev/component";
/// Annotation: a digest of what an object was made from.
pub(super) const SOURCE: &str = "troupe.dev/source";
/// Annotation: the keys of the other annotations that we set, so that we can remove one later.
const ANNOTATIONS: &str = "troupe.dev/annotations";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    CertificateSigningRequest,
    ClusterRole,
    ClusterRoleBinding,
    ConfigMap,
    DaemonSet,
    Deployment,
    EndpointSlice,
    Endpoints,
    Event,
    Lease,
    Namespace,
    NetworkPolicy,
    Node,
    PersistentVolumeClaim,
    Pod,
    PodDisruptionBudget,
    Role,
    RoleBinding,
    Secret,
    Service,
    ServiceAccount,
    StatefulSet,
}

impl Kind {
    fn api_version_and_plural(self) -> (&'static str, &'static str) {
        const RBAC: &str = "rbac.authorization.k8s.io/v1";
        match self {
            Self::CertificateSigningRequest => ("certificates.k8s.io/v1", "certificatesigningrequests"),
            Self::ClusterRole => (RBAC, "clusterroles"),
            Self::ClusterRoleBinding => (RBAC, "clusterrolebindings"),
            Self::ConfigMap => ("v1", "configmaps"),
            Self::DaemonSet => ("apps/v1", "daemonsets"),
            Self::Deployment => ("apps/v1", "deployments"),
            Self::EndpointSlice => ("discovery.k8s.io/v1", "endpointslices"),
            Self::Endpoints => ("v1", "endpoints"),
            Self::Event => ("v1", "events"),
            Self::Lease => ("coordination.k8s.io/v1", "leases"),
            Self::Namespace => ("v1", "namespaces"),
            Self::NetworkPolicy => ("networking.k8s.io/v1", "networkpolicies"),
            Self::Node => ("v1", "nodes"),
            Self::PersistentVolumeClaim => ("v1", "persistentvolumeclaims"),
            Self::Pod => ("v1", "pods"),
            Self::PodDisruptionBudget => ("policy/v1", "poddisruptionbudgets"),
            Self::Role => (RBAC, "roles"),
            Self::RoleBinding => (RBAC, "rolebindings"),
            Self::Secret => ("v1", "secrets"),
            Self::Service => ("v1", "services"),
            Self::ServiceAccount => ("v1", "serviceaccounts"),
            Self::StatefulSet => ("apps/v1", "statefulsets"),
        }
    }

    pub(super) fn dynamic(self) -> DynamicKind {
        let (api_version, plural) = self.api_version_and_plural();
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let is_global = matches!(
            self,
            Self::CertificateSigningRequest
                | Self::ClusterRole
                | Self::ClusterRoleBinding
                | Self::Namespace
                | Self::Node
        );
        let scoped = if is_global { DynamicKind::cluster_scoped } else { DynamicKind::namespaced };
        scoped(group, version, &format!("{self:?}"), plural)
    }

    pub(super) fn named(self, namespace: &str, name: &str) -> Id {
        Id { kind: self, namespace: namespace.into(), name: name.into() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Id {
    pub(super) kind: Kind,
    pub(super) namespace: String,
    pub(super) name: String,
}

impl Id {
    pub(super) fn key<K: View>(&self) -> Key<K> {
        Key::new(Some(self.namespace.as_str()).filter(|namespace| !namespace.is_empty()), &self.name)
    }

    /// The object that has these fields.
    pub(super) fn with(self, mut fields: Value) -> Manifest {
        fields["apiVersion"] = json!(self.kind.api_version_and_plural().0);
        fields["kind"] = json!(format!("{:?}", self.kind));
        fields["metadata"]["name"] = json!(self.name);
        fields["metadata"]["labels"][MANAGED_BY] = json!(crate::NAME);
        Manifest { id: self, body: fields }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{:?} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}

/// An object as it should be. An empty list in it means that there must be no items.
#[derive(Clone, PartialEq)]
pub(super) struct Manifest {
    pub(super) id: Id,
    pub(super) body: Value,
}

/// Without the body, which may hold keys.
impl fmt::Debug for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.id)
    }
}

impl Manifest {
    /// Annotates the manifest with its own digest, so that removing a field from it also counts as a change.
    pub(super) fn stamped(mut self) -> Self {
        let keys: Vec<_> = entries(&self.body["metadata"]["annotations"]).map(|(key, _)| key.as_str()).collect();
        if !keys.is_empty() {
            self.body["metadata"]["annotations"][ANNOTATIONS] = json!(keys.join(","));
        }
        self.body["metadata"]["annotations"][SOURCE] = json!(digest(self.body.to_string()));
        self
    }

    pub(super) fn part_of(mut self, component: &str) -> Self {
        self.body["metadata"]["labels"][COMPONENT] = json!(component);
        self
    }

    /// The body that creates the object. The namespace is left out of `body`, and so of its digest.
    pub(super) fn in_its_namespace(&self) -> Value {
        let mut body = self.body.clone();
        if !self.id.namespace.is_empty() {
            body["metadata"]["namespace"] = json!(self.id.namespace);
        }
        body
    }

    /// The body that replaces `live`. Labels, annotations and finalizers of others stay.
    pub(super) fn over(&self, live: &Value) -> Value {
        let mut metadata = live["metadata"].clone();
        let ours = annotation(live, ANNOTATIONS).unwrap_or_default();
        if let Some(annotations) = metadata.get_mut("annotations").and_then(Value::as_object_mut) {
            annotations.retain(|key, _| key != ANNOTATIONS && !ours.split(',').any(|our| our == key));
        }
        json_patch::merge(&mut metadata, &self.body["metadata"]);
        let mut body = self.body.clone();
        body["metadata"] = metadata;
        body
    }

    fn is_met_by(&self, live: &Value) -> bool {
        self.fields().all(|(key, wanted)| covers(&live[key], wanted))
    }

    /// A digest of the manifest, and of what `live` has in the same places.
    fn digest_with(&self, live: &Value) -> String {
        let mut parts = vec![&self.body];
        parts.extend(self.fields().filter(|(key, _)| *key != "metadata").map(|(key, _)| &live[key]));
        for map in ["labels", "annotations"] {
            parts.extend(entries(&self.body["metadata"][map]).map(|(key, _)| &live["metadata"][map][key]));
        }
        digest(json!(parts).to_string())
    }

    /// The fields to compare: all but `apiVersion` and `kind`, which the items of a list response lack.
    fn fields(&self) -> impl Iterator<Item = (&String, &Value)> {
        entries(&self.body).filter(|(key, _)| !["apiVersion", "kind"].contains(&key.as_str()))
    }
}

/// For each object that admission mutated, a digest of our manifest and of what was stored.
#[derive(Clone, Default)]
pub(super) struct Rewrites(BTreeMap<Id, String>);

/// The objects read from one cluster. Not `Debug`, because it holds keys.
#[derive(Clone, Default)]
pub(super) struct Inventory {
    objects: BTreeMap<Id, Value>,
    pub(super) rewrites: Rewrites,
}

impl Inventory {
    pub(super) fn get(&self, id: &Id) -> Option<&Value> {
        self.objects.get(id)
    }

    pub(super) fn all(&self, kind: Kind) -> impl Iterator<Item = &Value> {
        self.objects.iter().filter(move |(id, _)| id.kind == kind).map(|(_, object)| object)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Id, &Value)> {
        self.objects.iter()
    }

    pub(super) fn saw(&mut self, id: Id, object: Value) {
        self.objects.insert(id, object);
    }

    pub(super) fn note(&mut self, id: Id, found: Option<Value>) {
        match found {
            Some(object) => self.saw(id, object),
            None => self.lost(&id),
        }
    }

    pub(super) fn lost(&mut self, id: &Id) {
        self.objects.remove(id);
    }

    /// Records what the server stored for a manifest, and whether admission mutated it.
    pub(super) fn wrote(&mut self, manifest: Manifest, stored: Value) {
        if manifest.is_met_by(&stored) {
            self.rewrites.0.remove(&manifest.id);
        } else {
            self.rewrites.0.insert(manifest.id.clone(), manifest.digest_with(&stored));
        }
        self.saw(manifest.id, stored);
    }

    /// Whether the object needs no write: it matches `wanted`, or is what admission made of this same manifest.
    pub(super) fn has(&self, wanted: &Manifest) -> bool {
        self.get(&wanted.id).is_some_and(|live| {
            wanted.is_met_by(live) || self.rewrites.0.get(&wanted.id).is_some_and(|it| *it == wanted.digest_with(live))
        })
    }
}

/// Whether `live` has every value in `wanted`. It may have more, since the server fills in defaults.
pub(super) fn covers(live: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields.iter().all(|(key, wanted)| match key.as_str() {
            // Selectors must be equal, since an extra label selects different Pods.
            "selector" | "podSelector" => live[key] == *wanted,
            _ => covers(&live[key], wanted),
        }),
        Value::Array(wanted) => {
            let live = items(live);
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(live, wanted)| covers(live, wanted))
        }
        Value::Null => true,
        _ => live == wanted,
    }
}

pub(super) fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

pub(super) fn component_of(object: &Value) -> Option<&str> {
    object["metadata"]["labels"][COMPONENT].as_str()
}

pub(super) fn is_deleting(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// 128 bits of SHA-256, in hexadecimal.
pub(super) fn digest(bytes: impl AsRef<[u8]>) -> String {
    Sha256::digest(bytes).iter().take(16).map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn service(fields: Value) -> Manifest {
        Kind::Service.named("home", "api").with(fields).stamped()
    }

    fn accepts(wanted: &Manifest, change: Value) -> bool {
        let (mut live, mut inventory) = (wanted.body.clone(), Inventory::default());
        json_patch::merge(&mut live, &change);
        inventory.saw(wanted.id.clone(), live);
        inventory.has(wanted)
    }

    #[test]
    fn defaults_are_no_drift_but_edits_are() {
        let wanted =
            service(json!({ "spec": { "selector": { "a": "b" }, "ports": [{ "port": 1 }], "externalIPs": [] } }));
        let spec = |spec| accepts(&wanted, json!({ "spec": spec }));
        assert!(spec(
            json!({ "clusterIP": "127.0.0.2", "ports": [{ "port": 1, "protocol": "TCP" }], "externalIPs": null })
        ));
        assert!(!spec(json!({ "ports": [{ "port": 2 }] })));
        assert!(!spec(json!({ "ports": [{ "port": 1 }, { "port": 2 }] })));
        assert!(!spec(json!({ "selector": { "c": "d" } })));
        assert!(!spec(json!({ "externalIPs": ["127.0.0.3"] })));
    }

    #[test]
    fn what_admission_made_of_a_manifest_stands_until_either_changes() {
        let wanted = service(json!({ "metadata": { "annotations": { "ours": "1" } }, "spec": { "port": 1 } }));
        let mut stored = wanted.body.clone();
        stored["spec"]["port"] = json!(2);
        let mut earlier = Inventory::default();
        earlier.wrote(wanted.clone(), stored.clone());
        let accepts = |wanted: &Manifest, change: Value| {
            let (mut live, rewrites) = (stored.clone(), earlier.rewrites.clone());
            let mut later = Inventory { rewrites, ..Inventory::default() };
            json_patch::merge(&mut live, &change);
            later.saw(wanted.id.clone(), live);
            later.has(wanted)
        };
        assert!(accepts(&wanted, json!({ "metadata": { "annotations": { "theirs": "1" } }, "status": { "a": 1 } })));
        assert!(!accepts(&wanted, json!({ "spec": { "port": 3 } })));
        assert!(!accepts(&wanted, json!({ "metadata": { "annotations": { "ours": "2" } } })));
        // As a workload's replicas are, this is set after the stamp.
        let mut woken = wanted.clone();
        woken.body["spec"]["replicas"] = json!(1);
        assert!(!accepts(&woken, json!({})));
    }

    #[test]
    fn an_annotation_that_we_no_longer_want_goes_and_those_of_others_stay() {
        let mut live = service(json!({ "metadata": { "annotations": { "ours": "1" } } })).body;
        live["metadata"]["annotations"]["theirs"] = json!("2");
        let replaced = service(json!({})).over(&live);
        assert_eq!(annotation(&replaced, "ours"), None);
        assert_eq!(annotation(&replaced, "theirs"), Some("2"));
        assert_ne!(annotation(&replaced, SOURCE), annotation(&live, SOURCE));
    }

    #[test]
    fn a_manifest_prints_as_its_name_alone() {
        let secret = Kind::Secret.named("home", "roots").with(json!({ "data": { "ca.key": "hidden" } }));
        assert_eq!(format!("{secret:?}"), "Secret home/roots");
    }
}
