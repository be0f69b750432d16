//! What informers share, and what they catch up on.

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use troupe_tests::{
    Cluster, Fault, Match,
    kinds::{CONFIG_MAP, SECRET},
};

use super::{both_work, copied, rehearsal, script};

#[tokio::test]
async fn an_object_deleted_or_replaced_while_the_watch_was_cut_is_seen_as_gone() {
    let cluster = Cluster::shared().await;
    let proxy = cluster.proxy();
    let manager = rehearsal(&cluster).through(&proxy).ready().await;
    for name in ["deleted", "replaced", "kept"] {
        script(&cluster, name, "1", None).await;
        copied(&cluster, "bystander", name, "1").await;
    }

    let cut_off = proxy.inject(Match::verb("list").resource("configmaps"), Fault::Hold);
    proxy.cut(Match::verb("watch").resource("configmaps"));
    cut_off.wait_for_hit(1).await;
    cluster.delete(CONFIG_MAP, "deleted").await;
    cluster.delete(CONFIG_MAP, "replaced").await;
    script(&cluster, "replaced", "2", None).await;
    cut_off.lift();

    copied(&cluster, "bystander", "replaced", "2").await;
    for name in ["deleted", "replaced"] {
        manager.wait_for_log_where("gone", |entry| entry["controller"] == "bystander" && entry["name"] == name).await;
    }
    both_work(&cluster).await;
    assert!(manager.logged("gone").iter().all(|entry| entry["name"] != "kept"));
}

#[tokio::test]
async fn two_hundred_parents_make_exactly_two_hundred_children() {
    let cluster = Cluster::shared().await;
    let manager = rehearsal(&cluster).controllers("bystander").ready().await;
    let parent =
        async |n| cluster.create(CONFIG_MAP.object(&format!("p{n:03}"), json!({ "data": { "value": "1" } }))).await;
    let parents: Vec<Value> = stream::iter(0..200).map(parent).buffered(8).collect().await;

    let children = cluster.wait_for_list(SECRET, |children| children.len() >= 200).await;
    let owners: Vec<_> = children.iter().map(|child| &child["metadata"]["ownerReferences"][0]["uid"]).collect();
    assert_eq!(owners, parents.iter().map(|parent| &parent["metadata"]["uid"]).collect::<Vec<_>>());
    assert!(manager.terminate().await.success());
    assert_eq!(cluster.audit().await.by(manager.user()).writes().len(), 200);
}

#[tokio::test]
async fn a_list_is_paged_and_every_page_is_reconciled() {
    let cluster = Cluster::shared().await;
    let create = async |n| cluster.create(CONFIG_MAP.object(&format!("p{n:03}"), json!({}))).await;
    stream::iter(0..510).map(create).buffered(8).count().await;

    let manager = rehearsal(&cluster).controllers("bystander").start();
    cluster.wait_for_list(SECRET, |children| children.len() == 510).await;
    let lists = cluster.audit().await.by(manager.user()).verb("list").resource("configmaps");
    assert!(lists.iter().all(|list| list.uri.contains("limit=")));
    assert!(lists.iter().any(|list| list.uri.contains("continue=")));
}

#[tokio::test]
async fn controllers_share_a_watch_and_one_that_is_off_opens_none() {
    let cluster = Cluster::shared().await;
    let manager = rehearsal(&cluster).controllers("*,-janitor,-prompter").ready().await;
    both_work(&cluster).await;

    let audit = cluster.audit().await.by(manager.user());
    assert!(audit.resource("services").is_empty());
    // A watch is renewed after 25 s at the earliest.
    let watches = audit.verb("watch").resource("configmaps");
    let at_first = watches.filter(|watch| watch.received.duration_since(watches[0].received).as_secs() < 20);
    assert_eq!(at_first.len(), 1);
    assert_eq!(audit.verb("list").resource("configmaps").len(), 1);
}

#[tokio::test]
async fn an_unreadable_object_is_named_holds_up_nothing_and_is_not_gone() {
    let cluster = Cluster::shared().await;
    script(&cluster, "listed", "1", Some("no-such-trick")).await;
    let manager = rehearsal(&cluster).ready().await;
    script(&cluster, "watched", "1", None).await;
    copied(&cluster, "victim", "watched", "1").await;
    script(&cluster, "watched", "2", Some("no-such-trick")).await;

    for name in ["listed", "watched"] {
        let key = format!("{}/{name}", cluster.namespace());
        let report = manager.wait_for_log_where("object is unreadable", |entry| entry["key"] == key).await;
        assert!(report["error"].as_str().unwrap().contains("no-such-trick"), "{report}");
    }
    both_work(&cluster).await;
    assert!(manager.logged("gone").is_empty());

    script(&cluster, "watched", "3", None).await;
    copied(&cluster, "victim", "watched", "3").await;
    cluster.delete(CONFIG_MAP, "listed").await;
    assert_eq!(manager.wait_for_log("gone").await["name"], "listed");
}
