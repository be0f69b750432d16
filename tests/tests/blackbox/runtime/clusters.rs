//! Watches that a controller opens while it runs, at home and on another cluster.

use std::time::Duration;

use anyhow::ensure;
use troupe_tests::{Fault, Kind, Lease, Match, Proxy, bench::Metrics, eventually};

use super::*;
use crate::observing::get;

const ACCOUNT: Kind = Kind::new("v1", "ServiceAccount");

/// The same API server as another cluster, behind a proxy that only the manager uses.
fn far(cluster: &Cluster) -> (Proxy, String) {
    let (proxy, mut user) = (cluster.proxy(), cluster.new_admin());
    user.server = proxy.url();
    (proxy, user.text())
}

pub async fn ask(cluster: &Cluster, name: &str, annotations: Value) {
    cluster.apply(ACCOUNT.object(name, json!({ "metadata": { "annotations": annotations } }))).await;
}

pub async fn put(cluster: &Cluster, kind: Kind<'_>, name: &str, value: &str) {
    cluster.apply(kind.object(name, json!({ "metadata": { "labels": { "value": value } } }))).await;
}

pub async fn sees(cluster: &Cluster, name: &str, what: &str) {
    let has_seen = |it: &Value| it["metadata"]["annotations"]["seen"].as_str().is_some_and(|seen| seen.contains(what));
    cluster.wait_for(ACCOUNT, name, has_seen).await;
}

/// Waits until the status shows these informers beside the controller's own.
async fn watches(manager: &Manager, expected: Value) {
    eventually("the informers", async || {
        let status: Value = serde_json::from_str(&get(manager, "status", "/status.json").await)?;
        let opened = status["informers"].as_array().unwrap().iter().filter(|it| it["resource"] != "serviceaccounts");
        let opened: Value = opened.map(|it| json!([it["resource"], it["cluster"], it["state"]])).collect();
        ensure!(opened == expected, "{opened}");
        Ok(())
    })
    .await;
}

