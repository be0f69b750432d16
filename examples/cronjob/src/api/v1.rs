//! The version that is stored, and that the controller and the admission webhooks see.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_actors::kube::{self, CustomResource};

use super::{CronJobStatus, Runs};

#[derive(CustomResource, Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(group = "batch.example.com", version = "v1", kind = "CronJob", namespaced, status = "CronJobStatus")]
#[kube(derive = "PartialEq", crates(kube_core = "kube::core"))]
pub struct CronJobSpec {
    /// Five fields, as in a crontab.
    pub schedule: String,
    #[serde(flatten)]
    pub runs: Runs,
}
