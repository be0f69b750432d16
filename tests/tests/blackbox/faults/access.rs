//! Rights, credentials and namespaces come and go.

use std::time::Duration;

use anyhow::ensure;
use serde_json::{Value, json};
use troupe_tests::kinds::{CONFIG_MAP, DEPLOYMENT, NAMESPACE, NODE, NODE_POOL};
use troupe_tests::{Cluster, Fleet, Kind, Lease, Match, eventually};

use super::change_everything_but_the_daemon;

#[tokio::test]
async fn work_resumes_when_withdrawn_rights_are_given_back() {
    let fleet = Fleet::new(Cluster::shared().await, 2).await;
    let (user, proxy) = (fleet.new_user(), fleet.proxy());
    fleet.grant_everything(&user.user).await;
    let manager = fleet.replica().elected(Lease::SHORT).user(&user).through(&proxy).start();
    fleet.wait_until_converged().await;

    fleet.grant(&user.user, json!([])).await;
    manager.wait_for_log("stopped leading").await;
    // An open watch is never authorised again.
    proxy.cut(Match::verb("watch"));
    manager.wait_for_log_where("cannot read from the API server", |entry| names(entry, "nodepools")).await;
    change_everything_but_the_daemon(&fleet).await;
    assert_eq!(manager.probe("/healthz").await.0, 200);

    fleet.grant_everything(&user.user).await;
    fleet.wait_until_converged().await;
}

fn names(entry: &Value, resource: &str) -> bool {
    entry["resource"].as_str().is_some_and(|named| named.contains(resource))
}

#[tokio::test]
async fn a_forbidden_kind_is_named_and_stalls_only_the_controller_that_needs_it() {
    let fleet = Fleet::new(Cluster::start().await, 1).await;
    let user = fleet.new_user();
    let all_but_apps =
        ["", "apps.openyurt.io", "apiextensions.k8s.io", "admissionregistration.k8s.io", "events.k8s.io"];
    fleet.grant(&user.user, json!([{ "apiGroups": all_but_apps, "resources": ["*"], "verbs": ["*"] }])).await;
    let manager = fleet.manager().controllers("yurtappdaemon,nodepool").user(&user).start();

    let complaint =
        manager.wait_for_log_where("cannot read from the API server", |entry| names(entry, "deployments")).await;
    assert_eq!(complaint["verb"], "list");
    let labels = json!({ "apps.openyurt.io/nodepool": fleet.pool_name(0) });
    fleet.create(NODE.object("node", json!({ "metadata": { "labels": labels } }))).await;
    fleet.wait_for(NODE_POOL, &fleet.pool_name(0), |pool| pool["status"]["nodes"] == json!(["node"])).await;
    assert!(fleet.audit().await.by(&user.user).resource("deployments").writes().is_empty());

    fleet.grant_everything(&user.user).await;
    fleet.wait_until_converged().await;
}

#[tokio::test]
async fn a_rotated_token_file_is_read_again() {
    let fleet = Fleet::new(Cluster::shared().await, 2).await;
    let file = fleet.scratch("token");
    // Two accounts, so that the audit log shows which token was sent.
    let issue = async |account| {
        let user = fleet.token_file_user(account, &file).await;
        fleet.grant_everything(&user.user).await;
        user
    };
    let old = issue("old").await;
    let _manager = fleet.replica().elected(Lease::SHORT).user(&old).start();
    fleet.wait_until_converged().await;

    let new = issue("new").await;
    fleet.delete(Kind::new("v1", "ServiceAccount"), "old").await;
    eventually("the Lease to be renewed with the new token", async || {
        ensure!(!fleet.audit().await.by(&new.user).resource("leases").succeeded().is_empty(), "not yet");
        Ok(())
    })
    .await;
    fleet.roll_out().await;
    assert!(!fleet.audit().await.by(&new.user).writes().resource("deployments").is_empty());
}

#[tokio::test]
async fn a_terminating_namespace_holds_up_no_other_and_is_not_hammered() {
    let doomed = Fleet::new(Cluster::shared().await, 2).await;
    let healthy = Fleet::new(doomed.in_new_namespace().await, 2).await;
    let namespaces = format!("--namespaces={},{}", doomed.namespace(), healthy.namespace());
    // The Lease is in the doomed namespace too.
    let manager = doomed.replica().flag(namespaces).elected(Lease::LONG).start();
    doomed.wait_until_converged().await;

    // With no namespace controller it stays terminating, and refuses every create.
    doomed.delete(NAMESPACE, doomed.namespace()).await;
    eventually("creates to be refused", async || {
        let probe = doomed.try_create(CONFIG_MAP.object(&doomed.unique("probe"), json!({}))).await;
        ensure!(probe.is_err(), "one was accepted");
        Ok(())
    })
    .await;
    doomed.delete_all(DEPLOYMENT).await;
    healthy.roll_out().await;
    doomed.wait_until_quiet(manager.user(), Duration::from_secs(1)).await;
    healthy.roll_out().await;
    assert!(manager.logged("stopped leading").is_empty());
}
