//! Roles and bindings within a Shoot.

use serde_json::{Value, json};

use super::object::{Id, Kind, Manifest};

pub(super) const SYSTEM: &str = "kube-system";
const RBAC: &str = "rbac.authorization.k8s.io";

/// Binds a ClusterRole everywhere.
pub(super) fn grant(name: &str, role: &str, subject: Value) -> Manifest {
    binding(Kind::ClusterRoleBinding.named("", name), Kind::ClusterRole, role, &[subject])
}

/// Binds a ClusterRole in one namespace.
pub(super) fn grant_in(namespace: &str, name: &str, role: &str, subject: Value) -> Manifest {
    binding(Kind::RoleBinding.named(namespace, name), Kind::ClusterRole, role, &[subject])
}

/// A Role with one rule, and its binding.
pub(super) fn allow(namespace: &str, name: &str, rule: Value, subjects: &[Value]) -> [Manifest; 2] {
    [
        Kind::Role.named(namespace, name).with(json!({ "rules": [rule] })).stamped(),
        binding(Kind::RoleBinding.named(namespace, name), Kind::Role, name, subjects),
    ]
}

fn binding(id: Id, kind: Kind, role: &str, subjects: &[Value]) -> Manifest {
    let role = json!({ "apiGroup": RBAC, "kind": format!("{kind:?}"), "name": role });
    id.with(json!({ "roleRef": role, "subjects": subjects })).stamped()
}

pub(super) fn group(name: &str) -> Value {
    json!({ "apiGroup": RBAC, "kind": "Group", "name": name })
}

pub(super) fn user(name: &str) -> Value {
    json!({ "apiGroup": RBAC, "kind": "User", "name": name })
}

/// A ServiceAccount in `kube-system`, as the subject of a binding.
pub(super) fn account(name: &str) -> Value {
    json!({ "kind": "ServiceAccount", "namespace": SYSTEM, "name": name })
}