/// Waits until nobody has a connection to the proxy.
async fn hangs_up_on(manager: &Manager, proxy: &Proxy) {
    const ESTABLISHED: &str = "01";
    let port = format!(":{:04X}", proxy.url().parse::<http::Uri>().unwrap().port_u16().unwrap());
    eventually("the sockets to close", async || {
        let table = std::fs::read_to_string(format!("/proc/{}/net/tcp", manager.id()))?;
        let mut rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
        ensure!(!rows.any(|row| row[2] == format!("0100007F{port}") && row[3] == ESTABLISHED));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn equal_watches_are_shared_wake_only_their_readers_and_end_with_the_last() {
    let cluster = Cluster::shared().await;
    let (proxy, kubeconfig) = far(&cluster);
    let manager = rehearsal(&cluster).controllers("follower").ready().await;
    for name in ["a", "b"] {
        ask(&cluster, name, json!({ "kubeconfig": kubeconfig, "follow": name })).await;
        sees(&cluster, name, "nothing").await;
    }
    put(&cluster, CONFIG_MAP, "a", "one").await;
    sees(&cluster, "a", "one").await;
    assert_eq!(proxy.requests(Match::verb("list")).len(), 1);
    watches(&manager, json!([["configmaps", "far", "synced"]])).await;
    let cached = async || {
        Metrics::of(&manager).await.sum_where("troupe_cached_objects", |labels| labels.get("resource") == "configmaps")
    };
    assert!(cached().await >= 1.0);

    // One change and its echo, however many others come before it.
    let reconciles = async || Metrics::of(&manager).await.sum("controller_runtime_reconcile_total");
    let before = reconciles().await;
    for value in 0..10 {
        put(&cluster, CONFIG_MAP, "unread", &value.to_string()).await;
    }
    put(&cluster, CONFIG_MAP, "b", "two").await;
    sees(&cluster, "b", "two").await;
    assert!(reconciles().await - before <= 3.0);

    cluster.delete(ACCOUNT, "a").await;
    put(&cluster, CONFIG_MAP, "b", "three").await;
    sees(&cluster, "b", "three").await;
    assert_eq!(proxy.requests(Match::verb("list")).len(), 1);
    ask(&cluster, "b", json!({})).await;
    watches(&manager, json!([])).await;
    hangs_up_on(&manager, &proxy).await;
    assert_eq!(cached().await, 0.0);
}

#[tokio::test]
async fn a_discovered_kind_is_watched_only_where_setup_declared_a_rule() {
    let cluster = Cluster::shared().await;
    let (_proxy, kubeconfig) = far(&cluster);
    let _manager = rehearsal(&cluster).controllers("follower").ready().await;
    let program = kubeconfig.replace("\"user\": {", "\"user\": {\"exec\": {\"command\": \"true\"},");
    for (name, kind, kubeconfig, seen) in [
        ("home", "ConfigMap", None, "nothing"),
        ("far", "Secret", Some(&kubeconfig), "nothing"),
        ("only-far", "Secret", None, "no rule to list and watch it"),
        ("undeclared", "Service", Some(&kubeconfig), "no rule to list and watch it"),
        ("unknown", "Widget", Some(&kubeconfig), "no such kind"),
        ("unsafe", "Secret", Some(&program), "exec"),
    ] {
        let mut annotations = json!({ "follow": "it", "kind": kind });
        kubeconfig.inspect(|kubeconfig| annotations["kubeconfig"] = json!(kubeconfig));
        ask(&cluster, name, annotations).await;
        sees(&cluster, name, seen).await;
    }
    put(&cluster, CONFIG_MAP, "it", "a-map").await;
    put(&cluster, SECRET, "it", "a-secret").await;
    sees(&cluster, "home", "a-map").await;
    sees(&cluster, "far", "a-secret").await;
}

#[tokio::test]
async fn a_watch_tells_of_a_refusal_and_ends_with_its_cluster_and_with_the_term() {
    let cluster = Cluster::shared().await;
    let ((old, first), (new, second), home) = (far(&cluster), far(&cluster), cluster.proxy());
    let manager = rehearsal(&cluster).controllers("follower").elected(Lease::SHORT).through(&home).ready().await;
    put(&cluster, CONFIG_MAP, "it", "one").await;
    let refusal = old.inject(Match::verb("list"), Fault::Status(403));
    ask(&cluster, "a", json!({ "kubeconfig": first, "follow": "it" })).await;
    sees(&cluster, "a", "cannot list configmaps").await;
    refusal.lift();
    sees(&cluster, "a", "one").await;

    ask(&cluster, "a", json!({ "kubeconfig": second, "follow": "it" })).await;
    hangs_up_on(&manager, &old).await;
    put(&cluster, CONFIG_MAP, "it", "two").await;
    sees(&cluster, "a", "two").await;
    assert!(!new.requests(Match::verb("list")).is_empty());

    let deposed = home.inject(Match::writes().resource("leases"), Fault::Status(500));
    watches(&manager, json!([])).await;
    hangs_up_on(&manager, &new).await;
    deposed.lift();
    put(&cluster, CONFIG_MAP, "it", "three").await;
    sees(&cluster, "a", "three").await;
}

#[tokio::test]
async fn a_key_is_not_woken_by_the_watch_that_it_opens_or_the_cluster_that_it_closes() {
    let cluster = Cluster::shared().await;
    let (proxy, kubeconfig) = far(&cluster);
    let manager = rehearsal(&cluster).controllers("follower").ready().await;
    ask(&cluster, "a", json!({ "kubeconfig": kubeconfig, "follow": "it", "close": "yes" })).await;
    sees(&cluster, "a", "nothing").await;
    eventually("a quiet second", async || {
        let before = proxy.requests(Match::any()).len();
        tokio::time::sleep(Duration::from_secs(1)).await;
        ensure!(proxy.requests(Match::any()).len() == before, "it keeps listing");
        Ok(())
    })
    .await;
    hangs_up_on(&manager, &proxy).await;
}

#[tokio::test]
async fn a_reconcile_that_may_finish_after_sigterm_can_still_open_a_watch() {
    let cluster = Cluster::shared().await;
    let (proxy, kubeconfig) = far(&cluster);
    let manager = rehearsal(&cluster).controllers("follower").ready().await;
    let discovery = proxy.inject(Match::any().times(1), Fault::Hold);
    ask(&cluster, "a", json!({ "kubeconfig": kubeconfig, "follow": "it", "kind": "Secret" })).await;
    discovery.wait_for_hit(1).await;
    let go_on = async {
        manager.wait_for_log("shutting down").await;
        discovery.lift();
    };
    assert!(tokio::join!(manager.terminate(), go_on).0.success());
    sees(&cluster, "a", "nothing").await;
}
