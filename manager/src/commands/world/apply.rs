//! Changes a [`World`] as `kubectl apply` would change the cluster.

use std::collections::BTreeMap;

use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};

use super::admit::{Refusal, admit};
use super::manifest::Manifest;
use super::{Id, Kind, World};
use crate::api::syntax;

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// An object of a file, of a kind that the controllers read.
#[derive(Debug)]
pub struct Wanted {
    pub id: Id,
    manifest: Manifest,
}

/// An object of a file that the API server would not take.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {why}")]
pub struct Refused {
    pub id: Id,
    pub place: String,
    pub why: String,
}

impl Wanted {
    /// `namespace` is for an object that names none.
    pub fn new(kind: Kind, manifest: Manifest, namespace: &str) -> Self {
        let field = |name| manifest.text(&["metadata", name]).filter(|text| !text.is_empty());
        let namespace = if kind.is_namespaced() { field("namespace").unwrap_or(namespace) } else { "" };
        Self { id: Id { kind, namespace: namespace.into(), name: field("name").unwrap_or_default().into() }, manifest }
    }
}

/// The metadata that a user can set and that the controllers read.
fn metadata(kind: Kind, given: &Value, namespace: &str) -> Result<Value, Refusal> {
    let pairs = json!({"type": "object", "additionalProperties": {"type": "string"}});
    let schema = json!({
        "x-kubernetes-preserve-unknown-fields": true,
        "required": ["name"],
        "properties": {"name": {"type": "string"}, "namespace": {"type": "string"}, "labels": pairs, "annotations": pairs},
    });
    let mut fields = given.as_object().cloned().unwrap_or_default();
    admit(&mut fields, &schema).map_err(|refusal| refusal.within("metadata"))?;
    let given = ObjectMeta::deserialize(Value::Object(fields))
        .map_err(|error| Refusal::new(&["metadata"], format!("is malformed: {error}")))?;
    let namespace = given.namespace.filter(|given| !given.is_empty()).unwrap_or(namespace.into());
    let namespace = kind.is_namespaced().then_some(namespace);
    for (field, name) in [("name", &given.name), ("namespace", &namespace)] {
        if name.as_ref().is_some_and(|name| !syntax::is_subdomain(name)) {
            return Err(Refusal::new(&["metadata", field], "must be a lower-case DNS name"));
        }
    }
    for (key, value) in given.labels.iter().flatten() {
        let checked = syntax::check_key(key).and(syntax::check_value(value));
        checked.map_err(|why| Refusal::new(&["metadata", "labels", key], why))?;
    }
    let mut annotations = given.annotations.unwrap_or_default();
    annotations.remove(LAST_APPLIED);
    Ok(json!(ObjectMeta {
        name: given.name,
        namespace,
        labels: given.labels,
        annotations: Some(annotations),
        ..ObjectMeta::default()
    }))
}

impl World {
    /// Applies the objects in order. One that is refused does not stop the others.
    pub fn apply(&mut self, objects: Vec<Wanted>) -> Vec<Refused> {
        let (mut schemas, mut refused) = (BTreeMap::new(), Vec::new());
        for Wanted { id, manifest } in objects {
            let schema = schemas.entry(id.kind).or_insert_with(|| schema(self, id.kind));
            match applied(&id, manifest.to_json(), self.objects.get(&id), schema.as_ref()) {
                Ok(object) => {
                    self.sources.insert(id.clone(), manifest);
                    self.objects.insert(id, object);
                }
                Err(refusal) => {
                    refused.push(Refused { id, place: manifest.place(&refusal.path), why: refusal.to_string() })
                }
            }
        }
        refused
    }
}

fn applied(id: &Id, mut wanted: Value, live: Option<&Value>, schema: Option<&Value>) -> Result<Value, Refusal> {
    wanted["metadata"] = metadata(id.kind, &wanted["metadata"], &id.namespace)?;
    wanted["apiVersion"] = id.kind.resource().api_version.into();
    let mut merged = merge(live, wanted);
    if let Some((schema, fields)) = schema.zip(merged.as_object_mut()) {
        admit(fields, schema)?;
    }
    let Some(live) = live else { return Ok(merged) };
    check_immutable(id.kind, live, &merged)?;
    // A promotion or a rollback holds for one generation of an overrider.
    if ["spec", "entries"].iter().any(|field| merged[field] != live[field]) {
        merged["metadata"]["generation"] = json!(live["metadata"]["generation"].as_i64().map(|last| last + 1));
    }
    Ok(merged)
}

fn schema(world: &World, kind: Kind) -> Option<Value> {
    let crd = world.crds.get(&kind).cloned().or_else(|| kind.our_crd())?;
    let name = kind.resource().version;
    let version = crd.spec.versions.into_iter().find(|version| version.name == name)?;
    Some(json!(version.schema?.open_api_v3_schema?))
}

/// kubectl's three-way merge: what the last apply set and this one omits is removed, and what others set is kept.
fn merge(live: Option<&Value>, mut wanted: Value) -> Value {
    let record = wanted.to_string();
    wanted["metadata"]["annotations"][LAST_APPLIED] = record.into();
    let Some(live) = live else {
        wanted["metadata"]["uid"] = "(known after apply)".into();
        return wanted;
    };
    let mut merged = live.clone();
    let last = live["metadata"]["annotations"][LAST_APPLIED].as_str();
    if let Some(Ok(last)) = last.map(serde_json::from_str) {
        remove_omitted(&mut merged, &last, &wanted);
    }
    json_patch::merge(&mut merged, &wanted);
    // The server keeps these whatever a manifest once said of them.
    for field in ["uid", "creationTimestamp", "generation"] {
        merged["metadata"][field] = live["metadata"][field].clone();
    }
    if let Some(status) = live.get("status") {
        merged["status"] = status.clone();
    }
    merged
}

fn remove_omitted(live: &mut Value, last: &Value, wanted: &Value) {
    let (Some(live), Some(last), Some(wanted)) = (live.as_object_mut(), last.as_object(), wanted.as_object()) else {
        return;
    };
    for (key, last) in last {
        match (live.get_mut(key), wanted.get(key)) {
            (Some(live), Some(wanted)) => remove_omitted(live, last, wanted),
            _ => drop(live.remove(key)),
        }
    }
}

fn check_immutable(kind: Kind, before: &Value, after: &Value) -> Result<(), Refusal> {
    let fixed: &[(_, Value)] = match kind {
        Kind::NodePool => &[(["spec", "type"], "Edge".into()), (["spec", "hostNetwork"], false.into())],
        Kind::YurtAppDaemon => &[(["spec", "selector"], Value::Null)],
        Kind::YurtAppOverrider => &[(["subject", "kind"], Value::Null), (["subject", "name"], Value::Null)],
        Kind::Node | Kind::YurtAppSet | Kind::RolloutPolicy => &[],
    };
    for (path @ [parent, field], default) in fixed {
        if before[parent].get(field).unwrap_or(default) != after[parent].get(field).unwrap_or(default) {
            return Err(Refusal::new(path, "cannot be changed"));
        }
    }
    Ok(())
}
