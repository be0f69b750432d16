use troupe_tests::{Kind, Match, Replica, Scenario, survives_faults};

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
async fn a_fault_at_any_write_ends_in_the_same_state() {
    let site = Site::enter().await;
    // Two labels, two joins, two statuses and one release.
    assert!(survives_faults(&site, &JoinAndRelease).await >= 7);
}

#[tokio::test]
async fn a_webhook_that_alters_a_label_is_reported_and_not_chased() {
    let cluster = Cluster::start().await;
    let count = std::sync::atomic::AtomicUsize::new(0);
    let alter = move |node: &mut Value| {
        if let Some(label) = node.pointer_mut("/metadata/labels/site") {
            *label = format!("altered-{}", count.fetch_add(1, std::sync::atomic::Ordering::Relaxed)).into();
        }
        troupe_tests::Admission::Allow
    };
    let _webhook = cluster.webhook(node("probe", "a"), std::time::Duration::from_secs(10), alter).await;
    let manager = cluster.manager().controllers("nodepool").start();
    cluster.create(pool("a")).await;
    cluster.create(node("n", "a")).await;
    let pool = cluster.wait_for(NODE_POOL, "a", |it| it["status"]["conditions"][0]["status"] == "False").await;
    assert_eq!(pool["status"]["conditions"][0]["message"], "admission changed site on the node n");
    cluster.wait_until_quiet(manager.user(), std::time::Duration::from_secs(1)).await;
    assert_eq!(cluster.audit().await.by(manager.user()).writes().resource("nodes").succeeded().len(), 1);
}

#[tokio::test]
async fn a_change_of_a_node_whose_pool_is_missing_costs_no_request() {
    let site = Site::enter().await;
    let manager = site.manager().controllers("nodepool").flag("--log-level=debug").ready().await;
    for number in 0..12 {
        site.create(node(&format!("lost-{number}"), "nowhere")).await;
    }
    warning(&site, "NodePoolNotFound", "lost-0").await;
    site.wait_until_quiet(manager.user(), std::time::Duration::from_secs(1)).await;
    let (since, reconciles) = (troupe_tests::Audit::now(), manager.logged("reconciled").len());
    site.patch(NODE, "lost-0", labels(json!({"changed": "yes"}))).await;
    manager.wait_for_log_count("reconciled", reconciles + 1).await;
    site.wait_until_quiet(manager.user(), std::time::Duration::from_secs(1)).await;
    let requests = site.audit().await.since(since).by(manager.user());
    assert!(requests.is_empty(), "{requests:?}");
}

#[tokio::test]
async fn a_pool_at_v1alpha1_is_a_pool() {
    let site = Site::enter().await;
    let _manager = site.start().await;
    let mut old = pool("quay");
    old["apiVersion"] = "apps.openyurt.io/v1alpha1".into();
    site.create(old).await;
    site.create(node("n", "quay")).await;
    site.wait_for(NODE, "n", carries("quay")).await;
}
