//! What the contenders with views keep of each object.

use std::{borrow::Cow, marker::PhantomData};

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::{Resource, core::ObjectMeta};
use serde::{Deserialize, Deserializer};

use crate::is_right;

/// A view of the ConfigMap that keeps the verdict on its data, and not the data.
#[derive(Clone, Debug, PartialEq, kube::Resource, Deserialize)]
#[resource(inherit = ConfigMap)]
pub struct Published {
    /// What names it, and what a conditional write needs.
    #[serde(deserialize_with = "identity")]
    pub metadata: ObjectMeta,
    /// See [`is_right`].
    #[serde(default, rename = "data", deserialize_with = "verdict")]
    pub is_right: bool,
}

/// A view of any kind, for which the server sends only metadata. Four fields of that are read.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(bound = "")]
pub struct Named<K> {
    #[serde(deserialize_with = "identity")]
    metadata: ObjectMeta,
    #[serde(skip)]
    kind: PhantomData<K>,
}

/// A view of a namespace.
pub type Tenant = Named<Namespace>;

// The derive cannot say `metadata_api`.
impl<K: Resource<DynamicType = ()>> Resource for Named<K> {
    type DynamicType = ();
    type Scope = K::Scope;

    fn kind(_: &()) -> Cow<'_, str> {
        K::kind(&())
    }

    fn group(_: &()) -> Cow<'_, str> {
        K::group(&())
    }

    fn version(_: &()) -> Cow<'_, str> {
        K::version(&())
    }

    fn plural(_: &()) -> Cow<'_, str> {
        K::plural(&())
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

fn identity<'de, D: Deserializer<'de>>(metadata: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Identity {
        namespace: Option<String>,
        name: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
    }
    let Identity { namespace, name, uid, resource_version } = Identity::deserialize(metadata)?;
    Ok(ObjectMeta { namespace, name, uid, resource_version, ..ObjectMeta::default() })
}

fn verdict<'de, D: Deserializer<'de>>(data: D) -> Result<bool, D::Error> {
    Deserialize::deserialize(data).map(|data| is_right(&data))
}
