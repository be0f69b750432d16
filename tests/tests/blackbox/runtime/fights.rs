//! A write that keeps being undone is slowed down and reported.

use std::time::Duration;

use anyhow::ensure;
use http::Method;
use troupe_tests::kinds::EVENT;
use troupe_tests::{Audit, Kind, Sandbox, eventually};

use super::*;
use crate::observing::{metrics::Scrape, snapshot_where};

const COPY: &str = "bystander-prize";
const MUTATING: &str = "admissionregistration.k8s.io/v1beta1";

async fn contested_keys(manager: &Manager) -> f64 {
    Scrape::of(manager).await.sum("troupe_contested_keys", &[])
}

/// Checks the reports and the pace of a fight, which `rival` keeps going.
async fn is_reported(cluster: &Cluster, manager: &Manager, culprit: &str, rival: impl AsyncFn()) {
    let story = async {
        let says = |event: &Value, words| event["message"].as_str().unwrap().contains(words);
        let is_it = |event: &Value| event["reason"] == "WriteContested" && says(event, COPY) && says(event, culprit);
        let events = cluster.wait_for_list(EVENT, |events| events.iter().any(is_it)).await;
        assert!(events.iter().all(|event| event["type"] == "Warning" && event["involvedObject"]["name"] == "prize"));
        snapshot_where(manager, "a contested key", |snapshot| snapshot["keys"][0]["contested"] == true).await;
        assert_eq!(contested_keys(manager).await, 1.0);

        let reported = Audit::now();
        let writes = eventually("one more round", async || {
            let writes = cluster.audit().await.by(manager.user()).writes().resource("secrets");
            ensure!(!writes.since(reported).is_empty());
            Ok(writes)
        })
        .await;
        let [.., before, last] = &writes[..] else { panic!("{writes:?}") };
        assert!(last.received > before.received + Duration::from_secs(10), "{writes:?}");
        // Until an apply has had an effect in two different seconds, it passes for a harmless repeat.
        let is_apply = last.uri.contains("force=true");
        assert!(writes.succeeded().len() < if is_apply { 60 } else { 10 }, "{writes:?}");
    };
    let rounds = async {
        loop {
            rival().await;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::select! {
        () = story => {}
        _ = rounds => {}
    }
}

async fn start(cluster: &Cluster, trick: Option<&str>) -> Manager {
    script(cluster, "prize", "ours", trick).await;
    let manager = rehearsal(cluster).controllers("bystander").start();
    cluster.wait_for(SECRET, COPY, |_| true).await;
    manager
}

async fn against_a_rival(trick: Option<&str>) {
    let cluster = Cluster::shared().await;
    let manager = start(&cluster, trick).await;
    let theirs = json!({ "metadata": { "labels": { "value": "theirs" } } });
    let rival = async || _ = cluster.patch(SECRET, &format!("{COPY}?fieldManager=rival"), theirs.clone()).await;
    is_reported(&cluster, &manager, r#"the field manager "rival""#, rival).await;

    copied(&cluster, "bystander", "prize", "ours").await;
    troupe_tests::eventually_within(Duration::from_secs(90), "peace", async || {
        ensure!(contested_keys(&manager).await == 0.0);
        Ok(())
    })
    .await;
}

async fn against_a_deleter() {
    let cluster = Cluster::shared().await;
    let manager = start(&cluster, None).await;
    is_reported(&cluster, &manager, "another writer", async || _ = cluster.try_delete(SECRET, COPY).await).await;
}

async fn against_admission() {
    let flags = ["--feature-gates=MutatingAdmissionPolicy=true".into(), format!("--runtime-config={MUTATING}=true")];
    let cluster = Cluster::shared_as("admission", Sandbox::builder().api_server_flags(flags)).await;
    let name = cluster.namespace();
    let stamp = "Object{metadata: Object.metadata{labels: {'value': 'v' + oldObject.metadata.resourceVersion}}}";
    let spec = json!({
        "reinvocationPolicy": "Never",
        "matchConstraints": {
            "namespaceSelector": { "matchLabels": { "kubernetes.io/metadata.name": name } },
            "resourceRules": [{ "apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["secrets"] }],
        },
        "mutations": [{ "patchType": "ApplyConfiguration", "applyConfiguration": { "expression": stamp } }],
    });
    cluster.create(Kind::new(MUTATING, "MutatingAdmissionPolicy").object(name, json!({ "spec": spec }))).await;
    let binding = json!({ "spec": { "policyName": name } });
    cluster.create(Kind::new(MUTATING, "MutatingAdmissionPolicyBinding").object(name, binding)).await;
    let manager = start(&cluster, None).await;
    let path = format!("{}/{COPY}", cluster.path(SECRET).await);
    eventually("the policy to hold", async || {
        let copy = cluster.try_request(Method::PATCH, &path, Some(&json!({}))).await?;
        ensure!(copy["metadata"]["labels"]["value"] != "ours");
        Ok(())
    })
    .await;
    is_reported(&cluster, &manager, "a webhook", async || {}).await;
}

#[tokio::test]
async fn a_fight_is_slowed_down_and_reported_until_it_ends() {
    tokio::join!(against_a_rival(None), against_a_rival(Some("apply")), against_a_deleter(), against_admission());
}

#[tokio::test]
async fn an_apply_that_is_repeated_and_changes_nothing_is_no_fight() {
    let cluster = Cluster::shared().await;
    let manager = start(&cluster, Some("apply")).await;
    for round in 1..=12 {
        let before = Audit::now();
        cluster.patch(SECRET, COPY, json!({ "stringData": { "round": round.to_string() } })).await;
        eventually("another apply", async || {
            ensure!(!cluster.audit().await.since(before).by(manager.user()).writes().is_empty());
            Ok(())
        })
        .await;
    }
    assert_eq!(manager.logged("a write keeps being undone"), [] as [Value; 0]);
}

#[tokio::test]
async fn a_key_that_undoes_its_own_write_at_its_own_pace_is_in_no_fight() {
    let cluster = Cluster::shared().await;
    script(&cluster, "lamp", "1", Some("blink")).await;
    let manager = rehearsal(&cluster).ready().await;
    eventually("nine attempts", async || {
        ensure!(performances(&manager, "lamp").len() >= 9);
        Ok(())
    })
    .await;
    assert_eq!(manager.logged("a write keeps being undone"), [] as [Value; 0]);
}
