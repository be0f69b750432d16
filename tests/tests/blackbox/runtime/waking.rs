//! Which writes wake a controller, and which do not.

use troupe_tests::Kind;

use super::*;

/// A victim that logs each reconcile of the script `watched`, and has settled.
async fn watching(cluster: &Cluster) -> Manager {
    script(cluster, "cue", "", None).await;
    script(cluster, "watched", "1", Some("await-cue")).await;
    let manager = rehearsal(cluster).ready().await;
    copied(cluster, "victim", "watched", "1").await;
    catch_up(cluster, &manager).await;
    manager
}

/// Waits until the log shows all that the victim did about earlier writes.
async fn catch_up(cluster: &Cluster, manager: &Manager) {
    both_work(cluster).await;
    let name = cluster.unique("marker");
    script(cluster, &name, "1", Some("await-cue")).await;
    manager.wait_for_log_where("performing", |entry| entry["name"] == name).await;
}

#[tokio::test]
async fn a_rotated_secret_wakes_a_controller_that_caches_only_its_metadata() {
    let cluster = Cluster::shared().await;
    let manager = watching(&cluster).await;
    let before = performances(&manager, "watched").len();
    cluster.patch(SECRET, "victim-watched", json!({ "stringData": { "password": "new" } })).await;
    troupe_tests::eventually("another reconcile", async || {
        anyhow::ensure!(performances(&manager, "watched").len() > before);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_write_that_leaves_the_metadata_of_another_kind_alone_wakes_nobody() {
    const ROLE: Kind = Kind::new("rbac.authorization.k8s.io/v1", "Role");
    let cluster = Cluster::shared().await;
    let manager = rehearsal(&cluster).controllers("heckler").ready().await;
    cluster.create(ROLE.object("quiet", json!({}))).await;
    manager.wait_for_log("heckling").await;
    let rules = json!([{ "apiGroups": [""], "resources": ["pods"], "verbs": ["get"] }]);
    cluster.patch(ROLE, "quiet", json!({ "rules": rules })).await;
    cluster.create(ROLE.object("last", json!({ "metadata": { "annotations": { "fail": "done" } } }))).await;
    manager.wait_for_log("reconcile failed").await;
    let log = manager.log();
    let earlier = log.iter().take_while(|entry| entry["message"] != "reconcile failed");
    assert_eq!(earlier.filter(|entry| entry["message"] == "heckling").count(), 2);
}

#[tokio::test]
async fn the_updates_of_an_object_that_does_not_decode_wake_no_other_key() {
    let cluster = Cluster::shared().await;
    script(&cluster, "garbled", "0", Some("no-such-trick")).await;
    let manager = watching(&cluster).await;
    let before = performances(&manager, "watched").len();
    for value in 1..=5 {
        script(&cluster, "garbled", &value.to_string(), Some("no-such-trick")).await;
    }
    catch_up(&cluster, &manager).await;
    assert_eq!(performances(&manager, "watched").len(), before);

    script(&cluster, "garbled", "mended", None).await;
    copied(&cluster, "victim", "garbled", "mended").await;
}
