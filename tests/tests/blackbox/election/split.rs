//! Several deployments, each with its own Lease, share one cluster.

use std::collections::BTreeSet;

use serde_json::json;
use troupe_tests::kinds::{NODE, NODE_POOL};
use troupe_tests::{Cluster, Fleet, Lease, Manager};

use super::leads;

#[tokio::test]
async fn deployments_split_by_controllers_and_namespaces_lead_at_once_and_keep_to_their_part() {
    let cluster = Cluster::start().await;
    let east = Fleet::new(cluster.in_new_namespace().await, 2).await;
    let west = Fleet::new(cluster.in_new_namespace().await, 2).await;
    let deployment = |name| cluster.manager().elected(Lease { name, ..Lease::LONG });
    let daemons = |name, fleet: &Fleet| {
        deployment(name).controllers("yurtappdaemon").flag(format!("--namespaces={}", fleet.namespace()))
    };
    let in_east = daemons("east", &east).start();
    let in_west = daemons("west", &west).start();
    let for_pools = deployment("pools").controllers("nodepool").start();

    let labels = json!({ "apps.openyurt.io/nodepool": east.pool_name(0) });
    cluster.create(NODE.object("node", json!({ "metadata": { "labels": labels } }))).await;
    cluster.wait_for(NODE_POOL, &east.pool_name(0), |pool| pool["status"]["nodes"] == json!(["node"])).await;
    east.wait_until_converged().await;
    west.wait_until_converged().await;

    // One part's handover is nothing to the others.
    let successor = daemons("east", &east).ready().await;
    in_east.terminate().await;
    leads(&successor).await;
    tokio::join!(east.roll_out(), west.roll_out());
    assert!([&in_west, &for_pools].iter().all(|other| other.logged("stopped leading").is_empty()));

    let audit = cluster.audit().await;
    let namespaces_of = |manager: &Manager| -> BTreeSet<String> {
        let requests = audit.by(manager.user());
        let workloads =
            requests.iter().filter(|request| ["deployments", "yurtappdaemons"].contains(&&*request.resource));
        workloads.map(|request| request.namespace.clone()).collect()
    };
    assert_eq!(namespaces_of(&in_east), [east.namespace().to_owned()].into());
    assert_eq!(namespaces_of(&in_west), [west.namespace().to_owned()].into());
    assert_eq!(namespaces_of(&for_pools), [].into());
    for manager in [&in_east, &in_west] {
        assert!(audit.by(manager.user()).resource("nodes").is_empty());
        assert!(audit.by(manager.user()).resource("nodepools").writes().is_empty());
    }
}
