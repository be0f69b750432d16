//! The chart's life on the newest Kubernetes. It is one story, since releases and CRDs have no namespace.

use anyhow::ensure;
use http::Method;
use serde_json::json;
use troupe_tests::kinds::{CRD, DAEMON, DEPLOYMENT, NODE, NODE_POOL, OVERRIDER, POD};
use troupe_tests::{Cluster, Kind, Manager, eventually};

use super::helm::{Helm, NEW};
use super::release::{Release, may, restricted, strict};
use super::*;
use crate::{nodepool, observing};

const ROLE_BINDING: Kind = Kind::new("rbac.authorization.k8s.io/v1", "RoleBinding");

#[tokio::test]
#[cfg_attr(not(local_node), ignore = "a local node needs Linux on x86-64")]
async fn the_chart_installs_upgrades_and_uninstalls_and_each_controller_runs_alone_on_its_rights() {
    let cluster = Cluster::start_with(strict().node().controllers(["clusterrole-aggregation"])).await;
    let helm = Helm::new(NEW).await.on(&cluster);

    let mut release = Release::install(&helm, &cluster, "troupe", &[]).await;
    release.home.wait_for_list(POD, |pods| pods.len() == 2).await;
    let manager = release.start().await;
    the_samples_run(&cluster).await;
    a_pool_with_nodes_cannot_be_deleted(&cluster).await;
    viewers_and_editors_get_the_namespaced_kinds(&cluster).await;
    the_alerts_read_metrics_that_exist(&manager).await;
    release.finish(manager).await;

    let confined = format!("--set=namespaces={{{}}},networkPolicy.enabled=true", cluster.namespace());
    release.upgrade(&[&confined]).await;
    release.home.wait_for_list(POD, |pods| json!(pods).to_string().contains("--namespaces=")).await;
    let manager = release.start().await;
    cluster.delete_all(DEPLOYMENT).await;
    cluster.wait_for_list(DEPLOYMENT, |all| all.len() == 1).await;
    let elsewhere = json!({ "namespace": "kube-system", "group": "apps", "resource": "deployments", "verb": "create" });
    assert!(!may(&cluster, manager.user(), &elsewhere).await);
    release.finish(manager).await;

    uninstalling_removes_its_own_objects_alone(release, &cluster).await;
    controllers::each_runs_alone(&helm, &cluster).await;
    the_plain_manifests_apply(&cluster).await;
}

/// Leaves the pool `harbour` with the node `till-1`, and a daemon with its overrider and one Deployment.
pub async fn the_samples_run(cluster: &Cluster) {
    for sample in ["nodepool", "yurtappdaemon", "yurtappoverrider"] {
        let sample = read(&format!("deploy/samples/{sample}.yaml"));
        eventually("Troupe to install its CRDs", async || Ok(cluster.try_apply(&*sample).await?)).await;
    }
    cluster.create(nodepool::node("till-1", "harbour")).await;
    cluster.wait_for(NODE, "till-1", |node| node["metadata"]["labels"]["example.com/site"] == "harbour").await;
    cluster.wait_for(NODE_POOL, "harbour", |pool| pool["status"]["nodes"] == json!(["till-1"])).await;
    cluster.wait_for_list(DEPLOYMENT, |all| all.len() == 1 && all[0]["spec"]["replicas"] == 3).await;
}

/// Waits until the API server enforces a new policy, which it shows by refusing a dry run with these words.
pub async fn wait_until_protected(cluster: &Cluster, kind: Kind<'_>, name: &str, words: &str) {
    let path = format!("{}/{name}?dryRun=All", cluster.path(kind).await);
    eventually("the deletion to be refused", async || {
        let answer = cluster.try_request(Method::DELETE, &path, None).await;
        ensure!(answer.as_ref().is_err_and(|error| error.to_string().contains(words)), "{answer:?}");
        Ok(())
    })
    .await;
}

