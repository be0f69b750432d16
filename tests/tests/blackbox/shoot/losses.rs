//! Losing what cannot be made again, and getting it back by hand.

use std::fs;
use std::path::PathBuf;

use troupe_tests::bench::Metrics;
use troupe_tests::{Sandbox, Signal};

use super::*;

const VOLUME: Kind = Kind::new("v1", "PersistentVolume");
const SNAPSHOT: &str = include_str!("../../../../deploy/etcd/snapshot.yaml");
const RESTORE: &str = include_str!("../../../../deploy/etcd/restore.yaml");

#[tokio::test]
#[cfg_attr(not(local_node), ignore = "a local node needs Linux on x86-64")]
async fn lost_keys_and_data_are_reported_until_they_are_restored_or_given_up() {
    let garden = Cluster::start_with(Sandbox::builder().node()).await;
    let manager = manager(&garden).start();
    garden.create(seed(json!({}))).await;
    garden.create(shoot("dev", json!({}))).await;
    let created = reaches(&garden, "dev", "Running").await;
    let (home, identity) = (home(&garden, &created), &created["status"]["clusterIdentity"]);
    let inside = garden.log_in(&kubeconfig(&garden, "dev").await).await;
    remember(&inside, "before").await;
    run(&home, "snapshot", SNAPSHOT).await;
    remember(&inside, "after").await;

    let roots = home.get(SECRET, "roots").await.expect("the roots");
    home.delete(SECRET, "roots").await;
    reaches(&garden, "dev", "KeysLost").await;
    let metrics = Metrics::of(&manager).await;
    let count =
        |name, reason| metrics.sum_where(name, |labels| [labels.get("healthy"), labels.get("reason")] == reason);
    assert_eq!([count("troupe_shoots", ["false", "KeysLost"]), metrics.sum("troupe_shoots")], [1.0; 2]);
    assert_eq!(count("troupe_seeds", ["true", "Healthy"]), 1.0);
    assert!(recalls(&inside, "after").await, "what runs is left alone");
    home.create(SECRET.object(
        "roots",
        json!({ "data": roots["data"], "metadata": { "annotations": roots["metadata"]["annotations"] } }),
    ))
    .await;
    reaches(&garden, "dev", "Running").await;

    empty_the_volume(&garden, &home).await;
    let explains = |shoot: &Value| condition(shoot, "ControlPlaneHealthy").to_string().contains("lost its data");
    assert_eq!(awaits(&garden, SHOOT, "dev", explains).await["status"]["lastOperation"]["state"], "Error");

    hibernate(&garden, "dev", true).await;
    home.delete(CLAIM, "etcd").await;
    home.wait_until_gone(CLAIM, "etcd").await;
    reaches(&garden, "dev", "VolumeLost").await;
    run(&home, "restore", RESTORE).await;
    assert_eq!(hibernate(&garden, "dev", false).await["status"]["clusterIdentity"], *identity);
    assert!(recalls(&inside, "before").await && !recalls(&inside, "after").await);

    // A restored management cluster has the same Shoot under a new UID, with no status.
    annotate(&garden, SHOOT, "dev", "troupe.dev/paused", &json!("true")).await;
    assert_eq!(condition(&reaches(&garden, "dev", "Paused").await, "Ready")["status"], "Unknown");
    garden.patch(SHOOT, "dev", json!({ "metadata": { "finalizers": null } })).await;
    garden.delete(SHOOT, "dev").await;
    let _ = garden.try_delete(SECRET, "dev.kubeconfig").await;
    let restored = garden.create(shoot("dev", json!({}))).await;
    reaches(&garden, "dev", "NamespaceTaken").await;
    annotate(&garden, NAMESPACE, home.namespace(), "troupe.dev/adopt", &restored["metadata"]["uid"]).await;
    assert_eq!(reaches(&garden, "dev", "Running").await["status"]["clusterIdentity"], *identity);
    assert!(recalls(&garden.log_in(&kubeconfig(&garden, "dev").await).await, "before").await);

    a_deleted_claim_outlasts_hibernation(&garden, &home).await;
    garden.delete(NAMESPACE, home.namespace()).await;
    let lost = reaches(&garden, "dev", "NamespaceLost").await;
    assert!(
        text(&condition(&lost, "Ready")["message"]).contains(&format!("troupe.dev/start-afresh={}", text(identity)))
    );
    annotate(&garden, SHOOT, "dev", "troupe.dev/start-afresh", identity).await;
    assert_ne!(hibernate(&garden, "dev", false).await["status"]["clusterIdentity"], *identity);
    assert!(!recalls(&garden.log_in(&kubeconfig(&garden, "dev").await).await, "before").await);
}

