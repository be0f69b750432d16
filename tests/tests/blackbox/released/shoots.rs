//! A Shoot that the release left.
//!
//! Its certificates name the addresses of another sandbox, so they are issued again in every run, as they would be
//! once they expire. The test therefore goes the same way in any year.

use std::fs::File;

use anyhow::{Context, ensure};
use bzip2::read::BzDecoder;
use k8s_openapi::jiff::Timestamp;
use troupe_tests::kinds::{NAMESPACE, SECRET, SERVICE, SHOOT};
use troupe_tests::{Sandbox, eventually_within};

use super::objects::{Restore, stored};
use super::*;
use crate::shoot::{address, file, home, kubeconfig, reaches, recalls};

#[tokio::test]
#[cfg_attr(not(local_node), ignore = "a local node needs Linux on x86-64")]
async fn a_shoot_keeps_its_data_keys_and_address() {
    let garden = Cluster::start_with(Sandbox::builder().node()).await.in_namespace("project");
    install_released_crds(&garden).await;
    let mut restore = Restore::new(&garden);
    for object in stored("shoot.json") {
        let object = restore.put(&object).await;
        if object["kind"] == CLAIM.name {
            let volume = volume_of(&garden.in_namespace(text(&object["metadata"]["namespace"]))).await;
            tar::Archive::new(BzDecoder::new(File::open(fixture("etcd.tar.bz2")).unwrap())).unpack(volume).unwrap();
        }
    }
    let before = garden.get(SHOOT, "dev").await.unwrap();
    let home = home(&garden, &before);
    let (roots, irreplaceable) = (home.get(SECRET, "roots").await.unwrap(), uids(&home).await);

    let _manager = garden.manager().flag("--shoot-check-interval=1s").start();
    wait_for_upgraded_crds(&garden).await;
    let mut admin = working_kubeconfig(&garden).await;
    let after = reaches(&garden, "dev", "Running").await;
    assert!(recalls(&garden.log_in(&admin.to_string()).await, "first").await);
    assert_eq!(after["status"]["clusterIdentity"], before["status"]["clusterIdentity"]);
    assert_eq!([address(&after), text(&admin["clusters"][0]["cluster"]["server"])], [address(&before); 2]);
    assert_eq!(uids(&home).await, irreplaceable);

    // After eight years the authorities are signed again, with the same keys.
    let renewal: Timestamp = text(&roots["metadata"]["annotations"]["troupe.dev/renew-after"]).parse().unwrap();
    let is_lasting = |name: &&String| name.ends_with(".key") || Timestamp::now() < renewal;
    let now = home.get(SECRET, "roots").await.unwrap();
    for name in roots["data"].as_object().unwrap().keys().filter(is_lasting) {
        assert_eq!(file(&now, name), file(&roots, name), "{name}");
    }
    admin["users"][0]["user"]["token"] = json!(read("token").trim());
    assert!(recalls(&garden.log_in(&admin.to_string()).await, "first").await, "an old token is still good");
}

/// The folder of etcd's volume.
pub async fn volume_of(home: &Cluster) -> PathBuf {
    let claim = home.wait_for(CLAIM, "etcd", |claim| claim["status"]["phase"] == "Bound").await;
    let volume = home.get(Kind::new("v1", "PersistentVolume"), text(&claim["spec"]["volumeName"])).await.unwrap();
    text(&volume["spec"]["local"]["path"]).into()
}

/// Waits until the manager has replaced the stored kubeconfig, which is for another address.
async fn working_kubeconfig(garden: &Cluster) -> Value {
    let stale = stored("shoot.json").into_iter().find(|object| name(object) == "dev.kubeconfig").unwrap();
    eventually_within(Duration::from_secs(400), "a kubeconfig that works", async || {
        let published = kubeconfig(garden, "dev").await;
        let status = garden.try_get(SHOOT, "dev").await?.context("no such Shoot")?["status"].take();
        ensure!(published != file(&stale, "kubeconfig"), "{status:#}");
        garden.log_in(&published).await.try_list(NAMESPACE).await?;
        Ok(serde_saphyr::from_str(&published)?)
    })
    .await
}

/// Of the objects that would come back empty or at another address.
async fn uids(home: &Cluster) -> Vec<Value> {
    let mut uids = Vec::new();
    for (kind, name) in [(NAMESPACE, home.namespace()), (CLAIM, "etcd"), (SERVICE, "kube-apiserver")] {
        uids.push(home.get(kind, name).await.unwrap()["metadata"]["uid"].take());
    }
    uids
}
