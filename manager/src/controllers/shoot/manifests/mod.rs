//! What a control plane is made of, as objects on its Seed.

mod agent;
mod availability;
mod commands;
mod network;
mod policies;
mod program;
mod record;
pub(super) mod resources;
#[cfg(test)]
mod tests;
mod volumes;
mod workloads;

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

pub(super) use self::{
    agent::{Agent, Slot, TASK},
    availability::disruption_budgets,
    commands::{AGENT, KONNECTIVITY_USER, NO_RECONCILER, SECRETS, SIGNER, etcd_release},
    network::{AGENTS, Address, Addresses, may_be_endpoint, services},
    policies::policies,
    program::Program,
    record::Record,
    volumes::{claim, quota, request},
    workloads::{SECRET_DIGEST, workload},
};
use super::{
    blueprint::{Blueprint, Home},
    configs::Config,
    members::Members,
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

/// The inputs from which a workload is built.
#[derive(Clone, Copy)]
pub(super) struct Recipe<'a> {
    pub(super) blueprint: &'a Blueprint,
    pub(super) addresses: &'a Addresses,
    pub(super) configs: &'a Mounted,
    pub(super) members: &'a Members,
    /// etcd's storage quota, in bytes.
    pub(super) quota: u64,
    /// Whether `ca.crt` has two authorities.
    pub(super) is_rotating: bool,
    /// Asks for the workload as Troupe 0.1.0 made it, to recognise one that need not be restarted.
    pub(super) is_first_release: bool,
}

pub(super) fn namespace(home: &Home) -> Manifest {
    let labels = json!({ Shoot::UID: home.uid, "pod-security.kubernetes.io/enforce": "restricted" });
    home.namespace_id().with(json!({ "metadata": { "labels": labels } })).stamped()
}

/// An ABAC policy that lets the kubelet probe the API server. RBAC is not used because an owner may delete any role,
/// and nobody could recreate it while the API server fails its probes.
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
