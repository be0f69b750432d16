//! A RolloutPolicy, with Pods that really crash and a node that really goes dark.

use serde_json::{Value, json};
use troupe_tests::kinds::{DAEMON, DEPLOYMENT, NODE, NODE_POOL, POLICY};

use crate::fleet::{DAEMON_NAME, Fleet, POOLS, pool_of, serving};
use crate::harness::{Release, Suite, condition, is_ready, text};

pub async fn waves_roll_back_from_a_crash_and_pass_a_dark_site_over(suite: &Suite) {
    let [rest, canary] = POOLS;
    let [dark_node, lit_node] = suite.two_nodes().await;
    let pinned = format!("--set-json=nodeSelector={}", json!({ "kubernetes.io/hostname": lit_node }));
    let release = Release::install(suite, &[&pinned, "--set=replicas=1"]).await;
    let fleet = Fleet::create(suite, &release).await;
    fleet.patch(NODE_POOL, canary, json!({ "metadata": { "labels": { "ring": "canary" } } })).await;
    let wave = json!({ "name": "canary", "nodepoolSelector": { "matchLabels": { "ring": "canary" } }, "soak": "2s" });
    let spec = json!({ "waves": [wave], "onFailure": "Rollback", "maxOffline": 1 });
    release.create(&fleet, POLICY.object("safe", json!({ "spec": spec }))).await;
    fleet
        .patch(DAEMON, DAEMON_NAME, json!({ "metadata": { "annotations": { "troupe.dev/rollout-policy": "safe" } } }))
        .await;
    let reaches = async |type_: &str, reason: &str| {
        let is_current = |it: &Value| it["status"]["observedGeneration"] == it["metadata"]["generation"];
        let daemon =
            fleet.wait_for(DAEMON, DAEMON_NAME, |it| is_current(it) && condition(it, type_)["reason"] == reason).await;
        text(&condition(&daemon, type_)["message"]).to_owned()
    };
    let spec_in = async |pool: &str| {
        fleet.list(DEPLOYMENT).await.into_iter().find(|it| pool_of(it) == pool).expect(pool)["spec"].take()
    };
    reaches("RolledOut", "Complete").await;
    let (untouched, good) = (spec_in(rest).await, spec_in(canary).await);

    fleet.run("exit 7").await;
    fleet.wait_for(DAEMON, DAEMON_NAME, |it| it["status"]["troubledPools"][0]["reason"] == "Crashing").await;
    let deadline = |value| fleet.patch(POLICY, "safe", json!({ "spec": { "progressDeadline": value } }));
    deadline("1s").await;
    let message = reaches("Ready", "RolledBack").await;
    assert!(message.contains(&format!("the pool {canary} was not ready")) && message.contains("status 7"), "{message}");
    fleet.wait_for_list(DEPLOYMENT, |all| all.iter().any(|it| it["spec"] == good)).await;
    assert_eq!(spec_in(rest).await, untouched);
    deadline("10m").await;

    let cut = suite.hosts().cut_off(&dark_node);
    fleet.wait_for(NODE, &dark_node, |node| !is_ready(node)).await;
    fleet.wait_for(NODE_POOL, rest, |pool| pool["status"]["unreadyNodeNum"] == 1).await;
    fleet.run(&serving("two")).await;
    reaches("RolledOut", "Complete").await;
    assert!(reaches("Ready", "PoolsPassedOver").await.contains(&format!("{rest}: offline")));
    assert_eq!(spec_in(rest).await, untouched);
    drop(cut);
    fleet.wait_until_serving("two").await;
}
