//! Seeds: the two kinds' CRDs, the `seed` controller, and placement.

mod api;
mod finalizers;
mod health;
mod placement;

use kube::CustomResourceExt;
use serde_json::{Value, json};
use troupe_manager::api::{Seed, Shoot};
use troupe_tests::kinds::{SEED, SHOOT};
use troupe_tests::{Cluster, Replica};

pub async fn install_crds(cluster: &Cluster) {
    cluster.install(json!(Seed::crd())).await;
    cluster.install(json!(Shoot::crd())).await;
}

pub fn prober(cluster: &Cluster) -> Replica {
    cluster.manager().controllers("seed").flag("--seed-probe-interval=500ms")
}

/// A Seed of the provider and region `local`, with these fields in its spec.
pub fn seed(name: &str, mut spec: Value) -> Value {
    if spec["provider"].is_null() {
        spec["provider"] = json!({"type": "local", "region": "local"});
    }
    SEED.object(name, json!({"spec": spec}))
}

/// A Shoot that would fit on such a Seed.
fn shoot(name: &str, mut spec: Value) -> Value {
    spec["provider"]["type"] = json!("local");
    if spec["region"].is_null() {
        spec["region"] = json!("local");
    }
    SHOOT.object(name, json!({"spec": spec}))
}

pub fn ready(object: &Value) -> &Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == "Ready").unwrap_or(&Value::Null)
}

/// Waits until a Seed's `Ready` condition has this reason, and returns the Seed.
async fn wait_for_reason(cluster: &Cluster, name: &str, reason: &str) -> Value {
    let is_current = |seed: &Value| seed["status"]["observedGeneration"] == seed["metadata"]["generation"];
    cluster.wait_for(SEED, name, |seed| is_current(seed) && ready(seed)["reason"] == reason).await
}
