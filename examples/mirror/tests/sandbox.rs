//! The operator against a real API server, with no rights but those that it prints.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use troupe_actors::kube::Client;
use troupe_actors::kube::api::{DeleteParams, GetParams, Patch, PatchParams, Request};
use troupe_sandbox::faults::{FaultTest, Run, Scenario, cluster_state};
use troupe_sandbox::{Process, Sandbox, eventually};

const PROGRAM: &str = env!("CARGO_BIN_EXE_mirror");
const FLAGS: [&str; 4] = [
    "--leader-elect-resource-namespace=default",
    "--health-probe-bind-address=0",
    "--metrics-bind-address=0",
    "--status-bind-address=0",
];
const MIRRORS: &str = "/apis/example.com/v1/mirrors";

async fn start(sandbox: &Sandbox) -> Result<Process> {
    let roles = Command::new(PROGRAM).arg("rbac").args(FLAGS).output()?.stdout;
    sandbox.grant("operator", str::from_utf8(&roles)?).await?;
    let kubeconfig = sandbox.dir().join("operator.kubeconfig");
    sandbox.user("operator")?.write(&kubeconfig)?;
    Ok(Process::spawn(PROGRAM, |command| _ = command.arg("run").args(FLAGS).arg("--kubeconfig").arg(kubeconfig))?)
}

struct Admin(Client);

impl Admin {
    async fn apply(&self, collection: &str, object: Value) -> Result<()> {
        let name = object["metadata"]["name"].as_str().context("no name")?;
        let request = Request::new(collection).patch(name, &PatchParams::apply("test"), &Patch::Apply(&object))?;
        Ok(self.0.request_text(request).await.map(drop)?)
    }

    async fn namespace(&self, name: &str, tier: &str) -> Result<()> {
        let metadata = json!({ "name": name, "labels": { "tier": tier } });
        self.apply("/api/v1/namespaces", json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata })).await
    }

    async fn settings(&self, namespace: &str, data: Value) -> Result<()> {
        let map = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "settings" }, "data": data });
        self.apply(&config_maps(namespace), map).await
    }

    async fn mirror(&self, kind: &str) {
        let source = json!({ "kind": kind, "namespace": "default", "name": "settings" });
        let spec = json!({ "source": source, "namespaceLabels": { "tier": "web" } });
        let mirror = json!({ "apiVersion": "example.com/v1", "kind": "Mirror", "metadata": { "name": "settings" }, "spec": spec });
        eventually("the CRD", async || self.apply(MIRRORS, mirror.clone()).await).await;
    }

    /// Waits until the object named `settings` has this value at a JSON pointer. A missing object has only nulls.
    async fn expect(&self, collection: &str, pointer: &str, wanted: Value) {
        eventually(collection, async || {
            let object = match self.0.request(Request::new(collection).get("settings", &GetParams::default())?).await {
                Err(troupe_actors::kube::Error::Api(status)) if status.is_not_found() => Value::Null,
                found => found?,
            };
            ensure!(*object.pointer(pointer).unwrap_or(&Value::Null) == wanted, "{pointer} is not {wanted}: {object}");
            Ok(())
        })
        .await
    }

    async fn expect_reason(&self, reason: &str) {
        self.expect(MIRRORS, "/status/conditions/0/reason", reason.into()).await
    }
}

fn config_maps(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/configmaps")
}

#[tokio::test]
async fn copies_follow_the_source_and_the_namespaces_and_overwrite_nothing() -> Result<()> {
    let sandbox = Sandbox::builder().audit().start().await?;
    let (_operator, admin) = (start(&sandbox).await?, Admin(sandbox.client().await?));
    admin.namespace("shop", "web").await?;
    admin.namespace("blog", "draft").await?;
    admin.settings("blog", json!({ "colour": "their own" })).await?;
    admin.mirror("Pod").await;
    admin.expect_reason("UnknownKind").await;
    admin.mirror("ConfigMap").await;
    admin.expect_reason("NoSource").await;

    for data in [json!({ "colour": "red", "size": "big" }), json!({ "colour": "blue" })] {
        admin.settings("default", data.clone()).await?;
        admin.expect(&config_maps("shop"), "/data", data).await;
    }
    admin.expect_reason("Copied").await;

    admin.namespace("blog", "web").await?;
    admin.expect_reason("NameTaken").await;
    admin.expect(&config_maps("blog"), "/data/colour", json!("their own")).await;
    admin.0.request_text(Request::new(config_maps("blog")).delete("settings", &DeleteParams::default())?).await?;
    admin.expect(&config_maps("blog"), "/data/colour", json!("blue")).await;

    admin.namespace("shop", "closed").await?;
    admin.expect(&config_maps("shop"), "", Value::Null).await;

    let audit = fs::read_to_string(sandbox.audit_log().context("no audit log")?)?;
    let requests = audit.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let requests: Vec<_> = requests.filter(|request| request["user"]["username"] == "operator").collect();
    assert!(requests.iter().any(|request| request["requestObject"]["reason"] == "NameTaken"), "no Event");
    assert_eq!(requests.iter().find(|request| request["responseStatus"]["code"] == 403), None);
    Ok(())
}

/// The run's namespace gets a copy, which then follows its source.
struct Follow;

impl Scenario for Follow {
    type Operator = Process;

    fn start(&self, _: &Run, kubeconfig: &Path) -> Result<Process> {
        let flags = ["--leader-elect=false", "--kinds=v1:ConfigMap:configmaps", "--kubeconfig"];
        Ok(Process::spawn(PROGRAM, |command| _ = command.arg("run").args(&FLAGS[1..]).args(flags).arg(kubeconfig))?)
    }

    async fn play(&self, run: &Run) -> Result<()> {
        let admin = Admin(run.client.clone());
        admin.namespace(&run.namespace, "web").await?;
        admin.settings("default", json!({ "colour": "red" })).await?;
        admin.mirror("ConfigMap").await;
        admin.expect_reason("Copied").await;
        admin.settings("default", json!({ "colour": "blue" })).await?;
        admin.expect(&config_maps(&run.namespace), "/data/colour", json!("blue")).await;
        Ok(())
    }

    async fn observe(&self, run: &Run) -> Result<Value> {
        cluster_state(&run.client, &run.namespace, &[("example.com/v1", "Mirror"), ("v1", "ConfigMap")]).await
    }

    async fn clean_up(&self, run: &Run) -> Result<()> {
        run.client.request_text(Request::new(MIRRORS).delete("settings", &DeleteParams::default())?).await?;
        Admin(run.client.clone()).namespace(&run.namespace, "closed").await
    }
}

#[tokio::test]
async fn copies_end_the_same_after_a_fault_at_any_write() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    // Only the first operator would install the CRD, and every run must make the same writes.
    let (installer, client) = (start(&sandbox).await?, sandbox.client().await?);
    eventually("the CRD", async || Ok(client.request_text(Request::new(MIRRORS).list(&Default::default())?).await?))
        .await;
    drop(installer);
    FaultTest::new(&sandbox).sample(1).run(&Follow).await?;
    Ok(())
}
