//! The sandbox's own promises.

use std::os::unix::fs::PermissionsExt;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::Api;
use serde_json::json;
use troupe_tests::kinds::CONFIG_MAP;
use troupe_tests::{Cluster, Sandbox, eventually};

#[tokio::test]
async fn a_user_has_only_the_rights_that_were_granted() {
    let cluster = Cluster::shared().await;
    let account = cluster.sandbox().service_account(cluster.namespace(), "reader").await.unwrap();
    for user in [cluster.new_user(), account] {
        let maps = Api::<ConfigMap>::all(cluster.client_for(&user).await);
        let refusal = maps.list(&Default::default()).await.unwrap_err();
        assert!(refusal.to_string().contains(&format!("User \"{}\" cannot list", user.user)), "{refusal}");
        cluster.grant(&user.user, json!([{ "apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"] }])).await;
        eventually("the right to list", async || Ok(maps.list(&Default::default()).await?)).await;
    }
}

#[tokio::test]
async fn keys_are_private() {
    let cluster = Cluster::shared().await;
    let sandbox = cluster.sandbox();
    let keys = std::fs::read_dir(sandbox.dir().join("pki")).unwrap().map(|entry| entry.unwrap().path());
    for path in keys.chain([sandbox.kubeconfig(), sandbox.dir().join("pki"), sandbox.dir().join("etcd")]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    }
}

#[tokio::test]
async fn a_given_folder_keeps_its_objects_and_old_kubeconfigs_working() {
    let folder = tempfile::tempdir().unwrap();
    let builder = Sandbox::builder().dir(folder.path());
    let first = Cluster::start_with(builder.clone()).await;
    let (namespace, client) = (first.namespace().to_owned(), first.client_for(&first.new_admin()).await);
    drop(first);

    let _second = builder.start().await.unwrap();
    Api::<Namespace>::all(client).get(&namespace).await.unwrap();
}

#[tokio::test]
async fn a_program_that_will_not_start_is_quoted() {
    let error = Cluster::shared().await.sandbox().add_api_server(["--no-such-flag=1"]).await.unwrap_err().to_string();
    assert!(error.starts_with("kube-apiserver ended") && error.contains("--no-such-flag"), "{error}");
}

#[tokio::test]
async fn a_restored_snapshot_is_served_and_garbage_is_collected_from_it() {
    let cluster = Cluster::start().await;
    let owner = cluster.create(CONFIG_MAP.object("owner", json!({}))).await;
    let owners = json!([{ "apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"] }]);
    cluster.create(CONFIG_MAP.object("child", json!({ "metadata": { "ownerReferences": owners } }))).await;
    let snapshot = cluster.sandbox().snapshot().await.unwrap();
    cluster.create(CONFIG_MAP.object("later", json!({}))).await;
    cluster.sandbox().compact().await.unwrap();

    cluster.sandbox().restore(&snapshot).await.unwrap();
    assert!(cluster.get(CONFIG_MAP, "child").await.is_some());
    assert_eq!(cluster.get(CONFIG_MAP, "later").await, None);

    let _collector = cluster.sandbox().add_controller_manager(["--controllers=garbagecollector"]).await.unwrap();
    cluster.delete(CONFIG_MAP, "owner").await;
    cluster.wait_until_gone(CONFIG_MAP, "child").await;
}
