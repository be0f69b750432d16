//! The program between two real API servers.

use std::fs::{self, File};

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use troupe_actors::kube::Api;
use troupe_sandbox::{Process, Sandbox, Signal, eventually};

async fn put(cluster: &Sandbox, name: &str, label: &str, colour: &str) -> Result<()> {
    let metadata = json!({ "name": name, "labels": { label: "true" } });
    let map = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": { "colour": colour } });
    Ok(cluster.apply(&map.to_string()).await?)
}

async fn expect(maps: &Api<ConfigMap>, name: &str, colour: Option<&str>) {
    eventually(name, async || {
        let found = maps.get_opt(name).await?.and_then(|map| map.data?.remove("colour"));
        ensure!(found.as_deref() == colour, "{found:?}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_copy_follows_its_source_and_what_is_somebody_elses_stays() -> Result<()> {
    let (home, target) = tokio::try_join!(Sandbox::start(), Sandbox::start())?;
    let [sources, copies] = [home.client().await?, target.client().await?].map(|it| Api::namespaced(it, "default"));
    put(&home, "settings", "example.com/sync", "red").await?;
    put(&home, "taken", "example.com/sync", "red").await?;
    put(&target, "taken", "team", "their own").await?;

    let output = home.dir().join("output");
    let stdout = File::create(&output)?;
    let mut syncer = Process::spawn(env!("CARGO_BIN_EXE_syncer"), |command| {
        command.arg("--kubeconfig").arg(home.kubeconfig()).arg("--target").arg(target.kubeconfig()).stdout(stdout);
        command.args(["--leader-elect=false", "--health-probe-bind-address=0"]);
        command.args(["--metrics-bind-address=0", "--status-bind-address=0"]);
    })?;
    expect(&copies, "settings", Some("red")).await;
    put(&home, "settings", "example.com/sync", "blue").await?;
    expect(&copies, "settings", Some("blue")).await;
    copies.delete("settings", &Default::default()).await?;
    expect(&copies, "settings", Some("blue")).await;

    for name in ["settings", "taken"] {
        sources.delete(name, &Default::default()).await?;
        expect(&sources, name, None).await;
    }
    assert_eq!(copies.get_opt("settings").await?, None);
    expect(&copies, "taken", Some("their own")).await;

    syncer.signal(Signal::Terminate)?;
    assert!(syncer.wait().await?.success());
    assert_eq!(fs::read_to_string(output)?, "ConfigMaps to copy: 2\n");
    Ok(())
}
