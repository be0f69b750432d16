//! Whether to establish a CRD, when, and with which conditions.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde_json::Map;

use super::view::{Condition, CrdView, ESTABLISHED, NAMES_ACCEPTED};

/// Stored times are cut to whole seconds, so the event may be this much later than its stamp.
const STAMP_ERROR: Duration = Duration::from_secs(1);

/// Whether the CRD lacks nothing but Established=True.
pub(super) fn is_pending(crd: &CrdView) -> bool {
    crd.is(NAMES_ACCEPTED)
        && !crd.is(ESTABLISHED)
        && crd.metadata.deletion_timestamp.is_none()
        && !is_held_for_its_ca(crd)
}

/// Whether an invalid CA bundle blocks the CRD. We check the bundle ourselves, because the server's `InvalidCABundle`
/// comes 5 s late in HA mode and stays after a fix. The server's verdict still counts while the spec is unedited.
fn is_held_for_its_ca(crd: &CrdView) -> bool {
    let reason = crd.condition(ESTABLISHED).and_then(|c| c.reason.as_deref());
    let is_unedited = crd.metadata.generation <= Some(1);
    crd.has_invalid_ca || (reason == Some("InvalidCABundle") && is_unedited)
}

/// When the names were accepted, by the API server's clock.
pub(super) fn accepted_at(crd: &CrdView) -> Option<Timestamp> {
    Some(crd.condition(NAMES_ACCEPTED)?.last_transition_time.as_ref()?.0)
}

/// What is left of `delay`.
///
/// Two things prove that time has passed since the names were accepted, and the longer counts:
/// this process has `watched` the CRD wait, and the API server's clock has left the stored stamp
/// behind. The second survives a restart. Neither involves this host's wall clock.
pub(super) fn remaining(crd: &CrdView, delay: Duration, watched: Duration, server_time: Option<Timestamp>) -> Duration {
    let by_stamp = server_time
        .zip(accepted_at(crd))
        .and_then(|(now, stamp)| Duration::try_from(now.duration_since(stamp)).ok())
        .map_or(Duration::ZERO, |age| age.saturating_sub(STAMP_ERROR));
    delay.saturating_sub(watched.max(by_stamp))
}

/// Whether a server that has `copy` in its cache serves `crd`, and not a deleted namesake.
pub(super) fn is_served(crd: &CrdView, copy: &CrdView) -> bool {
    copy.metadata.uid == crd.metadata.uid && copy.is(NAMES_ACCEPTED)
}

/// All of the CRD's conditions, with Established raised at `now`.
pub(super) fn established(crd: &CrdView, now: Timestamp) -> Vec<Condition> {
    let message = "the initial names have been accepted";
    let raised = Condition {
        r#type: ESTABLISHED.to_owned(),
        status: "True".to_owned(),
        reason: Some("InitialNamesAccepted".to_owned()),
        last_transition_time: Some(Time(now)),
        rest: Map::from_iter([("message".to_owned(), message.into())]),
    };
    let mut conditions = crd.conditions.clone();
    match conditions.iter_mut().find(|c| c.r#type == ESTABLISHED) {
        Some(condition) => *condition = raised,
        None => conditions.push(raised),
    }
    conditions
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    const STAMP: &str = "2026-01-01T12:00:00Z";

    /// A CRD as the naming controller leaves it, then changed by `edit`.
    fn crd(edit: impl FnOnce(&mut Value)) -> CrdView {
        let mut crd = json!({
            "metadata": {"uid": "1", "generation": 1},
            "status": {"conditions": [
                {"type": "NamesAccepted", "status": "True", "lastTransitionTime": STAMP},
                {"type": "Established", "status": "False", "reason": "Installing"},
            ]},
        });
        edit(&mut crd);
        from_value(crd).unwrap()
    }

    fn installing() -> CrdView {
        crd(|_| {})
    }

    #[test]
    fn only_a_crd_with_accepted_names_that_is_not_established_is_pending() {
        assert!(is_pending(&installing()));
        assert!(!is_pending(&crd(|c| c["status"]["conditions"] = Value::Null)));
        assert!(!is_pending(&crd(|c| c["status"]["conditions"][0]["status"] = json!("False"))));
        assert!(!is_pending(&crd(|c| c["status"]["conditions"][1]["status"] = json!("True"))));
        assert!(!is_pending(&crd(|c| c["metadata"]["deletionTimestamp"] = json!(STAMP))));
    }

    #[test]
    fn an_invalid_ca_holds_a_crd_back_from_before_the_server_says_so_until_it_is_repaired() {
        let junk = json!({"conversion": {"webhook": {"clientConfig": {"caBundle": "anVuaw=="}}}});
        assert!(!is_pending(&crd(|c| c["spec"] = junk)));
        let mut judged = crd(|c| c["status"]["conditions"][1]["reason"] = json!("InvalidCABundle"));
        assert!(!is_pending(&judged));
        judged.metadata.generation = Some(2);
        assert!(is_pending(&judged));
    }

    #[test]
    fn the_delay_counts_only_time_that_has_certainly_passed() {
        let seconds = Duration::from_secs;
        for (watched, server_time, left, why) in [
            (0, Some("2026-01-01T12:00:00Z"), 5, "just accepted"),
            (0, Some("2026-01-01T12:00:01Z"), 5, "perhaps a millisecond ago"),
            (0, Some("2026-01-01T12:00:04Z"), 2, "restarted inside the delay"),
            (0, Some("9999-01-01T00:00:00Z"), 0, "restarted after it"),
            (5, Some("2026-01-01T12:00:05Z"), 0, "watched throughout"),
            (3, Some("2025-01-01T00:00:00Z"), 2, "stamped by a server whose clock is ahead"),
            (3, None, 2, "the server gave no time"),
        ] {
            let server_time = server_time.map(|time| time.parse().unwrap());
            assert_eq!(remaining(&installing(), seconds(5), seconds(watched), server_time), seconds(left), "{why}");
        }
    }

    #[test]
    fn a_server_with_a_namesake_or_without_the_names_does_not_serve_the_crd() {
        assert!(is_served(&installing(), &installing()));
        assert!(!is_served(&installing(), &crd(|c| c["metadata"]["uid"] = json!("0"))));
        assert!(!is_served(&installing(), &crd(|c| c["status"] = Value::Null)));
    }

    #[test]
    fn other_conditions_are_kept_in_order_with_every_field() {
        let foreign = json!({"type": "Audited", "status": "Unknown", "observedGeneration": 3});
        let raised = json!({
            "type": "Established",
            "status": "True",
            "reason": "InitialNamesAccepted",
            "message": "the initial names have been accepted",
            "lastTransitionTime": STAMP,
        });
        let after = |before: Value| {
            let crd = crd(|c| c["status"]["conditions"] = before);
            json!(established(&crd, STAMP.parse().unwrap()))
        };
        let lowered = json!({"type": "Established", "status": "False"});
        assert_eq!(after(json!([lowered, foreign])), json!([raised, foreign]));
        assert_eq!(after(json!([foreign])), json!([foreign, raised]));
    }
}
