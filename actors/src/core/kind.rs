//! What the runtime knows of a view's kind, so that most of it need not be generic.

use std::any::TypeId;

use kube::Resource;

use crate::core::{View, digest, is_namespaced};

/// Tells apart the pairs of a view and a kind. A dynamic view can be of many kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ViewId(u64);

#[derive(Clone, Debug)]
pub(crate) struct Kind {
    pub(crate) view: ViewId,
    pub(crate) group: String,
    pub(crate) api_version: String,
    pub(crate) name: String,
    pub(crate) plural: String,
    /// `plural.group`, as kubectl and CRDs name it.
    pub(crate) resource: String,
    pub(crate) namespaced: bool,
    pub(crate) metadata_only: bool,
}

impl Kind {
    pub(crate) fn of<K: View + Resource<DynamicType = ()>>() -> Self {
        Self::named::<K>(&(), is_namespaced::<K>())
    }

    pub(crate) fn named<K: View>(names: &K::DynamicType, namespaced: bool) -> Self {
        let names = [K::group(names), K::api_version(names), K::kind(names), K::plural(names)];
        Self::new(TypeId::of::<K>(), names.each_ref().map(|name| &**name), namespaced, K::metadata_api())
    }

    fn new(view: TypeId, names: [&str; 4], namespaced: bool, metadata_only: bool) -> Self {
        let [group, api_version, name, plural] = names.map(str::to_owned);
        Self {
            view: ViewId(digest((view, names, namespaced))),
            resource: if group.is_empty() { plural.clone() } else { format!("{plural}.{group}") },
            group,
            api_version,
            name,
            plural,
            namespaced,
            metadata_only,
        }
    }

    /// Whether this is the metadata of a Secret or ConfigMap. They have no generation, so only the resource version tells
    /// that their data has changed.
    pub(crate) fn hides_its_data(&self) -> bool {
        self.metadata_only && matches!(self.resource.as_str(), "secrets" | "configmaps")
    }

    pub(crate) fn group_path(&self) -> String {
        let mut path = String::with_capacity(128);
        path.extend([if self.group.is_empty() { "/api/" } else { "/apis/" }, &self.api_version]);
        path
    }

    /// The URL path of the collection.
    pub(crate) fn path(&self, namespace: Option<&str>) -> String {
        let mut path = self.group_path() + "/";
        if let Some(namespace) = namespace.filter(|_| self.namespaced) {
            path.push_str("namespaces/");
            path.extend(form_urlencoded::byte_serialize(namespace.as_bytes()));
            path.push('/');
        }
        path + &self.plural
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::{apps::v1::Deployment, core::v1::Node};

    use super::*;

    #[test]
    fn a_namespace_stays_one_segment_of_the_path_of_a_kind_that_has_them() {
        let deployments = Kind::of::<Deployment>();
        assert_eq!(deployments.path(None), "/apis/apps/v1/deployments");
        assert_eq!(deployments.path(Some("a/b?c")), "/apis/apps/v1/namespaces/a%2Fb%3Fc/deployments");
        assert_eq!(Kind::of::<Node>().path(Some("shop")), "/api/v1/nodes");
    }
}
