//! What the API server makes of Seeds and Shoots, with no controller running.

use http::Method;
use serde_json::{Value, json};
use troupe_tests::kinds::{SEED, SHOOT};
use troupe_tests::{Cluster, Manifest, Sandbox};

use super::{install_crds, seed, shoot};

async fn garden() -> Cluster {
    let cluster = Cluster::shared_as("seed-api", Sandbox::builder()).await;
    install_crds(&cluster).await;
    cluster
}

/// A dry run with the strict checks that kubectl asks for.
async fn submit(cluster: &Cluster, object: &Value) -> Result<Value, kube::Error> {
    let kind = if object["kind"] == "Seed" { SEED } else { SHOOT };
    let path = format!("{}?dryRun=All&fieldValidation=Strict", cluster.path(kind).await);
    cluster.try_request(Method::POST, &path, Some(object)).await
}

#[track_caller]
fn assert_refused(answer: Result<Value, kube::Error>, expected: &str) {
    let said = answer.expect_err(expected).to_string();
    assert!(said.contains(expected), "expected {expected:?} in {said}");
}

#[tokio::test]
async fn a_workerless_shoot_in_gardeners_form_and_a_bare_seed_get_their_defaults() {
    let cluster = garden().await;
    let stored = submit(&cluster, &shoot("a", json!({"cloudProfile": {"name": "local"}}))).await.unwrap();
    assert_eq!(stored["spec"]["kubernetes"], json!({"version": "1.34.3"}));
    assert_eq!(stored["spec"]["networking"], json!({"services": "100.64.0.0/13", "pods": "100.96.0.0/11"}));
    assert_eq!(stored["spec"]["purpose"], "evaluation");

    submit(&cluster, &shoot("a", json!({"cloudProfileName": "local"}))).await.unwrap();

    let stored = submit(&cluster, &seed("a", json!({}))).await.unwrap();
    assert_eq!(stored["spec"]["settings"]["scheduling"]["visible"], true);
    assert_eq!(stored["spec"]["exposure"], json!({"type": "ClusterIP"}));
    assert_eq!(stored["spec"]["volume"], json!({"minimumSize": "10Gi"}));
    assert_eq!(stored["spec"]["imageRepository"], "registry.k8s.io");
    assert_eq!(stored["spec"]["capacity"], Value::Null);
}

#[tokio::test]
async fn the_samples_are_valid() {
    let cluster = garden().await;
    let samples = [
        include_str!("../../../../deploy/samples/seed.yaml"),
        include_str!("../../../../deploy/samples/cloud/seed.yaml"),
        include_str!("../../../../deploy/samples/shoot.yaml"),
        include_str!("../../../../deploy/samples/cloud/shoot.yaml"),
    ];
    for sample in samples {
        submit(&cluster, &sample.into_json()).await.unwrap();
    }
}

#[tokio::test]
async fn a_shoot_with_workers_is_told_how_nodes_join() {
    let spec = json!({
        "credentialsBindingName": "local",
        "networking": {"type": "calico", "nodes": "10.0.0.0/16"},
        "kubernetes": {"kubelet": {"registryBurst": 20}},
        "provider": {"workers": [{"name": "pool", "minimum": 1}]},
    });
    let cluster = garden().await;
    assert_refused(submit(&cluster, &shoot("a", spec)).await, "join nodes to the Shoot with a bootstrap token");
    submit(&cluster, &shoot("a", json!({"provider": {"workers": []}}))).await.unwrap();
}

#[tokio::test]
async fn a_shoot_cannot_smuggle_a_flag_or_an_image_and_bad_values_are_named() {
    let cluster = garden().await;
    let version = |version| json!({"kubernetes": {"version": version}});
    let server = |settings| json!({"kubernetes": {"kubeAPIServer": settings}});
    let networking = |services, pods| json!({"networking": {"services": services, "pods": pods}});
    let schedule = |schedule| json!({"hibernation": {"schedules": [schedule]}});
    for (spec, expected) in [
        (version("1.34.3@sha256:0"), "spec.kubernetes.version"),
        (version("1.34.3\n"), "spec.kubernetes.version"),
        (version("1.32.0"), "the supported versions are 1.33 and 1.34"),
        (json!({"kubernetes": {"image": "mine"}}), "unknown field"),
        (server(json!({"featureGates": {"A=true --anonymous-auth": true}})), "the name of a feature gate"),
        (server(json!({"featureGates": {"A": "true,B=true"}})), "boolean"),
        (server(json!({"certSANs": ["a.example,b"]})), "certSANs"),
        (server(json!({"certSANs": ["$(HOME)"]})), "certSANs"),
        (networking("10.0.0.0/16 --x", "10.1.0.0/16"), "spec.networking.services"),
        (networking("10.0.0.256/16", "10.1.0.0/16"), "spec.networking.services"),
        (networking("10.0.0.0/30", "10.1.0.0/16"), "from /12 to /28"),
        (networking("10.1.2.0/24", "10.1.0.0/16"), "cannot overlap"),
        (networking("10.0.0.0/12", "10.15.0.0/16"), "cannot overlap"),
        (schedule(json!({"location": "UTC"})), "needs a start"),
        (schedule(json!({"start": "at night"})), "schedules[0].start"),
        (schedule(json!({"start": "0 0 * * *", "location": "../../etc"})), "schedules[0].location"),
        (json!({"seedName": ""}), "spec.seedName"),
        (json!({"dns": {"domain": "a.example,b.example"}}), "spec.dns.domain"),
        (json!({"access": [{"name": "a", "clusterRole": "view", "namespaces": []}]}), "at least 1"),
        (json!({"access": [{"name": "a", "clusterRole": "view"}, {"name": "a", "clusterRole": "edit"}]}), "Duplicate"),
        (json!({"access": [{"name": "a"}]}), "clusterRole: Required"),
        (json!({"kubernetes": {"kubeProxy": {"mode": "IPVS"}}}), "NFTables"),
        (json!({"controlPlane": {"resources": {"etcd": {"limits": {"memory": "1GB"}}}}}), "limits.memory"),
        (json!({"purpose": "fun"}), "spec.purpose"),
        (json!({"credentialsBindingName": "x"}), "about Gardener's workers"),
    ] {
        assert_refused(submit(&cluster, &shoot("a", spec)).await, expected);
    }
    assert_refused(submit(&cluster, &shoot("a--b", json!({}))).await, "cannot contain '--'");
    assert_refused(submit(&cluster, &shoot("a.b", json!({}))).await, "no dot");
    assert_refused(submit(&cluster, &SHOOT.object("a", json!({}))).await, "spec: Required");
    for spec in
        [networking("10.0.0.0/12", "10.16.0.0/16"), server(json!({"certSANs": ["*.example.com", "127.0.0.1", "::1"]}))]
    {
        submit(&cluster, &shoot("a", spec)).await.unwrap();
    }
}

