//! A kind's own namespace, the options of a delete, a shared setting, and probe checks.

use std::process::Command;

use anyhow::ensure;
use troupe_tests::eventually;

use super::*;

#[tokio::test]
async fn a_kind_is_watched_and_deleted_in_its_own_namespace_with_rights_there_alone() {
    let cluster = Cluster::shared().await;
    let (vault, user) = (cluster.in_new_namespace().await, cluster.new_user());
    let flags = ["--controllers=archivist,deputy".to_owned(), format!("--vault={}", vault.namespace())];
    let roles = |more: &[String]| {
        let printed = Command::new(binary("rehearsal")).env_clear().arg("rbac").args(&flags).args(more).output();
        String::from_utf8(printed.unwrap().stdout).unwrap()
    };
    let confined = roles(&[format!("--namespaces={}", cluster.namespace())]);
    for printed in [&roles(&[]), &confined] {
        let mut roles: Vec<Value> = serde_saphyr::from_multiple(printed).unwrap();
        roles.retain(|role| role["rules"].to_string().contains("secrets"));
        assert_eq!(roles.iter().map(|role| &role["metadata"]["namespace"]).collect::<Vec<_>>(), [vault.namespace()]);
    }

    cluster.sandbox().grant(&user.user, &confined).await.unwrap();
    let manager = rehearsal(&cluster).user(&user).flags(flags).start();
    for (place, kind) in [(&cluster, CONFIG_MAP), (&cluster, SECRET), (&vault, SECRET)] {
        place.create(kind.object("old", json!({}))).await;
    }
    vault.wait_for(SECRET, "old", |secret| secret["metadata"]["finalizers"] == json!(["foregroundDeletion"])).await;
    let requests = cluster.audit().await.by(manager.user());
    let strays =
        requests.filter(|it| it.code == 403 || (it.resource == "secrets" && it.namespace != vault.namespace()));
    assert!(strays.is_empty(), "{strays:?}");
}

#[tokio::test]
async fn a_controllers_own_checks_decide_the_probes() {
    let cluster = Cluster::shared().await;
    let manager = rehearsal(&cluster).controllers("archivist").flag(format!("--vault={}", cluster.namespace())).start();
    let says = async |path: &str, status: u16, line: &str| {
        eventually(line, async || {
            let answer = manager.probe(path).await;
            ensure!(answer.0 == status && answer.1.lines().any(|it| it == line), "{answer:?}");
            Ok(())
        })
        .await;
    };
    says("/readyz", 500, "[-]archivist/index failed: not checked yet").await;
    says("/readyz?exclude=archivist%2Findex", 200, "ok").await;
    says("/healthz?verbose", 200, "[+]archivist/pulse ok").await;

    cluster.apply(CONFIG_MAP.object("order", json!({ "metadata": { "annotations": { "dead": "no\npulse" } } }))).await;
    says("/readyz", 200, "ok").await;
    says("/healthz/archivist/pulse", 500, r"[-]archivist/pulse failed: no\u000apulse").await;
    cluster.apply(CONFIG_MAP.object("order", json!({ "metadata": { "annotations": { "unready": "lost" } } }))).await;
    says("/readyz", 500, "[-]archivist/index failed: lost").await;
    says("/healthz", 200, "ok").await;
}
