//! The runtime's guarantees, shown with the controllers of the `rehearsal` program.

pub mod clusters;
mod diagnostics;
mod embedding;
mod events;
mod fault_checks;
mod fault_tests;
mod fights;
mod hooks;
mod isolation;
mod lifecycle;
mod offers;
mod options;
mod waking;
mod watches;

use serde_json::{Value, json};
use troupe_tests::{
    Cluster, Manager, Replica, binary,
    kinds::{CONFIG_MAP, SECRET},
};

pub fn rehearsal(cluster: &Cluster) -> Replica {
    cluster.manager().program(binary("rehearsal")).controllers("victim,bystander").in_own_namespace()
}

pub async fn script(cluster: &Cluster, name: &str, value: &str, trick: Option<&str>) {
    let mut data = json!({ "value": value });
    if let Some(trick) = trick {
        data["trick"] = trick.into();
    }
    cluster.apply(CONFIG_MAP.object(name, json!({ "data": data }))).await;
}

/// Waits until a controller has reconciled a script with this value.
pub async fn copied(cluster: &Cluster, controller: &str, name: &str, value: &str) {
    cluster
        .wait_for(SECRET, &format!("{controller}-{name}"), |copy| copy["metadata"]["labels"]["value"] == value)
        .await;
}

/// Gives both copiers a new script, and waits until they have dealt with it and all that came before.
async fn both_work(cluster: &Cluster) {
    let name = cluster.unique("sentinel");
    script(cluster, &name, "fine", None).await;
    copied(cluster, "victim", &name, "fine").await;
    copied(cluster, "bystander", &name, "fine").await;
}

fn performances(manager: &Manager, name: &str) -> Vec<Value> {
    manager.logged("performing").into_iter().filter(|entry| entry["name"] == name).collect()
}
