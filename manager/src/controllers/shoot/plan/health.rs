//! Reading the state of workloads and their Pods.

use serde_json::Value;

use crate::controllers::shoot::{
    blueprint::Home,
    manifests::{NO_RECONCILER, Program},
    object::{Inventory, Kind, items},
};

/// Whether the one Pod that there is has the newest template, and is ready.
pub(super) fn is_rolled_out(workload: &Value) -> bool {
    is_up_to_date(workload) && workload["status"]["readyReplicas"] == 1
}

/// Whether the one Pod that there is has the newest template and a running process, ready or not.
pub(super) fn has_started(program: Program, home: &Home, seed: &Inventory) -> bool {
    let is_running = |pod: &Value| pod["status"]["containerStatuses"][0]["state"]["running"].is_object();
    seed.get(&program.id(home)).is_some_and(is_up_to_date)
        && seed.all(Kind::Pod).any(|pod| program.runs_in(pod) && is_running(pod))
}

fn is_up_to_date(workload: &Value) -> bool {
    let status = &workload["status"];
    status["observedGeneration"] == workload["metadata"]["generation"]
        && ["replicas", "updatedReplicas"].iter().all(|count| status[count] == 1)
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
