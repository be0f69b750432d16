use troupe_tests::{Kind, Match, Replica, Scenario, crash_at_every_write};

use super::*;

#[tokio::test]
async fn a_stale_cache_neither_evicts_pods_nor_strips_a_node() {
    let site = Site::enter().await;
    let mut east = pool("east");
    east["spec"]["taints"][0]["effect"] = "NoExecute".into();
    for object in [east, pool("west"), node("mover", "west")] {
        site.create(object).await;
    }
    let proxy = site.proxy();
    let manager = site.manager().controllers("nodepool").through(&proxy).ready().await;
    site.wait_for(NODE_POOL, "east", has_nodes(&[])).await;
    site.wait_for(NODE_POOL, "west", has_nodes(&["mover"])).await;

    let stall = proxy.inject(Match::verb("watch").resource("nodepools"), troupe_tests::Fault::Stall);
    let since = troupe_tests::Audit::now();
    site.patch(NODE_POOL, "east", json!({"spec": {"taints": pool("east")["spec"]["taints"]}})).await;
    site.create(pool("unseen")).await;
    site.create(node("new", "east")).await;
    site.patch(NODE, "mover", labels(json!({keys::NODE_POOL: "unseen"}))).await;
    for key in ["east", "unseen"] {
        let is_stale = |entry: &Value| entry["key"] == key && entry["error"].as_str().unwrap().contains("has changed");
        manager.wait_for_log_where("reconcile failed", is_stale).await;
    }
    let writes = site.audit().await.since(since).by(manager.user()).writes().resource("nodes");
    assert!(writes.is_empty(), "{writes:?}");

    stall.lift();
    site.wait_for(NODE, "mover", carries("unseen")).await;
    let node = site.wait_for(NODE, "new", carries("east")).await;
    assert!(!node["spec"].to_string().contains("NoExecute"), "{node}");
}

/// A node with a label of its own joins a pool, and the pool is deleted. Another has joined and stays.
struct JoinAndRelease;

impl Scenario for JoinAndRelease {
    const KINDS: &[Kind<'static>] = &[NODE_POOL, NODE];

    fn manager(&self, cluster: &Cluster) -> Replica {
        cluster.manager().controllers("nodepool")
    }

    async fn arrange(&self, cluster: &Cluster) {
        let asks = |name, pool| NODE.object(name, labels(json!({keys::DESIRED_NODE_POOL: pool, "site": "mine"})));
        for object in [pool("east"), pool("west"), asks("a", "east"), asks("b", "west")] {
            cluster.create(object).await;
        }
    }

    async fn play(&self, cluster: &Cluster) {
        cluster.wait_for(NODE_POOL, "east", has_nodes(&["a"])).await;
        cluster.wait_for(NODE_POOL, "west", has_nodes(&["b"])).await;
        cluster.delete(NODE_POOL, "east").await;
        cluster.wait_for(NODE, "a", |node| site_of(node)[0] == "mine").await;
    }

    async fn clean_up(&self, cluster: &Cluster) {
        clear(cluster).await;
    }
}

#[tokio::test]
async fn a_crash_at_any_write_ends_in_the_same_state() {
    let site = Site::enter().await;
    // Before and after each of: two labels, two joins, two statuses and one release.
    assert!(crash_at_every_write(&site, &JoinAndRelease).await >= 14);
}
