//! Backups in a real S3 server, and every way back from one.

use troupe_tests::bench::Metrics;
use troupe_tests::{BUCKET_SECRETS, Bucket};

use super::operating::*;
use super::people::troupe;
use super::*;

#[tokio::test]
#[cfg_attr(not(local_node), ignore = "a local node needs Linux on x86-64")]
async fn a_shoot_is_backed_up_and_rolled_back_and_neither_a_bad_backup_nor_a_lost_bucket_harms_it() {
    let (garden, mut bucket) = tokio::join!(host(), Bucket::start());
    let operator = operator(&garden).await;
    garden.create(seed(json!({ "backup": bucket.for_seed(&garden).await }))).await;
    let spec = json!({ "backup": { "schedule": "0 0 1 1 *", "keep": 2 }, "kubernetes": { "version": "1.33" } });
    garden.create(shoot("dev", spec)).await;
    let created = reaches(&garden, "dev", "Running").await;
    let (home, identity) = (home(&garden, &created), text(&created["status"]["clusterIdentity"]));
    let (first, inside) = (last_backup(&garden, "dev").await, log_in(&garden, "dev").await);
    remember(&inside, "before").await;
    let good = back_up(&garden, "dev").await;
    remember(&inside, "after").await;
    let bad = back_up(&garden, "dev").await;

    let (listed, _) = troupe(&garden, &["backups", "dev"]).await.unwrap();
    assert_eq!([&first, &good, &bad].map(|name| listed.contains(name)), [false, true, true], "{listed}");
    assert!(troupe(&garden, &["restore", "dev", "--backup", &first]).await.unwrap_err().contains("no backup"));
    for object in bucket.objects().await {
        let bytes = String::from_utf8_lossy(&bucket.get(&object).await).into_owned();
        assert!(!object.contains(&first) && !bytes.contains("registry") && !bytes.contains("PRIVATE KEY"), "{object}");
    }
    awaits(&garden, SHOOT, "dev", |shoot| condition(shoot, "BackupReady")["message"].to_string().contains(&bad)).await;
    if let Operator::Steady(manager) = &operator {
        let metrics = Metrics::of(manager).await;
        assert_eq!(metrics.sum_where("troupe_shoot_backups", |labels| labels.get("reason") == "Fresh"), 1.0);
        assert!(metrics.sum("troupe_shoot_last_backup_timestamp_seconds") > 1.7e9);
    }

    let pods = async || {
        let pods = home.list(POD).await.into_iter().filter(|pod| !text(&pod["metadata"]["name"]).starts_with("agent"));
        Vec::from_iter(pods.map(|mut pod| pod["metadata"]["uid"].take()))
    };
    let running = pods().await;
    let (data, manifest) = (format!("troupe/data/{identity}/{bad}/0"), format!("troupe/manifests/{identity}/{bad}"));
    let (whole, anothers) = (bucket.get(&data).await, bucket.get(&manifest.replace(&bad, &good)).await);
    let mut altered = whole.clone();
    altered[whole.len() / 2] ^= 1;
    for (path, bytes) in [(&data, whole[..whole.len() - 1].to_vec()), (&data, altered), (&manifest, anothers)] {
        bucket.put(path, bytes).await;
        request(&garden, "dev", "restore=latest").await;
        let restore = restored(&garden, "dev").await;
        assert!(
            restore["state"] == "Failed" && text(&restore["message"]).contains("cut short or altered"),
            "{restore}"
        );
    }
    reaches(&garden, "dev", "Running").await;
    assert_eq!(pods().await, running);

    // An upgrade waits for its backup, and the Shoot goes on serving.
    bucket.stop();
    request(&garden, "dev", "backup").await;
    let failed =
        awaits(&garden, SHOOT, "dev", |shoot| condition(shoot, "BackupReady")["reason"] == "BackupFailed").await;
    assert_eq!(condition(&failed, "Ready")["status"], "True");
    edit(&garden, "dev", json!({ "kubernetes": { "version": "1.34" } })).await;
    says(&garden, "dev", "Progressing", "bucket is unreachable").await;
    assert!(recalls(&inside, "after").await && pods().await == running);
    edit(&garden, "dev", json!({ "backup": { "keep": 9 } })).await;
    bucket.resume().await;
    let upgraded = reaches(&garden, "dev", "Running").await;
    assert_eq!(upgraded["status"]["backup"]["last"]["reason"], "Before the upgrade to 1.34.3");

    let (server, revoked) = parts(&kubeconfig(&garden, "dev").await);
    let is_refused = async || is_unauthorized(call(&server, &revoked, "/api/v1/namespaces").await);
    annotate(&garden, SHOOT, "dev", "troupe.dev/revoke-kubeconfig", &json!("1")).await;
    eventually("the revocation", async || {
        ensure!(is_refused().await);
        Ok(())
    })
    .await;
    // With the annotation gone, nothing but the restore itself can keep that token out.
    annotate(&garden, SHOOT, "dev", "troupe.dev/revoke-kubeconfig", &Value::Null).await;
    troupe(&garden, &["restore", "dev", "--backup", &good]).await.unwrap();
    let task = home.wait_for(SECRET, "agent-step", |_| true).await;
    assert!(BUCKET_SECRETS.iter().all(|secret| !file(&task, "task.json").contains(secret)));
    assert_eq!(restored(&garden, "dev").await["state"], "Succeeded");
    let after = reaches(&garden, "dev", "Running").await;
    assert_eq!((text(&after["status"]["clusterIdentity"]), address(&after)), (identity, address(&created)));
    let inside = log_in(&garden, "dev").await;
    assert!(is_refused().await && recalls(&inside, "before").await && !recalls(&inside, "after").await);
    home.wait_for_list(CLAIM, |claims| claims.len() == 1).await;
}

