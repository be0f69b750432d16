//! The Events that a controller writes, and the warnings that the API server gives it.

use troupe_tests::kinds::{EVENT, SERVICE};
use troupe_tests::{Fault, Match};

use super::*;

fn swept(name: &str, annotations: Value) -> Value {
    let metadata = json!({ "labels": { "swept": "true" }, "annotations": annotations });
    SERVICE.object(name, json!({ "metadata": metadata, "spec": { "ports": [{ "port": 80 }] } }))
}

#[tokio::test]
async fn events_hold_up_no_reconcile_and_a_flood_about_one_object_is_cut_short() {
    let cluster = Cluster::shared().await;
    let proxy = cluster.proxy();
    let held = proxy.inject(Match::writes().resource("events"), Fault::Hold);
    let _manager = rehearsal(&cluster).controllers("janitor").through(&proxy).start();
    cluster.create(swept("noisy", json!({ "chatter": "100", "report": "" }))).await;
    cluster.wait_for(SERVICE, "noisy", |service| service["status"]["conditions"][0]["reason"] == "Done").await;
    held.wait_for_hit(1).await;
    held.lift();

    // Events are written in order.
    cluster.create(swept("last", json!({}))).await;
    let is_about = |event: &Value, name: &str| event["involvedObject"]["name"] == name;
    let events = cluster.wait_for_list(EVENT, |events| events.iter().any(|event| is_about(event, "last"))).await;
    let counts = events.iter().filter(|event| is_about(event, "noisy")).map(|event| event["count"].as_u64().unwrap());
    assert_eq!(counts.sum::<u64>(), 25);
}

#[tokio::test]
async fn a_warning_is_logged_once_and_given_to_each_reconcile_that_drew_it() {
    const WARNING: &str = r#"unknown field "dta""#;
    let cluster = Cluster::shared().await;
    let manager = rehearsal(&cluster).ready().await;
    for name in ["one", "two"] {
        script(&cluster, name, "1", Some("misspell")).await;
    }
    manager.wait_for_log_count("misspelled", 2).await;
    assert!(manager.logged("misspelled").iter().all(|entry| entry["warnings"] == WARNING));
    let warned: Vec<_> = manager.logged("the API server warns").iter().map(|entry| entry["warning"].clone()).collect();
    assert_eq!(warned, [WARNING]);
}
