//! Pools and nodes that the release left.

use troupe_tests::kinds::{NODE, NODE_POOL};

use super::objects::cluster_with;
use super::*;

#[tokio::test]
async fn settled_nodes_are_not_written_and_get_back_what_was_their_own() {
    let cluster = cluster_with(&["pools.json"]).await;
    let nodes = cluster.list(NODE).await;
    let manager = cluster.manager().start();
    wait_for_upgraded_crds(&cluster).await;
    for pool in cluster.list(NODE_POOL).await {
        // The manager can only replace this status by judging the pool's nodes.
        cluster.patch_status(NODE_POOL, name(&pool), json!({ "conditions": [], "nodes": null })).await;
        let is_back = |now: &Value| {
            now["status"]["conditions"][0]["reason"] == "Applied" && now["status"]["nodes"] == pool["status"]["nodes"]
        };
        cluster.wait_for(NODE_POOL, name(&pool), is_back).await;
    }
    cluster.wait_until_quiet(manager.user(), QUIET).await;
    let writes = cluster.audit().await.by(manager.user()).writes().resource("nodes");
    assert!(writes.is_empty(), "{writes:?}");
    assert_eq!(cluster.list(NODE).await, nodes);

    let site = |node: &Value| {
        let mut taints = node["spec"]["taints"].as_array().into_iter().flatten();
        let taint = taints.find(|taint| taint["key"] == "site").map(|taint| &taint["value"]);
        json!([node["metadata"]["labels"]["site"], node["metadata"]["annotations"]["site"], taint])
    };
    assert_eq!(nodes.iter().map(site).take(2).collect::<Value>(), json!([["a", "a", "own"], ["a", "a", "a"]]));
    cluster.delete(NODE_POOL, "a").await;
    cluster.wait_for(NODE, "a-own", |node| site(node) == json!(["own", "own", "own"])).await;
    cluster.wait_for(NODE, "a-plain", |node| site(node) == json!([null, null, null])).await;
}
