use serde_json::json;
use troupe_tests::kinds::{CONTROLLER_REVISION, DAEMON, DEPLOYMENT, NODE_POOL};
use troupe_tests::{Cluster, Kind, Replica, Scenario, survives_faults};

use super::*;
use crate::openyurt::{self, SITES, STOCK};

const KINDS: &[Kind] = &[DAEMON, DEPLOYMENT, CONTROLLER_REVISION];

fn manager(cluster: &Cluster) -> Replica {
    Fleet(cluster.clone()).replica().flag("--install-crds=false")
}

/// A daemon is created, and then changes its image and moves to other pools: a create, an update, a delete and a prune.
struct Life;

impl Scenario for Life {
    const KINDS: &[Kind<'static>] = KINDS;

    fn manager(&self, cluster: &Cluster) -> Replica {
        manager(cluster)
    }

    async fn play(&self, cluster: &Cluster) {
        let fleet = Fleet(cluster.clone());
        let mut daemon = fleet.daemon("web");
        daemon["spec"]["revisionHistoryLimit"] = 0.into();
        daemon["spec"]["nodepoolSelector"] = json!({"matchLabels": {"life": "early"}});
        fleet.apply(&daemon).await;
        fleet.wait_for_reason("Ready", "RollingOut").await;

        daemon["spec"]["nodepoolSelector"]["matchLabels"]["later"] = "yes".into();
        template(&mut daemon)["spec"]["template"]["spec"]["containers"][0]["image"] = "web:2".into();
        fleet.apply(&daemon).await;
        fleet.wait_for_images(&[("life-a", "web:2")]).await;
        fleet.wait_for_list(CONTROLLER_REVISION, |all| all.len() == 1).await;
    }
}

#[tokio::test]
async fn a_daemon_ends_the_same_after_a_fault_at_any_write() {
    let (fleet, installer) = Fleet::start(Cluster::shared().await, &[]).await;
    for (name, later) in [("life-a", "yes"), ("life-b", "no")] {
        let pool = json!({"metadata": {"labels": {"life": "early", "later": later}}, "spec": {}});
        fleet.create(NODE_POOL.object(name, pool)).await;
    }
    fleet.path(DAEMON).await;
    drop(installer);
    assert!(survives_faults(&fleet, &Life).await >= 8);
}

/// Troupe starts on a fleet whose daemon got a new image, to be rolled out in stages, after OpenYurt had stopped.
struct StagedTakeover;

impl Scenario for StagedTakeover {
    const KINDS: &[Kind<'static>] = KINDS;

    fn manager(&self, cluster: &Cluster) -> Replica {
        manager(cluster)
    }

    async fn arrange(&self, cluster: &Cluster) {
        let fleet = Fleet(cluster.clone());
        let mut objects = openyurt::objects(STOCK);
        objects[0]["metadata"]["annotations"] = json!({"troupe.dev/max-unavailable-pools": "1"});
        openyurt::load(cluster, objects).await;
        for workload in fleet.list(DEPLOYMENT).await {
            fleet.finish(DEPLOYMENT, &workload).await;
        }
        fleet.set_image("nginx:1.27").await;
    }

    async fn play(&self, cluster: &Cluster) {
        let fleet = Fleet(cluster.clone());
        fleet.wait_for_reason("RolledOut", "InProgress").await;
        fleet.wait_for_images(&[("beijing", "nginx:1.27"), ("hangzhou", "nginx:1.26")]).await;
    }
}

#[tokio::test]
async fn a_takeover_with_a_staged_change_ends_the_same_after_a_fault_at_any_write() {
    let cluster = Cluster::shared_as("openyurt-crashes", troupe_tests::Sandbox::builder()).await;
    openyurt::install_crds(&cluster).await;
    openyurt::load(&cluster, openyurt::objects(SITES)).await;
    assert!(survives_faults(&cluster, &StagedTakeover).await >= 4);
}
