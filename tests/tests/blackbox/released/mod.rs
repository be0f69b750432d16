//! What a release promised: the present binary meets what the released one stored, printed and was installed with.

mod capture;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod chart;
mod daemons;
mod names;
mod objects;
mod pools;
mod rights;
mod shoots;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};
use troupe_tests::kinds::{CRD, DEPLOYMENT};
use troupe_tests::{Cluster, Kind};

const RELEASE: &str = "0.1.0";

const CLAIM: Kind = Kind::new("v1", "PersistentVolumeClaim");
const POOL_LABEL: &str = "apps.openyurt.io/pool-name";
/// Longer than a controller holds back a status write.
const QUIET: Duration = Duration::from_millis(1300);

fn folder(release: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("fixtures/release-{release}"))
}

fn fixture(name: &str) -> PathBuf {
    folder(RELEASE).join(name)
}

pub fn read(name: &str) -> String {
    std::fs::read_to_string(fixture(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
}

async fn install_released_crds(cluster: &Cluster) {
    let crds: Vec<Value> = serde_saphyr::from_multiple(&read("crds.yaml")).unwrap();
    for crd in crds {
        cluster.install(crd).await;
    }
}

/// Waits until a manager has replaced the released CRDs.
async fn wait_for_upgraded_crds(cluster: &Cluster) {
    let is_released = |crd: &Value| crd["metadata"]["annotations"]["troupe.dev/installed-version"] == RELEASE;
    cluster.wait_for_list(CRD, |crds| !crds.iter().any(is_released)).await;
}

/// Waits until a pool's Deployment has this image.
async fn wait_for_image(cluster: &Cluster, pool: &str, image: &str) -> Value {
    let is_wanted = |workload: &Value| pool_of(workload) == pool && image_of(workload) == image;
    let all = cluster.wait_for_list(DEPLOYMENT, |all| all.iter().any(is_wanted)).await;
    all.into_iter().find(is_wanted).unwrap()
}

/// Reports that a workload's pods are new and available, since no pod runs here.
async fn finish(cluster: &Cluster, kind: Kind<'_>, workload: &Value) {
    let replicas = &workload["spec"]["replicas"];
    let status = json!({
        "observedGeneration": workload["metadata"]["generation"],
        "replicas": replicas, "updatedReplicas": replicas, "readyReplicas": replicas, "availableReplicas": replicas,
    });
    cluster.patch_status(kind, name(workload), status).await;
}

/// The patch that gives a daemon's Deployments another image.
fn set_image(image: &str) -> Value {
    let path = "/spec/workloadTemplate/deploymentTemplate/spec/template/spec/containers/0/image";
    json!([{ "op": "replace", "path": path, "value": image }])
}

fn image_of(workload: &Value) -> &str {
    text(&workload["spec"]["template"]["spec"]["containers"][0]["image"])
}

fn pool_of(workload: &Value) -> &str {
    text(&workload["metadata"]["labels"][POOL_LABEL])
}

fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
