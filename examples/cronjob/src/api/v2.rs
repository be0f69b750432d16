//! The version whose schedule has named fields, and its conversions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_actors::Error;
use troupe_actors::kube::{self, CustomResource};

use super::{CronJobStatus, Runs, v1};

#[derive(CustomResource, Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(group = "batch.example.com", version = "v2", kind = "CronJob", namespaced, status = "CronJobStatus")]
#[kube(derive = "PartialEq", crates(kube_core = "kube::core"))]
pub struct CronJobSpec {
    pub schedule: Schedule,
    #[serde(flatten)]
    pub runs: Runs,
}

/// A field that is left out is `*`.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
// It is one value in v1, so server-side apply must take it as one here too.
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Schedule {
    pub minute: Option<String>,
    pub hour: Option<String>,
    pub day_of_month: Option<String>,
    pub month: Option<String>,
    pub day_of_week: Option<String>,
}

pub fn to_v1(CronJob { metadata, spec, status }: CronJob) -> Result<v1::CronJob, Error> {
    let Schedule { minute, hour, day_of_month, month, day_of_week } = spec.schedule;
    let schedule = [minute, hour, day_of_month, month, day_of_week].map(|field| field.unwrap_or("*".into())).join(" ");
    Ok(v1::CronJob { metadata, spec: v1::CronJobSpec { schedule, runs: spec.runs }, status })
}

/// This never fails, because one object that does not convert would fail every list in this version.
pub fn from_v1(v1::CronJob { metadata, spec, status }: v1::CronJob) -> Result<CronJob, Error> {
    let mut fields = spec.schedule.split_whitespace();
    let [minute, hour, day_of_month, month, day_of_week] =
        [(); 5].map(|()| fields.next().filter(|field| *field != "*").map(String::from));
    let schedule = Schedule { minute, hour, day_of_month, month, day_of_week };
    Ok(CronJob { metadata, spec: CronJobSpec { schedule, runs: spec.runs }, status })
}
