//! Shoots whose programs run in containers.

use anyhow::ensure;
use serde_json::{Value, json};
use troupe_tests::kinds::{CONFIG_MAP, DEPLOYMENT, NAMESPACE, POD, SECRET, SERVICE, SHOOT};
use troupe_tests::{Cluster, Kind, eventually};

use crate::fleet::{PORT, pod_spec, serving};
use crate::harness::{BARE_HOSTS, Suite, condition, is_ready, text};
use crate::shoot::{Inside, NAME, Shoot};

const CLAIM: Kind = Kind::new("v1", "PersistentVolumeClaim");
const SLICE: Kind = Kind::new("discovery.k8s.io/v1", "EndpointSlice");

/// It logs in as the manual's first example does.
pub async fn a_shoot_keeps_its_data_on_a_volume_through_hibernation(suite: &Suite) {
    let shoot = Shoot::create(suite, suite.namespace("restricted").await, json!({}), json!({})).await;
    let volume = async || shoot.on_seed.get(CLAIM, "etcd").await.expect("the claim")["spec"]["volumeName"].take();
    let before = volume().await;
    assert!(before.is_string());
    let advice = shoot.command("kubeconfig").output().await.expect("it runs").stderr;
    let advice = String::from_utf8_lossy(&advice);
    assert!(advice.contains(&format!("kubectl -n {} port-forward", shoot.on_seed.namespace())), "{advice}");
    let forward = || suite.port_forward(shoot.on_seed.namespace(), "service/kube-apiserver", 6443);
    let proof = SECRET.object("proof", json!({ "stringData": { "a": "b" } }));
    let written = shoot.log_in(&forward().await.address).await.create(proof).await;

    shoot.edit(json!({ "hibernation": { "enabled": true } })).await;
    shoot.reaches("Ready", "Hibernated").await;
    shoot.on_seed.wait_for_list(POD, <[_]>::is_empty).await;
    shoot.edit(json!({ "hibernation": null })).await;
    shoot.reaches("Ready", "Running").await;
    assert_eq!(volume().await, before);
    assert_eq!(shoot.log_in(&forward().await.address).await.get(SECRET, "proof").await, Some(written));

    let confirmation = json!({ "metadata": { "annotations": { "confirmation.troupe.dev/deletion": "true" } } });
    shoot.project.patch(SHOOT, NAME, confirmation).await;
    shoot.project.delete(SHOOT, NAME).await;
    shoot.project.wait_until_gone(SHOOT, NAME).await;
    assert_eq!(suite.cluster.get(NAMESPACE, shoot.on_seed.namespace()).await, None);
    shoot.release.assert_no_restart().await;
}

