//! The Lease as others see it, and what happens when they change it.

use std::time::Duration;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use troupe_tests::kinds::{DEPLOYMENT, EVENT, LEASE};
use troupe_tests::{Cluster, Fault, Fleet, Lease, Match};

use super::{Pair, assert_waited, last_renewal, leads, lease_spec, on_lease, renewals};

fn held_by_a_stranger(seconds: u64, renewed: Timestamp) -> Value {
    let time = format!("{renewed:.6}");
    json!({ "spec": {
        "holderIdentity": "stranger", "leaseDurationSeconds": seconds, "acquireTime": time, "renewTime": time,
    } })
}

#[tokio::test]
async fn the_lease_and_its_events_read_as_client_go_writes_them() {
    let Pair { fleet, leader, standby, .. } = &Pair::start(Lease::LONG).await;
    let first = leads(leader).await;
    let acquired = lease_spec(fleet).await;
    assert_eq!(acquired["holderIdentity"], first);
    assert_eq!(acquired["leaseDurationSeconds"], 600);
    assert_eq!(acquired["leaseTransitions"], 0);

    let renewed = fleet.wait_for(LEASE, "troupe", |lease| lease["spec"]["renewTime"] != acquired["renewTime"]).await;
    assert_eq!(renewed["spec"]["acquireTime"], acquired["acquireTime"]);
    assert_eq!(renewed["spec"]["leaseTransitions"], 0);

    assert!(leader.terminate().await.success());
    let second = leads(standby).await;
    let taken = lease_spec(fleet).await;
    assert_ne!(second, first);
    assert_eq!(taken["holderIdentity"], second);
    assert_eq!(taken["leaseTransitions"], 1);
    assert_ne!(taken["acquireTime"], acquired["acquireTime"]);

    for (identity, what) in [(&first, "became leader"), (&first, "stopped leading"), (&second, "became leader")] {
        let message = format!("{} {what}", identity.as_str().unwrap());
        let is_it = |event: &Value| {
            event["reason"] == "LeaderElection"
                && event["message"] == message
                && event["involvedObject"]["kind"] == "Lease"
        };
        fleet.wait_for_list(EVENT, |events| events.iter().any(is_it)).await;
    }

    let updates = fleet.audit().await.resource("leases").verb("update");
    let updates = updates.filter(|update| update.namespace == fleet.namespace());
    assert!(updates.iter().all(|update| update.body["metadata"]["resourceVersion"].is_string()), "{updates:?}");
}

#[tokio::test]
async fn a_standby_is_ready_keeps_its_caches_warm_and_writes_nothing() {
    let pair = Pair::start(Lease::LONG).await;
    pair.fleet.roll_out().await;
    renewals(&pair.fleet, pair.leader.user(), 3).await;
    let requests = pair.fleet.audit().await.by(pair.standby.user());
    assert!(requests.iter().all(|request| !request.is_write()), "{requests:?}");
    for resource in ["leases", "yurtappdaemons", "nodepools", "deployments"] {
        assert!(!requests.verb("watch").resource(resource).is_empty(), "no watch on {resource}: {requests:?}");
    }

    // A cache that had to be filled now would need a list that is never answered.
    let _cold = pair.standby_proxy.inject(Match::verb("list").resource("yurtappdaemons"), Fault::Hang);
    pair.leader.terminate().await;
    pair.fleet.roll_out().await;
}

#[tokio::test]
async fn a_killed_leader_is_succeeded_after_the_duration_that_it_wrote() {
    let longer = Duration::from_secs(5);
    let pair =
        Pair::start_with(Lease::SHORT, |leader| leader.elected(Lease { duration: longer, ..Lease::SHORT })).await;
    pair.leader.kill().await;
    pair.fleet.roll_out().await;
    assert_waited(&pair.fleet, &pair.standby, last_renewal(&pair.fleet, pair.leader.user()).await, longer).await;
    assert_eq!(lease_spec(&pair.fleet).await["leaseDurationSeconds"], 3);
}

#[tokio::test]
async fn a_dead_holders_clock_does_not_matter() {
    let scenario = async |hours| {
        let fleet = Fleet::new(Cluster::shared().await, 1).await;
        let renewed = Timestamp::now() + SignedDuration::from_hours(hours);
        fleet.create(LEASE.object("troupe", held_by_a_stranger(2, renewed))).await;
        let started = Timestamp::now();
        // Its own duration is ten minutes, so it goes by the record's.
        let candidate = fleet.replica().elected(Lease::LONG).start();
        fleet.wait_until_converged().await;
        assert_waited(&fleet, &candidate, started, Duration::from_secs(2)).await;
    };
    tokio::join!(scenario(24), scenario(-24));
}

