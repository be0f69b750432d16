//! The installer, as the `nodepool` controller uses it.

use std::time::Duration;

use anyhow::ensure;
use serde_json::{Value, json};
use troupe_tests::kinds::CRD;
use troupe_tests::{Audit, Cluster, Fault, Manager, Manifest, Match, Replica, eventually};

use super::{Turn, establishing, is_established, named, pending, remove, wait_until_established, writes_to};
use crate::cli::stdout;

const POOLS: &str = "nodepools.apps.openyurt.io";
const RIVAL: &str = "rivals.apps.openyurt.io";
const VERSION: &str = "troupe.dev/installed-version";
const DISCOVERY: &str = "/apis/apps.openyurt.io/v1beta1";
const FAILED: &str = "cannot install a CRD";

async fn without_pools() -> Turn {
    let cluster = Turn::take().await;
    remove(&cluster, POOLS).await;
    remove(&cluster, RIVAL).await;
    cluster
}

fn installing(cluster: &Cluster) -> Replica {
    establishing(cluster, "0").controllers("establishing,nodepool")
}

/// The CRD as this build installs it.
fn ours() -> Value {
    stdout(&["crds", "--controllers=nodepool"]).into_json()
}

/// The CRD as another version installed it, with another short name.
fn of_version(version: &str) -> Value {
    let mut crd = ours();
    crd["metadata"]["annotations"][VERSION] = json!(version);
    crd["metadata"]["annotations"]["troupe.dev/spec-digest"] = json!("another");
    crd["spec"]["names"]["shortNames"] = json!(["another"]);
    crd
}

async fn wait_until_running(manager: &Manager) {
    manager.wait_for_log_where("caches are synced", |entry| entry["controller"] == "nodepool").await;
}

/// The installer's last step is to find the kind in discovery.
async fn wait_until_installed(cluster: &Cluster, manager: &Manager) {
    eventually("the installer to finish", async || {
        let requests = cluster.audit().await.by(manager.user()).succeeded();
        ensure!(requests.iter().any(|request| request.uri == DISCOVERY), "{requests:?}");
        Ok(())
    })
    .await;
    wait_until_running(manager).await;
}

/// The manager's writes to the CRD itself, as opposed to its status.
async fn installs(cluster: &Cluster, manager: &Manager) -> Audit {
    writes_to(cluster, manager, POOLS).await.filter(|write| write.subresource.is_empty())
}

#[tokio::test]
async fn a_missing_crd_is_created_and_established_with_the_printed_rights_and_then_left_alone() {
    let cluster = without_pools().await;
    let user = cluster.new_user();
    let roles = stdout(&["rbac", "--controllers=establishing,nodepool", "--leader-elect=false"]);
    cluster.grant(&user.user, roles.into_json()["rules"].take()).await;
    let first = installing(&cluster).user(&user).start();
    wait_until_installed(&cluster, &first).await;
    let crd = cluster.get(CRD, POOLS).await.unwrap();
    assert_eq!(crd["metadata"]["annotations"], ours()["metadata"]["annotations"]);
    let writes = writes_to(&cluster, &first, POOLS).await.succeeded();
    assert_eq!(writes.iter().map(|write| &write.verb).collect::<Vec<_>>(), ["create", "patch"]);

    let second = installing(&cluster).start();
    wait_until_installed(&cluster, &second).await;
    assert!(writes_to(&cluster, &second, POOLS).await.is_empty());
}

#[tokio::test]
async fn a_crd_of_someone_else_or_of_a_later_version_is_used_and_never_written() {
    let mut unmarked = of_version("0.0.1");
    unmarked["metadata"]["annotations"] = Value::Null;
    let mut of_another_program = of_version("0.0.1");
    of_another_program["metadata"]["annotations"]["troupe.dev/installed-by"] = json!("other");
    let cluster = without_pools().await;
    for (crd, message) in [
        (unmarked, "keeping a CRD that someone else installed"),
        (of_another_program, "keeping a CRD that someone else installed"),
        (of_version("999.0.0"), "keeping a CRD that a later version installed"),
    ] {
        let before = cluster.apply(crd).await;
        let manager = installing(&cluster).start();
        manager.wait_for_log(message).await;
        let after = wait_until_established(&cluster, POOLS).await;
        wait_until_installed(&cluster, &manager).await;
        assert_eq!(after["spec"], before["spec"]);
        assert!(installs(&cluster, &manager).await.is_empty());
    }
}

