//! Two Shoots on a Seed that is another cluster.

use troupe_tests::kinds::{CONFIG_MAP, STATEFUL_SET};
use troupe_tests::{Audit, Sandbox};

use super::*;

#[tokio::test]
#[cfg_attr(not(local_node), ignore = "a local node needs Linux on x86-64")]
async fn shoots_on_another_cluster_are_kept_apart_and_outlast_its_absence() {
    let (garden, host) = tokio::join!(Cluster::start(), Cluster::start_with(Sandbox::builder().node()));
    let on_host = host.new_admin();
    garden.create(SECRET.object("host", json!({ "stringData": { "kubeconfig": on_host.text() } }))).await;
    let manager = manager(&garden).start();
    let node = host.node().address().to_string();
    garden
        .create(seed(json!({
            "secretRef": { "namespace": garden.namespace(), "name": "host" },
            "exposure": { "type": "NodePort", "address": node },
        })))
        .await;
    let foreign = garden.create(SECRET.object("b.kubeconfig", json!({ "stringData": { "mine": "yes" } }))).await;
    garden.create(shoot("a", json!({ "kubernetes": { "kubeAPIServer": { "certSANs": ["a.example"] } } }))).await;
    garden.create(shoot("b", json!({}))).await;

    let a = reaches(&garden, "a", "Running").await;
    assert!(address(&a).starts_with(&format!("https://{node}:")));
    reaches(&garden, "b", "SecretTaken").await;
    assert_eq!(garden.get(SECRET, "b.kubeconfig").await, Some(foreign));
    garden.delete(SECRET, "b.kubeconfig").await;
    let b = reaches(&garden, "b", "Running").await;
    let (home_a, home_b) = (home(&host, &a), home(&host, &b));
    assert_eq!(garden.get(NAMESPACE, home_a.namespace()).await, None);
    for kind in [SECRET, SERVICE, STATEFUL_SET, CLAIM] {
        assert!(home_a.list(kind).await.iter().all(|object| object["metadata"]["ownerReferences"].is_null()));
    }
    let inside = garden.log_in(&kubeconfig(&garden, "a").await).await;
    remember(&inside, "first").await;
    let signed = |info: &Value| info["data"]["kubeconfig"].is_string();
    let info = inside.in_namespace("kube-public").wait_for(CONFIG_MAP, "cluster-info", signed).await;

    let since = Audit::now();
    let at_home = garden.writes_within(manager.user(), TWO_CHECKS).await;
    assert!(at_home.filter(|write| write.resource != "events").is_empty(), "{at_home:?}");
    let away = host.audit().await.by(&on_host.user).since(since);
    assert!(away.writes().is_empty(), "{:?}", away.writes());
    assert_eq!(inside.in_namespace("kube-public").get(CONFIG_MAP, "cluster-info").await, Some(info));

    credentials_open_one_door(&garden, &home_a, &home_b).await;
    // From now on the Shoot refuses a write that Troupe wants to make.
    let (system, stuck) = (inside.in_namespace("kube-system"), json!({ "immutable": true, "data": null }));
    system.patch(CONFIG_MAP, "kubeadm-config", stuck).await;
    reaches(&garden, "a", "ShootRefused").await;
    let last = the_kubeconfig_is_kept_fresh_and_can_be_revoked(&garden).await;
    garden.log_in(&last).await.in_namespace("kube-system").delete(CONFIG_MAP, "kubeadm-config").await;

    hibernate(&garden, "b", true).await;
    garden.patch(SEED, "local", json!({ "spec": { "exposure": { "type": "LoadBalancer", "address": null } } })).await;
    let service =
        home_a.wait_for(SERVICE, "kube-apiserver", |it| it["status"]["loadBalancer"]["ingress"].is_array()).await;
    let moved = format!("https://{}:6443", text(&service["status"]["loadBalancer"]["ingress"][0]["ip"]));
    awaits(&garden, SHOOT, "a", |a| address(a) == moved).await;
    reaches(&garden, "a", "Running").await;
    let admin = kubeconfig(&garden, "a").await;
    assert!(admin.contains(&moved));
    assert!(recalls(&garden.log_in(&admin).await, "first").await);

    // With the Seed away, one Shoot is deleted by force and the other waits.
    host.sandbox().api_server().stop().await;
    for type_ in ["Ready", "APIServerAvailable", "ControlPlaneHealthy"] {
        awaits(&garden, SHOOT, "a", |a| condition(a, type_)["status"] == "Unknown").await;
    }
    garden.delete(SHOOT, "a").await;
    garden.delete(SHOOT, "b").await;
    awaits(&garden, SHOOT, "a", |a| a["status"]["lastOperation"]["type"] == "Delete").await;
    annotate(&garden, SHOOT, "b", "troupe.dev/force-deletion", &json!("true")).await;
    garden.wait_until_gone(SHOOT, "b").await;
    assert_eq!(kubeconfig(&garden, "a").await, admin);
    host.sandbox().api_server().start().await.expect("it starts");
    eventually_within(OPERATION, "the deletion", async || {
        ensure!(garden.try_get(SHOOT, "a").await?.is_none());
        Ok(())
    })
    .await;
    assert_eq!(host.get(NAMESPACE, home_a.namespace()).await, None);
    assert!(home_b.get(CLAIM, "etcd").await.is_some());
}

