//! A leader that cannot renew stops writing before another starts.

use std::time::Instant;

use troupe_tests::kinds::{DEPLOYMENT, NODE_POOL};
use troupe_tests::{Audit, Fault, Lease, Match, Proxy};

use super::{Pair, leads, on_lease, renewals};

/// The leader's requests about the Lease meet a fault, while its other requests would go through.
async fn steps_down_when(wanted: Match, fault: Fault) {
    let pair = Pair::start(Lease::SHORT).await;
    let story = async {
        let rule = pair.leader_proxy.inject(wanted, fault);
        leads(&pair.standby).await;
        let succeeded = Instant::now();
        pair.leader.wait_for_log("stopped leading").await;
        renewals(&pair.fleet, pair.standby.user(), 2).await;
        assert_sent_no_write(&pair.leader_proxy, succeeded);
        rule.lift();
        renewals(&pair.fleet, pair.standby.user(), 3).await;
    };
    pair.fleet.busy_during(story).await;
    pair.fleet.wait_until_converged().await;

    // The same process is now a standby in good order.
    pair.standby.terminate().await;
    pair.fleet.roll_out().await;
    pair.assert_single_writer().await;
}

#[tokio::test]
async fn a_leader_steps_down_when_it_is_partitioned() {
    steps_down_when(Match::any(), Fault::Partition).await;
}

#[tokio::test]
async fn a_leader_steps_down_when_its_lease_requests_hang() {
    steps_down_when(on_lease(), Fault::Partition).await;
}

#[tokio::test]
async fn a_leader_steps_down_when_its_lease_requests_get_500() {
    steps_down_when(on_lease(), Fault::Status(500)).await;
}

#[tokio::test]
async fn a_leader_steps_down_when_its_lease_requests_get_429() {
    steps_down_when(on_lease(), Fault::Status(429)).await;
}

/// The proxy also sees the writes that a fault keeps from the server.
pub(super) fn assert_sent_no_write(proxy: &Proxy, since: Instant) {
    let late = proxy.requests(Match::writes().and(move |write| write.arrived > since && write.resource != "leases"));
    assert!(late.is_empty(), "{late:#?}");
}

#[tokio::test]
async fn a_standby_with_stalled_watches_neither_rolls_back_nor_deletes_when_it_wins() {
    let pair = Pair::start(Lease::LONG).await;
    let Pair { fleet, standby, .. } = &pair;
    let inputs = Match::verb("watch").and(|watch| ["yurtappdaemons", "nodepools"].contains(&&*watch.resource));
    let stall = pair.standby_proxy.inject(inputs, Fault::Stall);
    fleet.apply(fleet.pool(2)).await;
    fleet.delete(NODE_POOL, &fleet.pool_name(0)).await;
    fleet.roll_out().await;
    let before = fleet.snapshot(&[DEPLOYMENT]).await;

    let since = Audit::now();
    pair.leader.terminate().await;
    leads(standby).await;
    renewals(fleet, standby.user(), 8).await;
    let writes = fleet.audit().await.since(since).by(standby.user()).writes().resource("deployments").succeeded();
    assert!(writes.is_empty(), "{writes:?}");
    assert_eq!(fleet.snapshot(&[DEPLOYMENT]).await, before);

    stall.lift();
    fleet.roll_out().await;
}

#[tokio::test]
async fn a_standby_that_has_not_seen_a_new_pool_leaves_its_workload_alone() {
    let pair = Pair::start(Lease::LONG).await;
    let Pair { fleet, standby, .. } = &pair;
    let _stall = pair.standby_proxy.inject(Match::verb("watch").resource("nodepools"), Fault::Stall);
    fleet.apply(fleet.pool(2)).await;
    fleet.wait_until_converged().await;

    pair.leader.terminate().await;
    leads(standby).await;
    renewals(fleet, standby.user(), 8).await;
    let deletes = fleet.audit().await.by(standby.user()).verb("delete");
    assert!(deletes.is_empty(), "{deletes:?}");
}
