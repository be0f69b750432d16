//! Troupe works with the kubeconfig that a user already has.

mod like_kubectl;
mod oidc;
mod plugins;
mod rotation;
mod tunnel;

use std::path::PathBuf;

use anyhow::ensure;
use serde_json::{Value, json};
use troupe_tests::{Cluster, Credentials, Fault, Kubeconfig, Lease, Manifest, Match, Replica, eventually};

/// A manager that reads CRDs, and writes nothing but its Lease, several times a second.
pub(crate) fn idle(cluster: &Cluster) -> Replica {
    let manager = cluster.manager().controllers("establishing").elected(Lease::LONG);
    manager.flag("--establishing-delay=8760h")
}

fn save(cluster: &Cluster, content: &Value) -> PathBuf {
    let path = cluster.scratch("file");
    std::fs::write(&path, content.to_string()).unwrap();
    path
}

/// A kubeconfig file for the cluster, whose user has these fields.
fn with_user(cluster: &Cluster, user: Value) -> PathBuf {
    let mut kubeconfig = cluster.new_user().text().into_json();
    kubeconfig["users"][0]["user"] = user;
    save(cluster, &kubeconfig)
}

/// The name and token of a new service account that may do everything.
async fn account(cluster: &Cluster) -> (String, String) {
    let name = cluster.unique("account");
    let account = cluster.sandbox().service_account(cluster.namespace(), &name).await;
    let Ok(Kubeconfig { user, credentials: Credentials::Token(token), .. }) = account else {
        panic!("no token: {account:?}");
    };
    cluster.grant(&user, json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}])).await;
    (user, token)
}

async fn wait_for_lease_write(cluster: &Cluster, user: &str) {
    eventually(&format!("{user} to write the Lease"), async || {
        let requests = cluster.audit().await.by(user).resource("leases").succeeded();
        ensure!(requests.iter().any(|request| request.is_write()), "{requests:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn the_files_of_kubeconfig_are_merged_and_the_first_to_define_a_name_wins() {
    let cluster = Cluster::shared().await;
    let (first, second) = (cluster.new_admin(), cluster.new_admin());
    let mut whole = first.text().into_json();
    let users = json!({"current-context": "", "users": whole["users"]});
    whole["users"][0]["user"] = second.text().into_json()["users"][0]["user"].take();
    let files = [save(&cluster, &users), cluster.scratch("absent"), save(&cluster, &whole)];

    let _manager = idle(&cluster).env("KUBECONFIG", std::env::join_paths(files).unwrap()).start();
    wait_for_lease_write(&cluster, &first.user).await;
}

#[tokio::test]
async fn the_chosen_context_and_its_server_are_logged_before_the_first_request() {
    let cluster = Cluster::shared().await;
    let proxy = cluster.proxy();
    let mut user = cluster.new_admin();
    user.server = proxy.url();
    let mut kubeconfig = user.text().into_json();
    kubeconfig["contexts"][0]["name"] = json!("chosen");
    let held = proxy.inject(Match::any(), Fault::Hold);

    let manager = idle(&cluster).env("KUBECONFIG", save(&cluster, &kubeconfig));
    let manager = manager.flag("--context=chosen").start();
    held.wait_for_hit(1).await;
    let connecting = manager.wait_for_log("connecting").await;
    assert_eq!(connecting["context"], "chosen");
    assert_eq!(connecting["server"].as_str().unwrap().trim_end_matches('/'), proxy.url());
}

#[tokio::test]
async fn a_token_file_may_end_in_a_line_break() {
    let cluster = Cluster::shared().await;
    let ((user, token), file) = (account(&cluster).await, cluster.scratch("token"));
    std::fs::write(&file, token + "\r\n").unwrap();
    let _manager = idle(&cluster).env("KUBECONFIG", with_user(&cluster, json!({"tokenFile": file}))).start();
    wait_for_lease_write(&cluster, &user).await;
}
