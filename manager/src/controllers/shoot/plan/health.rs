//! Reading the state of workloads and their Pods.

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use crate::controllers::shoot::{
    blueprint::{Blueprint, Home},
    manifests::{NO_RECONCILER, Program},
    object::{Inventory, Kind, items},
};

/// Whether a workload has exactly its desired number of Pods, all ready and with the newest template.
pub(super) fn is_rolled_out(workload: &Value) -> bool {
    is_up_to_date(workload) && workload["status"]["readyReplicas"] == workload["spec"]["replicas"]
}

/// Whether the one Pod that there is has the newest template and a running process, ready or not.
pub(super) fn has_started(program: Program, home: &Home, seed: &Inventory) -> bool {
    seed.get(&program.id(home)).is_some_and(is_up_to_date) && is_running(program, seed)
}

/// Whether any Pod of the program has a process, ready or not.
pub(crate) fn is_running(program: Program, seed: &Inventory) -> bool {
    seed.all(Kind::Pod)
        .any(|pod| program.runs_in(pod) && pod["status"]["containerStatuses"][0]["state"]["running"].is_object())
}

/// The time from which the defragmentation interval is counted. `None` without an agent image, and for an etcd of
/// Troupe 0.1.0, since defragmentation briefly pauses a single-member etcd.
pub(crate) fn defragmented_since(blueprint: &Blueprint, seed: &Inventory) -> Option<Timestamp> {
    let etcd = seed.get(&Program::ETCD.id(&blueprint.home)).filter(|_| blueprint.agent_image.is_some())?;
    quota_flag(etcd)?;
    etcd["metadata"]["creationTimestamp"].as_str()?.parse().ok()
}

pub(super) fn quota_flag(workload: &Value) -> Option<&str> {
    let flags = items(&workload["spec"]["template"]["spec"]["containers"][0]["command"]);
    flags.iter().filter_map(Value::as_str).find(|flag| flag.starts_with("--quota-backend-bytes"))
}

fn is_up_to_date(workload: &Value) -> bool {
    let status = &workload["status"];
    let wanted = &workload["spec"]["replicas"];
    status["observedGeneration"] == workload["metadata"]["generation"]
        && wanted != 0
        && ["replicas", "updatedReplicas"].iter().all(|count| status[count] == *wanted)
}

/// Whether a Pod that was deleted may still be serving.
pub(super) fn is_stopping(pod: &Value, now: Timestamp) -> bool {
    pod["metadata"]["deletionTimestamp"].as_str().and_then(|time| time.parse().ok()) > Some(now)
}

/// Whether any Pod of the program is ready, old or new.
pub(crate) fn is_serving(program: Program, home: &Home, seed: &Inventory) -> bool {
    seed.get(&program.id(home)).is_some_and(|workload| workload["status"]["readyReplicas"].as_u64() > Some(0))
}

/// Whether the API server leaves the endpoints of the Service `kubernetes` to Troupe.
pub(crate) fn leaves_endpoints(home: &Home, seed: &Inventory) -> bool {
    let pod = seed.get(&Program::ApiServer.id(home)).map(|deployment| &deployment["spec"]["template"]["spec"]);
    pod.is_some_and(has_no_reconciler)
}

pub(super) fn has_no_reconciler(pod_spec: &Value) -> bool {
    items(&pod_spec["containers"][0]["command"]).iter().any(|flag| flag == NO_RECONCILER)
}
