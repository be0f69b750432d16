//! What a Seed's administrator and Troupe's operator decide. The Shoots are born asleep, so no program runs.

use troupe_tests::kinds::{DEPLOYMENT, STATEFUL_SET};

use super::*;

fn asleep(name: &str, mut spec: Value) -> Value {
    spec["hibernation"] = json!({ "enabled": true });
    shoot(name, spec)
}

fn container(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]["containers"][0]
}

#[tokio::test]
async fn a_domain_goes_to_one_shoot_and_only_below_the_seeds_suffixes() {
    let garden = Cluster::start().await;
    let _manager = manager(&garden).start();
    garden.create(seed(json!({ "dns": { "allowedSuffixes": ["clusters.example"] } }))).await;
    let named = |domain: &str| json!({ "dns": { "domain": domain } });
    garden.create(asleep("stray", named("myclusters.example"))).await;
    says(&garden, "stray", "Unschedulable", "does not allow the Shoot's dns.domain").await;

    let names = ["a", "b", "c"];
    futures::future::join_all(names.map(|name| garden.create(asleep(name, named("dev.clusters.example"))))).await;
    let with = |all: &[Value], reason| {
        Vec::from_iter(all.iter().filter(|it| condition(it, "Ready")["reason"] == reason).cloned())
    };
    let all = garden
        .wait_for_list(SHOOT, |all| [with(all, "Hibernated").len(), with(all, "DomainTaken").len()] == [1, 2])
        .await;
    let (holder, rivals) = (with(&all, "Hibernated").remove(0), with(&all, "DomainTaken"));
    let host_name = async |shoot: &Value| {
        let mut service = home(&garden, shoot).get(SERVICE, "kube-apiserver").await.unwrap();
        service["metadata"]["annotations"]["external-dns.alpha.kubernetes.io/hostname"].take()
    };
    assert_eq!(address(&holder), "https://api.dev.clusters.example:6443");
    assert_eq!(
        [host_name(&holder).await, host_name(&rivals[0]).await],
        [json!("api.dev.clusters.example"), Value::Null]
    );

    let name = text(&holder["metadata"]["name"]);
    edit(&garden, name, named("elsewhere.example")).await;
    assert_eq!(address(&says(&garden, name, "DomainNotAllowed", "below clusters.example").await), address(&holder));
    edit(&garden, name, json!({ "dns": null })).await;
    garden.wait_for_list(SHOOT, |all| [with(all, "Hibernated").len(), with(all, "DomainTaken").len()] == [2, 1]).await;
    assert_eq!(host_name(&holder).await, Value::Null);
}

#[tokio::test]
async fn an_operator_offers_a_newer_version_and_a_seed_sets_pull_secrets_and_bounds() {
    let garden = Cluster::start().await;
    let offer = "--shoot-versions=1.34.3 etcd=3.5.21-0 coredns=v1 konnectivity=v1,1.35.2 etcd=3.6.6-0 coredns=v2 konnectivity=v3";
    let _manager = manager(&garden).flag(offer).start();
    let source = |name| json!({ "namespace": garden.namespace(), "name": name });
    let bounds = json!({ "resources": { "max": { "cpu": 2 } } });
    garden.create(seed(json!({ "imagePullSecrets": [source("one"), source("two")], "controlPlanes": bounds }))).await;
    let old = asleep("old", json!({ "kubernetes": { "version": "1.33" } }));
    eventually("the CRD", async || Ok(garden.try_list(SHOOT).await?)).await;
    assert!(garden.try_create(old).await.unwrap_err().to_string().contains("the supported versions are 1.34 and 1.35"));

    let cpu = |cores: Value| json!({ "controlPlane": { "resources": { "etcd": { "limits": { "cpu": cores } } } } });
    let mut spec = cpu(json!("1500m"));
    spec["systemComponents"] = json!({ "konnectivity": { "enabled": true } });
    garden.create(asleep("dev", spec)).await;
    let home = home(&garden, &says(&garden, "dev", "InvalidPullSecret", "log says why").await);
    for name in ["one", "two"] {
        let file = format!("\u{feff}{:#}\r\n", json!({ "auths": { name: { "auth": "YTpi" } } }));
        garden.create(SECRET.object(name, json!({ "stringData": { ".dockerconfigjson": file } }))).await;
    }
    reaches(&garden, "dev", "Hibernated").await;
    let merged: Value =
        serde_json::from_str(&file(&home.get(SECRET, "pull-secret").await.unwrap(), ".dockerconfigjson")).unwrap();
    assert_eq!(merged, json!({ "auths": { "one": { "auth": "YTpi" }, "two": { "auth": "YTpi" } } }));
    for (kind, name, image) in [
        (STATEFUL_SET, "etcd", "etcd:3.6.6-0"),
        (DEPLOYMENT, "kube-apiserver", "kube-apiserver:v1.35.2"),
        (DEPLOYMENT, "konnectivity-server", "kas-network-proxy/proxy-server:v3"),
    ] {
        assert_eq!(container(&home.get(kind, name).await.unwrap())["image"], format!("registry.k8s.io/{image}"));
    }

    let limit =
        async || container(&home.get(STATEFUL_SET, "etcd").await.unwrap())["resources"]["limits"]["cpu"].clone();
    assert_eq!(limit().await, "1500m");
    edit(&garden, "dev", cpu(json!(3))).await;
    says(&garden, "dev", "InvalidResources", "etcd.limits.cpu is above the Seed's maximum of 2").await;
    assert_eq!(limit().await, "2");
    garden.patch(SEED, "local", json!({ "spec": { "imagePullSecrets": null } })).await;
    home.wait_until_gone(SECRET, "pull-secret").await;
    edit(&garden, "dev", json!({ "systemComponents": null })).await;
    home.wait_for_list(SERVICE, |services| services.len() == 2).await;
    assert_eq!(home.get(DEPLOYMENT, "konnectivity-server").await, None);
}