#[tokio::test]
async fn a_version_only_goes_up_and_what_is_fixed_stays_fixed() {
    let cluster = garden().await;
    cluster.create(shoot("a", json!({"kubernetes": {"version": "1.33"}}))).await;
    let edit = async |spec: Value| cluster.try_patch(SHOOT, "a", json!({"spec": spec})).await;
    for (version, is_allowed) in [
        ("1.33.3", false),
        ("1.33.4", true),
        ("1.33.10", true),
        ("1.33", false),
        ("1.34.0", true),
        ("1.33.10", false),
        ("1.34", true),
        ("1.34.2", false),
    ] {
        let answer = edit(json!({"kubernetes": {"version": version}})).await;
        if is_allowed { _ = answer.unwrap() } else { assert_refused(answer, "cannot go down") }
    }
    cluster.patch_status(SHOOT, "a", json!({"kubernetesVersion": "1.34.3"})).await;
    let ask_for = async |version| edit(json!({"kubernetes": {"version": version}})).await;
    ask_for("1.34.40").await.unwrap();
    assert_refused(ask_for("1.34.2").await, "cannot go down");
    ask_for("1.34.4").await.unwrap();
    cluster.patch_status(SHOOT, "a", json!({"kubernetesVersion": "1.34.4"})).await;
    assert_refused(ask_for("1.34.3").await, "cannot go down");

    edit(json!({"seedName": "first"})).await.unwrap();
    edit(json!({"seedName": "second"})).await.unwrap();
    assert_refused(edit(json!({"seedName": null})).await, "cannot be removed");
    assert_refused(edit(json!({"restoreFrom": {"clusterIdentity": "old"}})).await, "troupe shoot restore");
    let tolerate = |type_: &str| json!({"controlPlane": {"highAvailability": {"failureTolerance": {"type": type_}}}});
    for change in [tolerate("zone"), json!({"controlPlane": null}), tolerate("node")] {
        edit(change).await.unwrap();
    }
    cluster.patch_status(SHOOT, "a", json!({"etcd": {"members": 1}})).await;
    for change in [
        tolerate("zone"),
        json!({"controlPlane": null}),
        json!({"region": "elsewhere"}),
        json!({"provider": {"type": "other"}}),
        json!({"networking": {"services": "10.0.0.0/16"}}),
        json!({"networking": {"pods": "10.0.0.0/16"}}),
    ] {
        assert_refused(edit(change).await, "cannot be changed");
    }
}

#[tokio::test]
async fn a_seed_is_reached_in_one_way_for_good_and_bad_values_are_named() {
    let cluster = garden().await;
    let reference = json!({"namespace": "a", "name": "b"});
    for (spec, expected) in [
        (json!({"secretRef": reference, "shootRef": reference}), "not both"),
        (json!({"secretRef": {"name": "b"}}), "secretRef.namespace"),
        (json!({"secretRef": {"namespace": "a", "name": "../b"}}), "secretRef.name"),
        (json!({"exposure": {"type": "NodePort"}}), "needs an address"),
        (json!({"exposure": {"type": "NodePort", "address": "https://a"}}), "exposure.address"),
        (json!({"capacity": {"shoots": -1}}), "capacity.shoots"),
        (json!({"taints": [{"key": "a"}, {"key": "a"}]}), "given twice"),
        (json!({"imageRepository": "a.example/b:latest"}), "imageRepository"),
        (json!({"networks": {"allowCIDRs": ["10.0.0.0/33"]}}), "allowCIDRs"),
        (json!({"volume": {"minimumSize": "10"}}), "minimumSize"),
    ] {
        assert_refused(submit(&cluster, &seed("a", spec)).await, expected);
    }
    let name = cluster.namespace();
    cluster.create(seed(name, json!({"secretRef": reference}))).await;
    let edit = async |spec: Value| cluster.try_patch(SEED, name, json!({"spec": spec})).await;
    edit(json!({"secretRef": {"name": "newer"}})).await.unwrap();
    assert_refused(edit(json!({"secretRef": null})).await, "cannot be added or removed");
    assert_refused(edit(json!({"secretRef": null, "shootRef": reference})).await, "shootRef cannot be changed");
}
