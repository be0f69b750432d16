//! Changes that a Shoot's owner did not ask for.

use k8s_openapi::jiff::Timestamp;
use troupe_tests::bench::Metrics;
use troupe_tests::kinds::DEPLOYMENT;

use super::operating::*;
use super::*;

#[tokio::test]
#[cfg_attr(not(local_node), ignore = "a local node needs Linux on x86-64")]
async fn a_mistake_on_the_seed_reaches_one_shoot_and_stops_no_etcd() {
    let garden = host().await;
    let operator = operator(&garden).await;
    garden.create(seed(json!({ "maintenance": { "maxConcurrentShoots": 1 } }))).await;
    let hour = |ahead: u64| (Timestamp::now() + Duration::from_secs(ahead * 3600)).strftime("%H%M%S+0000").to_string();
    let later = json!({ "maintenance": { "timeWindow": { "begin": hour(3), "end": hour(4) } } });
    garden.create(shoot("first", json!({}))).await;
    garden.create(shoot("second", later)).await;
    let mut homes = Vec::new();
    for name in ["first", "second"] {
        homes.push(home(&garden, &reaches(&garden, name, "Running").await));
    }
    let etcds = async || {
        let pods = futures::future::join_all(homes.iter().map(|home| home.get(POD, "etcd-0"))).await;
        Vec::from_iter(pods.into_iter().map(|pod| pod.unwrap()["metadata"]["uid"].take()))
    };
    let stands = async |name, reason: &str| {
        awaits(&garden, SHOOT, name, |it| condition(it, "UpToDate")["reason"] == reason).await
    };
    let select = async |os| {
        let settings = json!({ "nodeSelector": { "kubernetes.io/os": os }, "tolerations": [{ "key": "ours", "operator": "Exists" }] });
        garden.patch(SEED, "local", json!({ "spec": { "controlPlanes": settings } })).await
    };
    let before = etcds().await;

    select("linus").await;
    stands("first", "UpdateFailed").await;
    let names_the_cause = |seed: &Value| {
        let message = condition(seed, "UpdatesHalted")["message"].to_string();
        message.contains("/first") && message.contains("node affinity/selector")
    };
    awaits(&garden, SEED, "local", names_the_cause).await;
    assert_eq!(condition(&stands("second", "Halted").await, "Ready")["status"], "True");

    if let Operator::Steady(manager) = &operator {
        let metrics = Metrics::of(manager).await;
        assert_eq!(metrics.sum_where("troupe_shoot_updates", |labels| labels.get("reason") == "UpdateFailed"), 1.0);
    }

    // The other's owner can still change it, and gets nothing of the mistake.
    let gates = json!({ "kubeScheduler": { "featureGates": { "ContextualLogging": false } } });
    edit(&garden, "second", json!({ "kubernetes": gates })).await;
    reaches(&garden, "second", "Running").await;
    let scheduler =
        async || homes[1].get(DEPLOYMENT, "kube-scheduler").await.unwrap()["spec"]["template"]["spec"].take();
    assert!(scheduler().await.to_string().contains("ContextualLogging") && scheduler().await["nodeSelector"].is_null());
    assert_eq!(etcds().await, before);

    select("linux").await;
    stands("second", "WaitingForWindow").await;
    awaits(&garden, SEED, "local", |seed| condition(seed, "UpdatesHalted").is_null()).await;
    let between = etcds().await;
    assert!(between[0] != before[0] && between[1] == before[1]);
    edit(&garden, "second", json!({ "maintenance": null })).await;
    awaits(&garden, SHOOT, "second", |it| condition(it, "UpToDate").is_null()).await;
    assert_eq!(scheduler().await["nodeSelector"]["kubernetes.io/os"], "linux");
}