#[tokio::test]
async fn an_upgrade_keeps_stored_versions_and_what_others_add_meanwhile() {
    let cluster = without_pools().await;
    let mut old = of_version("0.0.1");
    let anything = json!({"openAPIV3Schema": {"type": "object"}});
    old["spec"]["versions"] = json!([{"name": "v0", "served": true, "storage": true, "schema": anything}]);
    named(&cluster, old).await;
    let proxy = cluster.proxy();
    let held = proxy.inject(Match::verb("update"), Fault::Hold);
    let manager = installing(&cluster).through(&proxy).start();
    held.wait_for_hit(1).await;
    cluster.patch(CRD, POOLS, json!({"metadata": {"labels": {"team": "edge"}}})).await;
    held.lift();

    manager.wait_for_log("upgraded a CRD").await;
    wait_until_installed(&cluster, &manager).await;
    let (crd, ours) = (cluster.get(CRD, POOLS).await.unwrap(), ours());
    assert_eq!(crd["metadata"]["labels"]["team"], "edge");
    assert_eq!(crd["metadata"]["annotations"], ours["metadata"]["annotations"]);
    assert_eq!(crd["spec"]["names"]["shortNames"], ours["spec"]["names"]["shortNames"]);
    let kept = crd["spec"]["versions"].as_array().unwrap().last().unwrap();
    assert_eq!(*kept, json!({"name": "v0", "served": true, "storage": false, "schema": anything}));
    assert_eq!(installs(&cluster, &manager).await[0].code, 409);
}

#[tokio::test]
async fn a_crd_that_someone_else_creates_first_is_theirs() {
    let cluster = without_pools().await;
    let proxy = cluster.proxy();
    let held = proxy.inject(Match::verb("create"), Fault::Hold);
    let manager = installing(&cluster).through(&proxy).start();
    held.wait_for_hit(1).await;
    let mut theirs = ours();
    theirs["metadata"]["annotations"] = Value::Null;
    cluster.create(theirs).await;
    held.lift();

    manager.wait_for_log("keeping a CRD that someone else installed").await;
    assert!(installs(&cluster, &manager).await.succeeded().is_empty());
    assert_eq!(manager.logged(FAILED), [] as [Value; 0]);
}

#[tokio::test]
async fn a_name_conflict_is_reported_with_its_reason_and_holds_up_no_other_controller() {
    let cluster = without_pools().await;
    let mut rival = ours();
    rival["metadata"] = json!({"name": RIVAL});
    rival["spec"]["names"] = json!({"plural": "rivals", "kind": "Rival", "shortNames": ["nodepools"]});
    named(&cluster, rival).await;

    let manager = installing(&cluster).start();
    let failure = manager.wait_for_log(FAILED).await;
    let error = failure["error"].as_str().unwrap();
    assert!(error.contains("PluralConflict") && error.contains("already in use"), "{error}");
    manager.wait_until_ready().await;
    wait_until_established(&cluster, &pending(&cluster, "bystanders").await).await;
    assert!(!is_established(&cluster, POOLS).await);

    remove(&cluster, RIVAL).await;
    wait_until_installed(&cluster, &manager).await;
}

#[tokio::test]
async fn a_crd_that_is_being_deleted_is_installed_again_once_it_is_gone() {
    let cluster = without_pools().await;
    let mut leaving = of_version("0.0.1");
    leaving["metadata"]["finalizers"] = json!(["example.com/hold"]);
    named(&cluster, leaving).await;
    cluster.delete(CRD, POOLS).await;
    cluster.wait_for(CRD, POOLS, |crd| crd["metadata"]["finalizers"] == json!(["example.com/hold"])).await;

    let manager = installing(&cluster).start();
    let failure = manager.wait_for_log(FAILED).await;
    assert!(failure["error"].as_str().unwrap().contains("being deleted"), "{failure}");
    assert!(installs(&cluster, &manager).await.is_empty());
    cluster.patch(CRD, POOLS, json!({"metadata": {"finalizers": null}})).await;
    manager.wait_for_log("created a CRD").await;
    wait_until_established(&cluster, POOLS).await;
}

#[tokio::test]
async fn the_wait_is_a_watch_that_survives_a_cut_and_ends_only_with_discovery() {
    let cluster = without_pools().await;
    let proxy = cluster.proxy();
    let watches = || Match::verb("watch").and(|request| request.uri.contains(POOLS));
    // An informer that checks a 404 asks there too, with an `Accept` header.
    let discovery = || Match::any().and(|request| request.uri == DISCOVERY && request.accept.is_empty());
    let watched = proxy.inject(watches(), Fault::Delay(Duration::ZERO));
    let undiscovered = proxy.inject(discovery(), Fault::Status(404));
    let manager = cluster.manager().controllers("nodepool").through(&proxy).start();

    watched.wait_for_hit(1).await;
    proxy.cut(watches());
    watched.wait_for_hit(2).await;
    assert!(undiscovered.hits().is_empty());
    let _establisher = establishing(&cluster, "0").start();
    undiscovered.wait_for_hit(3).await;
    undiscovered.lift();

    wait_until_installed(&cluster, &manager).await;
    assert_eq!(manager.logged(FAILED), [] as [Value; 0]);
}

#[tokio::test]
async fn with_installing_off_a_controller_waits_for_its_crd_and_holds_up_no_other() {
    let cluster = without_pools().await;
    let manager = installing(&cluster).flag("--install-crds=false").ready().await;
    wait_until_established(&cluster, &pending(&cluster, "bystanders").await).await;
    assert_eq!(cluster.get(CRD, POOLS).await, None);

    cluster.create(ours()).await;
    wait_until_running(&manager).await;
    assert!(installs(&cluster, &manager).await.is_empty());
}
