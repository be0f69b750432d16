//! The Establishing controller, with its delay.

use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use troupe_tests::kinds::CRD;
use troupe_tests::{Audit, Cluster, Fault, Kind, Match, Replica, Scenario, survives_faults};

use super::{
    Turn, condition, definition, establishing, is_established, named, pending, remove, wait_until_established,
    wait_until_seen, writes_to,
};

async fn add_condition(cluster: &Cluster, name: &str, condition: &Value) {
    let patch = json!([{"op": "add", "path": "/status/conditions/-", "value": condition}]);
    cluster.patch(CRD, &format!("{name}/status"), patch).await;
}

/// A pending CRD whose names were accepted this many hours from now.
async fn accepted_in(cluster: &Cluster, plural: &str, hours: i64) -> String {
    let name = pending(cluster, plural).await;
    let stamp = Timestamp::now() + SignedDuration::from_hours(hours);
    let patch = json!([
        {"op": "test", "path": "/status/conditions/0/type", "value": "NamesAccepted"},
        {"op": "replace", "path": "/status/conditions/0/lastTransitionTime", "value": stamp.to_string()},
    ]);
    cluster.patch(CRD, &format!("{name}/status"), patch).await;
    name
}

fn with_ca(mut crd: Value, pem: &str) -> Value {
    // Never called: there is one version.
    let service = json!({"namespace": "default", "name": "none"});
    let client = json!({"service": service, "caBundle": ByteString(pem.into())});
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": client});
    crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
    crd
}

#[tokio::test]
async fn a_crd_is_established_by_one_write_and_not_before_the_delay() {
    let cluster = Turn::take().await;
    let manager = establishing(&cluster, "1500ms").ready().await;
    let before = Audit::now();
    let name = pending(&cluster, "widgets").await;

    let crd = wait_until_established(&cluster, &name).await;
    let established = condition(&crd, "Established");
    assert_eq!(established["reason"], "InitialNamesAccepted");
    assert_eq!(established["message"], "the initial names have been accepted");
    assert_eq!(condition(&crd, "NamesAccepted")["status"], "True");
    let writes = writes_to(&cluster, &manager, &name).await;
    assert_eq!(writes.len(), 1, "{writes:?}");
    assert_eq!(writes[0].subresource, "status");
    assert!(writes[0].received >= before + Duration::from_millis(1500), "{writes:?}");
    let stamp: Timestamp = established["lastTransitionTime"].as_str().unwrap().parse().unwrap();
    assert!(before < stamp && stamp <= writes[0].received, "{stamp}");
}

#[tokio::test]
async fn a_new_process_counts_the_time_that_a_crd_has_already_waited() {
    let cluster = Turn::take().await;
    let waited_enough = accepted_in(&cluster, "olds", -3).await;
    let waited_too_little = accepted_in(&cluster, "news", -1).await;

    let manager = establishing(&cluster, "2h").flag("--log-level=debug").start();
    wait_until_established(&cluster, &waited_enough).await;
    wait_until_seen(&manager, &waited_too_little).await;
    assert!(!is_established(&cluster, &waited_too_little).await);
}

#[tokio::test]
async fn a_stamp_from_a_clock_that_is_ahead_does_not_prolong_the_wait() {
    let cluster = Turn::take().await;
    let name = accepted_in(&cluster, "widgets", 24).await;
    let _manager = establishing(&cluster, "200ms").start();
    wait_until_established(&cluster, &name).await;
}

