//! The programs of a control plane.

use serde_json::{Value, json};
use troupe_actors::Selector;

use crate::controllers::shoot::{
    blueprint::Home,
    object::{Id, Kind},
};

const NAME_LABEL: &str = "app.kubernetes.io/name";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Program {
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
    Konnectivity,
}

impl Program {
    /// Those that every Shoot has, and needs in order to be Ready.
    pub(crate) const CORE: [Self; 4] = [Self::Etcd, Self::ApiServer, Self::ControllerManager, Self::Scheduler];

    /// The name of its container, workload, Service and Secret.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
            Self::Konnectivity => "konnectivity-server",
        }
    }

    /// Its workload. Only a StatefulSet promises that two Pods never share etcd's volume.
    pub(crate) fn id(self, home: &Home) -> Id {
        home.id(if self == Self::Etcd { Kind::StatefulSet } else { Kind::Deployment }, self.name())
    }

    pub(crate) fn runs_in(self, pod: &Value) -> bool {
        pod["metadata"]["labels"][NAME_LABEL] == self.name()
    }

    /// Selects the Pods of every program.
    pub(crate) fn selector() -> Selector {
        let names = Self::CORE.map(Self::name).join(",");
        Selector::labels(format!("{NAME_LABEL} in ({names},{})", Self::Konnectivity.name()))
    }

    pub(super) fn labels(self) -> Value {
        json!({ NAME_LABEL: self.name() })
    }
}
