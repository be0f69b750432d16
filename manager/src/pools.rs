//! What the controllers of pools and of fleets share.

use k8s_openapi::jiff::Timestamp;
use kube::api::ObjectMeta;

/// Whether a NodePool that is missing may have been deleted along with its CRD, as upgrading OpenYurt's chart does.
/// `known_since` is the latest time at which the pool is known to have existed.
pub(crate) fn may_have_taken_along(crd: Option<&ObjectMeta>, known_since: Option<Timestamp>) -> bool {
    crd.is_none_or(|crd| {
        let created = crd.creation_timestamp.as_ref().map(|time| time.0);
        crd.deletion_timestamp.is_some() || known_since.is_some_and(|known| Some(known) < created)
    })
}
