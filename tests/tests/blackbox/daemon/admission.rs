use serde_json::{Value, json};
use troupe_tests::kinds::{DEPLOYMENT, NODE_POOL};
use troupe_tests::{Cluster, Kind, Sandbox, eventually};

use super::*;
use crate::observing::metrics::Scrape;

const VALIDATING: &str = "admissionregistration.k8s.io/v1";
const MUTATING: &str = "admissionregistration.k8s.io/v1beta1";

async fn cluster() -> Cluster {
    let flags = ["--feature-gates=MutatingAdmissionPolicy=true".into(), format!("--runtime-config={MUTATING}=true")];
    Cluster::shared_as("admission", Sandbox::builder().api_server_flags(flags)).await
}

/// Puts a policy on the namespace's Deployments, and waits until a dry run shows that it holds.
async fn enforce(fleet: &Fleet, kind: Kind<'_>, mut spec: Value, holds: impl Fn(Result<Value, kube::Error>) -> bool) {
    let name = fleet.namespace();
    spec["matchConstraints"] = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
        "resourceRules": [{
            "apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["deployments"],
        }],
    });
    let mut binding = json!({"spec": {"policyName": name}});
    if spec.get("validations").is_some() {
        binding["spec"]["validationActions"] = json!(["Deny"]);
    }
    fleet.create(kind.object(name, json!({"spec": spec}))).await;
    fleet.create(Kind::new(kind.api_version, &format!("{}Binding", kind.name)).object(name, binding)).await;

    let mut probe = fleet.plain_deployment();
    probe["metadata"]["labels"][POOL_LABEL] = fleet.pool("a").into();
    let path = format!("{}?dryRun=All", fleet.path(DEPLOYMENT).await);
    eventually("the policy to hold", async || {
        ensure!(holds(fleet.try_request(http::Method::POST, &path, Some(&probe)).await));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_pool_that_is_refused_holds_up_no_other_even_in_a_staged_rollout() {
    let policy = Kind::new(VALIDATING, "ValidatingAdmissionPolicy");
    let (fleet, _manager) = Fleet::start(cluster().await, &["a", "b", "c"]).await;
    let mut daemon = fleet.daemon("web");
    daemon["metadata"]["annotations"] = json!({"troupe.dev/max-unavailable-pools": "1"});
    fleet.create(daemon).await;
    for workload in fleet.wait_for_kind(DEPLOYMENT, |all| all.len() == 3).await.values() {
        fleet.finish(DEPLOYMENT, workload).await;
    }
    let rule = format!("!object.metadata.labels['{POOL_LABEL}'].endsWith('a')");
    let spec = json!({"validations": [{"expression": rule, "message": "not at this site"}]});
    enforce(&fleet, policy, spec, |probe| probe.is_err()).await;

    fleet.set_image("web:2").await;
    let all = fleet.wait_for_images(&[("a", "web:1"), ("b", "web:2"), ("c", "web:1")]).await;
    fleet.finish(DEPLOYMENT, &all["b"]).await;
    fleet.wait_for_images(&[("a", "web:1"), ("b", "web:2"), ("c", "web:2")]).await;
    fleet.finish(DEPLOYMENT, &all["c"]).await;
    let message = fleet.wait_for_reason("Ready", "WorkloadFailed").await;
    assert!(message.contains(&fleet.pool("a")) && message.contains("not at this site"), "{message}");
    fleet.wait_for_event("web", "Failed UpdateWorkload").await;

    fleet.delete(NODE_POOL, &fleet.pool("a")).await;
    fleet.add_pools(&["0a", "d"]).await;
    fleet.wait_for_images(&[("b", "web:2"), ("c", "web:2"), ("d", "web:2")]).await;
    fleet.wait_for_event("web", "Failed CreateWorkload").await;

    fleet.delete(policy, fleet.namespace()).await;
    fleet.wait_for_kind(DEPLOYMENT, |all| all.len() == 4).await;
    fleet.wait_for_condition("WorkLoadFailure", Value::is_null).await;
}

async fn prefix_images(fleet: &Fleet, condition: &str) {
    let patch = "[JSONPatch{op: 'replace', path: '/spec/template/spec/containers/0/image', \
                 value: 'mirror/' + object.spec.template.spec.containers[0].image}]";
    let spec = json!({
        "reinvocationPolicy": "Never",
        "matchConditions": [{"name": "when", "expression": condition}],
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
    });
    let policy = Kind::new(MUTATING, "MutatingAdmissionPolicy");
    enforce(fleet, policy, spec, |probe| probe.is_ok_and(|probe| image(&probe) == "mirror/web:1")).await;
}

#[tokio::test]
async fn mutating_admission_starts_no_endless_repair_and_hides_no_edit() {
    let (fleet, manager) = Fleet::start(cluster().await, &["a"]).await;
    prefix_images(&fleet, "!object.spec.template.spec.containers[0].image.startsWith('mirror/')").await;
    fleet.create(fleet.daemon("web")).await;
    let first = fleet.wait_for_images(&[("a", "mirror/web:1")]).await.remove("a").unwrap();
    fleet.assert_settles(&manager).await;
    assert_eq!(fleet.audit().await.by(manager.user()).writes().resource("deployments").len(), 2);

    fleet.patch(DEPLOYMENT, name(&first), image_patch("by-hand:1")).await;
    fleet.wait_for_images(&[("a", "mirror/web:1")]).await;
    fleet.set("/spec/replicas", 3).await;
    let scaled = fleet.wait_for(DEPLOYMENT, name(&first), |w| w["spec"]["replicas"] == 3).await;
    assert_eq!(pods(&scaled), pods(&first));
    fleet.assert_restart_writes_nothing(manager).await;
}

#[tokio::test]
async fn admission_that_changes_every_write_anew_is_not_chased() {
    let (fleet, manager) = Fleet::start(cluster().await, &["a"]).await;
    prefix_images(&fleet, "true").await;
    fleet.create(fleet.daemon("web")).await;
    fleet.wait_for_images(&[("a", "mirror/web:1")]).await;
    fleet.assert_settles(&manager).await;
    fleet.wait_for_images(&[("a", "mirror/web:1")]).await;
    assert_eq!(fleet.audit().await.by(manager.user()).writes().resource("deployments").len(), 2);
}

#[tokio::test]
async fn each_reconcile_with_a_refused_write_counts_as_failed() {
    let fleet = Fleet(cluster().await);
    let spec = json!({"validations": [{"expression": "false", "message": "closed"}]});
    enforce(&fleet, Kind::new(VALIDATING, "ValidatingAdmissionPolicy"), spec, |probe| probe.is_err()).await;
    let pools: Vec<_> = (0..30).map(|number| number.to_string()).collect();
    fleet.add_pools(&pools.iter().map(String::as_str).collect::<Vec<_>>()).await;
    fleet.create(fleet.daemon("web")).await;

    let manager = fleet.replica().start();
    manager.wait_for_log_count("reconcile failed", 3).await;
    let scrape = Scrape::of(&manager).await;
    let reconciles = |result| scrape.sum("controller_runtime_reconcile_total", &[("result", result)]);
    assert_eq!([reconciles("success"), reconciles("requeue_after")], [0.0; 2]);
    assert!(reconciles("error") >= 2.0);
}
