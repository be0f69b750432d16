//! The operator against a real API server, which calls its webhooks. It has no rights but those that it prints.

use std::{net::TcpListener, process::Command};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use troupe_actors::kube::Client;
use troupe_actors::kube::api::{GetParams, ListParams, Patch, PatchParams, Request};
use troupe_sandbox::{Process, Sandbox, eventually};

const PROGRAM: &str = env!("CARGO_BIN_EXE_cronjob");

async fn start(sandbox: &Sandbox) -> Result<Process> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let flags = [
        &format!("--webhook-bind-address={address}"),
        &format!("--webhook-url=https://{address}"),
        "--webhook-namespace=default",
        "--leader-elect=false",
        "--health-probe-bind-address=0",
        "--metrics-bind-address=0",
        "--status-bind-address=0",
    ];
    let printed =
        |command| anyhow::Ok(String::from_utf8(Command::new(PROGRAM).arg(command).args(flags).output()?.stdout)?);
    sandbox.grant("operator", &printed("rbac")?).await?;
    sandbox.apply(&printed("webhooks")?).await?;
    let kubeconfig = sandbox.dir().join("operator.kubeconfig");
    sandbox.user("operator")?.write(&kubeconfig)?;
    Ok(Process::spawn(PROGRAM, |command| _ = command.arg("run").args(flags).arg("--kubeconfig").arg(kubeconfig))?)
}

struct User(Client);

impl User {
    fn cron_jobs(version: &str) -> Request {
        Request::new(format!("/apis/batch.example.com/{version}/namespaces/default/cronjobs"))
    }

    async fn apply(&self, version: &str, mut spec: Value) -> Result<Value> {
        let pod = json!({ "restartPolicy": "Never", "containers": [{ "name": "report", "image": "busybox" }] });
        spec["jobTemplate"] = json!({ "spec": { "template": { "spec": pod } } });
        let api_version = format!("batch.example.com/{version}");
        let metadata = json!({ "name": "report", "labels": { "team": "shop" } });
        let object = json!({ "apiVersion": api_version, "kind": "CronJob", "metadata": metadata, "spec": spec });
        let request = Self::cron_jobs(version).patch("report", &PatchParams::apply("user"), &Patch::Apply(object))?;
        Ok(self.0.request(request).await?)
    }

    async fn get(&self, version: &str) -> Result<Value> {
        Ok(self.0.request(Self::cron_jobs(version).get("report", &GetParams::default())?).await?)
    }
}

#[tokio::test]
async fn a_cron_job_is_defaulted_validated_converted_and_run() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (_operator, user) = (start(&sandbox).await?, User(sandbox.client().await?));

    // Calls fail until the operator has installed the CRD, and put its authority there and into the configurations.
    let spec = json!({ "schedule": { "minute": "*/5" }, "startingDeadlineSeconds": 3600 });
    let created = eventually("the webhooks", async || user.apply("v2", spec.clone()).await).await;
    assert_eq!(created["spec"]["concurrencyPolicy"], "Allow");
    assert_eq!(created["spec"]["schedule"], spec["schedule"]);
    let stored = user.get("v1").await?;
    assert_eq!(stored["spec"]["schedule"], "*/5 * * * *");
    assert_eq!(stored["metadata"]["labels"]["team"], "shop");

    for (version, schedule) in [("v1", json!("daily")), ("v2", json!({ "hour": "25" }))] {
        let denial = user.apply(version, json!({ "schedule": schedule })).await.unwrap_err().to_string();
        assert!(denial.contains("denied the request: spec.schedule: "), "{denial}");
    }

    // With its last run long ago, one is due at once.
    let long_ago = Patch::Merge(json!({ "status": { "lastScheduleTime": "2020-01-01T00:00:00Z" } }));
    let backdate = User::cron_jobs("v1").patch_subresource("status", "report", &PatchParams::default(), &long_ago)?;
    user.0.request_text(backdate).await?;
    eventually("a Job that the status names", async || {
        let jobs = Request::new("/apis/batch/v1/namespaces/default/jobs").list(&ListParams::default())?;
        let (jobs, status) = (user.0.request::<Value>(jobs).await?, user.get("v2").await?["status"].take());
        ensure!(
            status["active"][0].is_string() && status["active"][0] == jobs["items"][0]["metadata"]["name"],
            "{status}"
        );
        Ok(())
    })
    .await;

    // The user owns fields in v2 and the operator in v1, so this apply has parts of the object converted.
    let changed = user.apply("v2", json!({ "schedule": { "hour": "6" } })).await?;
    assert_eq!(changed["spec"]["schedule"], json!({ "hour": "6" }));
    assert_eq!(changed["spec"].get("startingDeadlineSeconds"), None);
    Ok(())
}
