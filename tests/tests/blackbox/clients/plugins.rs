//! Exec plugins.

use std::path::PathBuf;

use anyhow::ensure;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use troupe_tests::{Cluster, Manager, eventually};

use super::{account, idle, save, wait_for_lease_write, with_user};

const VERSION: &str = "client.authentication.k8s.io/v1";

/// Notes what it was told at each run, and prints a file. It fails while there is none.
struct Plugin {
    cluster: Cluster,
    output: PathBuf,
    runs: PathBuf,
}

impl Plugin {
    async fn new() -> Self {
        let cluster = Cluster::shared().await;
        Self { output: cluster.scratch("credential"), runs: cluster.scratch("runs"), cluster }
    }

    /// Returns the name of the token's user.
    async fn issue(&self, seconds: i64) -> String {
        let (user, token) = account(&self.cluster).await;
        let expiry = Timestamp::now() + SignedDuration::from_secs(seconds);
        let status = json!({"token": token, "expirationTimestamp": expiry.to_string()});
        let credential = json!({"apiVersion": VERSION, "kind": "ExecCredential", "status": status});
        std::fs::rename(save(&self.cluster, &credential), &self.output).unwrap();
        user
    }

    fn manager(&self) -> Manager {
        let args = json!(["-c", r#"echo "$KUBERNETES_EXEC_INFO" >>"$0"; cat "$1""#, self.runs, self.output]);
        let plugin = json!({"apiVersion": VERSION, "command": "sh", "args": args, "interactiveMode": "IfAvailable"});
        idle(&self.cluster).env("KUBECONFIG", with_user(&self.cluster, json!({"exec": plugin}))).start()
    }
}

#[tokio::test]
async fn a_plugin_is_run_again_when_its_token_expires() {
    let plugin = Plugin::new().await;
    let first = plugin.issue(2).await;
    let manager = plugin.manager();
    wait_for_lease_write(&plugin.cluster, &first).await;
    wait_for_lease_write(&plugin.cluster, &plugin.issue(3600).await).await;
    assert_eq!(manager.logged("stopped leading"), [] as [Value; 0]);
}

#[tokio::test]
async fn a_plugin_runs_once_without_a_terminal_and_may_break_while_its_token_is_valid() {
    let plugin = Plugin::new().await;
    // kube would already be asking for the next token.
    let user = plugin.issue(59).await;
    let manager = plugin.manager();
    wait_for_lease_write(&plugin.cluster, &user).await;
    std::fs::remove_file(&plugin.output).unwrap();
    eventually("twelve renewals", async || {
        ensure!(plugin.cluster.audit().await.by(&user).resource("leases").verb("update").len() >= 12);
        Ok(())
    })
    .await;

    let runs = std::fs::read_to_string(&plugin.runs).unwrap();
    let told: Vec<_> = runs.lines().map(|run| serde_json::from_str::<Value>(run).unwrap()["spec"].take()).collect();
    assert_eq!(told, [json!({"interactive": false})]);
    assert_eq!(manager.logged("stopped leading"), [] as [Value; 0]);
}

#[tokio::test]
async fn a_missing_plugin_is_explained_by_its_install_hint() {
    let cluster = Cluster::shared().await;
    let plugin = json!({"apiVersion": VERSION, "command": "corp-login", "installHint": "Ask the platform team."});
    let manager = idle(&cluster).env("KUBECONFIG", with_user(&cluster, json!({"exec": plugin}))).start();
    assert!(!manager.wait_for_exit().await.success());
    let said = manager.log().pop().unwrap().to_string();
    assert!(said.contains("corp-login") && said.contains("Ask the platform team."), "{said}");
}
