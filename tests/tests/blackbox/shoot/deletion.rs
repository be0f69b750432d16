//! What needs no running control plane: the Seed here has no node, so no Pod ever starts.

use troupe_tests::kinds::{EVENT, STATEFUL_SET};
use troupe_tests::{Manager, Sandbox};

use super::*;

#[tokio::test]
async fn a_shoot_can_be_deleted_however_far_it_got_and_sleeps_by_its_schedule() {
    let builder = Sandbox::builder().controllers(["namespace", "pvc-protection"]);
    let garden = Cluster::start_with(builder).await;
    let manager = manager(&garden).flag("--log-level=debug").start();
    garden.create(shoot("unplaced", json!({}))).await;
    reaches(&garden, "unplaced", "Unschedulable").await;
    garden.delete(SHOOT, "unplaced").await;
    garden.wait_until_gone(SHOOT, "unplaced").await;

    garden.create(seed(json!({}))).await;
    tokio::join!(
        half_built(&garden),
        in_a_foreign_namespace(&garden),
        with_its_namespace(&garden),
        by_schedule(&garden),
        with_its_secrets_refused(&garden, &manager)
    );
    on_a_seed_that_changes(&garden).await;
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

async fn with_its_secrets_refused(garden: &Cluster, manager: &Manager) {
    const QUOTE: &str = "as if from the Secret";
    refuse(garden, ("", "secrets"), "!request.namespace.endsWith('refused')", QUOTE).await;
    garden.create(NAMESPACE.object("refused", json!({}))).await;
    eventually("the policy to be in force", async || {
        let answer = garden.in_namespace("refused").try_create(SECRET.object(&garden.unique("try"), json!({}))).await;
        ensure!(answer.is_err_and(|error| error.to_string().contains(QUOTE)));
        Ok(())
    })
    .await;

    garden.create(shoot("refused", json!({}))).await;
    let refused = reaches(garden, "refused", "WriteFailed").await;
    assert!(
        text(&condition(&refused, "Ready")["message"])
            .contains("the server answered 422 Unprocessable Entity. Its reason is withheld")
    );
    delete(garden, "refused", &home(garden, &refused)).await;
    assert!(!json!([refused, garden.list(EVENT).await, manager.log()]).to_string().contains(QUOTE));
}

/// The Seed is this cluster at first, and then one that has none of its Shoots.
async fn on_a_seed_that_changes(garden: &Cluster) {
    let store = async |cluster: &Cluster| {
        let kubeconfig = cluster.new_admin().text();
        garden.apply(SECRET.object("moving", json!({ "stringData": { "kubeconfig": kubeconfig } }))).await;
    };
    let class = |name| json!({ "loadBalancerServices": { "class": format!("example.com/{name}") } });
    store(garden).await;
    let spec = json!({
        "provider": { "type": "local", "region": "local" },
        "secretRef": { "namespace": garden.namespace(), "name": "moving" },
        "exposure": { "type": "LoadBalancer" },
        "settings": class("old"),
    });
    garden.create(SEED.object("moving", json!({ "spec": spec }))).await;
    garden.create(shoot("left", json!({ "seedName": "moving" }))).await;
    let lacks_address = |shoot: &Value| shoot["status"]["lastOperation"]["description"] == "Waiting for an address";
    let home = home(garden, &garden.wait_for(SHOOT, "left", lacks_address).await);
    let mut settings = class("new");
    settings["loadBalancerServices"]["sourceRanges"] = json!(["127.0.0.0/8"]);
    garden.patch(SEED, "moving", json!({ "spec": { "settings": settings } })).await;
    let service =
        home.wait_for(SERVICE, "kube-apiserver", |it| it["spec"]["loadBalancerSourceRanges"].is_array()).await;
    assert_eq!(service["spec"]["loadBalancerClass"], "example.com/old");

    let other = Cluster::shared().await;
    store(&other).await;
    garden.delete(SHOOT, "left").await;
    awaits(garden, SHOOT, "left", |shoot| shoot["status"]["lastOperation"]["type"] == "Delete").await;
    garden.wait_for(SEED, "moving", |seed| condition(seed, "Ready")["reason"] == "ClusterChanged").await;
    reaches(garden, "left", "SeedNotReady").await;
    assert_eq!(other.get(NAMESPACE, home.namespace()).await, None);
    let identity = &other.get(NAMESPACE, "kube-system").await.expect("it exists")["metadata"]["uid"];
    annotate(garden, SEED, "moving", "troupe.dev/accept-cluster", identity).await;
    garden.wait_until_gone(SHOOT, "left").await;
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
