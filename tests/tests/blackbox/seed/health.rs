//! Probing, in each of the three ways in which a Seed is reached.

use std::time::Duration;

use anyhow::ensure;
use serde_json::{Value, json};
use troupe_tests::kinds::{NAMESPACE, SECRET, SEED, SHOOT};
use troupe_tests::{Cluster, Credentials, Fault, Manifest, Match, eventually};

use super::{install_crds, prober, ready, seed, shoot, wait_for_reason};

async fn store(cluster: &Cluster, name: &str, kubeconfig: &str) {
    cluster.apply(SECRET.object(name, json!({"stringData": {"kubeconfig": kubeconfig}}))).await;
}

async fn register(cluster: &Cluster, name: &str, secret: &str) {
    let reference = json!({"namespace": cluster.namespace(), "name": secret});
    cluster.create(seed(name, json!({"secretRef": reference}))).await;
}

async fn identity(cluster: &Cluster) -> Value {
    cluster.get(NAMESPACE, "kube-system").await.unwrap()["metadata"]["uid"].clone()
}

#[tokio::test]
async fn a_second_cluster_is_probed_with_whatever_its_secret_holds_now() {
    let (garden, remote) = tokio::join!(Cluster::start(), Cluster::shared());
    let manager = prober(&garden).flag("--log-level=debug").start();
    garden.create(seed("local", json!({}))).await;
    register(&garden, "remote", "access").await;
    let local = wait_for_reason(&garden, "local", "Healthy").await;
    assert_eq!(local["status"]["clusterIdentity"], identity(&garden).await);
    let missing = wait_for_reason(&garden, "remote", "InvalidKubeconfig").await;
    assert!(ready(&missing)["message"].as_str().unwrap().ends_with("/access does not exist"));

    let mut stranger = remote.new_user();
    stranger.credentials = Credentials::Token("a-secret-token".into());
    store(&garden, "access", &stranger.text()).await;
    wait_for_reason(&garden, "remote", "AccessDenied").await;

    let admin = remote.new_admin();
    store(&garden, "access", &admin.text()).await;
    let healthy = wait_for_reason(&garden, "remote", "Healthy").await;
    let version = remote.client().apiserver_version().await.unwrap().git_version;
    assert_eq!(healthy["status"]["kubernetesVersion"], version);
    assert_eq!(healthy["status"]["clusterIdentity"], identity(&remote).await);

    // Settled: probes go on, and neither cluster is written to.
    let probes = async || remote.audit().await.by(&admin.user).resource("namespaces").len();
    let before = probes().await;
    assert!(garden.writes_within(manager.user(), Duration::from_secs(2)).await.is_empty());
    eventually("another probe", async || {
        ensure!(probes().await > before);
        Ok(())
    })
    .await;
    assert!(remote.audit().await.by(&admin.user).writes().is_empty());

    // Anybody may read /readyz, so it takes more to see that this user has no rights.
    store(&garden, "access", &remote.new_user().text()).await;
    wait_for_reason(&garden, "remote", "AccessDenied").await;

    let marker = garden.scratch("plugin-ran");
    let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [marker]});
    for (list, field, value) in [
        ("user", "exec", plugin),
        ("user", "tokenFile", json!(garden.scratch("token"))),
        ("cluster", "insecure-skip-tls-verify", json!(true)),
        ("cluster", "proxy-url", json!(admin.server)),
        ("cluster", "server", json!(admin.server.replace("https", "http"))),
    ] {
        let mut hostile = stranger.text().into_json();
        hostile[format!("{list}s")][0][list][field] = value;
        store(&garden, "access", &hostile.to_string()).await;
        let named = if field == "server" { "has a server".to_owned() } else { format!("has {field};") };
        let refused = garden.wait_for(SEED, "remote", |seed| ready(seed)["message"].to_string().contains(&named)).await;
        assert_eq!(ready(&refused)["status"], "False");
    }
    assert!(!marker.exists());
    assert!(!json!(manager.log()).to_string().contains("a-secret-token"));
    let secrets = garden.audit().await.by(manager.user()).resource("secrets");
    assert_eq!(secrets.len(), secrets.verb("get").len(), "Secrets are neither listed nor watched");
}

