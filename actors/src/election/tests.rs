use std::time::Duration;

use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::candidate::Candidate;
use crate::core::Id;

const NOON: &str = "2030-01-01T12:00:00.000000Z";

fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn noon() -> Timestamp {
    NOON.parse().unwrap()
}

fn candidate() -> Candidate {
    Candidate::new("us".into(), Id::new(Some("system"), "troupe"), seconds(15))
}

fn lease(spec: Value) -> Option<Lease> {
    let metadata = json!({ "namespace": "system", "name": "troupe", "uid": "1", "resourceVersion": "7" });
    serde_json::from_value(json!({ "metadata": metadata, "spec": spec })).unwrap()
}

fn held_by(holder: &str, duration: u32, renewed: &str) -> Option<Lease> {
    lease(json!({
        "holderIdentity": holder,
        "leaseDurationSeconds": duration,
        "acquireTime": "2029-01-01T00:00:00.000000Z",
        "renewTime": renewed,
        "leaseTransitions": 3,
    }))
}

/// A candidate that has just won the Lease.
fn leader(now: Instant) -> Candidate {
    let mut us = candidate();
    us.observe(held_by("", 1, NOON), false, now);
    let bid = us.bid(noon());
    us.observe(Some(bid), false, now);
    us
}

fn spec(lease: &Lease) -> Value {
    serde_json::to_value(&lease.spec).unwrap()
}

#[test]
fn a_lease_that_never_existed_or_was_released_is_free_at_once() {
    for found in [None, held_by("", 1, NOON), lease(json!({}))] {
        let (mut us, now) = (candidate(), Instant::now());
        us.observe(found, false, now);
        assert_eq!(us.must_wait_until(now), None);
    }
}

#[test]
fn a_newcomer_waits_the_recorded_duration_whatever_the_recorded_time() {
    for renewed in ["1999-01-01T00:00:00.000000Z", "2999-01-01T00:00:00.000000Z"] {
        let (mut us, now) = (candidate(), Instant::now());
        us.observe(held_by("them", 60, renewed), false, now);
        assert_eq!(us.must_wait_until(now), Some(now + seconds(60)));
        assert_eq!(us.must_wait_until(now + seconds(60)), None);
    }
}

#[test]
fn a_claim_of_more_than_an_hour_counts_for_our_own_duration() {
    for (claim, wait) in [(3600, 3600), (3601, 15), (i32::MAX as u32, 15)] {
        let (mut us, now) = (candidate(), Instant::now());
        us.observe(held_by("them", claim, NOON), false, now);
        assert_eq!(us.must_wait_until(now), Some(now + seconds(wait)));
    }
}

#[test]
fn a_renewal_restarts_the_wait_and_a_new_label_does_not() {
    let (mut us, now) = (candidate(), Instant::now());
    us.observe(held_by("them", 15, NOON), false, now);
    let mut labelled = held_by("them", 15, NOON).unwrap();
    labelled.metadata.labels = Some([("a".into(), "b".into())].into());
    labelled.metadata.resource_version = Some("8".into());
    us.observe(Some(labelled), false, now + seconds(5));
    assert_eq!(us.must_wait_until(now), Some(now + seconds(15)));

    us.observe(held_by("them", 15, "2030-01-01T12:00:00.500000Z"), false, now + seconds(10));
    assert_eq!(us.must_wait_until(now), Some(now + seconds(25)));
}

#[test]
fn a_lease_that_vanishes_counts_as_held_for_one_more_duration() {
    let (mut us, now) = (candidate(), Instant::now());
    us.observe(held_by("them", 60, NOON), false, now);
    us.observe(None, false, now + seconds(50));
    us.observe(None, false, now + seconds(55));
    assert_eq!(us.must_wait_until(now), Some(now + seconds(110)));
}

#[test]
fn only_a_leader_within_its_term_may_replace_a_vanished_lease_at_once() {
    let now = Instant::now();
    for (leading, wait) in [(true, None), (false, Some(now + seconds(15)))] {
        let mut us = leader(now);
        us.observe(None, leading, now);
        assert_eq!((us.holds(), us.must_wait_until(now)), (false, wait));
    }
}

#[test]
fn the_first_record_has_no_transitions_and_a_duration_that_is_rounded_up() {
    let mut us = Candidate::new("us".into(), Id::new(Some("system"), "troupe"), Duration::from_millis(1100));
    let expected = json!({
        "holderIdentity": "us", "leaseDurationSeconds": 2, "acquireTime": NOON, "renewTime": NOON, "leaseTransitions": 0,
    });
    assert_eq!(spec(&us.bid(noon())), expected);
}

#[test]
fn a_takeover_is_a_transition_and_a_renewal_is_not() {
    let (mut us, now) = (candidate(), Instant::now());
    us.observe(held_by("them", 60, NOON), false, now);
    let taken = us.bid(noon());
    assert_eq!((taken.metadata.uid.as_deref(), taken.metadata.resource_version.as_deref()), (Some("1"), Some("7")));
    us.observe(Some(taken), false, now);

    let later = "2030-01-01T12:00:02.000000Z";
    let expected = json!({
        "holderIdentity": "us", "leaseDurationSeconds": 15, "acquireTime": NOON, "renewTime": later, "leaseTransitions": 4,
    });
    assert_eq!(spec(&us.bid(later.parse().unwrap())), expected);
}

#[test]
fn a_bid_whose_reply_was_lost_is_recognised_when_it_lands() {
    let (mut us, now) = (candidate(), Instant::now());
    us.observe(held_by("them", 15, NOON), false, now);
    let bid = us.bid(noon());
    us.observe(held_by("them", 15, NOON), false, now);
    assert!(!us.holds());
    us.observe(Some(bid), false, now);
    assert_eq!((us.holds(), us.must_wait_until(now)), (true, None));
}

#[test]
fn an_old_record_of_ours_from_a_restored_backup_is_waited_out() {
    let now = Instant::now();
    let mut us = leader(now);
    let backup = us.lease().cloned();
    us.observe(held_by("them", 15, NOON), false, now);
    us.observe(backup, false, now);
    assert_eq!((us.holds(), us.must_wait_until(now)), (false, Some(now + seconds(15))));
}

#[test]
fn only_the_holder_releases() {
    let now = Instant::now();
    let mut us = leader(now);
    let expected = json!({
        "holderIdentity": "", "leaseDurationSeconds": 1, "acquireTime": NOON, "renewTime": NOON, "leaseTransitions": 4,
    });
    assert_eq!(spec(&us.release(noon()).unwrap()), expected);
    us.observe(held_by("them", 15, NOON), true, now);
    assert_eq!(us.release(noon()), None);
}
