//! A manager outlasts what happens to the cluster around it.

mod access;
mod lists;
mod network;
mod servers;
mod watches;

use troupe_tests::kinds::{DEPLOYMENT, NODE_POOL};
use troupe_tests::{Cluster, Fleet, Manager, Proxy};

/// A settled fleet of two pools, and its manager behind a proxy.
async fn settled(cluster: Cluster) -> (Fleet, Proxy, Manager) {
    let fleet = Fleet::new(cluster, 2).await;
    let proxy = fleet.proxy();
    let manager = fleet.replica().through(&proxy).ready().await;
    fleet.wait_until_converged().await;
    (fleet, proxy, manager)
}

/// An addition, and deletions of an input and an output, none of which touches the daemon.
async fn change_everything_but_the_daemon(fleet: &Fleet) {
    let survivor = fleet.list(DEPLOYMENT).await.pop().unwrap();
    fleet.delete(DEPLOYMENT, survivor["metadata"]["name"].as_str().unwrap()).await;
    fleet.delete(NODE_POOL, &fleet.pool_name(0)).await;
    fleet.apply(fleet.pool(2)).await;
}
