//! Decides the next step from the observed state. Nothing is remembered between steps, so an operation that is
//! interrupted, or whose spec changes, simply continues towards the newest spec.

mod build;
mod causes;
pub(super) mod chores;
mod configs;
mod etcd;
mod guards;
mod health;
mod inside;
mod leaders;
mod logins;
pub(super) mod moving;
pub(super) mod requests;
mod restore;
pub(super) mod rotation;
pub(super) mod tasks;
mod teardown;
#[cfg(test)]
mod tests;
mod workers;

pub(super) use self::{
    build::{Intent, plan},
    causes::{ETCD_FULL, is_full, lacks_etcd_pod, troubles},
    configs::config_problem,
    health::{defragmented_since, is_running, is_serving, leaves_endpoints},
    inside::Inside,
    leaders::Idle,
    logins::{Login, Publication, Server},
    restore::{RESTORE_FAILED, Restore, serves_restore},
    teardown::{is_stopped, teardown},
    workers::{Nodes, add_on_problem},
};
use super::{
    credentials::Bundle,
    object::{Id, Inventory, Manifest},
};

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    /// Do these in order, and plan again.
    Change(Stage, Vec<Action>),
    Wait(Stage),
    /// A person must act.
    Blocked(Problem),
    /// The old cluster is gone, as its owner asked. Clear its identity from the status.
    Forget,
    /// Have a backup taken, for this reason.
    Backup(Stage, String),
    /// A move's data has reached the new Seed. Record the point of no return in the status.
    Fetched,
    Done,
}

#[derive(Debug, PartialEq)]
pub(super) enum Action {
    /// Create the object, or replace the one that was read.
    Put(Manifest),
    Delete(Id),
    /// Scale a workload to zero.
    Stop(Id),
    /// Ask for this much storage in a claim.
    Resize(Id, String),
    Label(Id, &'static str, String),
    GenerateRoots,
    RenewRoots,
    /// Take the root keys to the next stage of a rotation.
    Rotate,
    Issue(Bundle),
}

/// How far an operation is.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Stage {
    pub(super) progress: i32,
    /// Completes the status message "Waiting for ...".
    pub(super) subject: String,
}

impl Stage {
    pub(super) fn new(progress: i32, subject: impl Into<String>) -> Self {
        Self { progress, subject: subject.into() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Problem {
    /// One word, for a condition and for `lastErrors[].codes`.
    pub(super) reason: &'static str,
    pub(super) message: String,
}

impl Problem {
    pub(super) fn new(reason: &'static str, message: impl ToString) -> Self {
        Self { reason, message: message.to_string() }
    }
}

/// The result of one part of a plan: `Ok` if that part is in place, or else the step to take next.
type Check<T = ()> = Result<T, Step>;

fn change(stage: Stage, actions: impl IntoIterator<Item = Action>) -> Check {
    let actions: Vec<_> = actions.into_iter().collect();
    if actions.is_empty() { Ok(()) } else { Err(Step::Change(stage, actions)) }
}

fn missing(seen: &Inventory, wanted: impl IntoIterator<Item = Manifest>) -> impl Iterator<Item = Action> {
    wanted.into_iter().filter(|manifest| !seen.has(manifest)).map(Action::Put)
}

/// The actions that make an object within the Shoot match its manifest.
fn keep(seen: &Inventory, manifest: Manifest) -> Vec<Action> {
    match seen.get(&manifest.id) {
        _ if seen.has(&manifest) => Vec::new(),
        // The role of a binding cannot be changed.
        Some(live) if live["roleRef"] != manifest.body["roleRef"] => {
            vec![Action::Delete(manifest.id.clone()), Action::Put(manifest)]
        }
        _ => vec![Action::Put(manifest)],
    }
}
