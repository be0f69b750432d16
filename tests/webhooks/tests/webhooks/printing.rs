//! The commands that print, and the mistakes that stop a program at its start.

use anyhow::Result;
use serde_json::{Value, json};
use troupe_sandbox::Sandbox;

use crate::site::{doorman, printed};

fn objects(args: &[&str]) -> Vec<Value> {
    serde_saphyr::from_multiple(&printed(args)).expect("YAML")
}

fn find<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap_or(&Value::Null)
}

#[tokio::test]
async fn the_api_server_takes_all_manifests_at_once_and_again() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    for flags in [&[][..], &[], &["--", "--webhook-cert-dir=/certificate", "--namespaces=default"]] {
        sandbox.apply(&printed(&[&["manifests", "--image=doorman:1"], flags].concat())).await?;
    }
    Ok(())
}

#[test]
fn manifests_follow_the_namespace_and_the_flags_of_run() {
    let all =
        objects(&["manifests", "--image=a", "-n", "ops", "--", "--webhook-bind-address=:1443", "--mistake=$(HOME)"]);
    let container = &find(&all, "Deployment")["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(
        container["args"],
        json!(["run", "--webhook-bind-address=:1443", "--mistake=$$(HOME)", "--webhook-namespace=ops"])
    );
    assert_eq!(container["ports"][2], json!({ "name": "webhooks", "containerPort": 1443 }));
    assert!(find(&all, "Namespace").is_null() && !json!(all).to_string().contains("doorman-system"));
    let conversion = &find(&all, "CustomResourceDefinition")["spec"]["conversion"];
    assert_eq!(conversion["webhook"]["clientConfig"]["service"]["namespace"], "ops");

    let alone = objects(&["manifests", "--image=a", "--", "--leader-elect=false"]);
    let spec = &find(&alone, "Deployment")["spec"];
    assert_eq!(json!([spec["replicas"], spec["strategy"]["type"]]), json!([1, "Recreate"]));
}

#[test]
fn a_pod_gets_the_certificates_and_the_time_to_stop_that_its_flags_ask_for() {
    let flags = "manifests --image=a -- --webhook-cert-dir=/w --metrics-secure --metrics-cert-dir=/m \
                 --leader-elect=false --graceful-shutdown-timeout=5m";
    let all = objects(&flags.split(' ').collect::<Vec<_>>());
    let pod = &find(&all, "Deployment")["spec"]["template"]["spec"];
    for (index, secret, folder) in [(0, "doorman-webhooks-tls", "/w"), (1, "doorman-metrics-tls", "/m")] {
        let (volume, mount) = (&pod["volumes"][index], &pod["containers"][0]["volumeMounts"][index]);
        let found = json!([volume["secret"]["secretName"], mount["mountPath"], mount["name"]]);
        assert_eq!(found, json!([secret, folder, volume["name"]]));
    }
    assert_eq!(pod["terminationGracePeriodSeconds"], 320);
}

#[test]
fn webhooks_keep_to_the_watched_namespaces_and_spare_those_that_a_start_needs() {
    let all = objects(&["webhooks", "--namespaces=shop"]);
    assert_eq!(find(&all, "Service")["metadata"], json!({ "name": "doorman-webhooks", "namespace": "doorman-system" }));
    let selector = &find(&all, "MutatingWebhookConfiguration")["webhooks"][0]["namespaceSelector"]["matchExpressions"];
    let key = "kubernetes.io/metadata.name";
    let expected = json!([
        { "key": key, "operator": "In", "values": ["shop"] },
        { "key": key, "operator": "NotIn", "values": ["doorman-system", "kube-system", "kube-node-lease"] },
    ]);
    assert_eq!(*selector, expected);
}

#[test]
fn rights_on_the_secret_and_the_configurations_come_only_with_an_authority_to_keep() {
    let roles = printed(&["rbac"]);
    assert!(roles.contains("doorman-webhooks-ca") && roles.contains("mutatingwebhookconfigurations"), "{roles}");
    for flag in ["--webhook-cert-dir=/certificate", "--webhook-bind-address=0", "--controllers=-doorman"] {
        let roles = printed(&["rbac", flag]);
        assert!(!roles.contains("secrets") && !roles.contains("webhookconfigurations"), "{flag}: {roles}");
    }
}

#[test]
fn a_mistake_is_named() {
    for (args, cause) in [
        ("webhooks --controllers=forgetful", "needs `const WEBHOOKS: bool = true;`"),
        ("webhooks --mistake=twice", "declares the webhook validate.leases.coordination.k8s.io.doorman twice"),
        ("webhooks --mistake=timeout-31000", "is not from 1 to 30 whole seconds"),
        ("webhooks --mistake=timeout-1500", "is not from 1 to 30 whole seconds"),
        ("webhooks --mistake=create-delete", "cannot be `only_on_create`"),
        ("webhooks --mistake=no-crd", "must also declare that CRD"),
        ("webhooks --mistake=unconverted", "has the version example.com/v3, which no `converts` names"),
        ("webhooks --webhook-url=http://localhost", "--webhook-url: write https://HOST"),
        ("webhooks --webhook-namespace=A", "is not a namespace name"),
        ("webhooks --webhook-ca-lifetime=1s", "at least 10s"),
        ("manifests", "--image"),
        ("manifests --image=a -- --kubeconfig=mine", "the Pods will not have this file"),
        ("manifests --image=a --replicas=2 -- --leader-elect=false", "every replica would write"),
        ("manifests --image=a -- --webhook-bind-address=127.0.0.1:9443", "cannot reach a Pod there"),
        ("manifests --image=a -- --webhook-bind-address=0", "doors.example.com needs its conversion webhook"),
        ("manifests --image=a -- --context=mine", "the Pods will not have a kubeconfig"),
        ("manifests --image=a -- --metrics-bind-address=:8081", "--health-probe-bind-address has the port 8081 too"),
        ("manifests --image=a -- --webhook-bind-address=:8082", "--status-bind-address has the port 8082 too"),
        ("manifests --image=a -- --metrics-secure --metrics-cert-dir=/c --webhook-cert-dir=/c", "another folder"),
    ] {
        let output = doorman(&args.split(' ').collect::<Vec<_>>());
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && output.stdout.is_empty() && message.contains(cause), "{args}: {message}");
    }
}