/// The Seed's address and the Shoot's are both host names.
pub async fn workers_run_a_service_with_a_name_and_reach_the_api_throughout_an_upgrade(suite: &Suite) {
    let (hosts, [node, _], [one, other]) = (suite.hosts(), suite.two_nodes().await, BARE_HOSTS);
    let (project, node) = (suite.namespace("restricted").await, hosts.address(&node));
    let domain = format!("{}.svc.cluster.local", project.namespace());
    for name in ["seed", "api"] {
        publish(&project, name, &node).await;
    }
    let seed = json!({
        "exposure": { "type": "NodePort", "address": format!("seed.{domain}") },
        "dns": { "allowedSuffixes": ["svc.cluster.local"] },
    });
    let spec = json!({
        "kubernetes": { "version": "1.33" },
        "networking": { "pods": "198.19.0.0/16" },
        "dns": { "domain": domain },
        "systemComponents": { "konnectivity": null },
    });
    let shoot = Shoot::create(suite, project, seed, spec).await;
    let inside = shoot.log_in_at(&node).await;
    let info = inside.in_namespace("kube-public").get(CONFIG_MAP, "cluster-info").await.expect("cluster-info");
    assert!(text(&info["data"]["kubeconfig"]).contains(&format!("https://api.{domain}:")), "{info}");
    let zone = "example.test:53 {\n hosts {\n 192.0.2.7 db.example.test\n }\n}\n";
    let custom = CONFIG_MAP.object("coredns-custom", json!({ "data": { "ours.server": zone } }));
    inside.in_namespace("kube-system").create(custom).await;

    hosts.run(other, &["sh", "-c", "mv /etc/cni/net.d/* /etc"]).await.expect("a network plugin");
    inside.join(BARE_HOSTS).await;
    shoot
        .awaits("a plugin to be missed", |it| {
            condition(it, "EveryNodeReady")["message"].to_string().contains(&format!("{other} has no network plugin"))
        })
        .await;
    hosts.run(other, &["sh", "-c", "cp /etc/*.conflist /etc/cni/net.d"]).await.expect("a network plugin");
    shoot.reaches("EveryNodeReady", "NodesReady").await;
    shoot.reaches("SystemComponentsHealthy", "AddOnsReady").await;

    serve_on(&inside, one).await;
    let call = "if kubectl get --raw=/api > /dev/null; then echo answered; else echo failed; fi; sleep 0.2";
    let caller = json!({ "name": "main", "image": "localhost/kubectl:local", "command": ["sh", "-c", format!("while :; do {call}; done")] });
    inside.create(POD.object("caller", json!({ "spec": { "nodeName": other, "containers": [caller] } }))).await;
    inside.wait_for(POD, "caller", is_ready).await;
    let names_work = async || {
        for (command, answer) in
            [(["wget", "-qO-", "http://web"], "one in"), (["nslookup", "-type=a", "db.example.test."], "192.0.2.7")]
        {
            eventually(answer, async || {
                let said = inside.kubectl(&[&["exec", "caller", "--"], &command[..]].concat()).await?;
                ensure!(said.contains(answer), "{said}");
                Ok(())
            })
            .await;
        }
    };
    names_work().await;

    let calls = async || eventually("the caller's log", async || inside.kubectl(&["logs", "caller"]).await).await;
    let before = calls().await.lines().count();
    shoot.edit(json!({ "kubernetes": { "version": "1.34" } })).await;
    assert_eq!(shoot.reaches("Ready", "Running").await["status"]["kubernetesVersion"], "1.34.3");
    shoot.on_seed.wait_for_list(POD, |pods| pods.len() == 4).await;
    add_ons_run(&inside, ["kube-proxy:v1.34.3", "coredns:v1.12.1"]).await;
    names_work().await;
    let calls = calls().await;
    assert!(calls.lines().all(|line| line == "answered") && calls.lines().count() > before + 10, "{calls}");
    print!("({} calls) ", calls.lines().count() - before);

    let etcd = shoot.on_seed.get(POD, "etcd-0").await.expect("etcd");
    hosts.run(text(&etcd["spec"]["nodeName"]), &["sh", "-c", "chmod 0 /var/volumes/*/data"]).await.expect("its data");
    shoot.on_seed.delete(POD, "etcd-0").await;
    shoot
        .awaits("the volume to be blamed", |it| {
            condition(it, "Ready")["message"].to_string().contains("may not write to its volume")
        })
        .await;
}

/// Has the Seed's DNS answer for a name, as external-dns would.
async fn publish(namespace: &Cluster, name: &str, address: &str) {
    namespace
        .create(SERVICE.object(name, json!({ "spec": { "clusterIP": "None", "ports": [{ "port": 443 }] } })))
        .await;
    let slice = json!({
        "metadata": { "labels": { "kubernetes.io/service-name": name } },
        "addressType": "IPv4", "endpoints": [{ "addresses": [address] }], "ports": [{ "name": "", "port": 443 }],
    });
    namespace.create(SLICE.object(name, slice)).await;
}

/// A Deployment behind the Service `web`.
pub async fn serve_on(inside: &Inside<'_>, node: &str) {
    let (labels, mut pod) = (json!({ "app": "web" }), pod_spec(&format!("echo started; {}", serving("one"))));
    pod["nodeName"] = json!(node);
    let spec =
        json!({ "selector": { "matchLabels": labels }, "template": { "metadata": { "labels": labels }, "spec": pod } });
    inside.create(DEPLOYMENT.object("web", json!({ "spec": spec }))).await;
    inside
        .create(
            SERVICE.object(
                "web",
                json!({ "spec": { "selector": labels, "ports": [{ "port": 80, "targetPort": PORT }] } }),
            ),
        )
        .await;
    inside.wait_for(DEPLOYMENT, "web", |web| web["status"]["availableReplicas"] == 1).await;
}

/// Waits until each of these images has two Pods in `kube-system`, and there are no others.
pub async fn add_ons_run<const N: usize>(inside: &Inside<'_>, images: [&str; N]) {
    let runs = |pod: &Value, image| is_ready(pod) && text(&pod["spec"]["containers"][0]["image"]).ends_with(image);
    let all_run = |pods: &[Value]| {
        pods.len() == 2 * N && images.iter().all(|image| pods.iter().filter(|pod| runs(pod, image)).count() == 2)
    };
    inside.in_namespace("kube-system").wait_for_list(POD, all_run).await;
}
