//! What the runtime knows of a view's kind, so that most of it need not be generic.

use crate::view::{View, is_namespaced};

#[derive(Clone, Debug)]
pub(crate) struct Kind {
    pub(crate) group: String,
    pub(crate) api_version: String,
    pub(crate) name: String,
    pub(crate) plural: String,
    /// `plural.group`, as kubectl and CRDs name it.
    pub(crate) resource: String,
    pub(crate) namespaced: bool,
    pub(crate) metadata_only: bool,
    path: fn(&(), Option<&str>) -> String,
}

impl Kind {
    pub(crate) fn of<K: View>() -> Self {
        let (group, plural) = (K::group(&()), K::plural(&()));
        Self {
            resource: if group.is_empty() { plural.to_string() } else { format!("{plural}.{group}") },
            group: group.into(),
            api_version: K::api_version(&()).into(),
            name: K::kind(&()).into(),
            plural: plural.into(),
            namespaced: is_namespaced::<K>(),
            metadata_only: K::metadata_api(),
            path: K::url_path,
        }
    }

    /// The URL path of the collection.
    pub(crate) fn path(&self, namespace: Option<&str>) -> String {
        (self.path)(&(), namespace.filter(|_| self.namespaced))
    }
}
