//! Reading the state of workloads and their Pods.

use serde_json::Value;

use crate::controllers::shoot::{
    blueprint::Home,
    manifests::Program,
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

/// A phrase for each program that is not as it should be.
pub(crate) fn troubles(home: &Home, seed: &Inventory) -> Vec<String> {
    let trouble = |program: Program| {
        let name = program.name();
        let Some(workload) = seed.get(&program.id(home)) else {
            return Some(format!("{name} is not deployed"));
        };
        let cause = seed.all(Kind::Pod).filter(|pod| program.runs_in(pod)).find_map(|pod| cause(program, pod));
        let refusal = items(&workload["status"]["conditions"]).iter().find(|it| it["type"] == "ReplicaFailure");
        (!is_rolled_out(workload)).then(|| match cause.or_else(|| Some(refusal?["message"].as_str()?.into())) {
            Some(cause) => format!("{name} is not ready ({cause})"),
            None => format!("{name} is not ready"),
        })
    };
    Program::ALL.into_iter().filter_map(trouble).collect()
}

/// Never a container's last words, which could quote a key.
fn cause(program: Program, pod: &Value) -> Option<String> {
    let container = &pod["status"]["containerStatuses"][0];
    let exit = ["state", "lastState"].iter().find_map(|state| container[state]["terminated"]["exitCode"].as_i64());
    if let Some(code) = exit.filter(|_| container["ready"] != true) {
        let hint =
            if program == Program::Etcd && code == 1 { ", as it does when its volume has lost its data" } else { "" };
        return Some(format!("it exited with status {code}{hint}"));
    }
    let unscheduled = items(&pod["status"]["conditions"]).iter().find(|it| it["reason"] == "Unschedulable");
    let waiting = container["state"]["waiting"]["reason"].as_str();
    waiting.or_else(|| unscheduled?["message"].as_str()).map(String::from)
}
