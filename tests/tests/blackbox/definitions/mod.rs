//! CRDs: how Troupe establishes them and how it installs its own.
//!
//! All run under the manual's admission policy, which stops the API server from establishing
//! anything. So an established CRD is Troupe's work.

mod establishing;
mod installer;
mod servers;

use std::ops::Deref;

use anyhow::ensure;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard};
use troupe_actors::Crd;
use troupe_tests::kinds::CRD;
use troupe_tests::{Audit, Cluster, Manager, Replica, Sandbox, eventually};

/// The control plane with the policy. CRDs have no namespace, so tests take turns.
struct Turn {
    cluster: Cluster,
    _turn: MutexGuard<'static, ()>,
}

impl Turn {
    async fn take() -> Self {
        static TURN: Mutex<()> = Mutex::const_new(());
        let turn = TURN.lock().await;
        let cluster = Cluster::shared_as("definitions", Sandbox::builder()).await;
        cluster.prepare(enforce_policy(&cluster)).await;
        Self { cluster, _turn: turn }
    }
}

impl Deref for Turn {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

/// A policy takes effect a moment after it is stored. Until then, CRDs get established.
pub(crate) async fn enforce_policy(cluster: &Cluster) {
    let manual = include_str!("../../../../docs/establishing.md");
    let mut blocks = manual.split("```").filter_map(|block| block.strip_prefix("yaml"));
    cluster.apply_all(blocks.find(|yaml| yaml.contains("AdmissionPolicy")).unwrap()).await;
    eventually("the built-in controller to be refused", async || {
        let name = pending(cluster, &cluster.unique("canary")).await;
        let is_refused = eventually("the built-in controller to try", async || {
            let refusals = cluster.audit().await.filter(|e| e.name == name && e.code == 422);
            ensure!(!refusals.is_empty() || is_established(cluster, &name).await);
            Ok(!refusals.is_empty())
        });
        let is_refused = is_refused.await;
        remove(cluster, &name).await;
        ensure!(is_refused);
        Ok(())
    })
    .await;
}

fn establishing(cluster: &Cluster, delay: &str) -> Replica {
    let manager = cluster.manager().controllers("establishing");
    manager.flag(format!("--establishing-delay={delay}"))
}

fn group(cluster: &Cluster) -> String {
    format!("{}.example.com", cluster.namespace())
}

/// A CRD in this test's own group.
fn definition(cluster: &Cluster, plural: &str) -> Value {
    let kind = format!("K{}", plural.replace('-', ""));
    let crd = Crd::builder(&group(cluster), "v1", &kind, plural).build();
    json!(CustomResourceDefinition::from(crd))
}

/// Creates a CRD, waits for the verdict on its names, and returns its name.
async fn named(cluster: &Cluster, crd: Value) -> String {
    let name = crd["metadata"]["name"].as_str().unwrap().to_owned();
    cluster.create(crd).await;
    cluster.wait_for(CRD, &name, |crd| !condition(crd, "NamesAccepted").is_null()).await;
    name
}

pub(crate) async fn pending(cluster: &Cluster, plural: &str) -> String {
    named(cluster, definition(cluster, plural)).await
}

async fn remove(cluster: &Cluster, name: &str) {
    if cluster.try_patch(CRD, name, json!({"metadata": {"finalizers": null}})).await.is_ok() {
        cluster.try_delete(CRD, name).await.ok();
    }
    cluster.wait_until_gone(CRD, name).await;
}

/// The condition of this type, or null.
fn condition<'a>(crd: &'a Value, type_: &str) -> &'a Value {
    let mut conditions = crd["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|c| c["type"] == type_).unwrap_or(&Value::Null)
}

async fn is_established(cluster: &Cluster, name: &str) -> bool {
    condition(&cluster.get(CRD, name).await.unwrap(), "Established")["status"] == "True"
}

pub(crate) async fn wait_until_established(cluster: &Cluster, name: &str) -> Value {
    cluster.wait_for(CRD, name, |crd| condition(crd, "Established")["status"] == "True").await
}

/// Waits until a manager has reconciled a CRD. It must log at debug level.
async fn wait_until_seen(manager: &Manager, name: &str) {
    manager.wait_for_log_where("reconciled", |entry| entry["key"] == name).await;
}

/// The manager's writes to one CRD, refused ones included.
async fn writes_to(cluster: &Cluster, manager: &Manager, name: &str) -> Audit {
    cluster.audit().await.by(manager.user()).writes().filter(|write| write.name == name)
}

#[tokio::test]
async fn kubectl_shows_the_columns_of_a_built_crd_with_the_age_last() {
    let cluster = Turn::take().await;
    let crd = Crd::builder(&group(&cluster), "v1", "Widget", "widgets")
        .short_name("wd")
        .cluster_scoped()
        .status()
        .column("SIZE", "integer", ".spec.size")
        .build();
    named(&cluster, json!(CustomResourceDefinition::from(crd))).await;

    let path = format!("/apis/{}/v1/widgets", group(&cluster));
    let table: Value = eventually("the kind to be served", async || {
        let request = http::Request::get(&path);
        let request = request.header("accept", "application/json;as=Table;v=v1;g=meta.k8s.io");
        Ok(cluster.client().request(request.body(Vec::new())?).await?)
    })
    .await;
    let columns = table["columnDefinitions"].as_array().unwrap().iter();
    assert_eq!(columns.map(|c| &c["name"]).collect::<Vec<_>>(), ["Name", "SIZE", "AGE"]);
}
