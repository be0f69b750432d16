//! etcd's quota, defragmentation and volume.

use troupe_tests::kinds::{CONFIG_MAP, STATEFUL_SET};

use super::operating::*;
use super::*;

const CLASS: Kind = Kind::new("storage.k8s.io/v1", "StorageClass");

#[tokio::test]
#[cfg_attr(not(local_node), ignore = "a local node needs Linux on x86-64")]
async fn an_etcd_that_fills_up_is_freed_and_its_quota_follows_a_volume_that_grows() {
    let garden = host().await;
    let _operator = operator(&garden).await;
    garden.create(seed(json!({ "volume": { "minimumSize": "20Mi", "maximumSize": "10Gi" } }))).await;
    garden.create(shoot("dev", json!({}))).await;
    let home = home(&garden, &reaches(&garden, "dev", "Running").await);
    let inside = log_in(&garden, "dev").await;
    let defragmented = |shoot: &Value| shoot["status"]["etcd"]["lastDefragmentationTime"].clone();
    request(&garden, "dev", "defragment").await;
    let first = defragmented(&awaits(&garden, SHOOT, "dev", |shoot| defragmented(shoot).is_string()).await);

    let large =
        |round: u8| CONFIG_MAP.object("large", json!({ "data": { "text": round.to_string().repeat(300_000) } }));
    let mut refusal = None;
    for round in 100..200 {
        refusal = inside.try_apply(large(round)).await.err();
        if refusal.is_some() {
            break;
        }
    }
    assert!(refusal.unwrap().to_string().contains("database space exceeded"));
    awaits(&garden, SHOOT, "dev", |shoot| defragmented(shoot) != first).await;
    inside.apply(large(0)).await;
    reaches(&garden, "dev", "Running").await;

    garden.patch(CLASS, "standard", json!({ "allowVolumeExpansion": true })).await;
    edit(&garden, "dev", json!({ "controlPlane": { "etcd": { "volumeSize": "1Ti" } } })).await;
    says(&garden, "dev", "InvalidResources", "maximum of 10Gi").await;
    assert_eq!(home.get(CLAIM, "etcd").await.unwrap()["spec"]["resources"]["requests"]["storage"], "10Gi");
    let has_quota =
        |bytes: u64| move |etcd: &Value| etcd.to_string().contains(&format!("--quota-backend-bytes={bytes}"));
    assert!(has_quota(15 << 20)(&home.get(STATEFUL_SET, "etcd").await.unwrap()));
    // A local node has no resizer, which would do this.
    home.patch_status(CLAIM, "etcd", json!({ "capacity": { "storage": "10Gi" } })).await;
    awaits(&home, STATEFUL_SET, "etcd", has_quota(4 << 30)).await;
}
