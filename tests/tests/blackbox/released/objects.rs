//! Objects in a file, one to a line, and their return to another cluster.

use std::collections::BTreeMap;

use troupe_tests::kinds::{NAMESPACE, SERVICE};

use super::*;

/// The file's line for an object. It leaves out what an API server would not take back.
pub fn line(mut object: Value) -> String {
    let metadata = object["metadata"].as_object_mut().unwrap();
    metadata.retain(|field, _| !["managedFields", "resourceVersion"].contains(&field.as_str()));
    format!("{object}\n")
}

pub fn stored(file: &str) -> Vec<Value> {
    read(file).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// A new cluster with the released CRDs and these files' objects.
pub async fn cluster_with(files: &[&str]) -> Cluster {
    let cluster = Cluster::start().await;
    install_released_crds(&cluster).await;
    let mut restore = Restore::new(&cluster);
    for object in files.iter().flat_map(|file| stored(file)) {
        restore.put(&object).await;
    }
    cluster
}

/// Puts objects back. Each sandbox gives out its own UIDs and Service addresses, so later objects get those.
pub struct Restore<'a> {
    cluster: &'a Cluster,
    replacements: BTreeMap<String, String>,
}

impl<'a> Restore<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, replacements: BTreeMap::new() }
    }

    /// Creates an object with its status. `kube-system` and the `kubernetes` Service are only compared with the new ones.
    pub async fn put(&mut self, stored: &Value) -> Value {
        let json = self.replacements.iter().fold(stored.to_string(), |json, (old, new)| json.replace(old, new));
        let mut object: Value = serde_json::from_str(&json).unwrap();
        let kind = Kind::new(text(&stored["apiVersion"]), text(&stored["kind"]));
        let cluster = self.cluster.in_namespace(text(&stored["metadata"]["namespace"]));
        let mut status = object.as_object_mut().unwrap().remove("status").unwrap_or_default();

        let exists = [(NAMESPACE, "kube-system"), (SERVICE, "kubernetes")].contains(&(kind, name(stored)));
        let mut new =
            if exists { cluster.wait_for(kind, name(stored), |_| true).await } else { cluster.create(object).await };
        self.replacements.insert(text(&stored["metadata"]["uid"]).into(), text(&new["metadata"]["uid"]).into());
        if exists && kind == SERVICE {
            self.replacements.insert(address_block(stored), address_block(&new));
        }

        if let Some(generation) = stored["metadata"]["generation"].as_i64() {
            restart_generations(&mut status, generation);
        }
        if status.is_object() && !exists {
            new = cluster.patch_status(kind, name(stored), status).await;
        }
        new
    }
}

/// Such as `127.200.9.`.
fn address_block(service: &Value) -> String {
    text(&service["spec"]["clusterIP"]).trim_end_matches(|c: char| c.is_ascii_digit()).into()
}

/// A new object is at generation 1, so its status must say 1 where it was up to date, and 0 where it was behind.
fn restart_generations(status: &mut Value, generation: i64) {
    if let Some(observed) = status.get_mut("observedGeneration") {
        *observed = json!(u8::from(*observed == generation));
    }
    for condition in status.get_mut("conditions").and_then(Value::as_array_mut).into_iter().flatten() {
        restart_generations(condition, generation);
    }
}