async fn a_pool_with_nodes_cannot_be_deleted(cluster: &Cluster) {
    wait_until_protected(cluster, NODE_POOL, "harbour", "the pool has nodes").await;
    cluster.create(nodepool::pool("empty")).await;
    cluster.delete(NODE_POOL, "empty").await;

    cluster.create(nodepool::pool("brief")).await;
    cluster.create(nodepool::node("guest", "brief")).await;
    wait_until_protected(cluster, NODE_POOL, "brief", "the pool has nodes").await;
    cluster.delete(NODE, "guest").await;
    cluster.wait_for(NODE_POOL, "brief", |pool| pool["status"]["nodes"][0].is_null()).await;
    cluster.delete(NODE_POOL, "brief").await;
}

async fn viewers_and_editors_get_the_namespaced_kinds(cluster: &Cluster) {
    let on = |resource, verb| json!({ "namespace": cluster.namespace(), "group": "apps.openyurt.io", "resource": resource, "verb": verb });
    for (role, verb) in [("admin", "delete"), ("edit", "create"), ("view", "list")] {
        let binding = json!({
            "roleRef": { "apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role },
            "subjects": [{ "kind": "User", "name": role }],
        });
        cluster.create(ROLE_BINDING.object(role, binding)).await;
        eventually("the roles to be aggregated", async || {
            ensure!(may(cluster, role, &on("yurtappdaemons", verb)).await, "{role} may not {verb}");
            ensure!(may(cluster, role, &on("yurtappoverriders", "get")).await, "{role} may not get");
            Ok(())
        })
        .await;
    }
    assert!(!may(cluster, "view", &on("yurtappdaemons", "create")).await);
    assert!(!may(cluster, "admin", &on("nodepools", "get")).await);
}

async fn the_alerts_read_metrics_that_exist(manager: &Manager) {
    let scrape = observing::get(manager, "metrics", "/metrics").await;
    let alerts = read("deploy/helm/troupe/alerts.yaml");
    let selectors = alerts.split(['(', ' ']).filter_map(|word| word.split_once("{SELECTOR"));
    // Prometheus makes the first. The others' controllers are off here, and their own tests read them.
    let elsewhere = ["up", "troupe_seeds", "troupe_shoots", "troupe_shoot_backups", "troupe_shoot_updates"];
    let metrics: Vec<_> = selectors.map(|(metric, _)| metric).filter(|metric| !elsewhere.contains(metric)).collect();
    assert!(metrics.len() >= 8, "{metrics:?}");
    for metric in metrics {
        assert!(scrape.contains(&format!("\n{metric}{{")), "{metric} is not in\n{scrape}");
    }
}

async fn uninstalling_removes_its_own_objects_alone(release: Release<'_>, cluster: &Cluster) {
    let theirs = async || {
        let mut identities = Vec::new();
        for kind in [CRD, NODE_POOL, NODE, DAEMON, OVERRIDER, DEPLOYMENT] {
            let objects = cluster.list(kind).await;
            assert!(!objects.is_empty(), "{kind:?}");
            identities
                .extend(objects.iter().map(|o| json!([o["metadata"]["uid"], o["metadata"]["deletionTimestamp"]])));
        }
        identities
    };
    let (before, home, own) = (theirs().await, release.home.clone(), release.objects.clone());
    release.uninstall().await;
    for object in &own {
        let (kind, metadata) = (Kind::new(text(&object["apiVersion"]), text(&object["kind"])), &object["metadata"]);
        cluster.in_namespace(text(&metadata["namespace"])).wait_until_gone(kind, text(&metadata["name"])).await;
    }
    // The garbage collector has then been at work.
    home.wait_for_list(POD, <[_]>::is_empty).await;
    assert_eq!(theirs().await, before);
}

async fn the_plain_manifests_apply(cluster: &Cluster) {
    cluster.apply_all(&read("deploy/troupe.yaml")).await;
    cluster.in_namespace("troupe-system").wait_for_list(POD, |pods| pods.len() == 2).await;
    let tracing = restricted(cluster).await;
    tracing.apply_all(&read("deploy/jaeger.yaml")).await;
    tracing.wait_for_list(POD, |pods| pods.len() == 1).await;
}
