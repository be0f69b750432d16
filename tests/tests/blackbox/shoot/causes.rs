//! Faults that leave every Pod ready, or would have the wrong thing blamed.

use troupe_tests::Sandbox;
use troupe_tests::kinds::{CLUSTER_ROLE_BINDING, CONFIG_MAP, NODE};

use super::*;

const QUOTA: Kind = Kind::new("v1", "ResourceQuota");
const WEBHOOKS: Kind = Kind::new("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
const DAEMON_SET: Kind = Kind::new("apps/v1", "DaemonSet");

#[tokio::test]
#[cfg_attr(not(local_node), ignore = "a local node needs Linux on x86-64")]
async fn the_status_names_a_quota_a_webhook_a_full_etcd_and_a_missing_network_plugin() {
    let garden = Cluster::start_with(Sandbox::builder().node().controllers(["resourcequota"])).await;
    let _manager = manager(&garden).start();
    garden.create(seed(json!({}))).await;
    garden.create(shoot("dev", json!({ "hibernation": { "enabled": true } }))).await;
    let home = home(&garden, &reaches(&garden, "dev", "Hibernated").await);
    home.create(QUOTA.object("team", json!({ "spec": { "hard": { "limits.cpu": "8" } } }))).await;
    home.wait_for(QUOTA, "team", |quota| quota["status"]["used"].is_object()).await;
    edit(&garden, "dev", json!({ "hibernation": null })).await;
    says(&garden, "dev", "Progressing", "failed quota: team: must specify limits.cpu").await;
    home.delete(QUOTA, "team").await;
    reaches(&garden, "dev", "Running").await;
    let admin = kubeconfig(&garden, "dev").await;
    let inside = garden.log_in(&admin).await;

    probes_need_no_role(&inside, &admin).await;
    add_ons_spare_the_owners_own(&garden, &inside).await;

    let everything =
        json!({ "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["CREATE", "UPDATE"] });
    let webhook = json!({
        "name": "policy.example.test", "sideEffects": "None", "admissionReviewVersions": ["v1"], "failurePolicy": "Fail",
        "clientConfig": { "service": { "namespace": "default", "name": "absent" } }, "rules": [everything],
    });
    inside.create(WEBHOOKS.object("policy", json!({ "webhooks": [webhook] }))).await;
    let blocked = says(&garden, "dev", "CannotLead", "policy.example.test").await;
    assert_eq!(condition(&blocked, "ControlPlaneHealthy")["reason"], "CannotLead");
    inside.delete(WEBHOOKS, "policy").await;

    // This is the alarm that etcd raises when it reaches its quota.
    raise_alarm(&home, "ACTIVATE").await;
    says(&garden, "dev", "EtcdFull", "etcd is full").await;
    raise_alarm(&home, "DEACTIVATE").await;
    reaches(&garden, "dev", "Running").await;
}

async fn probes_need_no_role(inside: &Cluster, admin: &str) {
    inside.delete(CLUSTER_ROLE_BINDING, "system:public-info-viewer").await;
    let ask = async |path| call(&parts(admin).0, &json!({}), path).await;
    eventually("the role to be gone", async || {
        ensure!(ask("/version").await.is_err());
        Ok(())
    })
    .await;
    for path in ["/readyz", "/livez?exclude=etcd"] {
        assert_eq!(ask(path).await.unwrap(), "ok");
    }
}

async fn add_ons_spare_the_owners_own(garden: &Cluster, inside: &Cluster) {
    let system = inside.in_namespace("kube-system");
    let theirs = system.create(CONFIG_MAP.object("coredns", json!({ "data": { "Corefile": "theirs" } }))).await;
    let switch = |enabled| json!({ "kubernetes": { "kubeProxy": { "enabled": enabled } }, "systemComponents": { "coreDNS": { "enabled": enabled } } });
    edit(garden, "dev", switch(true)).await;
    let shoot = says(garden, "dev", "AddOnTaken", "delete ConfigMap kube-system/coredns").await;
    assert_eq!(condition(&shoot, "SystemComponentsHealthy")["reason"], "NoNodes");
    assert!(system.get(DAEMON_SET, "kube-proxy").await.is_some() && system.get(SERVICE, "kube-dns").await.is_none());

    let why = "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady";
    let status =
        json!({ "conditions": [{ "type": "Ready", "status": "False", "reason": "KubeletNotReady", "message": why }] });
    inside.create(NODE.object("worker", json!({ "status": status }))).await;
    garden.wait_for(SHOOT, "dev", |it| condition(it, "EveryNodeReady")["reason"] == "NetworkPluginMissing").await;
    inside.delete(NODE, "worker").await;

    let labels = system.get(CONFIG_MAP, "kube-proxy").await.unwrap()["metadata"]["labels"].take();
    let copy = system.create(CONFIG_MAP.object("my-proxy", json!({ "metadata": { "labels": labels } }))).await;
    edit(garden, "dev", switch(false)).await;
    let shoot = reaches(garden, "dev", "Running").await;
    assert!(condition(&shoot, "SystemComponentsHealthy").is_null());
    assert_eq!([system.get(DAEMON_SET, "kube-proxy").await, system.get(CONFIG_MAP, "kube-proxy").await], [None, None]);
    assert_eq!(
        [system.get(CONFIG_MAP, "coredns").await, system.get(CONFIG_MAP, "my-proxy").await],
        [Some(theirs), Some(copy)]
    );
}

async fn raise_alarm(home: &Cluster, action: &str) {
    let files = home.get(SECRET, "kube-apiserver").await.unwrap()["data"].take();
    let url = home.get(CONFIG_MAP, "record").await.unwrap()["data"]["etcd-url"].take();
    let etcd = json!({ "server": url, "certificate-authority-data": files["etcd-ca.crt"] });
    let user =
        json!({ "client-certificate-data": files["etcd-client.crt"], "client-key-data": files["etcd-client.key"] });
    let alarm = json!({ "action": action, "alarm": "NOSPACE", "memberID": "1" }).to_string();
    send(&etcd, &user, http::Request::post("/v3/maintenance/alarm").body(alarm.into()).unwrap()).await.unwrap();
}
