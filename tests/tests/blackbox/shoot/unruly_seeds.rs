//! Seeds that rewrite what they are given, or hang. They have no node, so no Pod ever starts.

use troupe_tests::kinds::STATEFUL_SET;
use troupe_tests::{Fault, Match, Sandbox};

use super::*;

#[tokio::test]
async fn a_shoot_settles_on_a_seed_that_rewrites_its_images_and_is_still_repaired() {
    const MIRRORED: &str = "mirror.example/etcd";
    let flags =
        ["--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1"];
    let garden = Cluster::start_with(Sandbox::builder().api_server_flags(flags)).await;
    let admission = |kind| Kind::new("admissionregistration.k8s.io/v1beta1", kind);
    let rule = json!({ "apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["statefulsets"], "operations": ["CREATE", "UPDATE"] });
    let patch =
        format!("[JSONPatch{{op: 'add', path: '/spec/template/spec/containers/0/image', value: '{MIRRORED}'}}]");
    let policy = json!({
        "matchConstraints": { "resourceRules": [rule] },
        "reinvocationPolicy": "Never",
        "mutations": [{ "patchType": "JSONPatch", "jsonPatch": { "expression": patch } }],
    });
    garden.create(admission("MutatingAdmissionPolicy").object("mirror", json!({ "spec": policy }))).await;
    let binding = json!({ "spec": { "policyName": "mirror" } });
    garden.create(admission("MutatingAdmissionPolicyBinding").object("mirror", binding)).await;
    let is_mirrored = |set: &Value| set["spec"]["template"]["spec"]["containers"][0]["image"] == MIRRORED;
    eventually("the policy to be in force", async || {
        let labels = json!({ "a": "b" });
        let pod =
            json!({ "metadata": { "labels": labels }, "spec": { "containers": [{ "name": "a", "image": "a" }] } });
        let set = json!({ "spec": { "selector": { "matchLabels": labels }, "template": pod } });
        ensure!(is_mirrored(&garden.try_create(STATEFUL_SET.object(&garden.unique("try"), set)).await?));
        Ok(())
    })
    .await;

    let manager = manager(&garden).ready().await;
    eventually("the CRDs", async || Ok(garden.try_create(seed(json!({}))).await?)).await;
    garden.create(shoot("dev", json!({ "hibernation": { "enabled": true } }))).await;
    let home = home(&garden, &reaches(&garden, "dev", "Hibernated").await);
    assert!(is_mirrored(&home.get(STATEFUL_SET, "etcd").await.expect("etcd")));
    let writes = garden.writes_within(manager.user(), TWO_CHECKS).await;
    assert!(writes.filter(|write| !["events", "seeds"].contains(&write.resource.as_str())).is_empty(), "{writes:?}");

    home.patch(STATEFUL_SET, "etcd", json!({ "spec": { "template": { "spec": { "securityContext": null } } } })).await;
    let is_restricted = |set: &Value| set["spec"]["template"]["spec"]["securityContext"]["runAsNonRoot"] == true;
    home.wait_for(STATEFUL_SET, "etcd", is_restricted).await;
    garden.patch(SHOOT, "dev", json!({ "spec": { "hibernation": null } })).await;
    home.wait_for(STATEFUL_SET, "etcd", |set| set["spec"]["replicas"] == 1).await;
}

#[tokio::test]
async fn a_seed_that_hangs_delays_no_other_seeds_shoots_and_one_that_is_unhealthy_ends_their_turns() {
    let garden = Cluster::start().await;
    let (proxy, mut access) = (garden.proxy(), garden.new_admin());
    access.server = proxy.url();
    garden.create(SECRET.object("far", json!({ "stringData": { "kubeconfig": access.text() } }))).await;
    let _manager = manager(&garden).flag("--concurrency=shoot=1").start();
    let mut far = seed(json!({ "secretRef": { "namespace": garden.namespace(), "name": "far" } }));
    far["metadata"]["name"] = json!("far");
    garden.create(far).await;
    garden.create(seed(json!({}))).await;
    // Nor does this one allow the watches that would speed an operation up.
    let refused = proxy.inject(Match::verb("watch").resource("pods"), Fault::Status(403));
    garden.create(shoot("stuck", json!({ "seedName": "far" }))).await;
    refused.wait_for_hit(2).await;
    let tries = refused.hits();
    assert!(tries[1].arrived - tries[0].arrived > Duration::from_secs(4), "a refused watch is not tried again at once");
    garden.wait_for(SHOOT, "stuck", |it| it["status"]["lastOperation"]["description"] == "Waiting for etcd").await;

    // The Seed still passes its probes. If the one worker waited for it, `free` would get a turn only once `stuck` had failed.
    let hang = proxy.inject(Match::verb("list").resource("statefulsets"), Fault::Hold);
    hang.wait_for_hit(1).await;
    garden.create(shoot("free", json!({ "seedName": "local", "hibernation": { "enabled": true } }))).await;
    garden.wait_for(SHOOT, "free", |free| free["status"]["turn"].is_object()).await;
    let stuck = garden.get(SHOOT, "stuck").await.expect("the Shoot");
    assert_eq!(stuck["status"]["turn"]["state"], "Held", "{stuck:#}");
    hang.lift();
    reaches(&garden, "free", "Hibernated").await;

    // Only the probes ask for the version, so nothing of the Shoot's own fails.
    let _sick = proxy.inject(Match::any().and(|request| request.uri == "/version"), Fault::Status(500));
    assert_eq!(reaches(&garden, "stuck", "SeedNotReady").await["status"]["turn"]["state"], "Failed");
}
