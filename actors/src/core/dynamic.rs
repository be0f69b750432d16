//! Kinds that are chosen when the program starts or while it runs, and not when it is compiled.

use kube::core::{ApiResource, GroupVersionKind};
use troupe_config::Value;

/// The names and scope of a kind that has no Rust type. See [`Setup::with_kind`](crate::Setup::with_kind).
///
/// Nothing is looked up in the cluster, so that `rbac` can print the rules without one. As the value of
/// a setting it is written `apps/v1:Deployment:deployments`, or `v1:Node:nodes:cluster` for a kind
/// that is in no namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DynamicKind {
    resource: ApiResource,
    namespaced: bool,
}

impl DynamicKind {
    /// A kind whose objects are in namespaces. `group` is empty for the core API.
    pub fn namespaced(group: &str, version: &str, kind: &str, plural: &str) -> Self {
        let resource = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural);
        Self { resource, namespaced: true }
    }

    /// A kind whose objects are in no namespace.
    pub fn cluster_scoped(group: &str, version: &str, kind: &str, plural: &str) -> Self {
        Self { namespaced: false, ..Self::namespaced(group, version, kind, plural) }
    }

    /// Its names, as kube's `owner_ref` and `object_ref` take them.
    pub fn resource(&self) -> &ApiResource {
        &self.resource
    }

    /// Whether its objects are in namespaces.
    pub fn is_namespaced(&self) -> bool {
        self.namespaced
    }

    /// Validates the names. They end up in URLs and RBAC rules, where `/` and `*` are special.
    pub(crate) fn check(&self) -> Result<(), String> {
        let ApiResource { group, version, kind, plural, .. } = &self.resource;
        let is_label = |name: &str| !name.is_empty() && name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-');
        let is_lower = |name: &str| is_label(name) && !name.contains(char::is_uppercase);
        let parts = [
            ("group", group, group.is_empty() || group.split('.').all(is_lower)),
            ("version", version, is_lower(version)),
            ("kind", kind, is_label(kind)),
            ("plural", plural, is_lower(plural)),
        ];
        match parts.into_iter().find(|(.., is_valid)| !is_valid) {
            Some((part, name, _)) => Err(format!("{name:?} cannot be a {part}")),
            None => Ok(()),
        }
    }
}

impl Value for DynamicKind {
    const PLACEHOLDER: &'static str = "APIVERSION:KIND:PLURAL";

    fn parse(text: &str) -> Result<Self, String> {
        let (api_version, kind, plural, namespaced) = match text.split(':').map(str::trim).collect::<Vec<_>>()[..] {
            [api_version, kind, plural] => (api_version, kind, plural, true),
            [api_version, kind, plural, "cluster"] => (api_version, kind, plural, false),
            _ => return Err(format!("{text:?} is not like apps/v1:Deployment:deployments or v1:Node:nodes:cluster")),
        };
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let kind = Self { namespaced, ..Self::namespaced(group, version, kind, plural) };
        kind.check().map(|()| kind)
    }
}

/// Where a view's names come from: its type, or a [`DynamicKind`]. It cannot be named outside this crate.
pub trait Names: 'static {
    const IS_DYNAMIC: bool;

    fn of(kind: &DynamicKind) -> &Self;
}

impl Names for () {
    const IS_DYNAMIC: bool = false;

    fn of(_: &DynamicKind) -> &() {
        &()
    }
}

impl Names for ApiResource {
    const IS_DYNAMIC: bool = true;

    fn of(kind: &DynamicKind) -> &Self {
        &kind.resource
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_gives_the_names_and_the_scope() {
        let deployments = DynamicKind::namespaced("apps", "v1", "Deployment", "deployments");
        assert_eq!(DynamicKind::parse(" apps/v1: Deployment :deployments"), Ok(deployments));
        let nodes = DynamicKind::cluster_scoped("", "v1", "Node", "nodes");
        assert_eq!(DynamicKind::parse("v1:Node:nodes:cluster"), Ok(nodes));
    }

    #[test]
    fn what_would_widen_a_rule_or_bend_a_url_is_refused() {
        for (text, cause) in [
            ("deployments.apps", "is not like apps/v1:Deployment:deployments"),
            ("v1:Node:nodes:global", "is not like"),
            ("*/v1:Pod:pods", "\"*\" cannot be a group"),
            ("v1:Pod:*", "\"*\" cannot be a plural"),
            ("v1:Pod:pods/exec", "cannot be a plural"),
            ("v1:pods:Pod", "\"Pod\" cannot be a plural"),
            ("apps/../v1:Pod:pods", "cannot be a version"),
            ("v1::pods", "cannot be a kind"),
        ] {
            let error = DynamicKind::parse(text).unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
