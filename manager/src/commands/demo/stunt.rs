//! A controller that exists only in the demo, and panics on request.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use troupe_actors::{Context, Controller, Error, Event, Next, Selector, Setup, StatusWriter};

use super::props::MARK;

pub(super) const STUNTS: &str = "/apis/demo.troupe.dev/v1/namespaces/default/stunts";
/// A change to this ConfigMap's data panics the controller's mapping.
pub(super) const TRAPDOOR: &str = "trapdoor";

/// Something for the demo's controller to do.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "demo.troupe.dev", version = "v1", kind = "Stunt", namespaced)]
#[kube(status = "StuntStatus", derive = "PartialEq", doc = "Something for the demo's controller to do.")]
pub(super) struct StuntSpec {
    /// Whether reconciling it panics.
    #[serde(default)]
    panics: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct StuntStatus {
    /// The process id of the leader.
    performed_by: i64,
}

pub(super) struct Stunts {
    status: StatusWriter<Stunt>,
}

impl Controller for Stunts {
    type Object = Stunt;
    const NAME: &str = "stunt";

    fn setup(s: &mut Setup<Self>) -> Self {
        s.select::<ConfigMap>(Selector::labels(MARK));
        s.watches::<ConfigMap>(|event, _| match event {
            Event::Updated { old, new } if new.name_any() == TRAPDOOR && old.data != new.data => {
                panic!("fell through the trapdoor")
            }
            _ => Vec::new(),
        });
        Self { status: s.status() }
    }

    async fn reconcile(&self, stunt: Arc<Stunt>, cx: &Context) -> Result<Next, Error> {
        assert!(!stunt.spec.panics, "fumbled, as asked");
        let status = StuntStatus { performed_by: std::process::id().into() };
        if stunt.status.as_ref() != Some(&status) {
            self.status.patch(cx, &stunt.metadata, json!(status)).await?;
        }
        Ok(Next::Done)
    }
}
