//! Watches that break, in each way that they can.

use serde_json::Value;
use troupe_tests::kinds::{CONTROLLER_REVISION, DAEMON, DEPLOYMENT};
use troupe_tests::{Cluster, Fault, FaultRule, Match, Proxy};

use super::{change_everything_but_the_daemon, settled};

/// Cuts the open watches, and has the next one on each kind that the tests change meet a fault.
fn break_watches(proxy: &Proxy, fault: Fault) -> [FaultRule; 3] {
    let rules = ["nodepools", "deployments", "yurtappdaemons"]
        .map(|resource| proxy.inject(Match::verb("watch").resource(resource).times(1), fault));
    proxy.cut(Match::verb("watch"));
    rules
}

async fn catches_up_after(fault: Fault) {
    let (fleet, proxy, _manager) = settled(Cluster::shared().await).await;
    let blind = proxy.inject(Match::verb("watch"), Fault::Stall);
    change_everything_but_the_daemon(&fleet).await;
    let rules = break_watches(&proxy, fault);
    blind.lift();
    for rule in &rules {
        rule.wait_for_hit(1).await;
    }
    fleet.wait_until_converged().await;
    fleet.roll_out().await;
}

#[tokio::test]
async fn changes_are_caught_up_with_after_a_410() {
    let (fleet, proxy, manager) = settled(Cluster::shared().await).await;
    let pools = || Match::verb("watch").resource("nodepools");
    // Every watch is refused, so only a new list can bring the changes.
    let expired = proxy.inject(pools(), Fault::Expire);
    proxy.cut(pools());
    expired.wait_for_hit(1).await;
    change_everything_but_the_daemon(&fleet).await;
    fleet.wait_until_converged().await;

    let is_for_the_410 = |entry: &Value| entry["reason"].as_str().unwrap().contains("injected by the fault proxy");
    manager.wait_for_log_where("listing again", is_for_the_410).await;
}

#[tokio::test]
async fn changes_are_caught_up_with_after_a_429() {
    catches_up_after(Fault::Status(429)).await;
}

#[tokio::test]
async fn changes_are_caught_up_with_after_a_cut() {
    catches_up_after(Fault::Cut).await;
}

#[tokio::test]
async fn a_silent_connection_is_given_up() {
    let (fleet, proxy, _manager) = settled(Cluster::shared().await).await;
    let _dead = proxy.silence(Match::verb("watch"));
    change_everything_but_the_daemon(&fleet).await;
    fleet.wait_until_converged().await;
}

#[tokio::test]
async fn a_list_that_fails_is_tried_ever_more_slowly_and_deletes_nothing() {
    let (fleet, proxy, manager) = settled(Cluster::shared().await).await;
    let lists = proxy.inject(Match::verb("list").resource("nodepools"), Fault::Status(504));
    let _expired = break_watches(&proxy, Fault::Expire);
    lists.wait_for_hit(6).await;
    let times: Vec<_> = lists.hits().iter().map(|list| list.arrived).collect();
    assert!(times[5] - times[3] > times[2] - times[0], "{times:?}");

    lists.lift();
    assert!(fleet.audit().await.by(manager.user()).verb("delete").is_empty());
    change_everything_but_the_daemon(&fleet).await;
    fleet.wait_until_converged().await;
}

#[tokio::test]
async fn a_namesake_created_while_the_watch_was_cut_inherits_nothing() {
    let (fleet, proxy, _manager) = settled(Cluster::shared().await).await;
    let blind = proxy.inject(Match::verb("watch"), Fault::Stall);
    fleet.delete(DAEMON, "web").await;
    // What the garbage collector would do.
    for kind in [DEPLOYMENT, CONTROLLER_REVISION] {
        fleet.delete_all(kind).await;
    }
    // The same spec and generation: only the uid tells the two apart.
    let namesake = fleet.create(fleet.daemon("web", "web:0")).await;
    let _expired = break_watches(&proxy, Fault::Expire);
    blind.lift();

    fleet.wait_until_converged().await;
    let is_its_own =
        |revision: &Value| revision["metadata"]["ownerReferences"][0]["uid"] == namesake["metadata"]["uid"];
    fleet.wait_for_list(CONTROLLER_REVISION, |revisions| matches!(revisions, [only] if is_its_own(only))).await;
}
