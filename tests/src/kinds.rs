//! The kinds that tests use most. [`Kind::new`] names any other.

#![allow(missing_docs, reason = "each constant is its kind's name")]

use serde_json::{Value, json};

/// A kind at one API version. Its path and scope come from discovery.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind<'a> {
    pub api_version: &'a str,
    pub name: &'a str,
}

impl<'a> Kind<'a> {
    pub const fn new(api_version: &'a str, name: &'a str) -> Self {
        Self { api_version, name }
    }

    /// `fields`, completed with this kind and a name.
    pub fn object(self, name: &str, mut fields: Value) -> Value {
        fields["apiVersion"] = json!(self.api_version);
        fields["kind"] = json!(self.name);
        fields["metadata"]["name"] = json!(name);
        fields
    }

    pub(crate) fn of(object: &'a Value) -> Self {
        let field = |name| object[name].as_str().unwrap_or_else(|| panic!("no {name} in {object}"));
        Self::new(field("apiVersion"), field("kind"))
    }
}

const RBAC: &str = "rbac.authorization.k8s.io/v1";

pub const CLUSTER_ROLE: Kind = Kind::new(RBAC, "ClusterRole");
pub const CLUSTER_ROLE_BINDING: Kind = Kind::new(RBAC, "ClusterRoleBinding");
pub const CONFIG_MAP: Kind = Kind::new("v1", "ConfigMap");
pub const CONTROLLER_REVISION: Kind = Kind::new("apps/v1", "ControllerRevision");
pub const CRD: Kind = Kind::new("apiextensions.k8s.io/v1", "CustomResourceDefinition");
pub const DAEMON: Kind = Kind::new("apps.openyurt.io/v1alpha1", "YurtAppDaemon");
pub const DEPLOYMENT: Kind = Kind::new("apps/v1", "Deployment");
pub const EVENT: Kind = Kind::new("v1", "Event");
pub const LEASE: Kind = Kind::new("coordination.k8s.io/v1", "Lease");
pub const NAMESPACE: Kind = Kind::new("v1", "Namespace");
pub const NODE: Kind = Kind::new("v1", "Node");
pub const NODE_POOL: Kind = Kind::new("apps.openyurt.io/v1beta1", "NodePool");
pub const OVERRIDER: Kind = Kind::new("apps.openyurt.io/v1alpha1", "YurtAppOverrider");
pub const POD: Kind = Kind::new("v1", "Pod");
pub const POLICY: Kind = Kind::new("core.troupe.dev/v1alpha1", "RolloutPolicy");
pub const SECRET: Kind = Kind::new("v1", "Secret");
pub const SERVICE: Kind = Kind::new("v1", "Service");
pub const SEED: Kind = Kind::new("core.troupe.dev/v1alpha1", "Seed");
pub const SET: Kind = Kind::new("apps.openyurt.io/v1beta1", "YurtAppSet");
pub const SHOOT: Kind = Kind::new("core.troupe.dev/v1alpha1", "Shoot");
pub const STATEFUL_SET: Kind = Kind::new("apps/v1", "StatefulSet");
