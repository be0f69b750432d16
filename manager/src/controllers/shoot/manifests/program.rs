//! The programs of a control plane.

use serde_json::{Value, json};
use troupe_actors::Selector;

use super::Slot;
use crate::controllers::shoot::{
    blueprint::Home,
    members::Member,
    object::{Id, Kind},
};

pub(super) const NAME_LABEL: &str = "app.kubernetes.io/name";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Program {
    Etcd(Member),
    ApiServer,
    ControllerManager,
    Scheduler,
    Konnectivity,
    /// An etcd without data, which proves that an image and a Seed's Pod settings work before a real one is stopped.
    Preflight,
}

impl Program {
    pub(crate) const ETCD: Self = Self::Etcd(Member::A);
    pub(crate) const MEMBERS: [Self; 3] = [Self::ETCD, Self::Etcd(Member::B), Self::Etcd(Member::C)];
    /// The programs that every Shoot has, and needs in order to be Ready.
    pub(crate) const CORE: [Self; 4] = [Self::ETCD, Self::ApiServer, Self::ControllerManager, Self::Scheduler];

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        let others = [Self::ApiServer, Self::ControllerManager, Self::Scheduler, Self::Konnectivity, Self::Preflight];
        Self::MEMBERS.into_iter().chain(others)
    }

    /// The name of its workload and Service.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Etcd(member) => member.name(),
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
            Self::Konnectivity => "konnectivity-server",
            Self::Preflight => "etcd-preflight",
        }
    }

    /// The name of its container and Secret, which etcd's members share.
    pub(crate) fn binary(self) -> &'static str {
        if matches!(self, Self::Etcd(_) | Self::Preflight) { "etcd" } else { self.name() }
    }

    /// The program's workload. etcd uses a StatefulSet, which guarantees that two Pods never share its volume.
    pub(crate) fn id(self, home: &Home) -> Id {
        home.id(if matches!(self, Self::Etcd(_)) { Kind::StatefulSet } else { Kind::Deployment }, self.name())
    }

    pub(crate) fn runs_in(self, pod: &Value) -> bool {
        pod["metadata"]["labels"][NAME_LABEL] == self.name()
    }

    /// Selects the Pods of every program, and the agent's.
    pub(crate) fn selector() -> Selector {
        let names = Vec::from_iter(Self::all().map(Self::name).chain(Slot::ALL.map(Slot::name)));
        Selector::labels(format!("{NAME_LABEL} in ({})", names.join(",")))
    }

    pub(super) fn labels(self) -> Value {
        json!({ NAME_LABEL: self.name() })
    }

    /// A label selector for the program's Pods. For an etcd member, it selects the Pods of all members.
    pub(super) fn replicas(self) -> Value {
        match self {
            Self::Etcd(_) => {
                json!({ "matchExpressions": [{ "key": NAME_LABEL, "operator": "In", "values": Member::ALL.map(Member::name) }] })
            }
            _ => json!({ "matchLabels": self.labels() }),
        }
    }
}
