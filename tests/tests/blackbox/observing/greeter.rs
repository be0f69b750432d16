//! The example that the guide begins with is a complete operator.

use std::process::Command;

use anyhow::ensure;
use serde_json::{Value, json};
use troupe_tests::{Cluster, Kind, Lease, binary, eventually, kinds::CONFIG_MAP};

use super::{collector::Collector, metrics::Scrape};

const SOURCE: &str = include_str!("../../../../examples/greeter/src/main.rs");
const GREETING: Kind = Kind::new("example.com/v1", "Greeting");

#[test]
fn the_example_has_at_most_sixty_lines_and_is_the_one_in_the_guide() {
    assert!(SOURCE.lines().count() <= 60);
    assert!(include_str!("../../../../docs/writing-a-controller.md").contains(SOURCE));
}

#[tokio::test]
async fn the_example_elects_installs_reconciles_and_reports_under_its_own_roles() {
    let (cluster, collector) = tokio::join!(Cluster::shared(), Collector::start(true));
    let (greeter, user) = (binary("greeter"), cluster.new_user());
    let flags = Lease::LONG.flags(cluster.namespace());
    let roles = Command::new(&greeter).env_clear().arg("rbac").args(flags).output().unwrap().stdout;
    cluster.sandbox().grant(&user.user, str::from_utf8(&roles).unwrap()).await.unwrap();
    let replica = cluster.manager().program(greeter).user(&user).elected(Lease::LONG).in_own_namespace();
    let manager = replica.env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.endpoint).ready().await;
    manager.wait_for_log("became leader").await;
    manager.wait_for_log("caches are synced").await;

    let is_ready = |greeting: &Value| {
        let mut conditions = greeting["status"]["conditions"].as_array().into_iter().flatten();
        conditions.any(|it| it["status"] == "True" && it["observedGeneration"] == greeting["metadata"]["generation"])
    };
    cluster.create(GREETING.object("hello", json!({ "spec": { "name": "world" } }))).await;
    let greeting = cluster.wait_for(GREETING, "hello", is_ready).await;
    let name = &format!("greeting-{}", greeting["metadata"]["uid"].as_str().unwrap());
    assert_eq!(cluster.get(CONFIG_MAP, name).await.unwrap()["data"]["text"], "Hello, world!");

    cluster.delete(CONFIG_MAP, name).await;
    cluster.wait_for(CONFIG_MAP, name, |map| map["data"]["text"] == "Hello, world!").await;
    cluster.patch(GREETING, "hello", json!({ "spec": { "name": "moon" } })).await;
    let changed = cluster.wait_for(GREETING, "hello", is_ready).await;
    assert_eq!(cluster.get(CONFIG_MAP, name).await.unwrap()["data"]["text"], "Hello, moon!");
    let since = |greeting: &Value| greeting["status"]["conditions"][0]["lastTransitionTime"].clone();
    assert_eq!(since(&changed), since(&greeting));
    // The schema lets each writer own its conditions by type.
    assert!(changed["metadata"]["managedFields"].to_string().contains(r#"k:{\"type\":\"Ready\"}"#));

    assert!(Scrape::of(&manager).await.sum("controller_runtime_reconcile_total", &[]) >= 2.0);
    assert!(manager.terminate().await.success());
    eventually("spans to be sent", async || {
        ensure!(collector.heads.lock().iter().any(|head| head.starts_with("POST /v1/traces ")));
        Ok(())
    })
    .await;
    assert!(cluster.audit().await.by(&user.user).filter(|request| request.code == 403).is_empty());
}
