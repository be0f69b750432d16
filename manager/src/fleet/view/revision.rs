use std::collections::BTreeMap;

use crate::fleet::digest::Digest;
use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::jiff::Timestamp;
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Metadata;
use crate::api::Entry;
use crate::api::view_of;
use crate::fleet::json;
use crate::fleet::template::{Identity, Template};

/// Annotation of a revision that got its number from Troupe, and not from OpenYurt.
pub const ISSUED: &str = "troupe.dev/issued";
/// Annotation of the last revision that was fully rolled out: a [`Mark`].
pub const ROLLED_OUT: &str = "troupe.dev/rolled-out";
/// Annotation of the revision that a policy is rolling out: its [`Progress`].
pub const PROGRESS: &str = "troupe.dev/progress";

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Decoded")]
pub struct Revision {
    pub metadata: ObjectMeta,
    pub number: i64,
    /// `None` for the revision of a DaemonSet or StatefulSet.
    pub template: Option<Identity>,
    pub is_issued: bool,
    pub mark: Option<Mark>,
    pub progress: Option<Progress>,
    /// The digests of its template's images.
    pub images: Vec<Digest>,
}

view_of!(Revision, ControllerRevision, metadata);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mark {
    /// Staged rollouts up to this number are over, so one write releases every pool that had a turn in them.
    pub rollout: u32,
    /// The overrider's entries at the time, unless they were too large to keep.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entries: Option<Vec<Entry>>,
    /// Under a policy, the revision that was fully rolled out before. Going back to it waits for no soak or promotion.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Progress {
    /// The release that this is about. For any other it counts as empty.
    pub release: String,
    /// When each wave that has a soak was done.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub waves: BTreeMap<String, Timestamp>,
    /// Since when each pool has been waited for, where that is not the start of its turn: it went down again, or came
    /// back from being passed over. `None` while it is passed over.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub waits: BTreeMap<String, Option<i64>>,
    /// Why the release was rolled back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rolled_back: Option<String>,
}

#[derive(Deserialize)]
struct Decoded {
    metadata: Metadata,
    data: Option<Box<RawValue>>,
    #[serde(default)]
    revision: i64,
}

impl From<Decoded> for Revision {
    fn from(decoded: Decoded) -> Self {
        let data = decoded.data.filter(|data| data.get().contains("workloadTemplate"));
        let template = data.and_then(|data| Template::from_revision(super::parse(&data)));
        let annotations = &decoded.metadata.annotations;
        Self {
            number: decoded.revision,
            is_issued: !annotations[ISSUED].is_null(),
            mark: serde_json::from_str(json::text(&annotations[ROLLED_OUT])).ok(),
            progress: serde_json::from_str(json::text(&annotations[PROGRESS])).ok(),
            images: template.iter().flat_map(Template::containers).map(|it| Digest::of(&it["image"])).collect(),
            metadata: decoded.metadata.slim(template.is_some()),
            template: template.map(|template| template.id),
        }
    }
}

impl Revision {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }
}
