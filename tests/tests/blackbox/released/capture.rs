//! Makes a release's fixtures, by running its binary.

use std::fs::{self, File};

use bzip2::Compression;
use bzip2::write::BzEncoder;
use http::Method;
use troupe_tests::kinds::*;
use troupe_tests::{Manager, Sandbox, Signal};

use super::names::{names_of, printed};
use super::objects::line;
use super::shoots::volume_of;
use super::*;
use crate::{nodepool, shoot};

const POOLS: [&str; 4] = ["a", "b", "c", "d"];

#[tokio::test]
#[ignore = "it writes fixtures, and needs a release's binary in TROUPE_TEST_RELEASED_BINARY"]
async fn capture_a_release() {
    let program = PathBuf::from(std::env::var_os("TROUPE_TEST_RELEASED_BINARY").expect("the path of a binary"));
    let folder = folder(printed(&program, &["--version"]).split(' ').nth(1).unwrap());
    fs::create_dir_all(&folder).unwrap();
    let write = |file: &str, text: String| fs::write(folder.join(file), text).unwrap();

    write("crds.yaml", printed(&program, &["crds"]));
    write("roles.yaml", printed(&program, &["rbac", "--leader-elect-resource-namespace=default"]));
    write("config.yaml", printed(&program, &["config"]));
    let names = names_of(&program).await.into_iter();
    let lines = names.map(|(subject, words)| words.iter().fold(subject + ":", |line, word| line + " " + word) + "\n");
    write("names.txt", lines.collect());

    let cluster = Cluster::start().await;
    let manager = cluster.manager().program(&program).start();
    write("pools.json", pools(&cluster, &manager).await);
    write("settled.json", settled(&enter(&cluster, "settled").await, &manager).await);
    write("staged.json", staged(&enter(&cluster, "staged").await, &manager).await);

    let garden = enter(&Cluster::start_with(Sandbox::builder().node()).await, "project").await;
    let _manager = garden.manager().program(&program).start();
    garden.create(shoot::seed(json!({}))).await;
    garden.create(shoot::shoot("dev", json!({}))).await;
    let home = shoot::home(&garden, &shoot::reaches(&garden, "dev", "Running").await);
    let inside = garden.log_in(&shoot::kubeconfig(&garden, "dev").await).await;
    shoot::remember(&inside, "first").await;
    // Only a controller manager at work makes this.
    inside.wait_for(CONFIG_MAP, "kube-root-ca.crt", |_| true).await;
    write("token", lasting_token(&inside).await);
    write("shoot.json", shoot_objects(&garden, &home).await);
    archive_volume(&home, &folder.join("etcd.tar.bz2")).await;
}

async fn enter(cluster: &Cluster, namespace: &str) -> Cluster {
    cluster.create(NAMESPACE.object(namespace, json!({}))).await;
    cluster.in_namespace(namespace)
}

async fn pools(cluster: &Cluster, manager: &Manager) -> String {
    for name in POOLS {
        let mut pool = nodepool::pool(name);
        pool["metadata"]["labels"] = json!({ "tier": "shop" });
        pool["spec"]["hostNetwork"] = json!(name == "b");
        pool["spec"]["type"] = json!(if name == "d" { "Cloud" } else { "Edge" });
        cluster.create(pool).await;
    }
    let mut own = nodepool::node("a-own", "a");
    own["metadata"]["labels"]["site"] = json!("own");
    own["metadata"]["annotations"] = json!({ "site": "own" });
    own["spec"] = json!({ "taints": [{ "key": "site", "value": "own", "effect": "NoSchedule" }] });
    let joining = json!({ "metadata": { "labels": { "apps.openyurt.io/desired-nodepool": "b" } } });
    for node in [own, nodepool::node("a-plain", "a"), NODE.object("b-joined", joining), nodepool::node("d-cloud", "d")]
    {
        let node = cluster.create(node).await;
        cluster.wait_for(NODE, name(&node), |now| now["metadata"]["labels"]["site"] == name(&node)[..1]).await;
    }
    cluster.wait_until_quiet(manager.user(), QUIET).await;
    all(cluster, &[NODE_POOL, NODE]).await
}

/// `web` has had two images and has an overrider. `store` makes StatefulSets.
async fn settled(fleet: &Cluster, manager: &Manager) -> String {
    fleet.create(overrider()).await;
    fleet.create(daemon("web", "deploymentTemplate")).await;
    fleet.create(daemon("store", "statefulSetTemplate")).await;
    finish_pools(fleet, &POOLS, "web:1").await;
    fleet.patch(DAEMON, "web", set_image("web:2")).await;
    finish_pools(fleet, &POOLS, "web:2").await;
    for workload in fleet.wait_for_list(STATEFUL_SET, |all| all.len() == POOLS.len()).await {
        finish(fleet, STATEFUL_SET, &workload).await;
    }
    let is_ready = |daemon: &Value| shoot::condition(daemon, "Ready")["reason"] == "AllPoolsReady";
    fleet.wait_for_list(DAEMON, |all| all.iter().all(is_ready)).await;
    fleet_objects(fleet, manager).await
}

