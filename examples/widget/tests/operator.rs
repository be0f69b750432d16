//! The operator against a real API server, with no rights but those that it prints.

use std::process::Command;

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use troupe_actors::kube::{Api, ResourceExt};
use troupe_sandbox::{Process, Sandbox, eventually};

const PROGRAM: &str = env!("CARGO_BIN_EXE_widget");
const FLAGS: &[&str] = &[
    "--leader-elect-resource-namespace=default",
    "--health-probe-bind-address=0",
    "--metrics-bind-address=0",
    "--status-bind-address=0",
];

/// Dropping the result ends the operator.
async fn start(sandbox: &Sandbox) -> Result<Process> {
    let roles = Command::new(PROGRAM).arg("rbac").args(FLAGS).output()?.stdout;
    sandbox.grant("operator", str::from_utf8(&roles)?).await?;
    let kubeconfig = sandbox.dir().join("operator.kubeconfig");
    sandbox.user("operator")?.write(&kubeconfig)?;
    Ok(Process::spawn(PROGRAM, |command| _ = command.arg("run").args(FLAGS).arg("--kubeconfig").arg(kubeconfig))?)
}

#[tokio::test]
async fn the_sample_gets_its_config_map_and_becomes_ready() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (_operator, client) = (start(&sandbox).await?, sandbox.client().await?);
    let objects = Api::<widget::api::Widget>::namespaced(client.clone(), "default");
    let maps = Api::<ConfigMap>::namespaced(client, "default");

    // The operator installs the CRD, so the first attempts may fail.
    eventually("the CRD", async || Ok(sandbox.apply(include_str!("../sample.yaml")).await?)).await;
    let ready = eventually("the sample to be ready", async || {
        let object = objects.get("sample").await?;
        ensure!(object.status.as_ref().is_some_and(|status| status.conditions.is_true("Ready")), "{object:?}");
        Ok(object)
    })
    .await;

    let map = maps.get(&format!("widget-{}", ready.uid().unwrap_or_default())).await?;
    assert_eq!(map.data.unwrap_or_default()["message"], "Hello");
    Ok(())
}
