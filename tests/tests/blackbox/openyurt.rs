//! A cluster as OpenYurt v1.6.1 left it.

use http::Method;
use kube::CustomResourceExt;
use serde_json::{Value, json};
use troupe_manager::api::{NodePool, YurtAppDaemon, YurtAppOverrider};
use troupe_tests::{Cluster, Kind, Manifest};

/// Three pools and three nodes.
pub const SITES: &str = include_str!("../../fixtures/openyurt/sites.json");
/// The daemon `web`, its revisions and its Deployments, from a default install.
pub const STOCK: &str = include_str!("../../fixtures/openyurt/stock.json");
/// The same, from an install without the render webhook.
pub const PLAIN: &str = include_str!("../../fixtures/openyurt/plain.json");
/// That daemon as its user wrote it.
pub const MANIFEST: &str = include_str!("../../fixtures/openyurt/manifest.json");

/// Installs OpenYurt's own CRDs if `TROUPE_TEST_OPENYURT_CRDS` names their folder, and else ours made as lax.
pub async fn install_crds(cluster: &Cluster) {
    for ours in [NodePool::crd(), YurtAppDaemon::crd(), YurtAppOverrider::crd()] {
        let file = format!("apps.openyurt.io_{}.yaml", ours.spec.names.plural);
        cluster.install(upstream(&file).unwrap_or_else(|| lax(json!(ours)))).await;
    }
}

/// The same for v1.7, which stores pools at a version that Troupe does not know.
pub fn node_pools_of_1_7() -> Value {
    upstream("v1.7/apps.openyurt.io_nodepools.yaml").unwrap_or_else(|| {
        let mut crd = lax(json!(NodePool::crd()));
        let mut newest = crd["spec"]["versions"][0].clone();
        newest["name"] = "v1beta2".into();
        newest["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["enableLeaderElection"] =
            json!({"type": "boolean"});
        crd["spec"]["versions"][0]["storage"] = false.into();
        crd["spec"]["versions"][1] = newest;
        crd
    })
}

/// A CRD of OpenYurt's own, if their folder is given.
pub fn upstream(file: &str) -> Option<Value> {
    let path = std::path::Path::new(&std::env::var_os("TROUPE_TEST_OPENYURT_CRDS")?).join(file);
    let mut crd = std::fs::read_to_string(path).expect("OpenYurt's CRD is in the folder").into_json();
    // It names a Service that no test runs.
    crd["spec"].as_object_mut().unwrap().remove("conversion");
    Some(crd)
}

fn lax(mut crd: Value) -> Value {
    let is_pool = crd["spec"]["names"]["kind"] == "NodePool";
    crd["metadata"] = json!({"name": crd["metadata"]["name"]});
    let schema = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    strip(schema);
    if let Some(status) = schema.pointer_mut("/properties/status/properties") {
        let ours_alone: &[&str] = match is_pool {
            true => &["conditions", "observedGeneration"],
            false => &["selectedPools", "updatedPools", "readyPools"],
        };
        status.as_object_mut().unwrap().retain(|name, _| !ours_alone.contains(&name.as_str()));
    }
    if let Some(templates) = schema.pointer_mut("/properties/spec/properties/workloadTemplate/properties") {
        let anything = json!({"x-kubernetes-preserve-unknown-fields": true});
        for template in templates.as_object_mut().unwrap().values_mut() {
            template["properties"] = json!({"metadata": anything, "spec": anything});
        }
    }
    crd
}

/// Leaves a schema nothing but its types.
fn strip(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else {
        return;
    };
    keywords.retain(|keyword, value| match keyword.as_str() {
        "properties" => {
            value.as_object_mut().unwrap().values_mut().for_each(strip);
            true
        }
        "items" | "additionalProperties" => {
            strip(value);
            true
        }
        other => ["type", "format", "nullable", "x-kubernetes-preserve-unknown-fields"].contains(&other),
    });
}

/// The objects of one of the fixtures, owners first.
pub fn objects(fixture: &str) -> Vec<Value> {
    serde_json::from_str(fixture).unwrap()
}

/// Creates captured objects as OpenYurt would have, with their status and in the cluster handle's namespace. One
/// that exists is left as it is.
pub async fn load(cluster: &Cluster, objects: Vec<Value>) {
    let mut owner = Value::Null;
    for mut object in objects {
        let metadata = object["metadata"].as_object_mut().unwrap();
        metadata.retain(|field, _| !["uid", "namespace", "creationTimestamp"].contains(&field.as_str()));
        if let Some(uid) = object.pointer_mut("/metadata/ownerReferences/0/uid") {
            *uid = owner.clone();
        }
        let text = |pointer| object.pointer(pointer).unwrap().as_str().unwrap();
        let path = cluster.path(Kind::new(text("/apiVersion"), text("/kind"))).await;
        let as_openyurt = |path: &str| format!("{path}?fieldManager=yurt-manager");
        // The server keeps the bytes of a revision's data, so they are spelled as Go spells them.
        let body = object.to_string().replace('<', "\\u003c").replace('&', "\\u0026");
        let request = http::Request::post(as_openyurt(&path)).header("content-type", "application/json");
        let stored: Value = match cluster.client().request(request.body(body.into_bytes()).unwrap()).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => continue,
            created => created.unwrap(),
        };
        if object["kind"] == "YurtAppDaemon" {
            owner = stored["metadata"]["uid"].clone();
        }
        if let Some(status) = object.get("status") {
            let mut status = json!({"status": status});
            if let Some(observed) = status["status"].get_mut("observedGeneration") {
                *observed = stored["metadata"]["generation"].clone();
            }
            let path = as_openyurt(&format!("{path}/{}/status", text("/metadata/name")));
            cluster.try_request(Method::PATCH, &path, Some(&status)).await.unwrap();
        }
    }
}