/// `a` is done, `b` is in progress, and `c` and `d` wait.
async fn staged(fleet: &Cluster, manager: &Manager) -> String {
    fleet.create(overrider()).await;
    let mut daemon = daemon("web", "deploymentTemplate");
    daemon["metadata"]["annotations"] = json!({ "troupe.dev/max-unavailable-pools": "1" });
    fleet.create(daemon).await;
    finish_pools(fleet, &POOLS, "web:1").await;
    let is_marked = |revision: &Value| revision["metadata"]["annotations"]["troupe.dev/rolled-out"].is_string();
    fleet.wait_for_list(CONTROLLER_REVISION, |all| all.iter().any(is_marked)).await;
    fleet.patch(DAEMON, "web", set_image("web:2")).await;
    finish_pools(fleet, &["a"], "web:2").await;
    wait_for_image(fleet, "b", "web:2").await;
    fleet_objects(fleet, manager).await
}

fn daemon(name: &str, template: &str) -> Value {
    let labels = json!({ "labels": { "app": name } });
    let container = json!({ "name": "main", "image": format!("{name}:1"), "ports": [{ "containerPort": 80 }] });
    let pod = json!({ "metadata": labels, "spec": { "containers": [container] } });
    let spec = json!({
        "selector": { "matchLabels": { "app": name } },
        "nodepoolSelector": { "matchLabels": { "tier": "shop" } },
        "workloadTemplate": { template: { "metadata": labels, "spec": { "replicas": 2, "template": pod } } },
    });
    DAEMON.object(name, json!({ "spec": spec }))
}

fn overrider() -> Value {
    let env = json!([{ "name": "SITE", "value": "{{nodepool}}" }]);
    let patch = json!({ "operation": "add", "path": "/spec/template/spec/containers/0/env", "value": env });
    let entries =
        json!([{ "pools": ["*", "-c"], "patches": [patch] }, { "pools": ["d"], "items": [{ "replicas": 3 }] }]);
    let subject = json!({ "apiVersion": DAEMON.api_version, "kind": DAEMON.name, "name": "web" });
    OVERRIDER.object("sites", json!({ "subject": subject, "entries": entries }))
}

async fn finish_pools(fleet: &Cluster, pools: &[&str], image: &str) {
    for pool in pools {
        finish(fleet, DEPLOYMENT, &wait_for_image(fleet, pool, image).await).await;
    }
}

async fn fleet_objects(fleet: &Cluster, manager: &Manager) -> String {
    fleet.wait_until_quiet(manager.user(), QUIET).await;
    let namespace = line(fleet.get(NAMESPACE, fleet.namespace()).await.unwrap());
    namespace + &all(fleet, &[DAEMON, OVERRIDER, CONTROLLER_REVISION, DEPLOYMENT, STATEFUL_SET]).await
}

async fn all(cluster: &Cluster, kinds: &[Kind<'_>]) -> String {
    let mut lines = String::new();
    for kind in kinds {
        lines.extend(cluster.list(*kind).await.into_iter().map(line));
    }
    lines
}

/// Each comes after those whose UID or address it holds.
async fn shoot_objects(garden: &Cluster, home: &Cluster) -> String {
    let mut lines = line(garden.in_namespace("default").get(SERVICE, "kubernetes").await.unwrap());
    for namespace in ["kube-system", garden.namespace()] {
        lines += &line(garden.get(NAMESPACE, namespace).await.unwrap());
    }
    lines += &all(garden, &[SEED, SHOOT, SECRET]).await;
    lines += &line(garden.get(NAMESPACE, home.namespace()).await.unwrap());
    lines += &all(home, &[SERVICE, SECRET, CONFIG_MAP, Kind::new("networking.k8s.io/v1", "NetworkPolicy")]).await;
    for kind in [CLAIM, STATEFUL_SET, DEPLOYMENT] {
        for mut object in home.list(kind).await {
            // Another node will bind and run these.
            object.as_object_mut().unwrap().remove("status");
            object["spec"].as_object_mut().unwrap().remove("volumeName");
            let annotations = object["metadata"]["annotations"].as_object_mut().unwrap();
            annotations.retain(|key, _| !key.contains("kubernetes.io/"));
            lines += &line(object);
        }
    }
    lines
}

/// The admin's, for a century.
async fn lasting_token(inside: &Cluster) -> String {
    let path = "/api/v1/namespaces/kube-system/serviceaccounts/troupe-admin/token";
    let request = json!({ "spec": { "expirationSeconds": 100 * 365 * 24 * 3600_u64 } });
    let answer = inside.try_request(Method::POST, path, Some(&request)).await.unwrap();
    format!("{}\n", text(&answer["status"]["token"]))
}

/// The files of a frozen etcd are those that a crash would leave.
async fn archive_volume(home: &Cluster, path: &Path) {
    let volume = volume_of(home).await;
    assert_eq!(home.node().signal(home.namespace(), "etcd-0", Signal::Stop).len(), 1);
    let mut archive = tar::Builder::new(BzEncoder::new(File::create(path).unwrap(), Compression::best()));
    archive.append_dir_all(".", volume).unwrap();
    archive.into_inner().unwrap().finish().unwrap();
}
