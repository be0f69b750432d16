//! Usage, and what holds a Seed or its host.

use serde_json::{Value, json};
use troupe_tests::kinds::{SEED, SHOOT};
use troupe_tests::{Cluster, Fault, Kind, Match, Replica, Scenario, survives_faults};

use super::{install_crds, prober, ready, seed, shoot, wait_for_reason};

fn hosted_by(cluster: &Cluster, host: &str) -> Value {
    json!({"shootRef": {"namespace": cluster.namespace(), "name": host}})
}

async fn wait_for_finalizers(cluster: &Cluster, shoot: &str, expected: Value) {
    cluster.wait_for(SHOOT, shoot, |shoot| shoot["metadata"]["finalizers"] == expected).await;
}

#[tokio::test]
async fn a_seed_is_held_by_its_shoots_and_a_shoot_by_the_seeds_that_it_serves_as() {
    let garden = Cluster::start().await;
    let proxy = garden.proxy();
    let _manager = prober(&garden).through(&proxy).start();
    garden.create(seed("local", json!({}))).await;
    let elsewhere = garden.in_new_namespace().await;
    for cluster in [&garden, &elsewhere] {
        cluster.create(shoot("user", json!({}))).await;
        cluster.patch_status(SHOOT, "user", json!({"seedName": "local"})).await;
    }
    garden.wait_for(SEED, "local", |seed| seed["status"]["usage"]["shoots"] == 2).await;
    garden.delete(SEED, "local").await;
    garden.delete(SHOOT, "user").await;
    garden.wait_for(SEED, "local", |seed| seed["status"]["usage"]["shoots"] == 1).await;
    let held = wait_for_reason(&garden, "local", "Healthy").await;
    assert!(ready(&held)["message"].to_string().contains("will be deleted"));
    elsewhere.delete(SHOOT, "user").await;
    garden.wait_until_gone(SEED, "local").await;

    garden.create(shoot("host", json!({}))).await;
    for (name, finalizers) in
        [("a", json!(["seed.troupe.dev/a"])), ("b", json!(["seed.troupe.dev/a", "seed.troupe.dev/b"]))]
    {
        garden.create(seed(name, hosted_by(&garden, "host"))).await;
        wait_for_finalizers(&garden, "host", finalizers).await;
    }
    garden.delete(SHOOT, "host").await;
    garden.delete(SEED, "a").await;
    wait_for_finalizers(&garden, "host", json!(["seed.troupe.dev/b"])).await;
    // A Seed that is forced out by hand lets go too.
    garden.create(shoot("stuck", json!({"seedName": "b"}))).await;
    garden.delete(SEED, "b").await;
    garden.patch(SEED, "b", json!({"metadata": {"finalizers": null}})).await;
    garden.wait_until_gone(SHOOT, "host").await;

    // A Shoot that the cache has yet to show holds its Seed as well.
    garden.create(seed("fresh", json!({}))).await;
    wait_for_reason(&garden, "fresh", "Healthy").await;
    let _stale = proxy.inject(Match::verb("watch").resource("shoots"), Fault::Stall);
    garden.create(shoot("unseen", json!({"seedName": "fresh"}))).await;
    garden.delete(SEED, "fresh").await;
    garden.wait_for(SEED, "fresh", |seed| ready(seed)["message"].to_string().contains("will be deleted")).await;
}

struct ServeAndRetire;

impl Scenario for ServeAndRetire {
    const KINDS: &[Kind<'static>] = &[SEED, SHOOT];

    fn manager(&self, cluster: &Cluster) -> Replica {
        prober(cluster).flag("--install-crds=false")
    }

    async fn arrange(&self, cluster: &Cluster) {
        cluster.create(shoot("host", json!({}))).await;
        cluster.create(seed("hosted", hosted_by(cluster, "host"))).await;
    }

    async fn play(&self, cluster: &Cluster) {
        wait_for_reason(cluster, "hosted", "HostNotReady").await;
        wait_for_finalizers(cluster, "host", json!(["seed.troupe.dev/hosted"])).await;
        cluster.delete(SEED, "hosted").await;
        cluster.wait_until_gone(SEED, "hosted").await;
        wait_for_finalizers(cluster, "host", Value::Null).await;
    }
}

#[tokio::test]
async fn a_fault_at_any_write_leaves_no_finalizer_behind() {
    let garden = Cluster::start().await;
    install_crds(&garden).await;
    assert!(survives_faults(&garden, &ServeAndRetire).await >= 5);
}
