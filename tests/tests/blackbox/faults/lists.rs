//! Lists that are large, many, or answered by something that is no API server.

use futures::{StreamExt, stream};
use serde_json::json;
use troupe_tests::kinds::{CONFIG_MAP, DAEMON, DEPLOYMENT, OVERRIDER};
use troupe_tests::{Cluster, Fault, Fleet, Match};

use super::settled;
use crate::observing::snapshot_where;
use crate::runtime::rehearsal;

#[tokio::test]
async fn a_zipped_list_finishes_although_each_continue_token_expires() {
    let cluster = Cluster::shared().await;
    // More than a page, and more than the server leaves unzipped.
    let create = |number| cluster.create(CONFIG_MAP.object(&format!("n{number}"), json!({ "data": { "value": "1" } })));
    stream::iter(0..600).map(create).buffer_unordered(8).count().await;
    let proxy = cluster.proxy();
    let expired = proxy.inject(Match::verb("list").and(|list| list.uri.contains("continue=")), Fault::Status(410));

    let manager = rehearsal(&cluster).controllers("janitor").through(&proxy).ready().await;
    snapshot_where(&manager, "every ConfigMap", |snapshot| {
        snapshot["informers"].as_array().unwrap().iter().any(|informer| informer["objects"] == 600)
    })
    .await;
    assert_eq!(expired.hits().len(), 1);
    assert!(proxy.requests(Match::verb("list")).iter().all(|list| list.accept_encoding == "gzip"));
}

#[tokio::test]
async fn a_wrong_path_prefix_is_never_ready() {
    let cluster = Cluster::shared().await;
    let mut user = cluster.new_admin();
    user.server += "/k8s/clusters/mistyped";
    let manager = cluster.manager().controllers("yurtappdaemon").flag("--install-crds=false").user(&user).start();
    let complaint = manager.wait_for_log("cannot read from the API server").await;
    assert!(complaint["error"].as_str().unwrap().contains("check the server's URL"), "{complaint}");
    assert_ne!(manager.probe("/readyz").await.0, 200);
}

#[tokio::test]
async fn a_proxys_404_does_not_empty_the_cache_of_an_optional_kind() {
    let (fleet, proxy, manager) = settled(Cluster::shared().await).await;
    let subject = json!({ "apiVersion": DAEMON.api_version, "kind": DAEMON.name, "name": "web" });
    let entries = json!([{ "pools": ["*"], "items": [{ "replicas": 7 }] }]);
    fleet.create(OVERRIDER.object("seven", json!({ "subject": subject, "entries": entries }))).await;
    fleet.wait_for_list(DEPLOYMENT, |all| all.iter().all(|workload| workload["spec"]["replicas"] == 7)).await;

    let overriders = || Match::any().resource("yurtappoverriders");
    let _lost = proxy.inject(overriders(), Fault::Page(404));
    proxy.cut(overriders());
    let complaint = manager.wait_for_log("cannot read from the API server").await;
    assert!(complaint["error"].as_str().unwrap().contains("check any proxy on the way"), "{complaint}");
    let snapshot = snapshot_where(&manager, "a snapshot", |_| true).await;
    let mut informers = snapshot["informers"].as_array().unwrap().iter();
    let informer = informers.find(|it| it["resource"].as_str().unwrap().starts_with("yurtappoverriders")).unwrap();
    assert!(informer["objects"] == 1 && informer["state"] != "absent", "{informer}");
}

#[tokio::test]
async fn a_thousand_namespaces_are_served_under_the_usual_soft_limit_of_open_files() {
    let fleet = Fleet::new(Cluster::start().await, 1).await;
    let names: Vec<_> = (1..1000).map(|number| format!("team-{number}")).chain([fleet.namespace().into()]).collect();
    let replica = fleet.replica().flag(format!("--namespaces={}", names.join(",")));

    let refused = replica.clone().after_shell("ulimit -n 1024").start();
    assert!(!refused.wait_for_exit().await.success());
    let said = refused.log().pop().unwrap().to_string();
    assert!(said.contains("the hard limit is 1024"), "{said}");

    let manager = replica.after_shell("ulimit -Sn 1024").start();
    troupe_tests::eventually_within(4 * troupe_tests::PATIENCE, "every cache", async || {
        anyhow::ensure!(manager.probe("/readyz").await.0 == 200);
        Ok(())
    })
    .await;
    fleet.roll_out().await;
    assert!(manager.log().iter().all(|entry| !entry.to_string().contains("Too many open files")));
}
