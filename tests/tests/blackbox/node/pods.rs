use std::fs;

use anyhow::ensure;
use serde_json::{Value, json};
use troupe_tests::kinds::{CONFIG_MAP, LEASE, NODE, POD};
use troupe_tests::{Cluster, Node, Sandbox, Signal, eventually};

use super::{container, holds};

const ETCD: &str = "registry.k8s.io/etcd:3.5.21-0";

async fn cluster() -> Cluster {
    Cluster::shared_as("node", Sandbox::builder().node()).await
}

fn pod(name: &str, mut spec: Value, mut container: Value) -> Value {
    container["name"] = json!("main");
    spec["containers"] = json!([container]);
    POD.object(name, json!({ "spec": spec }))
}

#[tokio::test]
#[cfg_attr(not(local_node), ignore = "a local node needs Linux on x86-64")]
async fn what_cannot_run_here_says_why_and_can_be_deleted() {
    let cluster = cluster().await;
    let host = json!({ "volumes": [{ "name": "host", "hostPath": { "path": "/data" } }] });
    let cases = [
        ("unknown", json!({ "image": "nginx:1.29" }), "runs only etcd, kube-apiserver"),
        ("old", json!({ "image": "kube-scheduler:v1.20.0" }), "pinned only at 1.34.3, 1.33.4"),
        ("shell", json!({ "image": ETCD, "command": ["sh"] }), "must start with etcd"),
        ("probe", json!({ "image": ETCD, "livenessProbe": { "exec": { "command": ["true"] } } }), "only httpGet"),
        (
            "host",
            json!({ "image": ETCD, "volumeMounts": [{ "name": "host", "mountPath": "/data" }] }),
            "does not support the type of the volume",
        ),
    ];
    for (name, spec, complaint) in cases {
        cluster.create(pod(name, host.clone(), spec)).await;
        let message = |pod: &Value| container(pod)["state"]["waiting"]["message"].to_string();
        let pod = cluster.wait_for(POD, name, |pod| message(pod).contains(complaint)).await;
        assert_eq!(pod["status"]["phase"], "Pending");
        cluster.delete(POD, name).await;
        cluster.wait_until_gone(POD, name).await;
    }
}

#[tokio::test]
#[cfg_attr(not(local_node), ignore = "a local node needs Linux on x86-64")]
async fn a_pod_that_is_not_restarted_ends_as_its_commands_do() {
    let cluster = cluster().await;
    for (name, first, phase) in [("good", "version", "Succeeded"), ("bad", "nonsense", "Failed")] {
        let spec = json!({
            "restartPolicy": "Never",
            "initContainers": [{ "name": "first", "image": ETCD, "command": ["etcdctl", first] }],
        });
        cluster.create(pod(name, spec, json!({ "image": ETCD, "command": ["etcd", "--version"] }))).await;
        cluster.wait_for(POD, name, |pod| pod["status"]["phase"] == phase).await;
        let log = cluster.node().log(cluster.namespace(), name);
        assert_eq!(log.contains("etcd Version"), phase == "Succeeded", "{log}");
    }
}

#[tokio::test]
#[cfg_attr(not(local_node), ignore = "a local node needs Linux on x86-64")]
async fn files_follow_their_source_and_a_hung_container_restarts_with_fresh_variables() {
    let cluster = cluster().await;
    let data = json!({ "name": "before", "note": "see /config/name", "gone": "soon" });
    cluster.create(CONFIG_MAP.object("settings", json!({ "data": data }))).await;
    let spec = json!({
        "terminationGracePeriodSeconds": 1,
        "volumes": [{ "name": "config", "configMap": { "name": "settings" } }, { "name": "data", "emptyDir": {} }],
    });
    let main = json!({
        "image": ETCD,
        "command": ["etcd", "--name=$(NAME)", "--data-dir", "/data/$(NAME)"],
        "env": [{ "name": "NAME", "valueFrom": { "configMapKeyRef": { "name": "settings", "key": "name" } } }],
        "volumeMounts": [{ "name": "config", "mountPath": "/config" }, { "name": "data", "mountPath": "/data" }],
        "startupProbe": { "httpGet": { "port": 2379, "path": "/health" }, "periodSeconds": 1, "failureThreshold": 90 },
        "readinessProbe": { "tcpSocket": { "port": 2379 }, "periodSeconds": 1 },
        "livenessProbe": { "httpGet": { "port": 2379, "path": "/version" }, "periodSeconds": 1 },
    });
    cluster.create(pod("store", spec, main)).await;
    let pod = cluster.wait_for(POD, "store", |pod| holds(pod, "Ready")).await;
    let uid = pod["metadata"]["uid"].as_str().unwrap();
    let root = cluster.sandbox().dir().join(format!("node/pods/{uid}/containers/main"));
    let note = fs::read_to_string(root.join("config/note")).unwrap();
    assert_eq!(note, format!("see {}/config/name", root.display()));

    cluster.patch(CONFIG_MAP, "settings", json!({ "data": { "name": "after", "gone": null } })).await;
    eventually("the files to change", async || {
        ensure!(fs::read_to_string(root.join("config/name"))? == "after" && !root.join("config/gone").exists());
        Ok(())
    })
    .await;

    cluster.node().signal(cluster.namespace(), "store", Signal::Stop);
    let pod = cluster.wait_for(POD, "store", |pod| container(pod)["restartCount"] != 0 && holds(pod, "Ready")).await;
    let ending = &container(&pod)["lastState"]["terminated"];
    assert!(ending["message"].to_string().contains("the liveness probe failed"), "{ending}");
    assert!(root.join("data/before").is_dir() && root.join("data/after").is_dir());
    cluster.delete(POD, "store").await;
}

#[tokio::test]
#[cfg_attr(not(local_node), ignore = "a local node needs Linux on x86-64")]
async fn a_second_node_has_addresses_of_its_own_and_a_heartbeat() {
    // A node that leaves would strand the Pods of other tests, so this cluster has no scheduler.
    let cluster = Cluster::start().await;
    let join = async || Node::builder(cluster.new_admin().text()).start().await.unwrap();
    let nodes = [join().await, join().await];
    let mut addresses = Vec::new();
    for node in &nodes {
        assert!(holds(&cluster.get(NODE, node.name()).await.unwrap(), "Ready"));
        let main = json!({
            "image": ETCD,
            "command": ["etcd"],
            "readinessProbe": { "tcpSocket": { "port": 2379 }, "periodSeconds": 1 },
        });
        cluster.create(pod(node.name(), json!({ "nodeName": node.name() }), main)).await;
        let pod = cluster.wait_for(POD, node.name(), |pod| holds(pod, "Ready")).await;
        addresses.push(pod["status"]["podIP"].clone());
    }
    assert_ne!(addresses[0], addresses[1]);

    let (leases, name) = (cluster.in_namespace("kube-node-lease"), nodes[0].name());
    let earlier = leases.get(LEASE, name).await.unwrap();
    leases.wait_for(LEASE, name, |lease| lease["spec"]["renewTime"] != earlier["spec"]["renewTime"]).await;

    let stranger = Node::builder(cluster.new_admin().text()).bootstrap_token("abcdef.0123456789abcdef");
    let refusal = stranger.start().await.unwrap_err().to_string();
    assert!(refusal.contains("cannot request a certificate with the bootstrap token"), "{refusal}");
}