async fn credentials_open_one_door(garden: &Cluster, home_a: &Cluster, home_b: &Cluster) {
    let (a, b) = (Doors::of(garden, "a", home_a).await, Doors::of(garden, "b", home_b).await);
    for user in [&a.admin, &a.troupe] {
        call(&a.api_server, user, "/api/v1/secrets").await.expect("its own API server");
        assert!(is_unauthorized(call(&b.api_server, user, "/api/v1/secrets").await));
    }
    call(&a.etcd, &a.etcd_client, "/version").await.expect("its own etcd");
    call(&b.etcd, &b.etcd_client, "/version").await.expect("its own etcd");
    for (etcd, user) in [(&b.etcd, &a.etcd_client), (&b.etcd, &a.troupe), (&a.etcd, &a.troupe), (&a.etcd, &a.admin)] {
        assert!(call(etcd, user, "/version").await.is_err());
    }
}

async fn the_kubeconfig_is_kept_fresh_and_can_be_revoked(garden: &Cluster) -> String {
    const NAME: &str = "a.kubeconfig";
    let successor = async |old: &str| {
        let is_new = |secret: &Value| file(secret, "kubeconfig") != old;
        file(&garden.wait_for(SECRET, NAME, is_new).await, "kubeconfig")
    };
    let try_out = async |kubeconfig: &str| {
        let (cluster, user) = parts(kubeconfig);
        call(&cluster, &user, "/api/v1/secrets").await
    };
    let first = kubeconfig(garden, "a").await;
    annotate(garden, SECRET, NAME, "troupe.dev/renew-after", &json!("2020-01-01T00:00:00Z")).await;
    successor(&first).await;
    garden.patch(SECRET, NAME, json!({ "stringData": { "kubeconfig": "scribble" } })).await;
    let last = successor("scribble").await;
    try_out(&first).await.expect("renewal revokes nothing");

    annotate(garden, SHOOT, "a", "troupe.dev/revoke-kubeconfig", &json!("lost laptop")).await;
    let new = successor(&last).await;
    try_out(&new).await.expect("the new kubeconfig works");
    eventually("the old tokens to be refused", async || {
        ensure!(is_unauthorized(try_out(&first).await) && is_unauthorized(try_out(&last).await));
        Ok(())
    })
    .await;
    new
}

/// A Shoot's servers and users, each as its entry in a kubeconfig.
struct Doors {
    api_server: Value,
    etcd: Value,
    admin: Value,
    troupe: Value,
    etcd_client: Value,
}

impl Doors {
    async fn of(garden: &Cluster, name: &str, home: &Cluster) -> Self {
        let get = async |kind, name| home.get(kind, name).await.expect("it exists");
        let (api_server, admin) = parts(&kubeconfig(garden, name).await);
        let files = get(SECRET, "kube-apiserver").await["data"].take();
        Self {
            api_server,
            admin,
            etcd: json!({ "server": get(CONFIG_MAP, "record").await["data"]["etcd-url"], "certificate-authority-data": files["etcd-ca.crt"] }),
            troupe: parts(&file(&get(SECRET, "access").await, "kubeconfig")).1,
            etcd_client: json!({ "client-certificate-data": files["etcd-client.crt"], "client-key-data": files["etcd-client.key"] }),
        }
    }
}
