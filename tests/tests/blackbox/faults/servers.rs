//! The control plane restarts, forgets or goes back in time.

use serde_json::{Value, json};
use troupe_tests::kinds::{CONFIG_MAP, CRD, DAEMON, DEPLOYMENT};
use troupe_tests::{Cluster, Fault, Fleet, Lease, Match};

use super::{change_everything_but_the_daemon, settled};

#[tokio::test]
async fn replicas_wait_for_an_api_server_that_is_away_for_longer_than_the_lease() {
    let fleet = Fleet::new(Cluster::start().await, 2).await;
    let replica = fleet.replica().elected(Lease::SHORT);
    let leader = replica.start();
    fleet.wait_until_converged().await;

    fleet.sandbox().api_server().stop().await;
    let newcomer = replica.start();
    leader.wait_for_log("stopped leading").await;
    newcomer.wait_for_log("cannot read from the API server").await;
    for replica in [&leader, &newcomer] {
        assert_eq!(replica.probe("/healthz").await.0, 200);
    }
    assert_ne!(newcomer.probe("/readyz").await.0, 200);

    fleet.sandbox().api_server().start().await.unwrap();
    change_everything_but_the_daemon(&fleet).await;
    fleet.roll_out().await;
    for replica in [&leader, &newcomer] {
        replica.wait_until_ready().await;
    }
    let strays = fleet.audit().await.out_of_turn(&[leader.user(), newcomer.user()]);
    assert!(strays.is_empty(), "{strays:?}");
}

#[tokio::test]
async fn changes_that_etcd_compacted_away_are_found_by_a_new_list() {
    let (fleet, proxy, _manager) = settled(Cluster::start().await).await;
    let partition = proxy.partition();
    change_everything_but_the_daemon(&fleet).await;
    fleet.sandbox().compact().await.unwrap();
    // Its watch cache would still remember them.
    fleet.sandbox().api_server().stop().await;
    fleet.sandbox().api_server().start().await.unwrap();
    proxy.cut(Match::verb("watch"));
    partition.lift();
    fleet.wait_until_converged().await;
}

#[tokio::test]
async fn a_cluster_restored_to_an_older_state_is_served_as_it_now_is() {
    let fleet = Fleet::new(Cluster::start().await, 2).await;
    let _manager = fleet.replica().elected(Lease::SHORT).start();
    fleet.wait_until_converged().await;
    let snapshot = fleet.sandbox().snapshot().await.unwrap();
    // A watch from a version that the server has yet to reach is accepted, and stays silent.
    for number in 0..300 {
        fleet.apply(CONFIG_MAP.object("counter", json!({ "data": { "number": number.to_string() } }))).await;
    }
    change_everything_but_the_daemon(&fleet).await;
    fleet.roll_out().await;

    fleet.sandbox().restore(&snapshot).await.unwrap();
    fleet.apply(fleet.pool(3)).await;
    fleet.wait_until_converged().await;
    let images: Vec<_> = fleet.list(DEPLOYMENT).await.iter().map(image).collect();
    assert_eq!(images, ["web:0"; 3]);
    fleet.roll_out().await;
}

/// No request fails, so only the server's answers can give the restore away.
#[tokio::test]
async fn a_restore_behind_a_balancer_that_holds_requests_is_noticed() {
    for (later_writes, reason) in
        [(0, "gone back to an older resource version"), (200, "does not show the last change")]
    {
        let (fleet, proxy, manager) = settled(Cluster::start().await).await;
        let count_to = async |end: usize| {
            for number in 0..end {
                fleet.apply(CONFIG_MAP.object("counter", json!({ "data": { "number": number.to_string() } }))).await;
            }
        };
        let snapshot = fleet.sandbox().snapshot().await.unwrap();
        count_to(100).await;
        change_everything_but_the_daemon(&fleet).await;
        fleet.roll_out().await;

        let held = proxy.inject(Match::any(), Fault::Hold);
        proxy.cut(Match::verb("watch"));
        fleet.sandbox().restore(&snapshot).await.unwrap();
        count_to(later_writes).await;
        held.lift();
        manager.wait_for_log_where("listing again", |entry| entry["reason"].as_str().unwrap().contains(reason)).await;
        fleet.apply(fleet.pool(3)).await;
        fleet.wait_until_converged().await;
        let images: Vec<_> = fleet.list(DEPLOYMENT).await.iter().map(image).collect();
        assert_eq!(images, ["web:0"; 3]);
    }
}

fn image(workload: &Value) -> Value {
    workload["spec"]["template"]["spec"]["containers"][0]["image"].clone()
}

#[tokio::test]
async fn a_kind_is_served_again_after_its_crd_was_deleted_and_installed_anew() {
    const NAME: &str = "yurtappdaemons.apps.openyurt.io";
    let fleet = Fleet::new(Cluster::start().await, 2).await;
    let crd = fleet.get(CRD, NAME).await.unwrap();
    let proxy = fleet.proxy();
    let manager = fleet.replica().through(&proxy).flag("--install-crds=false").ready().await;
    fleet.wait_until_converged().await;

    let lists = proxy.inject(Match::verb("list").resource("yurtappdaemons"), Fault::Delay(Default::default()));
    fleet.delete(CRD, NAME).await;
    fleet.wait_until_gone(CRD, NAME).await;
    lists.wait_for_hit(1).await;
    // What the garbage collector would do.
    fleet.delete_all(DEPLOYMENT).await;
    assert_eq!(manager.probe("/healthz").await.0, 200);

    fleet.install(CRD.object(NAME, json!({ "spec": crd["spec"] }))).await;
    fleet.create(fleet.daemon("reborn", "web:1")).await;
    fleet.wait_for(DAEMON, "reborn", |daemon| daemon["status"]["observedGeneration"] == 1).await;
    fleet.wait_until_converged().await;
}
