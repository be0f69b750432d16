use troupe_tests::Audit;

use super::*;
use crate::openyurt::{SITES, install_crds, load, objects};

/// One story, because OpenYurt's CRDs need a control plane of their own.
#[tokio::test]
async fn fault_15_and_taking_over_under_openyurts_crd() {
    let cluster = Cluster::start().await;
    install_crds(&cluster).await;
    load(&cluster, objects(SITES)).await;
    it_stands_down_unless_named(&cluster).await;

    let manager = cluster.manager().controllers("nodepool").flag("--log-level=debug").start();
    for pool in ["beijing", "cloud", "hangzhou"] {
        manager.wait_for_log_where("reconciled", |entry| entry["key"] == pool).await;
    }
    let writes = cluster.audit().await.by(manager.user()).writes();
    assert!(writes.is_empty(), "the takeover wrote {writes:?}");

    it_removes_what_openyurt_put_on_a_node(&cluster).await;
    an_invalid_key_is_reported_and_freezes_nothing(&cluster).await;

    // The CRD prunes conditions, which must not make the status look wrong for ever.
    let since = Audit::now();
    cluster.patch(NODE_POOL, "beijing", labels(json!({"wake": "up"}))).await;
    cluster.patch(NODE, "hz-1", labels(json!({"wake": "up"}))).await;
    cluster.wait_until_quiet(manager.user(), std::time::Duration::from_secs(1)).await;
    let writes = cluster.audit().await.since(since).by(manager.user()).writes();
    assert!(writes.is_empty(), "{writes:?}");
}

async fn it_stands_down_unless_named(cluster: &Cluster) {
    let flags = ["--controllers=*,-yurtappdaemon,-establishing", "--log-level=debug"];
    let manager = cluster.manager().flags(flags).start();
    cluster.create(pool("untouched")).await;
    manager.wait_for_log_where("reconciled", |entry| entry["key"] == "untouched").await;
    let says_why =
        |entry: &&Value| entry["message"].as_str().is_some_and(|message| message.starts_with("nodepool stands down"));
    assert_eq!(manager.log().iter().filter(says_why).count(), 1);
    manager.kill().await;
    let writes = cluster.audit().await.by(manager.user()).writes();
    let writes = writes.filter(|write| ["nodes", "nodepools"].contains(&&*write.resource));
    assert!(writes.is_empty(), "{writes:?}");
    cluster.delete(NODE_POOL, "untouched").await;
}

async fn it_removes_what_openyurt_put_on_a_node(cluster: &Cluster) {
    let nothing = json!({"spec": {"labels": null, "annotations": null, "taints": null}});
    cluster.patch(NODE_POOL, "hangzhou", nothing).await;
    for name in ["hz-1", "hz-2"] {
        let node = cluster.wait_for(NODE, name, is_bare).await;
        assert_eq!(node["spec"]["taints"], json!([{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]));
    }
}

async fn an_invalid_key_is_reported_and_freezes_nothing(cluster: &Cluster) {
    let spec = json!({"spec": {"labels": {"bad key": "x", "good": "x"}}});
    cluster.patch(NODE_POOL, "beijing", spec).await;
    let event = warning(cluster, "InvalidSpec", "beijing").await;
    assert!(event["message"].as_str().unwrap().contains("\"bad key\""), "{event}");
    cluster.create(node("bj-2", "beijing")).await;
    cluster.wait_for(NODE, "bj-2", |node| node["metadata"]["labels"]["good"] == "x").await;
    cluster.wait_for(NODE_POOL, "beijing", has_nodes(&["bj-1", "bj-2"])).await;
}
