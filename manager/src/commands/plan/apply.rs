//! Changes a [`World`] as `kubectl apply` would change the cluster.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};

use super::admit::{Refusal, admit};
use super::manifest::Manifest;
use super::world::{Id, Kind, World};
use crate::api::{GROUP, syntax};

pub(super) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The rest of OpenYurt's group. Any kind in it but these and ours is a slip that must not read as "no changes".
const OTHER_KINDS: [&str; 4] = ["NodeBucket", "UnitedDeployment", "YurtAppSet", "YurtStaticSet"];

/// An object of a file, of a kind that the controllers read.
#[derive(Debug)]
pub(super) struct Wanted {
    pub id: Id,
    object: Value,
    manifest: Manifest,
}

/// Returns the objects that matter, and how many there were of each other kind.
pub(super) fn sort_out(manifests: Vec<Manifest>, namespace: &str) -> Result<(Vec<Wanted>, BTreeMap<String, usize>)> {
    let (mut wanted, mut others) = (Vec::new(), BTreeMap::new());
    for manifest in manifests {
        let mut object = manifest.to_json();
        let refused = |refusal| refused(&manifest, refusal);
        match kind_of(&object).map_err(refused)? {
            Some(kind) => {
                object["metadata"] = metadata(kind, &object["metadata"], namespace).map_err(refused)?;
                wanted.push(Wanted { id: Id::of(kind, &object), object, manifest });
            }
            None => {
                let [kind, version] = ["kind", "apiVersion"].map(|field| object[field].as_str().unwrap_or_default());
                *others.entry(format!("{kind} ({version})")).or_default() += 1;
            }
        }
    }
    Ok((wanted, others))
}

fn refused(manifest: &Manifest, Refusal { path, why }: Refusal) -> anyhow::Error {
    let field = path.iter().fold(String::new(), |field, step| match step.parse::<usize>() {
        Ok(index) => format!("{field}[{index}]"),
        Err(_) => format!("{field}.{step}"),
    });
    let field = field.strip_prefix('.').unwrap_or("this");
    anyhow!("{}: {field} {why}", manifest.place(&path))
}

fn kind_of(object: &Value) -> Result<Option<Kind>, Refusal> {
    if !object.is_object() {
        return Err(Refusal::new(&[], "is not a Kubernetes object; several go in a List, or between lines of ---"));
    }
    let text = |field| object[field].as_str().ok_or_else(|| Refusal::new(&[field], "is required"));
    let (api_version, name) = (text("apiVersion")?, text("kind")?);
    if name == "List" {
        return Err(Refusal::new(&["items"], "must be a list of objects"));
    }
    let is_in_group = api_version.split('/').next() == Some(GROUP);
    let known = Kind::ALL.into_iter().find(|kind| kind.resource().kind == name);
    match known.map(|kind| (kind, kind.resource().api_version)) {
        Some((kind, wanted)) if wanted == api_version => Ok(Some(kind)),
        // Other projects have a NodePool or a Node too.
        Some((_, wanted)) if is_in_group || name.starts_with("Yurt") => {
            Err(Refusal::new(&["apiVersion"], format!("must be {wanted} for a {name}")))
        }
        None if is_in_group && !OTHER_KINDS.contains(&name) => {
            Err(Refusal::new(&["kind"], format!("must be NodePool, YurtAppDaemon or YurtAppOverrider, not {name:?}")))
        }
        _ => Ok(None),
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

/// Applies the objects in order.
pub(super) fn apply(world: &mut World, objects: Vec<Wanted>) -> Result<()> {
    let mut schemas = BTreeMap::new();
    for Wanted { id, object, manifest } in objects {
        let schema = schemas.entry(id.kind).or_insert_with(|| schema(world, id.kind));
        let live = world.objects.get(&id);
        let mut merged = merge(live, object);
        let admitted = match (&schema, merged.as_object_mut()) {
            (Some(schema), Some(fields)) => admit(fields, schema),
            _ => Ok(()),
        };
        admitted
            .and_then(|()| live.map_or(Ok(()), |live| check_immutable(id.kind, live, &merged)))
            .map_err(|refusal| refused(&manifest, refusal))?;
        world.sources.insert(id.clone(), manifest);
        world.objects.insert(id, merged);
    }
    Ok(())
}

fn schema(world: &World, kind: Kind) -> Option<Value> {
    let crd = world.crds.get(&kind).cloned().or_else(|| kind.our_crd())?;
    let name = kind.resource().version;
    let version = crd.spec.versions.into_iter().find(|version| version.name == name)?;
    Some(json!(version.schema?.open_api_v3_schema?))
}

/// kubectl's three-way merge: what the last apply set and this one omits is removed, and what others set is kept.
fn merge(live: Option<&Value>, mut wanted: Value) -> Value {
    if let Some(fields) = wanted.as_object_mut() {
        fields.remove("status");
    }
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
        Kind::Node => &[],
    };
    for (path @ [parent, field], default) in fixed {
        if before[parent].get(field).unwrap_or(default) != after[parent].get(field).unwrap_or(default) {
            return Err(Refusal::new(path, "cannot be changed"));
        }
    }
    Ok(())
}
