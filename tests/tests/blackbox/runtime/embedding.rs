//! A manager inside somebody else's `main` and runtime.

use std::process::Output;

use tokio::process::Command;
use troupe_tests::{Lease, kinds::LEASE};

use super::*;

async fn embed(cluster: &Cluster, flags: impl IntoIterator<Item = String>) -> Output {
    let kubeconfig = cluster.scratch("kubeconfig");
    cluster.new_admin().write(&kubeconfig).unwrap();
    let mut command = Command::new(binary("rehearsal"));
    command.env_clear().env("OWN_MAIN", "manager").arg("--kubeconfig").arg(kubeconfig);
    command.args(["health-probe", "metrics", "status"].map(|port| format!("--{port}-bind-address=127.0.0.1:0")));
    command.arg(format!("--namespaces={}", cluster.namespace())).args(flags).output().await.unwrap()
}

#[tokio::test]
async fn a_manager_takes_nothing_of_its_process_and_leaves_no_thread_or_socket() {
    let cluster = Cluster::shared().await;
    script(&cluster, "guest", "1", None).await;
    let output = embed(&cluster, Lease::LONG.flags(cluster.namespace())).await;
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();

    assert_eq!(report["own"], json!({ "hook": true, "logger": true }));
    assert_eq!(report["rounds"].as_array().map(Vec::len), Some(2));
    for round in report["rounds"].as_array().unwrap() {
        assert!(round["running"]["threads"].as_u64() > report["before"]["threads"].as_u64(), "{report}");
        assert_eq!(round["running"]["caught"], report["before"]["caught"]);
        assert_eq!(round["after"], report["before"]);
        assert!(round["led"] == true && round["termEnded"] == true && round["cached"].as_u64() > Some(0), "{round}");
    }
    let lease = cluster.get(LEASE, Lease::LONG.name).await.unwrap();
    assert_eq!(lease["spec"]["holderIdentity"].as_str().unwrap_or_default(), "");
}

#[tokio::test]
async fn a_bad_flag_is_an_error_for_the_program_to_handle() {
    let output = embed(&Cluster::shared().await, ["--controllers=countr".to_owned()]).await;
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(complaint.starts_with("Error: ") && complaint.contains("countr"), "{output:?}");
}

#[tokio::test]
async fn a_program_runs_and_stops_inside_a_runtime() {
    let cluster = Cluster::shared().await;
    let manager = rehearsal(&cluster).env("OWN_MAIN", "program").ready().await;
    both_work(&cluster).await;
    assert!(manager.terminate().await.success());
}