#[tokio::test]
async fn a_condition_that_is_added_while_the_write_is_under_way_is_kept() {
    let cluster = Turn::take().await;
    let name = pending(&cluster, "widgets").await;
    let (proxy, ours) = (cluster.proxy(), name.clone());
    let held = proxy.inject(Match::writes().and(move |write| write.name == ours), Fault::Hold);
    let manager = establishing(&cluster, "0").through(&proxy).start();
    held.wait_for_hit(1).await;

    let audited = json!({"type": "Audited", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    add_condition(&cluster, &name, &audited).await;
    held.lift();

    let crd = wait_until_established(&cluster, &name).await;
    assert_eq!(*condition(&crd, "Audited"), audited);
    let writes = writes_to(&cluster, &manager, &name).await;
    assert_eq!(writes[0].code, 409, "{writes:?}");
    assert_eq!(manager.logged("reconcile failed"), [] as [Value; 0]);
}

#[tokio::test]
async fn a_write_that_loses_to_a_change_in_fields_that_are_not_cached_is_tried_again() {
    let cluster = Turn::take().await;
    let name = pending(&cluster, "widgets").await;
    let (proxy, ours) = (cluster.proxy(), name.clone());
    let held = proxy.inject(Match::writes().and(move |write| write.name == ours), Fault::Hold);
    let _manager = establishing(&cluster, "0").through(&proxy).start();
    held.wait_for_hit(1).await;
    cluster.patch(CRD, &name, json!({"metadata": {"annotations": {"note": "unseen"}}})).await;
    held.lift();
    wait_until_established(&cluster, &name).await;
}

#[tokio::test]
async fn a_name_clash_a_deletion_and_an_invalid_ca_are_left_alone_until_they_are_mended() {
    let cluster = Turn::take().await;
    let rival = pending(&cluster, "rivals").await;
    let mut clashing = definition(&cluster, "clashes");
    clashing["spec"]["names"]["kind"] = json!("Krivals");
    let clashing = named(&cluster, clashing).await;
    let mut leaving = definition(&cluster, "leavers");
    leaving["metadata"]["finalizers"] = json!(["example.com/hold"]);
    let leaving = named(&cluster, leaving).await;
    cluster.delete(CRD, &leaving).await;
    let judged = named(&cluster, with_ca(definition(&cluster, "judged"), "junk")).await;
    cluster.wait_for(CRD, &judged, |crd| condition(crd, "Established")["reason"] == "InvalidCABundle").await;

    let manager = establishing(&cluster, "0").flag("--log-level=debug").ready().await;
    let raced = named(&cluster, with_ca(definition(&cluster, "raced"), "junk")).await;
    wait_until_established(&cluster, &pending(&cluster, "sentinels").await).await;
    for name in [&clashing, &leaving, &judged, &raced] {
        wait_until_seen(&manager, name).await;
        let writes = writes_to(&cluster, &manager, name).await;
        assert!(writes.is_empty(), "{writes:?}");
    }

    let repair = with_ca(json!({}), &cluster.new_user().authority);
    cluster.patch(CRD, &judged, repair).await;
    remove(&cluster, &rival).await;
    wait_until_established(&cluster, &judged).await;
    wait_until_established(&cluster, &clashing).await;
}

struct TwoCrds;

impl TwoCrds {
    fn names(cluster: &Cluster) -> [String; 2] {
        ["earlies", "lates"].map(|plural| format!("{plural}.{}", super::group(cluster)))
    }
}

impl Scenario for TwoCrds {
    const KINDS: &[Kind<'static>] = &[CRD];

    fn manager(&self, cluster: &Cluster) -> Replica {
        establishing(cluster, "50ms")
    }

    async fn arrange(&self, cluster: &Cluster) {
        pending(cluster, "earlies").await;
    }

    async fn play(&self, cluster: &Cluster) {
        let [early, late] = Self::names(cluster);
        wait_until_established(cluster, &early).await;
        pending(cluster, "lates").await;
        wait_until_established(cluster, &late).await;
    }

    async fn observe(&self, cluster: &Cluster) -> Value {
        let mut all = cluster.snapshot(Self::KINDS).await;
        let own = |key: &String, _: &mut Value| key.ends_with(".NAMESPACE.example.com");
        all.as_object_mut().unwrap().retain(own);
        assert_eq!(all.as_object().unwrap().len(), Self::names(cluster).len());
        all
    }
}

#[tokio::test]
async fn a_fault_at_any_write_ends_in_the_same_state() {
    let cluster = Turn::take().await;
    assert!(survives_faults(&cluster, &TwoCrds).await >= 2);
}
