//! A day of the operator of the sample's thirty shops, on the demo's simulated kubelets.

use serde_json::{Value, json};
use troupe_tests::kinds::{DEPLOYMENT, EVENT, NODE, NODE_POOL, SET};
use troupe_tests::{Cluster, Kind, Manifest};

use super::*;

const QUOTA: Kind = Kind::new("v1", "ResourceQuota");

/// The binary as kubectl finds a plugin.
struct Plugin<'a>(&'a Path);

impl Plugin<'_> {
    /// Whether it succeeded, and all that it printed.
    async fn try_run(&self, words: &str) -> (bool, String) {
        let mut command = tokio::process::Command::new(self.0.join("kubectl-troupe"));
        command.env_clear().env("KUBECONFIG", self.0.join("kubeconfig")).args(words.split(' '));
        let output = command.kill_on_drop(true).output().await.unwrap();
        (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    async fn run(&self, words: &str) -> String {
        let (succeeded, printed) = self.try_run(words).await;
        assert!(succeeded, "{words}: {printed}");
        printed
    }

    async fn fails(&self, words: &str, why: &str) {
        let (succeeded, printed) = self.try_run(words).await;
        assert!(!succeeded && printed.contains(why), "{words}: {printed}");
    }

    async fn pools_with(&self, tag: &str) -> Vec<String> {
        let status: Value = serde_json::from_str(&self.run("rollout status till -o json").await).unwrap();
        let pools =
            status["pools"].as_array().unwrap().iter().filter(|it| it["images"][0].as_str().unwrap().ends_with(tag));
        pools.map(|it| it["pool"].as_str().unwrap().into()).collect()
    }
}

async fn release(cluster: &Cluster, tag: &str) {
    let path = "/spec/workload/workloadTweaks/0/tweaks/containerImages/0/targetImage";
    let image = format!("{{{{nodepool.labels.region}}}}.registry.example.com/till:{tag}");
    cluster.patch(SET, "till", json!([{"op": "replace", "path": path, "value": image}])).await;
}

async fn wait_for_cause(cluster: &Cluster, pool: &str, reason: &str) {
    let is_it = |it: &Value| it["name"] == pool && it["reason"] == reason;
    cluster
        .wait_for(SET, "till", |set| set["status"]["troubledPools"].as_array().is_some_and(|all| all.iter().any(is_it)))
        .await;
}

#[tokio::test]
async fn thirty_shops_get_a_release_and_survive_a_bad_image_a_dark_site_a_quota_and_a_typo() {
    let dir = tempfile::tempdir().unwrap();
    let mut demo = Demo::start(dir.path(), &["--empty"]);
    demo.read_until(STAYS_UP);
    std::os::unix::fs::symlink(binary("troupe"), dir.path().join("kubectl-troupe")).unwrap();
    let (cluster, troupe) =
        (Cluster::at(&dir.path().join("kubeconfig")).await.in_namespace("default"), Plugin(dir.path()));
    for file in ["pools", "demo/nodes", "policy", "till"] {
        let sample = std::fs::read_to_string(format!("../deploy/samples/shops/{file}.yaml")).unwrap().into_json();
        for object in sample["items"].as_array().unwrap_or(&vec![sample.clone()]) {
            cluster.create(object).await;
        }
    }
    troupe.run("rollout status yas/till --timeout 3m").await;
    let all = cluster.list(DEPLOYMENT).await;
    let container = &all[22]["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(
        (&container["image"], &container["env"][0]["value"]),
        (&json!("west.registry.example.com/till:1.0"), &json!("0423"))
    );

    release(&cluster, "missing").await;
    wait_for_cause(&cluster, "shop-07", "CannotPull").await;
    troupe
        .fails("rollout status till --wave canary --timeout 1s", "cannot pull north.registry.example.com/till:missing")
        .await;
    troupe.fails("rollout promote till", "the wave canary is not done yet").await;
    assert_eq!(troupe.pools_with("missing").await, ["shop-07", "shop-23"]);
    assert_eq!(
        troupe.run("rollout undo yurtappset till").await,
        "yurtappset.apps.openyurt.io/till rolled back to revision 1\n"
    );
    troupe.run("rollout status till --timeout 3m").await;

    cluster.patch(NODE, "shop-02", json!({"metadata": {"labels": {"demo.troupe.dev/offline": "true"}}})).await;
    cluster.wait_for(NODE_POOL, "shop-02", |pool| pool["status"]["readyNodeNum"].as_i64().unwrap_or(0) == 0).await;
    release(&cluster, "1.1").await;
    troupe.run("rollout status till --wave canary --timeout 3m").await;
    troupe.run("rollout pause till").await;
    troupe.fails("rollout pause till", "already paused").await;
    troupe.run("rollout skip till shop-30").await;
    troupe.run("rollout promote till").await;
    assert_eq!(troupe.pools_with("1.1").await, ["shop-07", "shop-23"]);
    troupe.run("rollout resume till").await;
    troupe.run("rollout status till --timeout 3m").await;
    assert_eq!(troupe.pools_with("1.0").await, ["shop-02", "shop-30"]);
    let history = troupe.run("rollout history till").await;
    let newest: Vec<_> = history.lines().last().unwrap().split_whitespace().collect();
    assert_eq!([newest[0], newest[2], newest[3]], ["4", "current", "28"], "{history}");

    cluster.create(QUOTA.object("pods", json!({"spec": {"hard": {"pods": "1"}}}))).await;
    cluster.wait_for(QUOTA, "pods", |quota| quota["status"]["used"].is_object()).await;
    cluster.patch(NODE, "shop-02", json!({"metadata": {"labels": {"demo.troupe.dev/offline": null}}})).await;
    wait_for_cause(&cluster, "shop-02", "Quota").await;

    cluster.patch(SET, "till", json!({"spec": {"nodepoolSelector": {"matchLabels": {"format": "shpo"}}}})).await;
    troupe.fails("rollout status till --watch", "30 pools would lose their workloads").await;
    cluster.wait_for(SET, "till", |set| set["status"]["conditions"][0]["reason"] == "DeletionsHeld").await;
    assert_eq!(cluster.list(DEPLOYMENT).await.len(), 30);
    troupe.run("rollout approve till").await;
    cluster.wait_for_list(DEPLOYMENT, <[_]>::is_empty).await;
    for reason in ["RolloutStarted", "WaveStarted", "RolloutComplete", "DeletionsHeld", "WorkloadDeleted"] {
        cluster.wait_for_list(EVENT, |events| events.iter().any(|event| event["reason"] == reason)).await;
    }
}
