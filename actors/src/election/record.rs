//! The Lease as it is stored.

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::core::ObjectMeta;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::core::strip_managed_fields;

/// Reads any Lease. The server stores times that jiff has no room for, such as the last day of the year 9999.
#[derive(Deserialize)]
pub(super) struct Record {
    #[serde(deserialize_with = "strip_managed_fields::metadata")]
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Map<String, Value>,
}

impl Record {
    /// A time that cannot be read is left out. No rule depends on one, only on whether the record changes.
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
