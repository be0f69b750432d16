//! Replacing a Shoot's root keys while it serves.

use troupe_tests::kinds::{EVENT, NODE};
use troupe_tests::{Bucket, Node, Writer};

use super::joining::issue_token;
use super::operating::*;
use super::*;

#[tokio::test]
#[cfg_attr(not(local_node), ignore = "a local node needs Linux on x86-64")]
async fn the_keys_are_replaced_in_two_phases_that_spare_clients_and_workers_and_older_backups_still_restore() {
    let (garden, bucket) = tokio::join!(host(), Bucket::start());
    let _operator = operator(&garden).await;
    garden.create(seed(json!({ "backup": bucket.for_seed(&garden).await }))).await;
    garden.create(shoot("dev", json!({}))).await;
    let home = home(&garden, &reaches(&garden, "dev", "Running").await);
    let (old, inside) = (kubeconfig(&garden, "dev").await, log_in(&garden, "dev").await);
    remember(&inside, "data").await;
    let (backup, token) = (back_up(&garden, "dev").await, issue_token(&inside).await);
    let worker = Node::builder(&old).bootstrap_token(&token).start().await.unwrap();
    let roots = home.get(SECRET, "roots").await.unwrap();

    let writer = Writer::start(&old).await;
    request(&garden, "dev", "rotate-credentials-start").await;
    let prepared = enters(&garden, "Prepared").await;
    writer.longest_gap().await;
    assert_eq!(writer.distrusted(), [""; 0]);
    assert!(text(&condition(&prepared, "EveryNodeRotated")["message"]).contains(worker.name()), "{prepared:#}");
    request(&garden, "dev", "rotate-credentials-complete").await;
    let is_refusal =
        |event: &Value| event["reason"] == "OperationRefused" && text(&event["message"]).contains(worker.name());
    garden.wait_for_list(EVENT, |events| events.iter().any(is_refusal)).await;
    enters(&garden, "Prepared").await;

    let (new, name) = (kubeconfig(&garden, "dev").await, worker.name().to_owned());
    drop(worker);
    inside.delete(NODE, &name).await;
    let worker = Node::builder(&new).bootstrap_token(&token).start().await.unwrap();
    inside.wait_for(NODE, worker.name(), |node| node["metadata"]["labels"]["troupe.dev/authority"].is_string()).await;
    let inside = garden.log_in(&new).await;
    writer.assert_nothing_lost(&inside).await;
    let writer = Writer::start(&new).await;
    request(&garden, "dev", "rotate-credentials-complete").await;
    enters(&garden, "Completed").await;
    writer.longest_gap().await;
    assert_eq!(writer.distrusted(), [""; 0]);
    writer.assert_nothing_lost(&inside).await;
    drop(writer);
    let (lease, leases) = (Kind::new("coordination.k8s.io/v1", "Lease"), inside.in_namespace("kube-node-lease"));
    let seen = leases.get(lease, worker.name()).await;
    leases.wait_for(lease, worker.name(), |lease| Some(lease) != seen.as_ref()).await;
    drop(worker);

    let rotated = home.get(SECRET, "roots").await.unwrap();
    let files = |secret: &Value| Vec::from_iter(secret["data"].as_object().unwrap().keys().cloned());
    assert_eq!(files(&rotated), files(&roots));
    assert!(files(&roots).iter().all(|name| file(&rotated, name) != file(&roots, name)));
    let ((old_server, old_user), (server, _)) = (parts(&old), parts(&kubeconfig(&garden, "dev").await));
    let only_the_new_keys_work = async || {
        assert!(recalls(&log_in(&garden, "dev").await, "data").await);
        assert!(call(&old_server, &json!({}), "/readyz").await.is_err());
        assert!(is_unauthorized(call(&server, &old_user, "/api").await));
    };
    home.wait_for_list(POD, |pods| pods.len() == 4).await;
    only_the_new_keys_work().await;

    last_backup(&garden, "dev").await;
    request(&garden, "dev", &format!("restore={backup}")).await;
    assert_eq!(restored(&garden, "dev").await["state"], "Succeeded");
    awaits(&home, SECRET, "roots", |roots| roots["data"] == rotated["data"]).await;
    reaches(&garden, "dev", "Running").await;
    only_the_new_keys_work().await;
}

async fn enters(garden: &Cluster, phase: &str) -> Value {
    awaits(garden, SHOOT, "dev", |shoot| {
        shoot["status"]["credentials"]["rotation"]["phase"] == phase && condition(shoot, "Ready")["status"] == "True"
    })
    .await
}
