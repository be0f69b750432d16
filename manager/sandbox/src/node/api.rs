//! Helpers for the API server's values and errors.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;

/// The pause before a failed request or bind is tried again.
pub(super) const RETRY: Duration = Duration::from_millis(500);

pub(super) fn now() -> Time {
    Time(Timestamp::now())
}

/// The HTTP status with which the API server refused a request.
pub(super) fn status_code(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

/// A number of seconds from an object, in which the API server allows no negative one.
pub(super) fn seconds(count: impl Into<i64>) -> Duration {
    Duration::from_secs(count.into().unsigned_abs())
}
