use super::*;

#[tokio::test]
async fn fault_14_what_is_removed_from_a_node_by_hand_comes_back() {
    let site = Site::enter().await;
    let _manager = site.start().await;
    site.create(pool("east")).await;
    site.create(node("n", "east")).await;
    site.wait_for(NODE, "n", carries("east")).await;
    for edit in [
        labels(json!({"site": null})),
        json!({"metadata": {"annotations": {"site": "typo"}}}),
        json!({"spec": {"taints": null}}),
    ] {
        assert!(!carries("east")(&site.patch(NODE, "n", edit).await));
        site.wait_for(NODE, "n", carries("east")).await;
    }
}

#[tokio::test]
async fn a_node_gets_back_what_it_had_of_its_own() {
    let site = Site::enter().await;
    let _manager = site.start().await;
    let own = json!({
        "metadata": {"labels": {keys::NODE_POOL: "east", "site": "mine"}, "annotations": {"site": "east"}},
        "spec": {"taints": [{"key": "site", "value": "mine", "effect": "NoSchedule"}]},
    });
    let original = site.create(NODE.object("n", own)).await;
    site.create(pool("east")).await;
    site.wait_for(NODE, "n", |node| site_of(node) == ["east", "east", "mine"]).await;

    site.delete(NODE_POOL, "east").await;
    let node = site.wait_for(NODE, "n", |node| site_of(node)[0] != "east").await;
    for part in ["/metadata/labels", "/metadata/annotations", "/spec"] {
        assert_eq!(node.pointer(part), original.pointer(part));
    }
}

#[tokio::test]
async fn a_node_that_cannot_be_written_holds_up_neither_the_others_nor_the_status() {
    let site = Site::enter().await;
    let _manager = site.start().await;
    // The pool's annotations take this node past the API server's limit of 256 KiB.
    let mut full = node("full", "east");
    full["metadata"]["annotations"] = json!({"ballast": "x".repeat(256 * 1024 - 10)});
    for object in [full, node("other", "east"), pool("east")] {
        site.create(object).await;
    }
    site.wait_for(NODE, "other", carries("east")).await;
    let east = site.wait_for(NODE_POOL, "east", has_nodes(&["full", "other"])).await;
    let ready = &east["status"]["conditions"][0];
    assert_eq!([&ready["status"], &ready["reason"]], ["False", "WriteRefused"]);
    assert!(ready["message"].as_str().unwrap().contains("full"), "{ready}");
    warning(&site, "WriteRefused", "east").await;

    site.patch(NODE, "full", json!({"metadata": {"annotations": null}})).await;
    site.wait_for(NODE_POOL, "east", |pool| pool["status"]["conditions"][0]["status"] == "True").await;
}
