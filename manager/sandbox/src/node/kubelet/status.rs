//! Turns what the containers are doing into a Pod's status.

use std::net::Ipv4Addr;

use k8s_openapi::api::core::v1::{
    Container, ContainerState, ContainerStateWaiting, ContainerStatus, Pod, PodCondition,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

use crate::node::api::now;

#[derive(Clone)]
pub(super) struct PodState {
    started: Time,
    init_containers: Vec<ContainerStatus>,
    containers: Vec<ContainerStatus>,
    /// Known once no container will run again.
    pub(super) succeeded: Option<bool>,
}

impl PodState {
    /// Nothing runs yet. What ran under an earlier node counts as restarted.
    pub(super) fn of(pod: &Pod) -> Self {
        let spec = pod.spec.clone().unwrap_or_default();
        let status = pod.status.clone().unwrap_or_default();
        let earlier = [status.init_container_statuses, status.container_statuses];
        let earlier: Vec<_> = earlier.into_iter().flatten().flatten().collect();
        let fresh = |container: Container| ContainerStatus {
            restart_count: earlier
                .iter()
                .find(|status| status.name == container.name && status.container_id.is_some())
                .map_or(0, |status| status.restart_count + 1),
            name: container.name,
            image: container.image.unwrap_or_default(),
            state: waiting("ContainerCreating", None),
            ..ContainerStatus::default()
        };
        Self {
            started: status.start_time.unwrap_or_else(now),
            init_containers: spec.init_containers.into_iter().flatten().map(fresh).collect(),
            containers: spec.containers.into_iter().map(fresh).collect(),
            succeeded: None,
        }
    }

    pub(super) fn container(&mut self, name: &str) -> Option<&mut ContainerStatus> {
        let mut all = self.init_containers.iter_mut().chain(&mut self.containers);
        all.find(|status| status.name == name)
    }

    /// A strategic merge patch. `conditions` remembers when each last changed.
    pub(super) fn status(&self, address: Ipv4Addr, host: Ipv4Addr, conditions: &mut Vec<PodCondition>) -> Value {
        let has_run = |status: &ContainerStatus| status.container_id.is_some();
        let phase = match self.succeeded {
            Some(true) => "Succeeded",
            Some(false) => "Failed",
            None if self.containers.iter().all(has_run) => "Running",
            None => "Pending",
        };
        let all_ready = |statuses: &[ContainerStatus]| statuses.iter().all(|status| status.ready);
        let (initialized, ready) = (all_ready(&self.init_containers), all_ready(&self.containers));
        *conditions = [("Initialized", initialized), ("ContainersReady", ready), ("Ready", ready)]
            .map(|(name, holds)| {
                let status = if holds { "True" } else { "False" };
                let same = conditions.iter().find(|old| old.type_ == name && old.status == status);
                same.cloned().unwrap_or_else(|| PodCondition {
                    type_: name.into(),
                    status: status.into(),
                    last_transition_time: Some(now()),
                    ..PodCondition::default()
                })
            })
            .into();
        json!({
            "phase": phase,
            "conditions": conditions,
            "startTime": self.started,
            "hostIP": host,
            "podIP": address,
            "podIPs": [{ "ip": address }, { "$patch": "replace" }],
            "initContainerStatuses": self.init_containers,
            "containerStatuses": self.containers,
        })
    }
}

pub(super) fn waiting(reason: &str, message: Option<String>) -> Option<ContainerState> {
    Some(ContainerState {
        waiting: Some(ContainerStateWaiting { reason: Some(reason.into()), message }),
        ..ContainerState::default()
    })
}
