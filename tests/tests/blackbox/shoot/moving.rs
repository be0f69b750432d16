//! Moving a Shoot between two Seeds that are clusters of their own.

use troupe_tests::Bucket;

use super::operating::*;
use super::*;

#[tokio::test]
#[cfg_attr(not(local_node), ignore = "a local node needs Linux on x86-64")]
async fn a_shoot_moves_with_its_data_and_keys_and_leaves_a_seed_that_is_lost() {
    let (garden, far, bucket) = tokio::join!(host(), host(), Bucket::start());
    let _operator = operator(&garden).await;
    garden.create(SECRET.object("far", json!({ "stringData": { "kubeconfig": far.new_admin().text() } }))).await;
    let on = |host: &Cluster, backup| {
        let exposure = json!({ "type": "NodePort", "address": host.node().address() });
        seed(json!({ "backup": backup, "exposure": exposure, "dns": { "allowedSuffixes": ["localhost"] } }))
    };
    garden.create(on(&garden, bucket.for_seed(&garden).await)).await;
    let mut second = on(&far, bucket.for_seed(&garden).await);
    let changes =
        json!({ "secretRef": { "namespace": garden.namespace(), "name": "far" }, "taints": [{ "key": "new" }] });
    json_patch::merge(&mut second, &json!({ "metadata": { "name": "far" }, "spec": changes }));
    garden.create(second).await;
    refuse(&far, ("apps", "deployments"), "false", "no API server starts here").await;
    garden.create(shoot("dev", json!({ "seedName": "local", "dns": { "domain": "dev.localhost" } }))).await;
    let created = reaches(&garden, "dev", "Running").await;
    let (namespace, (_, user)) = (text(&created["status"]["technicalID"]), parts(&kubeconfig(&garden, "dev").await));

    // As a worker would after the name has changed its address: the same name, port, authority and token.
    let original = kubeconfig(&garden, "dev").await;
    let at = |host: &Cluster| {
        let mut file: Value = serde_json::from_str(&original).unwrap();
        let server = &mut file["clusters"][0]["cluster"];
        server["server"] =
            json!(text(&server["server"]).replace("api.dev.localhost", &host.node().address().to_string()));
        server["tls-server-name"] = json!("api.dev.localhost");
        file.to_string()
    };
    edit(&garden, "dev", json!({ "seedName": "far" })).await;
    says(&garden, "dev", "CannotMove", "has the taint new").await;
    let writer = troupe_tests::Writer::start(&at(&garden)).await;
    remember(&garden.log_in(&at(&garden)).await, "data").await;
    edit(&garden, "dev", json!({ "tolerations": [{ "key": "new" }] })).await;
    let stuck = says(&garden, "dev", "WriteFailed", "no API server starts here").await;
    assert_eq!(stuck["status"]["move"]["phase"], "Starting");
    edit(&garden, "dev", json!({ "seedName": "local" })).await;
    settles_on(&garden, "local").await;
    assert_eq!(far.get(NAMESPACE, namespace).await, None);
    writer.longest_gap().await;

    far.delete(POLICY, "refusal").await;
    edit(&garden, "dev", json!({ "seedName": "far" })).await;
    let moved = settles_on(&garden, "far").await;
    assert_eq!(
        (&moved["status"]["clusterIdentity"], address(&moved)),
        (&created["status"]["clusterIdentity"], address(&created))
    );
    assert_eq!(garden.get(NAMESPACE, namespace).await, None);
    let inside = garden.log_in(&at(&far)).await;
    assert!(recalls(&inside, "data").await);
    writer.assert_nothing_lost(&inside).await;
    drop(writer);
    remember(&inside, "later").await;
    back_up(&garden, "dev").await;

    far.sandbox().api_server().stop().await;
    let lost = garden.wait_for(SEED, "far", |seed| condition(seed, "Ready")["status"] == "Unknown").await;
    edit(&garden, "dev", json!({ "seedName": "local" })).await;
    assert_eq!(says(&garden, "dev", "SeedNotReady", "troupe.dev/seed-is-lost").await["status"]["seedName"], "far");
    annotate(&garden, SEED, "far", "troupe.dev/seed-is-lost", &lost["status"]["clusterIdentity"]).await;
    let rescued = reaches(&garden, "dev", "Running").await;
    assert_eq!((&rescued["status"]["seedName"], &rescued["status"]["leftOnSeeds"]), (&json!("local"), &json!(["far"])));
    let (server, _) = parts(&at(&garden));
    let new = parts(&kubeconfig(&garden, "dev").await).1;
    assert!(is_unauthorized(call(&server, &user, "/api").await), "the newest backup may predate a revocation");
    call(&server, &new, "/api/v1/namespaces/default/secrets/later").await.unwrap();

    far.sandbox().api_server().start().await.expect("it starts");
    settles_on(&garden, "local").await;
    assert_eq!(far.get(NAMESPACE, namespace).await, None);
    assert_eq!(garden.get(SEED, "far").await.unwrap()["metadata"]["annotations"], Value::Null);
}

async fn settles_on(garden: &Cluster, seed: &str) -> Value {
    awaits(garden, SHOOT, "dev", |shoot| {
        let status = &shoot["status"];
        let is_over = status["move"].is_null() && status["leftOnSeeds"].is_null();
        status["seedName"] == seed && is_over && condition(shoot, "Ready")["status"] == "True"
    })
    .await
}
