//! Views: the Rust types through which a controller reads a kind.

use std::{any::TypeId, borrow::Cow, fmt, marker::PhantomData, sync::Arc};

use kube::{
    Resource,
    core::{NamespaceResourceScope, ObjectMeta},
};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};

use crate::core::{Id, Names, panics, strip_managed_fields};

/// A Rust type that objects of a kind are decoded into. It may have all of the kind's fields, or only some.
///
/// A cache keeps only the fields that its view has, less `managedFields`, and an update that leaves
/// the view equal (its `resourceVersion` aside) wakes nobody. Every type of `k8s-openapi` is a view.
/// Its `Deserialize` and `PartialEq` run on an informer's thread, so they must be quick.
///
/// A change to a field outside the view still makes a conditional write conflict, but triggers no reconcile. So return
/// a conflict as an error, and the key will be retried.
///
/// A slim view takes three lines:
///
/// ```
/// use k8s_openapi::api::core::v1::{Node, NodeSpec};
/// use troupe_actors::kube::{self, core::ObjectMeta};
///
/// /// A node without its status, so that a heartbeat is no event.
/// #[derive(kube::Resource, serde::Deserialize, PartialEq)]
/// #[resource(inherit = Node, crates(kube_core = "kube::core"))]
/// struct QuietNode {
///     metadata: ObjectMeta,
///     spec: NodeSpec,
/// }
/// ```
///
/// kube's `DynamicObject` is a view of any kind: see [`Setup::with_kind`](crate::Setup::with_kind).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a view: it needs `kube::Resource`, `Deserialize`, `PartialEq`, `Send` and `Sync`",
    note = "a `CustomResource` gets `PartialEq` from `#[kube(derive = \"PartialEq\")]`, if its spec and status derive it too"
)]
pub trait View:
    Resource<DynamicType: Names, Scope: 'static> + DeserializeOwned + PartialEq + Send + Sync + 'static
{
}

#[diagnostic::do_not_recommend]
impl<K> View for K where
    K: Resource<DynamicType: Names, Scope: 'static> + DeserializeOwned + PartialEq + Send + Sync + 'static
{
}

/// Whether the view's kind is namespaced. A dynamic view's type does not say, so it counts as namespaced.
pub(crate) fn is_namespaced<K: View>() -> bool {
    K::DynamicType::IS_DYNAMIC || TypeId::of::<K::Scope>() == TypeId::of::<NamespaceResourceScope>()
}

/// What a cache holds under one key.
pub type Cached<K> = Result<Arc<K>, Arc<Unreadable>>;

/// An object that exists but does not decode as its view. Do not treat it as deleted.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("the object cannot be read: {reason}")]
#[non_exhaustive]
pub struct Unreadable {
    /// The object's metadata.
    pub metadata: ObjectMeta,
    /// The decoder's error message.
    pub reason: String,
}

impl Unreadable {
    /// An object with this metadata that could not be read for this reason.
    pub fn new(metadata: ObjectMeta, reason: impl Into<String>) -> Self {
        Self { metadata, reason: reason.into() }
    }
}

/// Any object's metadata, and nothing else.
#[derive(Deserialize)]
pub(crate) struct Header {
    #[serde(deserialize_with = "strip_managed_fields::metadata")]
    pub(crate) metadata: ObjectMeta,
}

/// What names an object and its version. Unlike a [`Header`], it skips the rest of the metadata.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Identified {
    pub(crate) api_version: Option<IgnoredAny>,
    pub(crate) kind: Option<IgnoredAny>,
    #[serde(default)]
    pub(crate) metadata: Identity,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Identity {
    namespace: Option<String>,
    name: Option<String>,
    pub(crate) uid: Option<String>,
    pub(crate) resource_version: Option<String>,
}

impl Identity {
    pub(crate) fn id(&self) -> Id {
        Id::new(self.namespace.as_deref(), self.name.as_deref().unwrap_or_default())
    }
}

/// Decodes one object. The outer error means that not even its metadata could be read.
pub(crate) fn decode<'a, T>(
    json: &'a str,
    decoder: fn(&'a str) -> serde_json::Result<T>,
) -> serde_json::Result<Result<T, Unreadable>> {
    let reason = match panics::catch(|| decoder(json)) {
        Ok(Ok(object)) => return Ok(Ok(object)),
        Ok(Err(error)) => error.to_string(),
        Err(panic) => format!("decoding panicked: {panic}"),
    };
    let Header { metadata } = serde_json::from_str(json)?;
    Ok(Err(Unreadable { metadata, reason }))
}

/// The view of kind `K` that has metadata alone. The API server sends nothing else for it, not even in
/// reply to a create or an update.
///
/// For a Secret or ConfigMap, every write counts as a change. For other kinds, a write that leaves the metadata equal
/// does not, unless the view is wrapped in [`EveryWrite`](crate::EveryWrite).
#[derive(Deserialize)]
#[serde(bound = "")]
pub struct Metadata<K> {
    /// The object's metadata.
    #[serde(deserialize_with = "strip_managed_fields::metadata")]
    pub metadata: ObjectMeta,
    #[serde(skip)]
    kind: PhantomData<fn() -> K>,
}

impl<K> PartialEq for Metadata<K> {
    fn eq(&self, other: &Self) -> bool {
        self.metadata == other.metadata
    }
}

impl<K> fmt::Debug for Metadata<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.metadata.fmt(f)
    }
}

impl<K: Resource> Resource for Metadata<K> {
    type DynamicType = K::DynamicType;
    type Scope = K::Scope;

    fn kind(dynamic: &K::DynamicType) -> Cow<'_, str> {
        K::kind(dynamic)
    }

    fn group(dynamic: &K::DynamicType) -> Cow<'_, str> {
        K::group(dynamic)
    }

    fn version(dynamic: &K::DynamicType) -> Cow<'_, str> {
        K::version(dynamic)
    }

    fn plural(dynamic: &K::DynamicType) -> Cow<'_, str> {
        K::plural(dynamic)
    }

    fn metadata_api() -> bool {
        true
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
