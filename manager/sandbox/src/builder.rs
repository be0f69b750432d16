use std::path::PathBuf;

use crate::error::Result;
use crate::sandbox::Sandbox;

/// The controllers that turn workloads and claims into Pods and volumes, and clean them up.
const WORKLOAD_CONTROLLERS: [&str; 9] = [
    "deployment",
    "garbagecollector",
    "job",
    "namespace",
    "persistentvolume-binder",
    "pv-protection",
    "pvc-protection",
    "replicaset",
    "statefulset",
];

/// What a [`Sandbox`] runs, and where it keeps its state.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    pub(crate) dir: Option<PathBuf>,
    pub(crate) kubernetes: Option<String>,
    pub(crate) audit: bool,
    pub(crate) api_server_flags: Vec<String>,
    pub(crate) controllers: Vec<String>,
    pub(crate) node: bool,
}

impl Builder {
    /// Keeps objects, keys and (if it is free) the port in this folder from one run to the next.
    /// Without it the sandbox uses a temporary folder, and removes it.
    pub fn dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.dir = Some(dir.into());
        self
    }

    /// Runs one of the [`pinned`](crate::pinned) versions of Kubernetes, such as `1.29.4`, whatever is installed.
    pub fn kubernetes(mut self, version: impl Into<String>) -> Self {
        self.kubernetes = Some(version.into());
        self
    }

    /// Records this run's requests in [`Sandbox::audit_log`].
    pub fn audit(mut self) -> Self {
        self.audit = true;
        self
    }

    /// Adds flags of the form `--name=value` to kube-apiserver. Each replaces the sandbox's own of that name.
    pub fn api_server_flags(mut self, flags: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.api_server_flags.extend(strings(flags));
        self
    }

    /// Runs kube-controller-manager with these controllers, such as `garbagecollector`, `namespace`
    /// and `deployment`. The garbage collector takes up to 30 s to learn of a new CRD.
    pub fn controllers(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.controllers.extend(strings(names));
        self
    }

    /// Runs a local [`Node`](crate::Node), kube-scheduler, and the controllers for Deployments, StatefulSets, Jobs,
    /// volumes, namespaces and garbage collection. Starting fails on a machine where
    /// [`Node::unsupported`](crate::Node::unsupported) returns a reason.
    pub fn node(mut self) -> Self {
        self.node = true;
        self.controllers(WORKLOAD_CONTROLLERS)
    }

    /// Starts the programs, fetching them if need be, and waits until they are ready.
    pub async fn start(self) -> Result<Sandbox> {
        Sandbox::launch(self).await
    }
}

pub(crate) fn strings(items: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    items.into_iter().map(Into::into).collect()
}