#[tokio::test]
#[cfg_attr(not(local_node), ignore = "a local node needs Linux on x86-64")]
async fn a_destroyed_shoot_is_restored_by_hand_from_a_snapshot_its_roots_and_its_record() {
    let garden = Cluster::start_with(Sandbox::builder().node()).await;
    let _manager = manager(&garden).start();
    garden.create(seed(json!({}))).await;
    garden.create(shoot("dev", json!({}))).await;
    let created = reaches(&garden, "dev", "Running").await;
    let (home, folder) = (home(&garden, &created), tempfile::tempdir().unwrap());
    let program = troupe_tests::pinned("kubectl", "1.34.3").await.unwrap();
    let kubectl = async |arguments: &str| {
        let mut command = tokio::process::Command::new(&program);
        command.current_dir(&folder).env("HOME", folder.path()).env("KUBECONFIG", garden.sandbox().kubeconfig());
        let output = command.args(["-n", home.namespace()]).args(arguments.split(' ')).output().await.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    };
    remember(&garden.log_in(&kubeconfig(&garden, "dev").await).await, "data").await;
    fs::write(folder.path().join("keys.yaml"), kubectl("get secret/roots configmap/record -o yaml").await).unwrap();
    run(&home, "snapshot", SNAPSHOT).await;
    let snapshot = fs::read(folder_of(&garden, &home, "backup").await.join("snapshot.db")).unwrap();
    delete(&garden, "dev", &home).await;

    garden.create(shoot("dev", json!({ "hibernation": { "enabled": true } }))).await;
    reaches(&garden, "dev", "Hibernated").await;
    annotate(&garden, SHOOT, "dev", "troupe.dev/paused", &json!("true")).await;
    reaches(&garden, "dev", "Paused").await;
    // Any Pod that mounts the claim gives it a volume, to which the snapshot can be copied.
    home.apply_all(SNAPSHOT).await;
    fs::write(folder_of(&garden, &home, "backup").await.join("snapshot.db"), snapshot).unwrap();
    kubectl("delete pod/snapshot networkpolicy/snapshot pvc/etcd").await;
    kubectl("replace --force -f keys.yaml").await;
    run(&home, "restore", RESTORE).await;
    annotate(&garden, SHOOT, "dev", "troupe.dev/paused", &Value::Null).await;
    let restored = hibernate(&garden, "dev", false).await;
    assert_eq!(restored["status"]["clusterIdentity"], created["status"]["clusterIdentity"]);
    assert!(recalls(&super::operating::log_in(&garden, "dev").await, "data").await);
}

async fn a_deleted_claim_outlasts_hibernation(garden: &Cluster, home: &Cluster) {
    home.delete(CLAIM, "etcd").await;
    garden.patch(SHOOT, "dev", json!({ "spec": { "hibernation": { "enabled": true } } })).await;
    assert_eq!(reaches(garden, "dev", "VolumeInPeril").await["status"]["hibernated"], false);
    assert!(recalls(&garden.log_in(&kubeconfig(garden, "dev").await).await, "before").await);
    home.delete(POD, "etcd-0").await;
    assert_eq!(reaches(garden, "dev", "VolumeLost").await["status"]["hibernated"], true);
}

/// Runs one of the manual's Pods to its end.
async fn run(home: &Cluster, pod: &str, manifests: &str) {
    home.apply_all(manifests).await;
    let ended = home
        .wait_for(POD, pod, |pod| pod["status"]["phase"] == "Succeeded" || pod["status"]["phase"] == "Failed")
        .await;
    assert_eq!(ended["status"]["phase"], "Succeeded", "{}", home.node().log(home.namespace(), pod));
    home.delete(POD, pod).await;
    home.wait_until_gone(POD, pod).await;
}

/// Where the node keeps a claim's files.
async fn folder_of(garden: &Cluster, home: &Cluster, claim: &str) -> PathBuf {
    let claim = home.wait_for(CLAIM, claim, |claim| claim["status"]["phase"] == "Bound").await;
    let volume = garden.get(VOLUME, text(&claim["spec"]["volumeName"])).await.expect("its volume");
    text(&volume["spec"]["local"]["path"]).into()
}

async fn empty_the_volume(garden: &Cluster, home: &Cluster) {
    let data = folder_of(garden, home, "etcd").await.join("data");
    garden.node().signal(home.namespace(), "etcd-0", Signal::Stop);
    fs::remove_dir_all(data).expect("etcd's data");
    garden.node().signal(home.namespace(), "etcd-0", Signal::Kill);
}
