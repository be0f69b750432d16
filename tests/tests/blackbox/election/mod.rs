//! Replicas that compete for a Lease, with the audit log as the witness of who wrote when.

mod fence;
mod frozen;
mod lease;
mod rivals;
mod shutdown;
mod split;

use std::time::Duration;

use anyhow::ensure;
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use troupe_tests::kinds::LEASE;
use troupe_tests::{Cluster, Fleet, Lease, Manager, Match, Proxy, Replica, eventually};

/// Two replicas with a proxy each, of which the first holds the Lease.
struct Pair {
    fleet: Fleet,
    leader: Manager,
    leader_proxy: Proxy,
    standby: Manager,
    standby_proxy: Proxy,
}

impl Pair {
    async fn start(lease: Lease) -> Self {
        Self::start_with(lease, |leader| leader).await
    }

    async fn start_with(lease: Lease, adjust_leader: impl FnOnce(Replica) -> Replica) -> Self {
        let fleet = Fleet::new(Cluster::shared().await, 2).await;
        let (leader_proxy, standby_proxy) = (fleet.proxy(), fleet.proxy());
        let replica = fleet.replica().elected(lease);
        let leader = adjust_leader(replica.clone().through(&leader_proxy)).start();
        fleet.wait_until_converged().await;
        let standby = replica.through(&standby_proxy).ready().await;
        // One that has not read the Lease yet is a newcomer, and may take a deleted one at once.
        standby.wait_for_log("another replica leads").await;
        Self { fleet, leader, leader_proxy, standby, standby_proxy }
    }

    async fn assert_single_writer(&self) {
        let strays = self.fleet.audit().await.out_of_turn(&[self.leader.user(), self.standby.user()]);
        assert!(strays.is_empty(), "written without the Lease: {strays:?}");
    }
}

fn on_lease() -> Match {
    Match::any().resource("leases")
}

fn on_workloads() -> Match {
    Match::writes().resource("deployments")
}

/// The identity under which a replica leads, once it does.
async fn leads(replica: &Manager) -> Value {
    replica.wait_for_log("became leader").await["identity"].clone()
}

async fn lease_spec(cluster: &Cluster) -> Value {
    cluster.get(LEASE, "troupe").await.unwrap()["spec"].take()
}

/// Waits for a user's next `count` renewals: a clock that runs only while the cluster does.
async fn renewals(cluster: &Cluster, user: &str, count: usize) {
    let since = Timestamp::now();
    eventually(&format!("{count} renewals by {user}"), async || {
        let seen = cluster.audit().await.since(since).by(user).resource("leases").verb("update").succeeded().len();
        ensure!(seen >= count, "{seen}");
        Ok(())
    })
    .await;
}

/// Asserts that a replica's first claim on the Lease came at least `wait` after `since`.
async fn assert_waited(cluster: &Cluster, replica: &Manager, since: Timestamp, wait: Duration) {
    let claims = cluster.audit().await.by(replica.user()).resource("leases").filter(|event| event.is_write());
    assert!(claims[0].received >= since + wait, "it did not wait {wait:?} from {since}: {claims:?}");
}

/// When a user's last successful write to the Lease arrived.
async fn last_renewal(cluster: &Cluster, user: &str) -> Timestamp {
    let writes = cluster.audit().await.by(user).resource("leases").succeeded().filter(|event| event.is_write());
    writes.last().unwrap().received
}
