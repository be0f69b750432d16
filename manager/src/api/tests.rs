use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use serde_json::{from_value, json, to_value};

use super::syntax::{check_annotation_key, check_key, check_value};
use super::*;

fn crds() -> [CustomResourceDefinition; 7] {
    [
        Seed::crd(),
        Shoot::crd(),
        YurtAppDaemon::crd(),
        NodePool::crd(),
        YurtAppOverrider::crd(),
        YurtAppSet::crd(),
        RolloutPolicy::crd(),
    ]
}

#[test]
fn an_object_with_nothing_but_a_name_decodes() {
    let bare = json!({"metadata": {"name": "a"}});
    let daemon: YurtAppDaemon = from_value(bare.clone()).unwrap();
    let pool: NodePool = from_value(bare.clone()).unwrap();
    let overrider: YurtAppOverrider = from_value(bare).unwrap();
    assert_eq!(daemon.spec.selector, None);
    assert_eq!(pool.spec.type_or_default(), "Edge");
    assert_eq!(overrider.entries, []);
}

#[test]
fn a_bad_template_and_an_unknown_operator_survive_a_round_trip() {
    let written = json!({
        "apiVersion": "apps.openyurt.io/v1alpha1",
        "kind": "YurtAppDaemon",
        "metadata": {"name": "a"},
        "spec": {
            "nodepoolSelector": {"matchExpressions": [{"key": "a", "operator": "Near"}]},
            "workloadTemplate": {"deploymentTemplate": {"spec": {"replicas": "two", "later": null}}},
        },
    });
    let daemon: YurtAppDaemon = from_value(written.clone()).unwrap();
    assert_eq!(to_value(daemon).unwrap(), written);
}

#[test]
fn age_is_the_last_column() {
    for crd in crds() {
        let columns = crd.spec.versions[0].additional_printer_columns.as_ref();
        assert_eq!(columns.unwrap().last().unwrap().name, "Age");
    }
}

#[test]
fn every_crd_fits_in_the_annotation_that_kubectl_apply_writes() {
    for crd in crds() {
        assert!(serde_json::to_vec(&crd).unwrap().len() < 250 * 1024);
    }
}

#[test]
fn keys_and_values_follow_the_rules_of_kubernetes() {
    let (long_name, long_prefix) = ("a".repeat(64), format!("{}/a", "a".repeat(254)));
    for key in ["a", "A_b.c-9", "example.com/a", &long_name[1..], &long_prefix[1..]] {
        assert_eq!(check_key(key), Ok(()), "{key}");
    }
    for key in ["", "a b", "/a", "a/", "a/b/c", "-a", "a..b/c", "Ex.com/a", "é", &long_name, &long_prefix] {
        assert!(check_key(key).is_err(), "{key}");
    }
    assert_eq!(check_annotation_key("Ex.com/a"), Ok(()));
    assert_eq!(check_value(""), Ok(()));
    assert!(check_value("a/b").is_err());
}