#[tokio::test]
async fn seeds_that_hang_are_unknown_and_delay_no_other() {
    let garden = Cluster::start().await;
    let proxy = garden.proxy();
    let mut access = garden.new_admin();
    access.server = proxy.url();
    store(&garden, "access", &access.text()).await;
    let _manager = prober(&garden).flag("--concurrency=seed=1").start();
    let names = ["a", "b", "c"];
    for name in names {
        register(&garden, name, "access").await;
        wait_for_reason(&garden, name, "Healthy").await;
    }

    // With one worker that waited for each in turn, the first would be Unknown before the third was asked twice.
    let hang = proxy.inject(Match::any(), Fault::Hang);
    garden.create(seed("local", json!({}))).await;
    wait_for_reason(&garden, "local", "Healthy").await;
    let is_unknown = |seed: &Value| ready(seed)["status"] == "Unknown";
    garden.wait_for_list(SEED, |seeds| seeds.iter().any(is_unknown)).await;
    assert!(hang.hits().len() >= 2 * names.len(), "{:?}", hang.hits());
    for name in names {
        let seed = wait_for_reason(&garden, name, "Unreachable").await;
        assert!(is_unknown(&seed) && seed["status"]["kubernetesVersion"].is_string());
    }

    hang.lift();
    let sick = proxy.inject(Match::any(), Fault::Status(500));
    wait_for_reason(&garden, "a", "Unhealthy").await;
    sick.lift();
    wait_for_reason(&garden, "a", "Healthy").await;
}

#[tokio::test]
async fn a_hosting_shoot_is_reached_by_troupes_own_secret_and_never_by_the_tenants() {
    let (garden, inner) = tokio::join!(Cluster::start(), Cluster::shared());
    install_crds(&garden).await;
    let manager = prober(&garden).start();
    let hosted_by = |name| json!({"shootRef": {"namespace": garden.namespace(), "name": name}});
    garden.create(seed("local", json!({}))).await;
    garden.create(seed("hosted", hosted_by("host"))).await;
    wait_for_reason(&garden, "hosted", "HostNotReady").await;

    // The test plays the `shoot` controller, and first leaves the Secret of an earlier namesake in place.
    let control_plane = garden.in_new_namespace().await;
    let access = |uid: &Value, kubeconfig: String| {
        SECRET.object(
            "access",
            json!({"metadata": {"labels": {"troupe.dev/shoot-uid": uid}}, "stringData": {"kubeconfig": kubeconfig}}),
        )
    };
    let (tenant, namesake) = (inner.new_admin(), inner.new_admin());
    store(&garden, "host.kubeconfig", &tenant.text()).await;
    control_plane.apply(access(&json!("another"), namesake.text())).await;
    let host = garden.create(shoot("host", json!({"seedName": "local"}))).await;
    garden.patch_status(SHOOT, "host", json!({"seedName": "local", "technicalID": control_plane.namespace()})).await;
    eventually("a read of the Secret", async || {
        ensure!(!garden.audit().await.by(manager.user()).resource("secrets").is_empty());
        Ok(())
    })
    .await;
    control_plane.apply(access(&host["metadata"]["uid"], inner.new_admin().text())).await;
    let hosted = wait_for_reason(&garden, "hosted", "Healthy").await;
    assert_eq!(hosted["status"]["clusterIdentity"], identity(&inner).await);
    let audit = inner.audit().await;
    assert!(audit.by(&tenant.user).is_empty() && audit.by(&namesake.user).is_empty());

    garden.create(shoot("snake", json!({"seedName": "ring"}))).await;
    garden.create(seed("ring", hosted_by("snake"))).await;
    wait_for_reason(&garden, "ring", "Cycle").await;
}

#[tokio::test]
async fn the_controller_refuses_to_see_only_some_namespaces() {
    let cluster = Cluster::shared().await;
    let manager = prober(&cluster).in_own_namespace().start();
    assert_eq!(manager.wait_for_exit().await.code(), Some(2));
    assert!(json!(manager.log()).to_string().contains("counts the Shoots of every namespace"));
}
