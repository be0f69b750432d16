//! A leader that was frozen past its term sends nothing when it wakes, whatever it was waiting for.
//!
//! Reconciles are also cancelled then, which is usually quicker than they are. So each test has a second leader, with a
//! *pest*: a task that a reconcile left behind, which nothing but the fence can stop.

use std::time::Instant;

use serde_json::json;
use troupe_tests::kinds::{DEPLOYMENT, SERVICE};
use troupe_tests::{Cluster, Fault, Lease, Manager, Match, Proxy, Signal};

use super::fence::assert_sent_no_write;
use super::{Pair, leads, on_lease, on_workloads, renewals};
use crate::runtime::rehearsal;

/// Freezes the leader until the standby has taken over, and then does `unblock`, so that whatever the
/// leader's reconciles waited for is there when they wake.
async fn sends_nothing_once_thawed(pair: &Pair, unblock: impl FnOnce()) {
    pair.leader.signal(Signal::Stop);
    pair.fleet.wait_until_converged().await;
    leads(&pair.standby).await;
    unblock();
    // It can learn of its loss from its own clock alone.
    let _deaf = pair.leader_proxy.inject(on_lease(), Fault::Partition);
    let thawed = Instant::now();
    pair.leader.signal(Signal::Continue);
    pair.leader.wait_for_log("stopped leading").await;
    pair.fleet.roll_out().await;
    renewals(&pair.fleet, pair.standby.user(), 3).await;
    assert_sent_no_write(&pair.leader_proxy, thawed);
}

async fn add_pools(pair: &Pair) {
    for pool in 2..20 {
        pair.fleet.apply(pair.fleet.pool(pool)).await;
    }
}

struct Pest {
    cluster: Cluster,
    leader: Manager,
    /// Only the pest uses it.
    proxy: Proxy,
}

impl Pest {
    async fn start(flags: &[&str]) -> Self {
        let cluster = Cluster::shared().await;
        let (proxy, mut user) = (cluster.proxy(), cluster.new_admin());
        user.server = proxy.url();
        let writes = proxy.inject(Match::writes(), Fault::Delay(Default::default()));
        let metadata = json!({ "labels": { "swept": "true" }, "annotations": { "pester": user.text() } });
        cluster
            .create(SERVICE.object("web", json!({ "metadata": metadata, "spec": { "ports": [{ "port": 80 }] } })))
            .await;
        let leader = rehearsal(&cluster).controllers("janitor").elected(Lease::SHORT).flags(flags.to_vec()).start();
        writes.wait_for_hit(3).await;
        Self { cluster, leader, proxy }
    }

    async fn sends_nothing_once_thawed(&self, unblock: impl FnOnce()) {
        self.leader.signal(Signal::Stop);
        let successor = rehearsal(&self.cluster).controllers("heckler").elected(Lease::SHORT).start();
        leads(&successor).await;
        unblock();
        let thawed = Instant::now();
        self.leader.signal(Signal::Continue);
        let is_fenced = |entry: &serde_json::Value| entry["error"].as_str().unwrap().contains("term as leader is over");
        self.leader.wait_for_log_where("pestering failed", is_fenced).await;
        assert_sent_no_write(&self.proxy, thawed);
    }
}

#[tokio::test]
async fn while_it_waited_for_a_reply() {
    let pair = Pair::start(Lease::SHORT).await;
    let held = pair.leader_proxy.inject(on_workloads(), Fault::HoldReply);
    add_pools(&pair).await;
    held.wait_for_hit(1).await;
    sends_nothing_once_thawed(&pair, || held.lift()).await;

    let pest = Pest::start(&[]).await;
    let held = pest.proxy.inject(Match::writes(), Fault::HoldReply);
    held.wait_for_hit(1).await;
    pest.sends_nothing_once_thawed(|| held.lift()).await;
}

#[tokio::test]
async fn while_it_waited_for_its_rate_limit() {
    let limit = ["--kube-api-qps=1", "--kube-api-burst=15"];
    let pair = Pair::start_with(Lease::SHORT, |leader| leader.flags(limit)).await;
    add_pools(&pair).await;
    pair.fleet.wait_for_list(DEPLOYMENT, |workloads| workloads.len() > 2).await;
    pair.fleet.edit().await;
    sends_nothing_once_thawed(&pair, || ()).await;

    Pest::start(&["--kube-api-qps=1", "--kube-api-burst=1"]).await.sends_nothing_once_thawed(|| ()).await;
}

#[tokio::test]
async fn while_it_waited_for_a_connection() {
    let pair = Pair::start(Lease::SHORT).await;
    let handshakes = pair.leader_proxy.hold_handshakes();
    // Each cut takes a connection from its pool, until a write has to open one.
    let cuts = pair.leader_proxy.inject(on_workloads(), Fault::Cut);
    add_pools(&pair).await;
    handshakes.wait_for_hit(1).await;
    sends_nothing_once_thawed(&pair, || drop((handshakes, cuts))).await;

    let pest = Pest::start(&[]).await;
    let (handshakes, cuts) = (pest.proxy.hold_handshakes(), pest.proxy.inject(Match::writes(), Fault::Cut));
    handshakes.wait_for_hit(1).await;
    pest.sends_nothing_once_thawed(|| drop((handshakes, cuts))).await;
}
