//! Why a pool's workload is not ready, quoting the component that reported the problem.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ContainerStatus, PodStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::digest::Digest;
use super::view::Workload;
use crate::api::keys;

const MAX_MESSAGE: usize = 400;
/// A running container that is not ready counts as still starting until its Pod is this old.
const TIME_TO_START: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cause {
    pub reason: &'static str,
    pub message: String,
}

impl Cause {
    pub fn new(reason: &'static str, message: &str) -> Self {
        Self { reason, message: message[..message.floor_char_boundary(MAX_MESSAGE)].into() }
    }

    pub fn offline() -> Self {
        Self::new("Offline", "offline: the pool has no ready node")
    }

    /// The cause for a rejected write of a workload or its pods. `message` is the API server's.
    pub fn refusal(message: &str) -> Self {
        Self::new(if message.contains(" quota: ") { "Quota" } else { "Refused" }, message)
    }
}

/// What is read of a Pod. Pods are never cached.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    metadata: Metadata,
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    labels: BTreeMap<String, String>,
    owner_references: Vec<OwnerReference>,
    creation_timestamp: Option<Time>,
    deletion_timestamp: Option<Time>,
}

impl Pod {
    pub fn pool(&self) -> Option<&str> {
        self.metadata.labels.get(keys::POOL_NAME).map(String::as_str)
    }

    /// Whether the Pod belongs to the workload. Selectors can overlap, so this also checks the name of the Pod's
    /// controller. A ReplicaSet's name is its Deployment's name plus a hash.
    fn is_of(&self, workload: &Workload) -> bool {
        let is_it =
            |name: &str| name == workload.name() || name.rsplit_once('-').is_some_and(|it| it.0 == workload.name());
        self.metadata.deletion_timestamp.is_none()
            && self.pool() == workload.pool.as_deref()
            && self.metadata.owner_references.iter().all(|owner| owner.controller != Some(true) || is_it(&owner.name))
    }

    fn cause(&self, now: Timestamp) -> Option<Cause> {
        let status = &self.status;
        let mut conditions = status.conditions.iter().flatten();
        if let Some(unscheduled) = conditions.find(|it| it.type_ == "PodScheduled" && it.status == "False") {
            return Some(Cause::new(
                "Unschedulable",
                &format!("unschedulable: {}", unscheduled.message.as_deref().unwrap_or_default()),
            ));
        }
        let containers =
            || [&status.init_container_statuses, &status.container_statuses].into_iter().flatten().flatten();
        let is_late =
            self.metadata.creation_timestamp.as_ref().is_some_and(|it| now.duration_since(it.0) > TIME_TO_START);
        let unready = containers()
            .find(|it| is_late && !it.ready && it.state.as_ref().is_some_and(|state| state.running.is_some()));
        let unready =
            unready.map(|it| Cause::new("NotReady", &format!("the container {} runs, but is not ready", it.name)));
        containers().filter(|container| !container.ready).find_map(cause_in).or(unready)
    }
}

fn cause_in(container: &ContainerStatus) -> Option<Cause> {
    let ContainerStatus { name, image, state, last_state, .. } = container;
    let waiting = state.as_ref().and_then(|state| state.waiting.as_ref());
    let [reason, detail] =
        waiting.map_or([&None; 2], |it| [&it.reason, &it.message]).map(|it| it.as_deref().unwrap_or_default());
    let mut ends = [state, last_state].into_iter().flatten().filter_map(|state| state.terminated.as_ref());
    let crash = ends.next().filter(|end| end.exit_code != 0 || reason == "CrashLoopBackOff");
    match (reason, crash) {
        ("ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName", _) => {
            Some(Cause::new("CannotPull", &format!("cannot pull {image}: {detail}")))
        }
        (_, Some(end)) => {
            let how = end.reason.as_deref().unwrap_or("Error");
            Some(Cause::new(
                "Crashing",
                &format!("crashing: the container {name} ends with status {} ({how})", end.exit_code),
            ))
        }
        ("CrashLoopBackOff", _) => Some(Cause::new("Crashing", &format!("crashing: the container {name}: {detail}"))),
        ("" | "ContainerCreating" | "PodInitializing", _) => None,
        _ => Some(Cause::new("CannotStart", &format!("the container {name} cannot start: {detail}"))),
    }
}

/// The cause that a workload's newest pods report. `pods` may include the pods of other workloads.
pub fn of_pods(workload: &Workload, pods: &[Pod], now: Timestamp) -> Option<Cause> {
    let mut own: Vec<_> = pods.iter().filter(|pod| pod.is_of(workload)).collect();
    // Once there are pods of the new revision, problems of the old pods no longer matter.
    let revision = workload.last_applied.as_ref().map(|it| it.pod_revision);
    let is_new = |pod: &&Pod| pod.metadata.labels.get(keys::REVISION).map(Digest::of) == revision;
    if own.iter().any(is_new) {
        own.retain(is_new);
    }
    own.sort_by_key(|pod| std::cmp::Reverse(&pod.metadata.creation_timestamp));
    own.into_iter().find_map(|pod| pod.cause(now))
}
