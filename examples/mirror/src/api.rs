//! The `Mirror` kind. It is cluster-scoped, since anyone who can create one can read any source object.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_actors::Conditions;
use troupe_actors::kube::{self, CustomResource};

#[derive(CustomResource, Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(group = "example.com", version = "v1", kind = "Mirror", status = "MirrorStatus")]
#[kube(derive = "PartialEq", crates(kube_core = "kube::core"))]
#[serde(rename_all = "camelCase")]
pub struct MirrorSpec {
    pub source: Source,
    /// A namespace gets a copy if it has all of these.
    pub namespace_labels: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Source {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct MirrorStatus {
    #[serde(default)]
    pub conditions: Conditions,
}
