//! What a control plane is made of, as objects on its Seed.

mod commands;
mod network;
mod policies;
mod program;
pub(super) mod resources;
#[cfg(test)]
mod tests;
mod workloads;

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

pub(super) use self::{
    commands::{AGENT, KONNECTIVITY_USER, NO_RECONCILER, SECRETS},
    network::{AGENTS, Address, Addresses, may_be_endpoint, services},
    policies::policies,
    program::Program,
    workloads::workload,
};
use super::{
    blueprint::{Blueprint, Home},
    configs::Config,
    object::{Kind, Manifest},
};
use crate::api::Shoot;

/// The Secret with the credentials of all the Seed's `imagePullSecrets`.
pub(super) const PULL_SECRET: &str = "pull-secret";
const PROBES: &str = "probes";
/// The one file of each ConfigMap that the API server mounts.
pub(super) const CONFIG_FILE: &str = "config.json";

/// The ConfigMap on the Seed that has each of the owner's files.
pub(super) type Mounted = BTreeMap<Config, String>;

/// What a workload is made from.
#[derive(Clone, Copy)]
pub(super) struct Recipe<'a> {
    pub(super) blueprint: &'a Blueprint,
    pub(super) addresses: &'a Addresses,
    pub(super) configs: &'a Mounted,
    /// Asks for the workload as Troupe 0.1.0 made it, to recognise one that need not be restarted.
    pub(super) is_first_release: bool,
}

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

/// Lets the kubelet probe the API server. This is no role, since an owner may delete any role, and nobody could put it
/// back while the server is taken for dead.
pub(super) fn probes(home: &Home) -> Manifest {
    let policies = ["/livez", "/readyz"].map(|path| {
        let spec = json!({ "group": "system:unauthenticated", "nonResourcePath": path, "readonly": true });
        json!({ "apiVersion": "abac.authorization.kubernetes.io/v1beta1", "kind": "Policy", "spec": spec }).to_string()
    });
    home.id(Kind::ConfigMap, PROBES).with(json!({ "data": { CONFIG_FILE: policies.join("\n") } })).stamped()
}

/// `auths` has the credentials of each registry.
pub(super) fn pull_secret(home: &Home, auths: &Value) -> Manifest {
    let data = json!({ ".dockerconfigjson": BASE64_STANDARD.encode(json!({ "auths": auths }).to_string()) });
    home.id(Kind::Secret, PULL_SECRET).with(json!({ "type": "kubernetes.io/dockerconfigjson", "data": data })).stamped()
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
    /// The tag of the newest etcd that has run on the data.
    pub(super) etcd_version: Option<&'a str>,
    /// The last of the owner's files that an API server has run with.
    pub(super) configs: &'a Mounted,
}

impl Record<'_> {
    pub(super) fn manifest(self, home: &Home) -> Manifest {
        // etcd reads this at each start. As an existing member it refuses an empty volume.
        let state = if self.cluster.is_some() { "existing" } else { "new" };
        let mut data = json!({
            "keys": self.keys,
            "cluster": self.cluster.unwrap_or_default(),
            "version": self.version.unwrap_or_default(),
            "etcd-state": state,
            "etcd-url": self.etcd.url(),
            "etcd-version": self.etcd_version.unwrap_or_default(),
        });
        self.configs.iter().for_each(|(config, source)| data[config.name()] = json!(source));
        home.id(Kind::ConfigMap, RECORD).with(json!({ "data": data })).stamped()
    }
}