#[tokio::test]
#[cfg_attr(not(local_node), ignore = "a local node needs Linux on x86-64")]
async fn a_destroyed_shoot_comes_back_once_and_only_where_it_may() {
    let (garden, bucket) = tokio::join!(host(), Bucket::start());
    let _operator = operator(&garden).await;
    garden.create(seed(json!({ "backup": bucket.for_seed(&garden).await }))).await;
    garden.create(shoot("dev", json!({}))).await;
    let created = reaches(&garden, "dev", "Running").await;
    let (home, identity) = (home(&garden, &created), &created["status"]["clusterIdentity"]);
    remember(&log_in(&garden, "dev").await, "data").await;
    back_up(&garden, "dev").await;
    let from = json!({ "restoreFrom": { "clusterIdentity": identity, "backup": "latest" } });
    garden.create(shoot("copy", from.clone())).await;
    says(&garden, "copy", "RestoreFailed", "another Shoot has that cluster").await;
    garden.delete(SHOOT, "copy").await;

    garden.delete(NAMESPACE, home.namespace()).await;
    says(&garden, "dev", "NamespaceLost", "troupe shoot restore").await;
    troupe(&garden, &["restore", "dev", "--backup=latest"]).await.unwrap();
    assert_eq!(restored(&garden, "dev").await["state"], "Succeeded");
    assert!(recalls(&log_in(&garden, "dev").await, "data").await);
    last_backup(&garden, "dev").await;

    // To a new management cluster, the namespace is another and the Shoot was never deleted.
    annotate(&garden, SHOOT, "dev", "troupe.dev/paused", &json!("true")).await;
    reaches(&garden, "dev", "Paused").await;
    garden.patch(SHOOT, "dev", json!({ "metadata": { "finalizers": null } })).await;
    garden.delete(SHOOT, "dev").await;
    garden.delete(NAMESPACE, home.namespace()).await;
    let other = garden.in_new_namespace().await;
    other.create(shoot("dev", from.clone())).await;
    says(&other, "dev", "RestoreFailed", "spec.backup.grants").await;
    let grants = json!([{ "clusterIdentity": identity, "namespace": other.namespace() }]);
    garden.patch(SEED, "local", json!({ "spec": { "backup": { "grants": grants } } })).await;
    says(&other, "dev", "RestoreFailed", "may still be running").await;
    annotate(&other, SHOOT, "dev", "troupe.dev/original-is-gone", identity).await;
    let rebuilt = reaches(&other, "dev", "Running").await;
    last_backup(&other, "dev").await;
    delete(&other, "dev", &super::home(&garden, &rebuilt)).await;

    // One that was deleted needs no confirmation, and in its own namespace no grant.
    garden.patch(SEED, "local", json!({ "spec": { "backup": { "grants": null } } })).await;
    other.create(shoot("again", from)).await;
    let again = reaches(&other, "again", "Running").await;
    assert_eq!(again["status"]["clusterIdentity"], *identity);
    assert!(recalls(&log_in(&other, "again").await, "data").await);

    last_backup(&other, "again").await;
    garden.patch(SEED, "local", json!({ "spec": { "backup": { "keepDeletedDays": 0 } } })).await;
    delete(&other, "again", &super::home(&garden, &again)).await;
    // Expired backups are looked for hourly, and when the Seed changes.
    garden.patch(SEED, "local", json!({ "spec": { "capacity": { "shoots": 9 } } })).await;
    eventually("the backups to expire", async || {
        ensure!(bucket.objects().await.is_empty());
        Ok(())
    })
    .await;
}
