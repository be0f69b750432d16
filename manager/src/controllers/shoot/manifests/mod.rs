//! What a control plane is made of, as objects on its Seed.

mod commands;
mod network;
#[cfg(test)]
mod tests;
mod workloads;

use serde_json::json;

pub(super) use self::{
    network::{Address, Addresses, policies, services},
    workloads::{Program, workload},
};
use super::{
    blueprint::{Blueprint, Home},
    object::{Kind, Manifest},
};
use crate::api::Shoot;

/// The ConfigMap that says which keys and which cluster belong in the namespace. It is on the Seed,
/// so it outlives the management cluster.
pub(super) const RECORD: &str = "record";

pub(super) fn namespace(home: &Home) -> Manifest {
    let labels = json!({ Shoot::UID: home.uid, "pod-security.kubernetes.io/enforce": "restricted" });
    home.namespace_id().with(json!({ "metadata": { "labels": labels } })).stamped()
}

/// The claim is ours and not the StatefulSet's, which would replace a lost one with an empty one.
pub(super) fn claim(blueprint: &Blueprint) -> Manifest {
    blueprint.home.id(Kind::PersistentVolumeClaim, Program::Etcd.name()).with(json!({ "spec": {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": blueprint.storage_class,
        "resources": { "requests": { "storage": blueprint.storage_size } },
    } }))
}

/// What the [`RECORD`] says.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    /// The fingerprint of the root keys.
    pub(super) keys: &'a str,
    /// The cluster's identity, once its API server has answered.
    pub(super) cluster: Option<&'a str>,
    /// The newest Kubernetes that has written to etcd.
    pub(super) version: Option<&'a str>,
    pub(super) etcd: &'a Address,
}

impl Record<'_> {
    pub(super) fn manifest(self, home: &Home) -> Manifest {
        // etcd reads this at each start. As an existing member it refuses an empty volume.
        let state = if self.cluster.is_some() { "existing" } else { "new" };
        let data = json!({
            "keys": self.keys,
            "cluster": self.cluster.unwrap_or_default(),
            "version": self.version.unwrap_or_default(),
            "etcd-state": state,
            "etcd-url": self.etcd.url(),
        });
        home.id(Kind::ConfigMap, RECORD).with(json!({ "data": data })).stamped()
    }
}
