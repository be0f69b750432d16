//! RolloutPolicies, pauses, and what the daemon says of them.

use troupe_tests::kinds::{CONTROLLER_REVISION, POLICY};
use troupe_tests::{Scenario, survives_faults};

use super::*;

const NAMED: &str = "troupe.dev/rollout-policy";

#[tokio::test]
async fn a_policy_is_checked_when_it_is_applied() {
    let (fleet, _manager) = Fleet::start(Cluster::shared().await, &[]).await;
    let wave = |name: &str| json!({"name": name, "nodepoolSelector": {}});
    for (spec, field) in [
        (json!({"maxUnavailable": 0}), "maxUnavailable"),
        (json!({"maxOffline": "101%"}), "maxOffline"),
        (json!({"maxDeletions": "many"}), "maxDeletions"),
        (json!({"progressDeadline": "10"}), "progressDeadline"),
        (json!({"onFailure": "rollback"}), "onFailure"),
        (json!({"waves": [wave("a"), wave("a")]}), "Duplicate"),
        (json!({"waves": [wave("rest")]}), "rest"),
        (json!({"waves": [{"name": "a", "nodepoolSelector": {}, "soak": "1d"}]}), "soak"),
    ] {
        let refusal = fleet.try_create(POLICY.object("safe", json!({"spec": spec}))).await.unwrap_err();
        assert!(format!("{refusal:?}").contains(field), "{refusal:?}");
    }
}

/// `b` is the canary and soaks. `a` never gets its new pods up, so both go back.
struct Rollback;

impl Scenario for Rollback {
    const KINDS: &[Kind<'static>] = &[DAEMON, DEPLOYMENT, CONTROLLER_REVISION];

    fn manager(&self, cluster: &Cluster) -> Replica {
        Fleet(cluster.clone()).replica().flag("--install-crds=false")
    }

    async fn arrange(&self, cluster: &Cluster) {
        let fleet = Fleet(cluster.clone());
        let canary = json!({"name": "canary", "nodepoolSelector": {"matchLabels": {"waves": "canary"}}, "soak": "1ms"});
        fleet.create(POLICY.object("safe", json!({"spec": {"waves": [canary], "onFailure": "Rollback"}}))).await;
        let mut daemon = fleet.daemon("web");
        daemon["metadata"]["annotations"] = json!({NAMED: "safe"});
        daemon["spec"]["nodepoolSelector"] = json!({"matchExpressions": [{"key": "waves", "operator": "Exists"}]});
        fleet.create(daemon).await;
        let manager = self.manager(cluster).start();
        for workload in fleet.wait_for_images(&[("waves-a", "web:1"), ("waves-b", "web:1")]).await.values() {
            fleet.finish(DEPLOYMENT, workload).await;
        }
        fleet
            .wait_for_list(CONTROLLER_REVISION, |all| {
                all.iter().any(|it| it["metadata"]["annotations"]["troupe.dev/rolled-out"].is_string())
            })
            .await;
        manager.kill().await;
        fleet.set_image("web:2").await;
    }

    async fn play(&self, cluster: &Cluster) {
        let fleet = Fleet(cluster.clone());
        let all = fleet.wait_for_images(&[("waves-a", "web:1"), ("waves-b", "web:2")]).await;
        fleet.finish(DEPLOYMENT, &all["waves-b"]).await;
        fleet.wait_for_images(&[("waves-a", "web:2"), ("waves-b", "web:2")]).await;
        fleet.patch(POLICY, "safe", json!({"spec": {"progressDeadline": "1s"}})).await;
        fleet.wait_for_images(&[("waves-a", "web:1"), ("waves-b", "web:1")]).await;
        fleet.wait_for_reason("Ready", "RolledBack").await;
    }

    /// The records of progress have times in them.
    async fn observe(&self, cluster: &Cluster) -> Value {
        let daemon = cluster.get(DAEMON, "web").await.unwrap();
        let pods: Vec<_> =
            cluster.list(DEPLOYMENT).await.iter().map(|it| json!([pods(it), it["spec"]["replicas"]])).collect();
        json!([pods, condition(&daemon, "Ready")["message"], cluster.list(CONTROLLER_REVISION).await.len()])
    }
}

#[tokio::test]
async fn waves_and_a_rollback_end_the_same_after_a_fault_at_any_write() {
    let (fleet, installer) = Fleet::start(Cluster::shared().await, &[]).await;
    for (name, wave) in [("waves-a", "rest"), ("waves-b", "canary")] {
        fleet.create(NODE_POOL.object(name, json!({"metadata": {"labels": {"waves": wave}}, "spec": {}}))).await;
        fleet.patch_status(NODE_POOL, name, json!({"readyNodeNum": 1})).await;
    }
    futures::join!(fleet.path(DAEMON), fleet.path(POLICY));
    drop(installer);
    assert!(survives_faults(&fleet, &Rollback).await >= 7);
}

#[tokio::test]
async fn without_the_right_to_read_policies_only_a_daemon_that_names_one_waits() {
    let (fleet, installer) = Fleet::start(Cluster::shared().await, &["a"]).await;
    fleet.create(POLICY.object("safe", json!({"spec": {}}))).await;
    fleet.create(fleet.daemon("web")).await;
    fleet.wait_for_images(&[("a", "web:1")]).await;
    drop(installer);
    let user = fleet.new_user();
    let groups =
        ["", "apps", "apps.openyurt.io", "admissionregistration.k8s.io", "apiextensions.k8s.io", "events.k8s.io"];
    fleet.grant(&user.user, json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}])).await;
    let _manager = fleet.replica().user(&user).start();
    fleet.set_image("web:2").await;
    fleet.wait_for_images(&[("a", "web:2")]).await;

    fleet.patch(DAEMON, "web", json!({"metadata": {"annotations": {NAMED: "safe"}}})).await;
    fleet.set_image("web:3").await;
    let message = fleet.wait_for_reason("Ready", "RolloutPolicyMissing").await;
    assert!(message.contains("rolloutpolicies"), "{message}");
    fleet.wait_for_images(&[("a", "web:2")]).await;
}

#[tokio::test]
async fn a_pause_shows_on_the_daemon_and_leaves_no_ready_standing() {
    let (fleet, manager) = Fleet::start(Cluster::shared().await, &["a"]).await;
    fleet.create(fleet.daemon("web")).await;
    fleet.finish(DEPLOYMENT, &fleet.wait_for_images(&[("a", "web:1")]).await["a"]).await;
    fleet.wait_for_reason("Ready", "AllPoolsReady").await;
    let pause = |value: Value| json!({"metadata": {"annotations": {"troupe.dev/paused": value}}});
    fleet.patch(DAEMON, "web", pause("true".into())).await;
    fleet.set_image("web:2").await;
    fleet.wait_for_condition("Ready", |ready| ready["status"] == "Unknown" && ready["reason"] == "Paused").await;
    fleet.assert_settles(&manager).await;
    fleet.wait_for_images(&[("a", "web:1")]).await;
    fleet.patch(DAEMON, "web", pause(Value::Null)).await;
    fleet.wait_for_reason("Ready", "RollingOut").await;
    assert!(condition(&fleet.get(DAEMON, "web").await.unwrap(), "Paused").is_null());
}
