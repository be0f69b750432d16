//! Removes what the tests made. It works from marks in the cluster, so it also clears up after a run that was killed.

use anyhow::ensure;
use serde_json::{Map, Value, json};
use troupe_tests::kinds::{CRD, NAMESPACE, NODE, POD, SECRET, SEED, SHOOT};
use troupe_tests::{Kind, eventually};

use super::{Suite, items, name, release, text};

/// The label of the tests' namespaces.
pub const MARK: &str = "e2e.troupe.dev/suite";
/// An empty namespace, which says that Troupe's CRDs and the pools' labels in this cluster are the suite's.
const CLAIM: &str = "troupe-e2e";

/// Refuses a cluster that has pools or Shoots of its own, since [`sweep`] would delete them.
pub async fn claim(suite: &Suite) {
    if suite.cluster.get(NAMESPACE, CLAIM).await.is_none() {
        let mut theirs = definitions(suite).await;
        theirs.extend(suite.cluster.list(NODE).await.iter().filter(|node| !unmarking(node).is_null()).map(owned_name));
        assert!(theirs.is_empty(), "these tests need a cluster that Troupe and OpenYurt have not touched: {theirs:?}");
        suite.cluster.create(NAMESPACE.object(CLAIM, json!({}))).await;
    }
    sweep(suite).await;
}

pub async fn give_back(suite: &Suite) {
    for namespace in namespaces(suite).await {
        suite.cluster.wait_until_gone(NAMESPACE, &namespace).await;
    }
    suite.cluster.delete(NAMESPACE, CLAIM).await;
    suite.cluster.wait_until_gone(NAMESPACE, CLAIM).await;
}

/// Leaves the namespaces to finish terminating.
pub async fn sweep(suite: &Suite) {
    let (cluster, namespaces) = (&suite.cluster, namespaces(suite).await);
    for namespace in &namespaces {
        let home = cluster.in_namespace(namespace);
        if home.list(SECRET).await.iter().any(|secret| secret["metadata"]["labels"]["owner"] == "helm") {
            suite.run("helm", namespace, &["uninstall", release::NAME]).await;
            home.wait_for_list(POD, <[_]>::is_empty).await;
        }
    }

    for definition in definitions(suite).await {
        if definition.starts_with("seeds.") {
            remove_finalizers(suite, SEED, "default").await;
        } else if definition.starts_with("shoots.") {
            for namespace in &namespaces {
                remove_finalizers(suite, SHOOT, namespace).await;
            }
        }
        cluster.delete(CRD, &definition).await;
        cluster.wait_until_gone(CRD, &definition).await;
    }
    for namespace in &namespaces {
        let outcome = cluster.try_delete(NAMESPACE, namespace).await;
        assert!(outcome.is_ok() || cluster.get(NAMESPACE, namespace).await.is_none(), "{outcome:?}");
    }
    eventually("the nodes to lose their pools' attributes", async || {
        for node in cluster.try_list(NODE).await? {
            let patch = unmarking(&node);
            ensure!(patch.is_null() || cluster.try_patch(NODE, name(&node), patch).await.is_ok(), "{node}");
        }
        Ok(())
    })
    .await;
}

/// The tests' own, and those of their Shoots' control planes.
pub async fn namespaces(suite: &Suite) -> Vec<String> {
    let is_ours =
        |it: &&Value| it["metadata"]["labels"][MARK].is_string() || name(it).starts_with("troupe--troupe-e2e-");
    suite.cluster.list(NAMESPACE).await.iter().filter(is_ours).map(owned_name).collect()
}

async fn definitions(suite: &Suite) -> Vec<String> {
    suite.cluster.list(CRD).await.iter().filter(|crd| is_troupes(name(crd))).map(owned_name).collect()
}

async fn remove_finalizers(suite: &Suite, kind: Kind<'_>, namespace: &str) {
    let namespace = suite.cluster.in_namespace(namespace);
    for object in namespace.list(kind).await {
        namespace.patch(kind, name(&object), json!({ "metadata": { "finalizers": null } })).await;
    }
}

/// The patch that takes the pools' labels, annotations and taints off a node, or null if it has none.
fn unmarking(node: &Value) -> Value {
    let removal = |field: &str| -> Map<_, _> {
        let keys = node["metadata"][field].as_object().into_iter().flat_map(Map::keys);
        keys.filter(|key| is_troupes(key)).map(|key| (key.clone(), Value::Null)).collect()
    };
    let (labels, annotations) = (removal("labels"), removal("annotations"));
    let (given, own): (Vec<_>, Vec<_>) = items(&node["spec"]["taints"]).partition(|it| is_troupes(text(&it["key"])));
    if labels.is_empty() && annotations.is_empty() && given.is_empty() {
        return Value::Null;
    }
    let version = &node["metadata"]["resourceVersion"];
    json!({
        "metadata": { "resourceVersion": version, "labels": labels, "annotations": annotations },
        "spec": { "taints": own },
    })
}

fn is_troupes(name: &str) -> bool {
    name.contains("troupe.dev") || name.contains("openyurt.io")
}

fn owned_name(object: &Value) -> String {
    name(object).to_owned()
}
