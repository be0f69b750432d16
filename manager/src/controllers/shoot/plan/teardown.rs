//! Stopping a control plane, and deleting it.

use super::{Action, Check, Stage, Step, change};
use crate::controllers::shoot::{
    blueprint::Home,
    manifests::Program,
    object::{Inventory, Kind, is_deleting},
};

/// The next step of a deletion. It needs no spec, keys or API server, so it works however broken the Shoot is.
pub(crate) fn teardown(home: &Home, seed: &Inventory) -> Step {
    let stage = Stage::new(80, "the namespace to go");
    match seed.get(&home.namespace_id()).filter(|namespace| home.owns(namespace)) {
        None => Step::Done,
        Some(namespace) if is_deleting(namespace) => Step::Wait(stage),
        Some(_) => stop(home, seed).err().unwrap_or(Step::Change(stage, vec![Action::Delete(home.namespace_id())])),
    }
}

/// Whether the namespace is this Shoot's, and none of its programs runs or is about to.
pub(crate) fn is_stopped(home: &Home, seed: &Inventory) -> bool {
    seed.get(&home.namespace_id()).is_some_and(|namespace| home.owns(namespace)) && stop(home, seed).is_ok()
}

/// Stops every program, each before those that it depends on, so that none fails while it shuts down.
pub(super) fn stop(home: &Home, seed: &Inventory) -> Check {
    stop_serving(home, seed)?;
    stop_programs(60, &Program::MEMBERS, home, seed)
}

/// Stops every program except etcd.
pub(super) fn stop_serving(home: &Home, seed: &Inventory) -> Check {
    stop_programs(20, &[Program::ControllerManager, Program::Scheduler], home, seed)?;
    stop_programs(40, &[Program::ApiServer, Program::Konnectivity], home, seed)
}

pub(super) fn stop_programs(progress: i32, programs: &[Program], home: &Home, seed: &Inventory) -> Check {
    let is_named = |program: &&Program| programs.len() == 1 || Program::CORE.contains(program);
    let names: Vec<_> = programs.iter().filter(is_named).map(|it| it.name()).collect();
    let stage = Stage::new(progress, format!("{} to stop", names.join(" and ")));
    let workloads = programs.iter().map(|program| program.id(home));
    let running = workloads.filter(|id| seed.get(id).is_some_and(|workload| workload["spec"]["replicas"] != 0));
    change(stage.clone(), running.map(Action::Stop))?;
    // An evicted Pod stays until it is collected, but runs nothing.
    let mut live =
        seed.all(Kind::Pod).filter(|pod| !matches!(pod["status"]["phase"].as_str(), Some("Failed" | "Succeeded")));
    if live.any(|pod| programs.iter().any(|program| program.runs_in(pod))) { Err(Step::Wait(stage)) } else { Ok(()) }
}
