//! Placement by the `shoot` controller. The tests play `seed`, and no Seed can be reached, so nothing is built.

use serde_json::{Value, json};
use troupe_tests::kinds::{EVENT, SEED, SHOOT};
use troupe_tests::{Cluster, Fault, Match, Replica};

use super::{install_crds, seed, shoot};

async fn garden() -> Cluster {
    let garden = Cluster::start().await;
    install_crds(&garden).await;
    garden
}

fn placer(cluster: &Cluster) -> Replica {
    cluster.manager().controllers("shoot").flag("--concurrency=shoot=8")
}

async fn declare_ready(cluster: &Cluster, seed: &Value) {
    let status = json!({
        "observedGeneration": seed["metadata"]["generation"],
        "conditions": [{"type": "Ready", "status": "True"}],
    });
    cluster.patch_status(SEED, seed["metadata"]["name"].as_str().unwrap(), status).await;
}

async fn add_seed(cluster: &Cluster, name: &str, mut spec: Value) {
    spec["secretRef"] = json!({"namespace": cluster.namespace(), "name": "absent"});
    declare_ready(cluster, &cluster.create(seed(name, spec)).await).await;
}

fn says(shoot: &Value, words: &str) -> bool {
    shoot["status"]["lastOperation"]["description"].as_str().is_some_and(|said| said.contains(words))
}

/// Waits until every Shoot is placed for good or has found the Seeds full, and counts those on `a` and on `b`.
async fn usage(cluster: &Cluster, at_least: usize) -> [usize; 2] {
    let is_placed = |shoot: &&Value| shoot["spec"]["seedName"].is_string() && shoot["status"]["seedName"].is_string();
    let is_settled = |shoots: &[Value]| {
        let is_refused = |shoot: &Value| shoot["status"]["seedName"].is_null() && says(shoot, "is full");
        shoots.iter().filter(is_placed).count() >= at_least
            && shoots.iter().all(|shoot| is_placed(&shoot) || is_refused(shoot))
    };
    let shoots = cluster.wait_for_list(SHOOT, is_settled).await;
    ["a", "b"].map(|seed| shoots.iter().filter(|shoot| shoot["status"]["seedName"] == seed).count())
}

#[tokio::test]
async fn placements_never_overshoot_whatever_becomes_of_their_writes() {
    let garden = garden().await;
    add_seed(&garden, "a", json!({"capacity": {"shoots": 2}})).await;
    add_seed(&garden, "b", json!({"capacity": {"shoots": 3}})).await;
    for at in 0..12 {
        garden.create(shoot(&format!("s{at}"), json!({}))).await;
    }
    // The first manager dies without learning that its placements were stored.
    let proxy = garden.proxy();
    let status_writes = || Match::writes().and(|request| request.subresource == "status");
    let unanswered = proxy.inject(status_writes(), Fault::HoldReply);
    let first = placer(&garden).through(&proxy).start();
    unanswered.wait_for_hit(3).await;
    first.kill().await;
    unanswered.lift();
    let _second = placer(&garden).through(&proxy).start();
    assert_eq!(usage(&garden, 5).await, [2, 3]);

    let _lost = proxy.inject(status_writes().times(4), Fault::LoseReply);
    declare_ready(&garden, &garden.patch(SEED, "a", json!({"spec": {"capacity": {"shoots": 5}}})).await).await;
    assert_eq!(usage(&garden, 8).await, [5, 3]);

    let shoots = garden.list(SHOOT).await;
    let on_b = shoots.iter().find(|shoot| shoot["status"]["seedName"] == "b").unwrap();
    let name = on_b["metadata"]["name"].as_str().unwrap();
    garden.delete(SHOOT, name).await;
    garden.wait_until_gone(SHOOT, name).await;
    assert_eq!(usage(&garden, 8).await, [5, 3]);
}

#[tokio::test]
async fn a_new_leader_counts_a_placement_that_its_cache_has_yet_to_show() {
    let garden = garden().await;
    add_seed(&garden, "a", json!({"capacity": {"shoots": 1}})).await;
    let proxy = garden.proxy();
    let _manager = placer(&garden).through(&proxy).ready().await;
    // The test is the last leader. The manager's cache stops after the first Shoot, and its live list comes later.
    let list = proxy.inject(Match::verb("list").resource("shoots"), Fault::Hold);
    garden.create(shoot("late", json!({}))).await;
    list.wait_for_hit(1).await;
    let _stale = proxy.inject(Match::verb("watch").resource("shoots"), Fault::Stall);
    garden.create(shoot("early", json!({}))).await;
    garden.patch_status(SHOOT, "early", json!({"seedName": "a"})).await;
    list.lift();
    garden.wait_for(SHOOT, "late", |shoot| says(shoot, "a is full")).await;
}

#[tokio::test]
async fn a_shoot_that_cannot_be_placed_says_why_and_is_woken_by_a_seed() {
    let garden = garden().await;
    let _manager = placer(&garden).start();
    garden.create(shoot("any", json!({}))).await;
    garden.create(shoot("named", json!({"seedName": "tainted"}))).await;
    garden.wait_for(SHOOT, "any", |shoot| says(shoot, "there is no Seed")).await;
    garden.wait_for(SHOOT, "named", |shoot| says(shoot, "the Seed tainted does not exist")).await;

    add_seed(&garden, "tainted", json!({"taints": [{"key": "reserved"}]})).await;
    add_seed(&garden, "far", json!({"provider": {"type": "local", "region": "mars"}})).await;
    let reasons = "far is in the region mars; tainted has the taint reserved, which is not tolerated";
    let waiting = garden.wait_for(SHOOT, "any", |shoot| says(shoot, reasons)).await;
    assert_eq!(waiting["status"]["lastOperation"]["state"], "Pending");
    garden.wait_for(SHOOT, "named", |shoot| says(shoot, "tainted has the taint reserved")).await;
    garden.wait_for_list(EVENT, |events| events.iter().any(|event| event["reason"] == "SchedulingFailed")).await;

    declare_ready(&garden, &garden.patch(SEED, "tainted", json!({"spec": {"taints": null}})).await).await;
    for name in ["any", "named"] {
        let is_placed =
            |shoot: &Value| shoot["spec"]["seedName"] == "tainted" && shoot["status"]["seedName"] == "tainted";
        garden.wait_for(SHOOT, name, is_placed).await;
    }

    garden.patch(SEED, "tainted", json!({"spec": {"capacity": {"shoots": 9}}})).await;
    garden.wait_for(SHOOT, "any", |shoot| says(shoot, "has not been probed since it changed")).await;

    garden.create(seed("ring", json!({"shootRef": {"namespace": garden.namespace(), "name": "snake"}}))).await;
    garden.create(shoot("snake", json!({"seedName": "ring"}))).await;
    let snake = garden.wait_for(SHOOT, "snake", |shoot| says(shoot, "is hosted on itself")).await;
    assert_eq!(snake["status"]["lastOperation"]["state"], "Error");
}
