//! Names of objects.

use std::{
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
    marker::PhantomData,
    sync::Arc,
};

use kube::core::ObjectMeta;

use crate::core::{View, is_namespaced};

/// A [`Key`] without its kind: `namespace/name`, with an empty namespace at cluster scope.
///
/// One shared string keeps it cheap to clone, and sorts a namespace's objects together.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Id(Arc<str>);

impl Id {
    pub(crate) fn new(namespace: Option<&str>, name: &str) -> Self {
        Self([namespace.unwrap_or_default(), name].join("/").into())
    }

    /// It sorts before every key.
    pub(crate) fn least() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn of(meta: &ObjectMeta) -> Self {
        Self::new(meta.namespace.as_deref(), meta.name.as_deref().unwrap_or_default())
    }

    pub(crate) fn namespace(&self) -> Option<&str> {
        let (namespace, _) = self.0.split_once('/')?;
        (!namespace.is_empty()).then_some(namespace)
    }

    pub(crate) fn name(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(_, name)| name)
    }

    /// As kubectl writes it: `namespace/name`, or the name alone.
    pub(crate) fn as_str(&self) -> &str {
        self.0.strip_prefix('/').unwrap_or(&self.0)
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

/// The namespace and name of an object of kind `K`.
pub struct Key<K> {
    pub(crate) id: Id,
    kind: PhantomData<fn() -> K>,
}

impl<K: View> Key<K> {
    /// The key of the object with this name. The namespace is ignored for a cluster-scoped kind, unless the view is
    /// dynamic: in that case pass `None` yourself.
    pub fn new(namespace: Option<&str>, name: &str) -> Self {
        Self::from_id(Id::new(namespace.filter(|_| is_namespaced::<K>()), name))
    }

    /// The key of `object`. For one in an `Arc` there is `Key::from(&object)`.
    pub fn of(object: &K) -> Self {
        Self::from_id(Id::of(object.meta()))
    }
}

// `of` cannot take both: a generic argument would stop the coercions that its callers rely on.
impl<K: View> From<&Arc<K>> for Key<K> {
    fn from(object: &Arc<K>) -> Self {
        Self::of(object)
    }
}

impl<K> Key<K> {
    pub(crate) fn from_id(id: Id) -> Self {
        Self { id, kind: PhantomData }
    }

    /// The object's namespace, if its kind has them.
    pub fn namespace(&self) -> Option<&str> {
        self.id.namespace()
    }

    /// The object's name.
    pub fn name(&self) -> &str {
        self.id.name()
    }
}

// Derived implementations would demand each trait of `K` as well.

impl<K> Clone for Key<K> {
    fn clone(&self) -> Self {
        Self::from_id(self.id.clone())
    }
}

impl<K> PartialEq for Key<K> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl<K> Eq for Key<K> {}

impl<K> PartialOrd for Key<K> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<K> Ord for Key<K> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.id.cmp(&other.id)
    }
}

impl<K> Hash for Key<K> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

impl<K> fmt::Debug for Key<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id.fmt(f)
    }
}

impl<K> fmt::Display for Key<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.id.as_str())
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::{ConfigMap, Node};

    use super::*;

    #[test]
    fn a_key_reads_as_kubectl_writes_it() {
        assert_eq!(Key::<ConfigMap>::new(Some("shop"), "web").to_string(), "shop/web");
        assert_eq!(Key::<Node>::new(None, "edge-1").to_string(), "edge-1");
    }

    #[test]
    fn an_arc_gives_the_key_of_its_object_with_no_type_named() {
        let metadata = ObjectMeta { name: Some("edge-1".into()), ..ObjectMeta::default() };
        assert_eq!(Key::from(&Arc::new(Node { metadata, ..Node::default() })).name(), "edge-1");
    }

    #[test]
    fn a_cluster_scoped_kind_ignores_the_namespace() {
        assert_eq!(Key::<Node>::new(Some("shop"), "edge-1"), Key::new(None, "edge-1"));
    }

    #[test]
    fn a_slash_in_a_name_does_not_make_a_namespace() {
        let key = Key::<Node>::new(None, "kube-system/secret");
        assert_eq!((key.namespace(), key.name()), (None, "kube-system/secret"));
    }
}
