use super::*;

#[tokio::test]
async fn a_node_joins_the_pool_it_asks_for_once_that_exists_and_is_counted() {
    let site = Site::enter().await;
    let _manager = site.start().await;
    site.create(NODE.object("asks", labels(json!({keys::DESIRED_NODE_POOL: "east"})))).await;
    warning(&site, "NodePoolNotFound", "asks").await;
    assert!(site.get(NODE, "asks").await.unwrap()["metadata"]["labels"][keys::NODE_POOL].is_null());

    let mut east = pool("east");
    east["spec"]["hostNetwork"] = true.into();
    site.create(east).await;
    site.create(node("is", "east")).await;
    site.patch_status(NODE, "is", heartbeat("True", 0)).await;
    let joined = site.wait_for(NODE, "asks", carries("east")).await;
    assert_eq!(joined["metadata"]["labels"][keys::NODE_POOL], "east");
    assert_eq!(joined["metadata"]["labels"][keys::HOST_NETWORK], "true");

    let east = site.wait_for(NODE_POOL, "east", |pool| pool["status"]["readyNodeNum"] == 1).await;
    assert_eq!(east["status"]["nodes"], json!(["asks", "is"]));
    assert_eq!(east["status"]["unreadyNodeNum"], 1);
    assert_eq!(east["status"]["conditions"][0]["status"], "True");
    assert_eq!(east["metadata"]["labels"][keys::POOL_TYPE], "edge");

    site.delete(NODE, "is").await;
    let east = site.wait_for(NODE_POOL, "east", has_nodes(&["asks"])).await;
    assert_eq!(east["status"]["readyNodeNum"], 0);
}

#[tokio::test]
async fn fault_16_a_node_moves_and_leaves_and_both_pools_follow() {
    let site = Site::enter().await;
    let _manager = site.start().await;
    for object in [pool("east"), pool("west"), node("n", "east")] {
        site.create(object).await;
    }
    site.wait_for(NODE_POOL, "east", has_nodes(&["n"])).await;

    site.patch(NODE, "n", labels(json!({keys::NODE_POOL: "west"}))).await;
    site.wait_for(NODE, "n", carries("west")).await;
    site.wait_for(NODE_POOL, "east", has_nodes(&[])).await;
    site.wait_for(NODE_POOL, "west", has_nodes(&["n"])).await;

    site.patch(NODE, "n", labels(json!({keys::NODE_POOL: null}))).await;
    site.wait_for(NODE, "n", is_bare).await;
    site.wait_for(NODE_POOL, "west", has_nodes(&[])).await;
}

#[tokio::test]
async fn what_happened_while_no_manager_ran_is_cleaned_up() {
    let site = Site::enter().await;
    let manager = site.start().await;
    for object in [pool("east"), pool("west"), node("orphan", "east"), node("leaver", "west")] {
        site.create(object).await;
    }
    site.wait_for(NODE, "orphan", carries("east")).await;
    site.wait_for(NODE, "leaver", carries("west")).await;
    manager.kill().await;

    site.delete(NODE_POOL, "east").await;
    site.patch(NODE, "leaver", labels(json!({keys::NODE_POOL: null}))).await;
    let _manager = site.start().await;
    site.wait_for(NODE, "leaver", is_bare).await;
    let orphan = site.wait_for(NODE, "orphan", is_bare).await;
    assert_eq!(orphan["metadata"]["labels"][keys::NODE_POOL], "east");
}

#[tokio::test]
async fn a_heartbeat_wakes_nothing() {
    let site = Site::enter().await;
    for object in [pool("east"), pool("west"), node("beats", "east"), node("sentinel", "west")] {
        site.create(object).await;
    }
    site.patch_status(NODE, "beats", heartbeat("True", 0)).await;
    let settler = site.start().await;
    site.wait_for(NODE_POOL, "east", has_nodes(&["beats"])).await;
    settler.kill().await;

    let manager =
        site.manager().controllers("nodepool").flags(["--log-level=debug", "--concurrency=nodepool=1"]).start();
    let runs = || manager.logged("reconciled").iter().filter(|entry| entry["key"] == "east").count();
    // It comes down the same watch as the heartbeats, after them, and to the same worker.
    let sentinel = async |ready: usize| {
        site.patch_status(NODE, "sentinel", heartbeat(["False", "True"][ready], 0)).await;
        site.wait_for(NODE_POOL, "west", |pool| pool["status"]["readyNodeNum"] == ready).await;
    };
    manager.wait_for_log_where("reconciled", |entry| entry["key"] == "east").await;
    sentinel(1).await;
    let before = runs();
    for second in 1..20 {
        site.patch_status(NODE, "beats", heartbeat("True", second)).await;
    }
    sentinel(0).await;
    assert_eq!(runs(), before);
}
