//! What needs no running control plane: the Seed here has no node, so no Pod ever starts.

use troupe_tests::Sandbox;
use troupe_tests::kinds::STATEFUL_SET;

use super::*;

#[tokio::test]
async fn a_shoot_can_be_deleted_however_far_it_got_and_sleeps_by_its_schedule() {
    let builder = Sandbox::builder().controllers(["namespace", "pvc-protection"]);
    let garden = Cluster::start_with(builder).await;
    let _manager = manager(&garden).start();
    garden.create(shoot("unplaced", json!({}))).await;
    reaches(&garden, "unplaced", "Unschedulable").await;
    garden.delete(SHOOT, "unplaced").await;
    garden.wait_until_gone(SHOOT, "unplaced").await;

    garden.create(seed(json!({}))).await;
    tokio::join!(
        half_built(&garden),
        in_a_foreign_namespace(&garden),
        with_its_namespace(&garden),
        by_schedule(&garden)
    );
}

async fn waits_for_etcd(garden: &Cluster, name: &str) -> Cluster {
    let is_waiting = |shoot: &Value| shoot["status"]["lastOperation"]["description"] == "Waiting for etcd";
    home(garden, &garden.wait_for(SHOOT, name, is_waiting).await)
}

async fn half_built(garden: &Cluster) {
    garden.create(shoot("half", json!({}))).await;
    let home = waits_for_etcd(garden, "half").await;
    home.delete(SECRET, "roots").await;
    reaches(garden, "half", "KeysLost").await;
    delete(garden, "half", &home).await;
}

async fn in_a_foreign_namespace(garden: &Cluster) {
    let name = format!("troupe--{}--foreign", garden.namespace());
    let namespace = garden.create(NAMESPACE.object(&name, json!({}))).await;
    let secret = garden.create(SECRET.object("foreign.kubeconfig", json!({}))).await;
    garden.create(shoot("foreign", json!({}))).await;
    reaches(garden, "foreign", "NamespaceTaken").await;
    garden.delete(SHOOT, "foreign").await;
    garden.wait_until_gone(SHOOT, "foreign").await;
    assert_eq!(garden.get(NAMESPACE, &name).await, Some(namespace));
    assert_eq!(garden.get(SECRET, "foreign.kubeconfig").await, Some(secret));
    assert!(garden.in_namespace(&name).list(SECRET).await.is_empty());
}

async fn with_its_namespace(garden: &Cluster) {
    let project = garden.in_new_namespace().await;
    project.create(shoot("doomed", json!({}))).await;
    let home = waits_for_etcd(&project, "doomed").await;
    project.delete(NAMESPACE, project.namespace()).await;
    project.wait_until_gone(SHOOT, "doomed").await;
    assert_eq!(garden.get(NAMESPACE, home.namespace()).await, None);
}

async fn by_schedule(garden: &Cluster) {
    let schedules = json!([{ "start": "0 0 1 1 *", "location": "Pacific/Auckland" }]);
    garden.create(shoot("nightly", json!({ "hibernation": { "schedules": schedules } }))).await;
    let home = waits_for_etcd(garden, "nightly").await;
    let before = garden.get(SHOOT, "nightly").await.expect("the Shoot");
    // As if it had been awake since before the last New Year.
    garden.patch_status(SHOOT, "nightly", json!({ "hibernation": { "since": "2020-06-01T00:00:00Z" } })).await;
    let asleep = reaches(garden, "nightly", "Hibernated").await;
    assert_eq!(asleep["metadata"]["generation"], before["metadata"]["generation"]);
    assert_eq!(address(&asleep), address(&before));
    assert_eq!(home.get(STATEFUL_SET, "etcd").await.expect("etcd")["spec"]["replicas"], 0);

    let unknown = json!([{ "start": "0 0 1 1 *", "location": "Mars/Olympus" }]);
    garden.patch(SHOOT, "nightly", json!({ "spec": { "hibernation": { "schedules": unknown } } })).await;
    assert_eq!(reaches(garden, "nightly", "InvalidSchedule").await["status"]["hibernated"], true);
    garden
        .patch(SHOOT, "nightly", json!({ "spec": { "hibernation": { "schedules": schedules, "enabled": false } } }))
        .await;
    waits_for_etcd(garden, "nightly").await;
}
