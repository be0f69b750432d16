//! What the contenders with views keep of each object.

use std::borrow::Cow;

use k8s_openapi::{
    NamespaceResourceScope,
    api::core::v1::{ConfigMap, Namespace},
};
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

/// The reply to a write, as [`publish`](crate::publish) has it: the server sends metadata, and four fields are read.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Receipt {
    #[serde(deserialize_with = "identity")]
    metadata: ObjectMeta,
}

// The derive cannot say `metadata_api`.
impl Resource for Receipt {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind(_: &()) -> Cow<'_, str> {
        ConfigMap::kind(&())
    }

    fn group(_: &()) -> Cow<'_, str> {
        ConfigMap::group(&())
    }

    fn version(_: &()) -> Cow<'_, str> {
        ConfigMap::version(&())
    }

    fn plural(_: &()) -> Cow<'_, str> {
        ConfigMap::plural(&())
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

/// A view of a namespace.
#[derive(Clone, Debug, PartialEq, kube::Resource, Deserialize)]
#[resource(inherit = Namespace)]
pub struct Tenant {
    /// Less its labels.
    #[serde(deserialize_with = "unlabelled")]
    pub metadata: ObjectMeta,
}

fn unlabelled<'de, D: Deserializer<'de>>(metadata: D) -> Result<ObjectMeta, D::Error> {
    ObjectMeta::deserialize(metadata).map(|metadata| ObjectMeta { labels: None, ..metadata })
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
