//! The fault proxy does what the other tests take it to do.

use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use serde_json::json;
use troupe_tests::kinds::CONFIG_MAP;
use troupe_tests::{Cluster, Fault, Match, Proxy};

async fn through_a_proxy() -> (Cluster, Proxy, String, Api<ConfigMap>) {
    let cluster = Cluster::shared().await;
    let proxy = cluster.proxy();
    let mut user = cluster.new_admin();
    user.server = proxy.url();
    let maps = Api::namespaced(cluster.client_for(&user).await, cluster.namespace());
    (cluster, proxy, user.user, maps)
}

async fn create(maps: &Api<ConfigMap>, name: &str) -> kube::Result<ConfigMap> {
    maps.create(&Default::default(), &serde_json::from_value(CONFIG_MAP.object(name, json!({}))).unwrap()).await
}

#[tokio::test]
async fn only_a_write_whose_reply_is_lost_reaches_the_server() {
    let (cluster, proxy, user, maps) = through_a_proxy().await;
    for (name, fault) in [("cut", Fault::Cut), ("failed", Fault::Status(500)), ("lost", Fault::LoseReply)] {
        let _rule = proxy.inject(Match::writes(), fault);
        create(&maps, name).await.unwrap_err();
    }
    let writes = cluster.audit().await.by(&user).writes();
    assert_eq!(writes.iter().map(|write| (write.name.as_str(), write.code)).collect::<Vec<_>>(), [("lost", 201)]);
}

#[tokio::test]
async fn the_chosen_write_is_held_until_it_is_released() {
    let (cluster, proxy, _, maps) = through_a_proxy().await;
    let rule = proxy.inject(Match::writes().skip(1).times(1), Fault::Hold);
    create(&maps, "first").await.unwrap();
    let (second, ()) = tokio::join!(create(&maps, "second"), async {
        rule.wait_for_hit(1).await;
        create(&maps, "third").await.unwrap();
        assert_eq!(cluster.get(CONFIG_MAP, "second").await, None);
        rule.lift();
    });
    second.unwrap();
}

#[tokio::test]
async fn an_open_watch_can_be_stalled_resumed_and_cut() {
    let (cluster, proxy, user, maps) = through_a_proxy().await;
    let version = maps.list(&Default::default()).await.unwrap().metadata.resource_version.unwrap();
    let mut events = maps.watch(&Default::default(), &version).await.unwrap().boxed();
    let rule = proxy.silence(Match::verb("watch"));
    create(&maps, "news").await.unwrap();
    tokio::time::timeout(Duration::from_millis(300), events.next()).await.unwrap_err();
    rule.lift();
    events.next().await.unwrap().unwrap();
    proxy.cut(Match::verb("watch"));
    assert!(!matches!(events.next().await, Some(Ok(_))));
    assert_eq!(cluster.audit().await.by(&user).verb("watch").len(), 1);
}
