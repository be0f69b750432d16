//! What an author is offered beside `reconcile`.

use anyhow::ensure;
use serde_json::{Value, json};
use troupe_tests::{
    Cluster, Kind, Lease, eventually,
    kinds::{CONFIG_MAP, EVENT, LEASE, SECRET},
};

use super::{both_work, copied, performances, rehearsal, script};

const SERVICE: Kind = Kind::new("v1", "Service");

fn service(name: &str, metadata: Value) -> Value {
    SERVICE.object(name, json!({ "metadata": metadata, "spec": { "clusterIP": "None" } }))
}

#[tokio::test]
async fn a_paused_object_is_left_alone_until_it_is_resumed() {
    let cluster = Cluster::shared().await;
    let manager = rehearsal(&cluster).ready().await;
    let paused = json!({ "metadata": { "annotations": { "troupe.dev/paused": "true" } }, "data": { "value": "1" } });
    cluster.create(CONFIG_MAP.object("resting", paused)).await;
    manager.wait_for_log("object is paused").await;
    both_work(&cluster).await;
    assert_eq!(cluster.get(SECRET, "victim-resting").await, None);

    cluster.patch(CONFIG_MAP, "resting", json!({ "metadata": { "annotations": null } })).await;
    copied(&cluster, "victim", "resting", "1").await;
}

#[tokio::test]
async fn a_terminal_error_waits_for_a_change() {
    let cluster = Cluster::shared().await;
    let manager = rehearsal(&cluster).controllers("victim,bystander").ready().await;
    both_work(&cluster).await;
    script(&cluster, "hopeless", "1", Some("give-up")).await;
    copied(&cluster, "bystander", "hopeless", "1").await;
    assert_eq!(manager.wait_for_log("reconcile failed").await["will_retry"], false);
    both_work(&cluster).await;
    // The bystander's Secret has the same owner, and so is news to the victim once.
    assert!(performances(&manager, "hopeless").len() <= 2);

    script(&cluster, "hopeless", "2", None).await;
    copied(&cluster, "victim", "hopeless", "2").await;
}

#[tokio::test]
async fn a_finalizer_holds_an_object_until_its_cleanup_is_done() {
    let cluster = Cluster::shared().await;
    let manager = rehearsal(&cluster).controllers("janitor").ready().await;
    script(&cluster, "user", "web", None).await;
    cluster.create(service("unselected", json!({}))).await;
    cluster.create(service("web", json!({ "labels": { "swept": "true" }, "finalizers": ["example.com/other"] }))).await;
    let finalizers = |wanted: Value| move |web: &Value| web["metadata"]["finalizers"] == wanted;
    cluster.wait_for(SERVICE, "web", finalizers(json!(["example.com/other", "troupe.dev/janitor"]))).await;
    assert!(cluster.get(SERVICE, "unselected").await.unwrap()["metadata"]["finalizers"].is_null());

    cluster.delete(SERVICE, "web").await;
    assert_eq!(manager.wait_for_log("reconcile failed").await["error"], "user still names it");
    script(&cluster, "user", "another", None).await;
    cluster.wait_for(SERVICE, "web", finalizers(json!(["example.com/other"]))).await;
}

#[tokio::test]
async fn a_status_write_returns_what_the_next_one_needs() {
    let cluster = Cluster::shared().await;
    let manager = rehearsal(&cluster).controllers("janitor").ready().await;
    cluster.create(service("web", json!({ "labels": { "swept": "true" }, "annotations": { "report": "" } }))).await;
    cluster.wait_for(SERVICE, "web", |web| web["status"]["conditions"][0]["reason"] == "Done").await;
    assert!(cluster.audit().await.by(manager.user()).filter(|request| request.code == 409).is_empty());
}

#[tokio::test]
async fn a_repeated_event_is_counted_and_not_repeated() {
    let cluster = Cluster::shared().await;
    let _manager = rehearsal(&cluster).controllers("janitor").ready().await;
    cluster.create(service("web", json!({ "labels": { "swept": "true" } }))).await;
    let first = cluster.wait_for_list(EVENT, |events| !events.is_empty()).await.remove(0);
    assert_eq!(first["message"], "<all> is \"clean\"");
    assert_eq!(
        (&first["involvedObject"]["kind"], &first["source"]["component"]),
        (&json!("Service"), &json!("janitor"))
    );

    script(&cluster, "waker", "web", None).await;
    let events = cluster.wait_for_list(EVENT, |events| events[0]["count"].as_u64() > first["count"].as_u64()).await;
    assert_eq!(events.len(), 1);
}

#[tokio::test]
async fn a_client_for_another_cluster_that_outlives_its_reconcile_dies_with_the_term() {
    let cluster = Cluster::shared().await;
    let manager = rehearsal(&cluster).controllers("janitor").elected(Lease::LONG).ready().await;
    let pest = cluster.new_admin();
    let metadata = json!({ "labels": { "swept": "true" }, "annotations": { "pester": pest.text() } });
    cluster.create(service("web", metadata)).await;
    let writes = async || cluster.audit().await.by(&pest.user).verb("create").len();
    eventually("the pest to write", async || {
        ensure!(writes().await > 0);
        Ok(())
    })
    .await;

    // The next term must not revive the old client, nor start another pest.
    cluster.patch(SERVICE, "web", json!({ "metadata": { "annotations": null } })).await;
    cluster.wait_for_list(EVENT, |events| events.iter().any(|event| event["count"].as_u64() > Some(1))).await;
    cluster.delete(LEASE, Lease::LONG.name).await;
    let refusal = manager.wait_for_log("pestering failed").await;
    assert!(refusal["error"].as_str().unwrap().contains("term as leader is over"), "{refusal}");
    let so_far = writes().await;
    eventually("a new term, and more attempts", async || {
        ensure!(manager.logged("became leader").len() == 2 && manager.logged("pestering failed").len() > 10);
        Ok(())
    })
    .await;
    assert_eq!(writes().await, so_far);
}
