//! Real mutating webhooks. The plans' own tests have more cases.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use troupe_tests::{Admission, Webhook};

use super::*;

async fn webhook(fleet: &Fleet, admit: impl Fn(&mut Value) + Send + Sync + 'static) -> Webhook {
    let admit = move |workload: &mut Value| {
        admit(workload);
        Admission::Allow
    };
    fleet.webhook(fleet.plain_deployment(), Duration::from_secs(10), admit).await
}

fn pod_spec(workload: &mut Value) -> &mut Value {
    &mut workload["spec"]["template"]["spec"]
}

#[tokio::test]
async fn a_container_that_is_injected_once_is_in_the_next_pods_too() {
    let (fleet, manager) = Fleet::start(Cluster::shared().await, &["a"]).await;
    let _webhook = webhook(&fleet, |workload| {
        let marker = &mut workload["spec"]["template"]["metadata"]["annotations"]["example.test/injected"];
        if std::mem::replace(marker, "yes".into()).is_null() {
            pod_spec(workload)["initContainers"] = json!([{"name": "fetch", "image": "fetch:1"}]);
        }
    })
    .await;
    fleet.create(fleet.daemon("web")).await;
    fleet.wait_for_images(&[("a", "web:1")]).await;
    fleet.set_image("web:2").await;
    let all = fleet.wait_for_images(&[("a", "web:2")]).await;
    assert_eq!(pods(&all["a"])["spec"]["initContainers"][0]["name"], "fetch");
    fleet.assert_restart_writes_nothing(manager).await;
}

#[tokio::test]
async fn a_webhook_that_differs_at_each_write_restarts_pods_only_within_the_limit() {
    let (fleet, manager) = Fleet::start(Cluster::shared().await, &["a", "b"]).await;
    let count = AtomicUsize::new(0);
    let _webhook = webhook(&fleet, move |workload| {
        let seen_at = count.fetch_add(1, Ordering::Relaxed).to_string();
        pod_spec(workload)["containers"][0]["env"] = json!([{"name": "SEEN_AT", "value": seen_at}]);
    })
    .await;
    let mut daemon = fleet.daemon("web");
    daemon["metadata"]["annotations"] = json!({"troupe.dev/max-unavailable-pools": "1"});
    fleet.create(daemon).await;
    let first = fleet.wait_for_images(&[("a", "web:1"), ("b", "web:1")]).await;
    for workload in first.values() {
        fleet.finish(DEPLOYMENT, workload).await;
    }
    fleet.wait_for_reason("Ready", "AllPoolsReady").await;
    fleet.assert_restart_writes_nothing(manager).await;
    assert_eq!(
        fleet
            .audit()
            .await
            .resource("deployments")
            .filter(|it| it.verb == "update" && it.namespace == fleet.namespace() && it.is_write())
            .len(),
        0
    );

    let manager = fleet.replica().start();
    fleet.set("/spec/replicas", 1).await;
    let message = fleet.wait_for_condition("RolledOut", |it| text(&it["message"]).contains("in progress")).await;
    assert!(message.ends_with(&format!("waiting: {}", fleet.pool("b"))), "{message}");
    fleet.assert_restart_writes_nothing(manager).await;

    let _manager = fleet.replica().start();
    fleet.finish(DEPLOYMENT, &first["a"]).await;
    fleet.wait_for(DEPLOYMENT, name(&first["b"]), |workload| workload["spec"]["replicas"] == 1).await;
}

#[tokio::test]
async fn a_webhook_that_always_appends_a_container_fails_no_update() {
    let (fleet, manager) = Fleet::start(Cluster::shared().await, &["a"]).await;
    let sidecar = |workload: &mut Value| {
        pod_spec(workload)["containers"].as_array_mut().unwrap().push(json!({"name": "side", "image": "side:1"}));
    };
    let _webhook = webhook(&fleet, sidecar).await;
    fleet.create(fleet.daemon("web")).await;
    let first = fleet.wait_for_images(&[("a", "web:1")]).await.remove("a").unwrap();
    fleet.set("/spec/replicas", 3).await;
    let scaled = fleet.wait_for(DEPLOYMENT, name(&first), |workload| workload["spec"]["replicas"] == 3).await;
    assert_eq!(pods(&scaled), pods(&first));
    fleet.finish(DEPLOYMENT, &first).await;
    fleet.wait_for_reason("Ready", "AllPoolsReady").await;
    fleet.assert_restart_writes_nothing(manager).await;
}

#[tokio::test]
async fn a_webhook_that_drops_our_annotations_makes_no_loop() {
    let (fleet, manager) = Fleet::start(Cluster::shared().await, &["a"]).await;
    let _webhook = webhook(&fleet, |workload| workload["metadata"]["annotations"] = json!({})).await;
    fleet.create(fleet.daemon("web")).await;
    fleet.wait_for_event("web", "AnnotationDropped").await;
    fleet.set_image("web:2").await;
    fleet.wait_for_images(&[("a", "web:2")]).await;
    fleet.assert_settles(&manager).await;
    assert_eq!(fleet.audit().await.by(manager.user()).writes().resource("deployments").len(), 2);
    fleet.assert_restart_writes_nothing(manager).await;
}

#[tokio::test]
async fn a_namespace_whose_webhook_hangs_holds_up_no_other() {
    let hung = Fleet(Cluster::shared().await);
    let other = Fleet(hung.in_new_namespace().await);
    let _manager = hung.replica().flag(format!("--namespaces={},{}", hung.namespace(), other.namespace())).start();
    other.add_pools(&["a"]).await;
    other.create(other.daemon("web")).await;
    let workload = other.wait_for_images(&[("a", "web:1")]).await.remove("a").unwrap();
    let for_daemons = |workload: &mut Value| match workload["metadata"]["name"] == "plain" {
        true => Admission::Allow,
        false => Admission::Hang,
    };
    let webhook = hung.webhook(hung.plain_deployment(), Duration::from_secs(10), for_daemons).await;
    hung.add_pools(&["a", "b", "c", "d"]).await;
    let daemons = ["web", "two", "three", "four", "five"];
    for daemon in daemons {
        hung.create(hung.daemon(daemon)).await;
    }
    let tried = || webhook.calls().iter().map(|it| name(it).to_owned()).collect::<BTreeSet<_>>().len();
    eventually("more writes to hang than there are workers", async || {
        ensure!(tried() > 4);
        Ok(())
    })
    .await;

    other.delete(DEPLOYMENT, name(&workload)).await;
    other.wait_for_images(&[("a", "web:1")]).await;
    let writes = hung.audit().await.resource("deployments").writes();
    let timed_out = writes.filter(|write| write.namespace == hung.namespace());
    assert!(timed_out.is_empty(), "the repair waited for {timed_out:?}");

    for daemon in daemons {
        hung.wait_for(DAEMON, daemon, |it| text(&condition(it, "Ready")["message"]).contains("failed calling webhook"))
            .await;
    }
    eventually("every pool to have had its turn", async || {
        ensure!(tried() == 20);
        Ok(())
    })
    .await;
}
