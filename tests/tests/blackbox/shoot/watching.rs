//! What Troupe learns from watching a Seed.

use troupe_tests::kinds::{CONFIG_MAP, DEPLOYMENT, STATEFUL_SET};
use troupe_tests::{Audit, Match, Sandbox};

use super::*;

const HOURLY: &str = "--shoot-check-interval=1h";

fn hibernated(name: &str) -> Value {
    shoot(name, json!({ "hibernation": { "enabled": true } }))
}

async fn register(garden: &Cluster, kubeconfig: String) {
    garden.create(SECRET.object("far", json!({ "stringData": { "kubeconfig": kubeconfig } }))).await;
    let far = seed(json!({ "secretRef": { "namespace": garden.namespace(), "name": "far" } }));
    eventually("the CRDs", async || Ok(garden.try_create(far.clone()).await?)).await;
}

#[tokio::test]
#[cfg_attr(not(local_node), ignore = "a local node needs Linux on x86-64")]
async fn the_trouble_of_a_control_plane_is_seen_at_once() {
    let garden = Cluster::start_with(Sandbox::builder().node()).await;
    let _manager = manager(&garden).flag(HOURLY).start();
    garden.create(seed(json!({}))).await;
    garden.create(shoot("dev", json!({}))).await;
    let home = home(&garden, &reaches(&garden, "dev", "Running").await);

    // With no Pod allowed, the one that is deleted is not replaced.
    let quota = json!({ "spec": { "hard": { "pods": "0" } } });
    home.create(Kind::new("v1", "ResourceQuota").object("none", quota)).await;
    let pods = home.list(POD).await;
    let mut names = pods.iter().map(|pod| text(&pod["metadata"]["name"]));
    home.delete(POD, names.find(|name| name.starts_with("kube-scheduler")).unwrap()).await;
    let shoot = reaches(&garden, "dev", "Unhealthy").await;
    assert!(text(&condition(&shoot, "ControlPlaneHealthy")["message"]).contains("kube-scheduler is not ready"));
}

#[tokio::test]
async fn a_hibernated_shoot_is_not_polled_and_is_still_repaired() {
    let garden = Cluster::start().await;
    let (proxy, mut access) = (garden.proxy(), garden.new_admin());
    access.server = proxy.url();
    let _manager = manager(&garden).start();
    register(&garden, access.text()).await;
    garden.create(hibernated("dev")).await;
    let home = home(&garden, &reaches(&garden, "dev", "Hibernated").await);

    // It is checked every second if at all, as often as its Seed is probed.
    eventually("three probes with no other request", async || {
        let since = Audit::now();
        let probes = || proxy.requests(Match::any().and(|request| request.uri == "/version")).len();
        let before = probes();
        eventually("three probes", async || (probes() >= before + 3).then_some(()).context("fewer")).await;
        let asked = garden.audit().await.by(&access.user).since(since).filter(|it| it.uri.contains(home.namespace()));
        ensure!(asked.is_empty(), "{asked:?}");
        Ok(())
    })
    .await;

    let policy = Kind::new("networking.k8s.io/v1", "NetworkPolicy");
    let policy_name = text(&home.list(policy).await[0]["metadata"]["name"]).to_owned();
    for (kind, name) in [
        (SECRET, "kube-scheduler"),
        (CONFIG_MAP, "record"),
        (SERVICE, "kube-apiserver"),
        (DEPLOYMENT, "kube-scheduler"),
        (STATEFUL_SET, "etcd"),
        (policy, &policy_name),
    ] {
        let old = home.get(kind, name).await.unwrap();
        home.delete(kind, name).await;
        home.wait_for(kind, name, |new| new["metadata"]["uid"] != old["metadata"]["uid"]).await;
        reaches(&garden, "dev", "Hibernated").await;
    }
    let unlabel = json!({ "metadata": { "labels": { "app.kubernetes.io/managed-by": null } } });
    home.patch(NAMESPACE, home.namespace(), unlabel).await;
    home.wait_for(NAMESPACE, home.namespace(), |it| {
        it["metadata"]["labels"]["app.kubernetes.io/managed-by"] == "troupe"
    })
    .await;

    let watches = garden.audit().await.by(&access.user).verb("watch");
    assert!(!watches.resource("secrets").is_empty());
    assert!(watches.iter().all(|watch| watch.uri.contains("labelSelector=app.kubernetes.io")), "{watches:?}");
    assert!(proxy.requests(Match::verb("watch")).iter().all(|watch| watch.accept.contains("as=PartialObjectMetadata")));
}

#[tokio::test]
async fn a_seed_that_may_not_be_watched_says_so_and_is_polled_until_it_may() {
    let garden = Cluster::start().await;
    let access = garden.new_user();
    garden.sandbox().grant(&access.user, &crate::released::read("roles.yaml")).await.unwrap();
    let _manager = manager(&garden).start();
    register(&garden, access.text()).await;
    garden.create(hibernated("dev")).await;
    let home = home(&garden, &reaches(&garden, "dev", "Hibernated").await);
    let seed = garden.wait_for(SEED, "local", |seed| condition(seed, "Watched")["status"] == "False").await;
    assert_eq!(condition(&seed, "Watched")["reason"], "WatchForbidden");
    assert_eq!(condition(&seed, "Ready")["status"], "True");

    home.delete(SECRET, "kube-scheduler").await;
    home.wait_for(SECRET, "kube-scheduler", |_| true).await;
    garden.grant_everything(&access.user).await;
    garden.wait_for(SEED, "local", |seed| condition(seed, "Watched").is_null()).await;
}
