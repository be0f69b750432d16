//! Losing the leader.

use anyhow::ensure;
use serde_json::{Value, json};
use troupe_tests::kinds::{NODE, NODE_POOL, POD};
use troupe_tests::{Cluster, Kind, eventually};

use crate::harness::{Release, Suite, name, text};

const QUOTA: Kind = Kind::new("v1", "ResourceQuota");

pub async fn the_standby_goes_on_when_the_leaders_pod_is_deleted(suite: &Suite) {
    // The Lease outlasts the test's patience, so the leader must give it up when the kubelet stops it.
    let release = Release::install(suite, &["--set=settings.leader-elect-lease-duration=10m"]).await;
    let ([leader, standby], [node, _]) = (release.leader_and_standby().await, suite.two_nodes().await);
    let site = Site::create(suite, &release, node).await;

    // A replacement can start before the kubelet has stopped the leader, and would then race the standby for the Lease.
    release.home.create(QUOTA.object("no-replacement", json!({ "spec": { "hard": { "pods": "0" } } }))).await;
    release.home.wait_for(QUOTA, "no-replacement", |quota| quota["status"]["used"]["pods"] == "2").await;
    release.home.delete(POD, name(&leader)).await;
    wait_until_it_leads(&release, &standby).await;
    release.home.delete(QUOTA, "no-replacement").await;
    site.is_managed("after").await;
    let [successor, replacement] = release.leader_and_standby().await;
    assert_eq!(name(&successor), name(&standby));
    assert_ne!(name(&replacement), name(&leader));
    release.assert_no_restart().await;
}

pub async fn the_standby_goes_on_when_the_leaders_node_is_cut_off(suite: &Suite) {
    let (hosts, release) = (suite.hosts(), Release::install(suite, &[]).await);
    let [leader, standby] = release.leader_and_standby().await;
    let [lost_node, other_node] = [&leader, &standby].map(|pod| text(&pod["spec"]["nodeName"]));
    assert_ne!(lost_node, other_node, "the chart spreads the replicas");
    let site = Site::create(suite, &release, other_node.to_owned()).await;
    let metrics = format!("http://{}:8080/metrics", text(&leader["status"]["podIP"]));
    let thinks_it_leads = async || {
        let scrape = hosts.run(lost_node, &["busybox", "wget", "-qO-", &metrics]).await.expect("the metrics");
        let gauge = scrape.lines().find(|line| line.starts_with("leader_election_master_status"));
        gauge.expect("the gauge").ends_with(" 1")
    };
    assert!(thinks_it_leads().await);

    let cut = hosts.cut_off(lost_node);
    wait_until_it_leads(&release, &standby).await;
    assert!(!thinks_it_leads().await, "two replicas lead");
    site.is_managed("during").await;
    drop(cut);

    // The old leader finds the API server again, and stands by.
    eventually("the old leader to learn of its successor", async || {
        let status = crate::observing::status(suite, &release, &leader, "/status.json").await?;
        let election = &serde_json::from_str::<Value>(&status)?["election"];
        ensure!(election["leading"] == false && text(&election["holder"]).starts_with(name(&standby)), "{election}");
        Ok(())
    })
    .await;
    release.assert_no_restart().await;
}

async fn wait_until_it_leads(release: &Release<'_>, pod: &Value) {
    eventually(&format!("{} to lead", name(pod)), async || {
        let holder = release.holder().await?;
        ensure!(holder == name(pod), "the Lease names {holder:?}");
        Ok(())
    })
    .await;
}

/// A pool of one node, which shows whether a leader is at work.
struct Site {
    cluster: Cluster,
    node: String,
}

impl Site {
    const POOL: &str = "site";

    async fn create(suite: &Suite, release: &Release<'_>, node: String) -> Self {
        let site = Self { cluster: suite.cluster.clone(), node };
        release.create(&site.cluster, NODE_POOL.object(Self::POOL, json!({ "spec": { "type": "Edge" } }))).await;
        let labels = json!({ "apps.openyurt.io/nodepool": Self::POOL });
        site.cluster.patch(NODE, &site.node, json!({ "metadata": { "labels": labels } })).await;
        site.is_managed("before").await;
        site
    }

    /// Gives the pool a new label, and waits until its node has it.
    async fn is_managed(&self, value: &str) {
        const LABEL: &str = "e2e.troupe.dev/step";
        self.cluster.patch(NODE_POOL, Self::POOL, json!({ "spec": { "labels": { LABEL: value } } })).await;
        self.cluster.wait_for(NODE, &self.node, |node| node["metadata"]["labels"][LABEL] == value).await;
    }
}
