use serde_json::json;
use troupe_tests::Cluster;
use troupe_tests::kinds::{CONTROLLER_REVISION, DEPLOYMENT};

use super::*;

#[tokio::test]
async fn a_staged_rollout_survives_a_restart_repairs_those_waiting_and_goes_back_at_once() {
    let (fleet, manager) = Fleet::start(Cluster::shared().await, &["a", "b", "c", "d"]).await;
    let mut daemon = fleet.daemon("web");
    daemon["metadata"]["annotations"] = json!({"troupe.dev/max-unavailable-pools": "25%"});
    fleet.create(daemon).await;
    let all = fleet.wait_for_kind(DEPLOYMENT, |all| all.len() == 4).await;
    for workload in all.values() {
        fleet.finish(DEPLOYMENT, workload).await;
    }
    let is_marked = |revision: &Value| revision["metadata"]["annotations"]["troupe.dev/rolled-out"].is_string();
    fleet.wait_for_list(CONTROLLER_REVISION, |all| all.iter().any(is_marked)).await;
    let with = |images: [&'static str; 4]| ["a", "b", "c", "d"].into_iter().zip(images).collect::<Vec<_>>();

    fleet.set_image("web:2").await;
    fleet.wait_for_images(&with(["web:2", "web:1", "web:1", "web:1"])).await;
    let [a, b, c, d] = ["a", "b", "c", "d"].map(|pool| fleet.pool(pool));
    assert_eq!(
        fleet.wait_for_reason("RolledOut", "InProgress").await,
        format!("0 of 4 pools are done, 1 at a time; in progress: {a}; waiting: {b}, {c}, {d}")
    );

    manager.kill().await;
    fleet.patch(DEPLOYMENT, name(&all["c"]), image_patch("by-hand:1")).await;
    fleet.delete(DEPLOYMENT, name(&all["d"])).await;
    let manager = fleet.replica().start();
    let repaired = fleet.wait_for_images(&with(["web:2", "web:1", "web:1", "web:1"])).await;
    assert_eq!((pods(&repaired["c"]), pods(&repaired["d"])), (pods(&all["c"]), pods(&all["d"])));

    fleet.finish(DEPLOYMENT, &all["a"]).await;
    fleet.wait_for_images(&with(["web:2", "web:2", "web:1", "web:1"])).await;
    fleet.assert_settles(&manager).await;
    fleet.wait_for_images(&with(["web:2", "web:2", "web:1", "web:1"])).await;

    fleet.set_image("web:1").await;
    fleet.wait_for_images(&with(["web:1"; 4])).await;
}
