//! Dynamic kinds, predicates, server-side apply and tasks, with no rights but those that `rbac` prints.

use std::process::Command;

use serde_json::{Value, json};
use troupe_tests::{
    Cluster, Kind, Lease, Replica, binary,
    kinds::{LEASE, SECRET},
};

use super::{both_work, rehearsal};

const ACCOUNT: Kind = Kind::new("v1", "ServiceAccount");

async fn prompter(cluster: &Cluster) -> Replica {
    let (own, stage) =
        (format!("--namespaces={}", cluster.namespace()), format!("--prompter-stage={}", cluster.namespace()));
    let flags = ["--controllers=prompter", "--prompter-kind=v1:ServiceAccount:serviceaccounts", &own, &stage];
    let lease = Lease::LONG.flags(cluster.namespace());
    let roles = Command::new(binary("rehearsal")).env_clear().arg("rbac").args(flags).args(lease).output().unwrap();
    let user = cluster.new_user();
    cluster.sandbox().grant(&user.user, &String::from_utf8(roles.stdout).unwrap()).await.unwrap();
    rehearsal(cluster).flags(flags).elected(Lease::LONG).user(&user)
}

fn labels(labels: Value) -> Value {
    json!({ "metadata": { "labels": labels } })
}

#[tokio::test]
async fn a_dynamic_kind_is_reconciled_when_its_predicate_holds_and_apply_keeps_to_its_own_fields() {
    let cluster = Cluster::shared().await;
    let manager = prompter(&cluster).await.ready().await;
    let follows = async |name: &str, wanted: Value| {
        cluster.wait_for(ACCOUNT, name, |account| account["metadata"]["annotations"] == wanted).await;
    };
    // The finalizer's echo changes no label, and must still bring the first reconcile.
    cluster.create(ACCOUNT.object("hamlet", labels(json!({ "act": "1", "scene": "1" })))).await;
    follows("hamlet", json!({ "act": "1", "scene": "1" })).await;

    let runs = || manager.logged("prompting").iter().filter(|run| run["name"] == "hamlet").count();
    let so_far = runs();
    cluster.patch(ACCOUNT, "hamlet", json!({ "metadata": { "annotations": { "aside": "theirs" } } })).await;
    cluster.create(ACCOUNT.object("sentinel", labels(json!({ "act": "1" })))).await;
    follows("sentinel", json!({ "act": "1" })).await;
    assert_eq!(runs(), so_far);

    cluster.patch(SECRET, "hamlet", labels(json!({ "act": "disputed", "aside": "theirs" }))).await;
    cluster.patch(ACCOUNT, "hamlet", labels(json!({ "act": "2", "scene": null }))).await;
    follows("hamlet", json!({ "act": "2", "aside": "theirs" })).await;
    let secret = &cluster.get(SECRET, "hamlet").await.unwrap()["metadata"];
    assert_eq!(secret["labels"], json!({ "act": "2", "aside": "theirs" }));
    assert_eq!(secret["managedFields"][0]["manager"], "rehearsal/prompter");

    cluster.delete(ACCOUNT, "hamlet").await;
    cluster.wait_until_gone(ACCOUNT, "hamlet").await;
    assert!(cluster.audit().await.by(manager.user()).filter(|request| request.code == 403).is_empty());
}

#[tokio::test]
async fn a_task_runs_on_the_leader_alone_is_restarted_and_ends_with_the_term() {
    let cluster = Cluster::shared().await;
    let replica = prompter(&cluster).await;
    let leader = replica.ready().await;
    let paced =
        async |run: &str| cluster.wait_for(SECRET, "pace", |pace| pace["metadata"]["labels"]["run"] == run).await;
    paced("4").await;
    let crashes = leader.logged("actor crashed");
    let crashes: Vec<_> = crashes.iter().map(|crash| [&crash["actor"], &crash["cause"]]).collect();
    assert_eq!(crashes, [["prompter/pace", "panicked: on cue, in a task"], ["prompter/pace", "on cue"]]);

    let standby = replica.ready().await;
    standby.wait_for_log("caches are synced").await;
    assert!(standby.terminate().await.success());
    assert_eq!(standby.logged("actor crashed"), [] as [Value; 0]);

    assert_eq!(leader.logged("stopped pacing"), [] as [Value; 0]);
    cluster.delete(LEASE, Lease::LONG.name).await;
    leader.wait_for_log("stopped pacing").await;
    paced("5").await;
}

#[tokio::test]
async fn a_crypto_provider_is_chosen_before_any_command_runs_and_the_programs_own_choice_stands() {
    assert!(Command::new(binary("rehearsal")).env_clear().arg("provider").status().unwrap().success());

    let cluster = Cluster::shared().await;
    let manager = rehearsal(&cluster).env("OWN_PROVIDER", "1").ready().await;
    both_work(&cluster).await;
    manager.wait_for_log("the program's own provider is in use").await;
}

#[test]
fn the_library_refuses_to_build_where_a_panic_aborts() {
    // Without its dependencies the crate has other errors too, but this way nothing need be rebuilt.
    let refuses = |strategy: &str| {
        let scratch = tempfile::tempdir().unwrap();
        let mut rustc = Command::new("rustc");
        rustc.args(["--edition=2024", "--crate-type=lib", "--emit=metadata", "--error-format=short", strategy]);
        rustc.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../actors/src/lib.rs")).arg("--out-dir").arg(scratch.path());
        String::from_utf8_lossy(&rustc.output().unwrap().stderr).contains("error: troupe-actors restarts what panics")
    };
    assert!(refuses("-Cpanic=abort") && !refuses("-Cpanic=unwind"));
}