#[tokio::test]
async fn a_leader_is_elected_whatever_the_lease_holds() {
    let specs = [
        json!({}),
        json!({ "holderIdentity": "stranger" }),
        json!({ "holderIdentity": "stranger", "leaseDurationSeconds": i32::MAX }),
        json!({ "holderIdentity": "stranger", "leaseDurationSeconds": 1, "leaseTransitions": i32::MAX }),
        json!({ "holderIdentity": "stranger", "renewTime": "9999-12-31T23:59:59.999999Z" }),
        json!({ "acquireTime": "0000-01-01T00:00:00.000000Z", "renewTime": "1969-12-31T23:59:59.000000Z" }),
    ];
    let scenario = async |spec: Value| {
        let cluster = Cluster::shared().await;
        cluster.create(LEASE.object("troupe", json!({ "spec": spec }))).await;
        let candidate = crate::clients::idle(&cluster).elected(Lease::SHORT).start();
        leads(&candidate).await;
        renewals(&cluster, candidate.user(), 2).await;
    };
    futures::future::join_all(specs.map(scenario)).await;
}

#[tokio::test]
async fn a_deleted_lease_counts_as_held_for_one_more_duration() {
    let pair = Pair::start(Lease::SHORT).await;
    let story = async {
        // The leader hears nothing, and so writes on until its deadline.
        let _deaf = pair.leader_proxy.inject(on_lease(), Fault::Partition);
        let deleted = Timestamp::now();
        pair.fleet.delete(LEASE, "troupe").await;
        leads(&pair.standby).await;
        deleted
    };
    let deleted = pair.fleet.busy_during(story).await;
    pair.fleet.wait_until_converged().await;
    assert_waited(&pair.fleet, &pair.standby, deleted, Lease::SHORT.duration).await;
    pair.assert_single_writer().await;
}

#[tokio::test]
async fn work_goes_on_under_one_leader_after_the_lease_is_deleted() {
    let pair = Pair::start(Lease::SHORT).await;
    let story = async {
        pair.fleet.delete(LEASE, "troupe").await;
        pair.fleet.wait_for(LEASE, "troupe", |_| true).await;
    };
    pair.fleet.busy_during(story).await;
    pair.fleet.roll_out().await;
    pair.assert_single_writer().await;
}

#[tokio::test]
async fn a_leader_that_sees_another_holder_stands_by_at_once_and_can_lead_again() {
    let fleet = Fleet::new(Cluster::shared().await, 2).await;
    let leader = fleet.replica().elected(Lease::LONG).start();
    fleet.wait_until_converged().await;
    fleet.patch(LEASE, "troupe", held_by_a_stranger(600, Timestamp::now())).await;
    leader.wait_for_log("stopped leading").await;

    let noticed = Timestamp::now();
    fleet.edit().await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    let writes = fleet.audit().await.since(noticed).by(leader.user()).writes().resource("deployments");
    assert!(writes.is_empty(), "{writes:?}");
    assert_eq!(lease_spec(&fleet).await["holderIdentity"], "stranger");
    assert_eq!(leader.probe("/healthz").await.0, 200);

    fleet.patch(LEASE, "troupe", json!({ "spec": { "holderIdentity": "" } })).await;
    fleet.wait_until_converged().await;
}

#[tokio::test]
async fn a_lost_reply_or_an_edit_of_the_leases_labels_does_not_end_a_term() {
    let pair = Pair::start(Lease::LONG).await;
    let lost = pair.leader_proxy.inject(Match::writes().resource("leases").times(1), Fault::LoseReply);
    lost.wait_for_hit(1).await;
    renewals(&pair.fleet, pair.leader.user(), 2).await;
    pair.fleet.patch(LEASE, "troupe", json!({ "metadata": { "labels": { "team": "edge" } } })).await;
    renewals(&pair.fleet, pair.leader.user(), 2).await;

    assert_eq!(pair.leader.logged("stopped leading"), [Value::Null; 0]);
    let lease = pair.fleet.get(LEASE, "troupe").await.unwrap();
    assert_eq!(lease["metadata"]["labels"]["team"], "edge");
    assert_eq!(lease["spec"]["leaseTransitions"], 0);
}

#[tokio::test]
async fn a_spent_request_limit_does_not_delay_renewal() {
    const BURST: usize = 16;
    let fleet = Fleet::new(Cluster::shared().await, 2 * BURST).await;
    let lease = Lease { retry_period: Duration::from_millis(100), ..Lease::LONG };
    let limit = ["--kube-api-qps=0.01".to_owned(), format!("--kube-api-burst={BURST}")];
    // Checking the CRDs could spend the whole burst before the first workload.
    let leader = fleet.replica().elected(lease).flags(limit).flag("--install-crds=false").start();
    fleet.wait_for_list(DEPLOYMENT, |workloads| !workloads.is_empty()).await;
    renewals(&fleet, leader.user(), BURST + 1).await;
    assert!(fleet.list(DEPLOYMENT).await.len() <= BURST, "the limit was not in force");
}
