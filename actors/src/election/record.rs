//! The Lease as it is stored.

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::core::ObjectMeta;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::core::strip_managed_fields;

/// A Lease that always decodes. The API server stores times outside jiff's range, such as the last day of the year
/// 9999.
#[derive(Deserialize)]
pub(super) struct Record {
    #[serde(deserialize_with = "strip_managed_fields::metadata")]
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Map<String, Value>,
}

impl Record {
    /// Drops any time that cannot be read. The election depends only on whether the record changes, not on its times.
    pub(super) fn into_lease(self) -> serde_json::Result<Lease> {
        let Self { metadata, mut spec } = self;
        spec.retain(|field, value| !field.ends_with("Time") || is_readable(value));
        Ok(Lease { metadata, spec: Some(LeaseSpec::deserialize(Value::Object(spec))?) })
    }
}

/// The year must also be one that the server reads back.
fn is_readable(time: &Value) -> bool {
    MicroTime::deserialize(time).is_ok_and(|MicroTime(time)| time.as_second() >= 0)
}
