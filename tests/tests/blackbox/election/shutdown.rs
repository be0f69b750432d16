//! `SIGTERM` releases the Lease. These Leases last ten minutes, so only a release explains a successor.

use troupe_tests::{Cluster, Fault, Fleet, Lease, Match, Signal};

use super::{Pair, leads, lease_spec, on_lease, on_workloads};

async fn hands_over(pair: &Pair) {
    assert!(pair.leader.terminate().await.success());
    leads(&pair.standby).await;
    pair.fleet.roll_out().await;
    pair.assert_single_writer().await;
}

#[tokio::test]
async fn a_released_lease_has_no_holder_and_keeps_its_transitions() {
    let fleet = Fleet::new(Cluster::shared().await, 1).await;
    for transitions in 0..2 {
        let leader = fleet.replica().elected(Lease::LONG).start();
        leads(&leader).await;
        assert!(leader.terminate().await.success());
        let spec = lease_spec(&fleet).await;
        assert_eq!(spec["holderIdentity"].as_str().unwrap_or_default(), "");
        assert_eq!((&spec["leaseDurationSeconds"], &spec["leaseTransitions"]), (&1.into(), &transitions.into()));
    }
}

#[tokio::test]
async fn a_busy_leader_stops_writing_before_it_releases() {
    let pair = Pair::start(Lease::LONG).await;
    for pool in 2..20 {
        pair.fleet.apply(pair.fleet.pool(pool)).await;
    }
    pair.fleet.edit().await;
    hands_over(&pair).await;
}

#[tokio::test]
async fn the_lease_is_released_while_a_renewal_is_in_flight() {
    // One that the server has applied makes the first attempt to release a conflict.
    for fault in [Fault::HoldReply, Fault::Hang] {
        let pair = Pair::start(Lease::LONG).await;
        let _deaf = pair.leader_proxy.inject(Match::verb("watch").resource("leases"), Fault::Stall);
        let renewal = pair.leader_proxy.inject(Match::writes().resource("leases").times(1), fault);
        renewal.wait_for_hit(1).await;
        hands_over(&pair).await;
    }
}

#[tokio::test]
async fn the_lease_is_released_while_a_reconcile_hangs() {
    let pair = Pair::start_with(Lease::LONG, |leader| leader.flag("--graceful-shutdown-timeout=10m")).await;
    let write = pair.leader_proxy.inject(on_workloads(), Fault::Hang);
    pair.fleet.edit().await;
    write.wait_for_hit(1).await;
    hands_over(&pair).await;
}

#[tokio::test]
async fn a_leader_whose_release_hangs_still_stops_writing_and_ends() {
    let pair = Pair::start(Lease::SHORT).await;
    let story = async {
        let _hang = pair.leader_proxy.inject(on_lease(), Fault::Hang);
        pair.leader.signal(Signal::Terminate);
        leads(&pair.standby).await;
        pair.leader.wait_for_exit().await
    };
    assert!(pair.fleet.busy_during(story).await.success());
    pair.fleet.wait_until_converged().await;
    pair.assert_single_writer().await;
}

#[tokio::test]
async fn a_standby_that_stops_leaves_the_lease_alone() {
    let pair = Pair::start(Lease::LONG).await;
    assert!(pair.standby.terminate().await.success());
    let requests = pair.fleet.audit().await.by(pair.standby.user());
    assert!(requests.iter().all(|request| !request.is_write()), "{requests:?}");
}
