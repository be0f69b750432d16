//! The sandbox's local node, on workloads that are written by hand.

mod control_plane;
mod pods;

use serde_json::Value;
use troupe_tests::Kind;

const VOLUME: Kind = Kind::new("v1", "PersistentVolume");

fn holds(object: &Value, condition: &str) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|found| found["type"] == condition && found["status"] == "True")
}

fn container(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]
}
