//! A view wrapper that makes every write count as a change.

use std::{borrow::Cow, ops::Deref};

use kube::{Resource, core::ObjectMeta};
use serde::{Deserialize, Deserializer};

use super::digest;

/// Wraps the view `V` so that every write to an object counts as a change, even if no field of `V` changed.
///
/// `EveryWrite<Metadata<Pod>>` wakes a controller when a Pod's status changes, and caches no status.
#[derive(Debug, PartialEq)]
pub struct EveryWrite<V> {
    view: V,
    /// A digest of the resource version, because the cache ignores the one in the metadata when it compares objects.
    version: u64,
}

impl<'de, V: Resource + Deserialize<'de>> Deserialize<'de> for EveryWrite<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        V::deserialize(deserializer).map(|view| Self { version: digest(&view.meta().resource_version), view })
    }
}

impl<V> Deref for EveryWrite<V> {
    type Target = V;

    fn deref(&self) -> &V {
        &self.view
    }
}

impl<V: Resource> Resource for EveryWrite<V> {
    type DynamicType = V::DynamicType;
    type Scope = V::Scope;

    fn kind(dynamic: &V::DynamicType) -> Cow<'_, str> {
        V::kind(dynamic)
    }

    fn group(dynamic: &V::DynamicType) -> Cow<'_, str> {
        V::group(dynamic)
    }

    fn version(dynamic: &V::DynamicType) -> Cow<'_, str> {
        V::version(dynamic)
    }

    fn plural(dynamic: &V::DynamicType) -> Cow<'_, str> {
        V::plural(dynamic)
    }

    fn metadata_api() -> bool {
        V::metadata_api()
    }

    fn meta(&self) -> &ObjectMeta {
        self.view.meta()
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.view.meta_mut()
    }
}
