//! `examples/cronjob`, deployed from the manifests that it prints. The API server reaches its webhooks through a Service.

use anyhow::ensure;
use futures::FutureExt;
use http::Method;
use serde_json::json;
use tokio::process::Command;
use troupe_tests::kinds::POD;
use troupe_tests::{Kind, eventually};

use crate::harness::{BUSYBOX, Suite, output, running_pods};

const V1: Kind = Kind::new("batch.example.com/v1", "CronJob");
const V2: Kind = Kind::new("batch.example.com/v2", "CronJob");
const JOB: Kind = Kind::new("batch/v1", "Job");

pub async fn the_example_installs_restarts_comes_back_and_uninstalls_from_its_manifests(suite: &Suite) {
    let (home, shop) = (suite.namespace("restricted").await, suite.namespace("baseline").await);
    let kubectl = async |arguments: &[&str]| suite.run("kubectl", home.namespace(), arguments).await;
    let rolled_out = async || kubectl(&["rollout", "status", "deployment/cronjob", "--timeout=3m"]).await;
    let print = ["manifests", "--image=cronjob:e2e", "--namespace", home.namespace()];
    let file = suite.scratch.path().join("cronjob.yaml");
    std::fs::write(&file, output(Command::new("cronjob").args(print)).await.expect("manifests")).expect("a file");
    let file = &format!("--filename={}", file.display());
    kubectl(&["apply", "--server-side", file]).await;
    rolled_out().await;

    let pod =
        json!({ "restartPolicy": "Never", "containers": [{ "name": "date", "image": BUSYBOX, "command": ["date"] }] });
    let report = |name, minute| {
        let spec =
            json!({ "schedule": { "minute": minute }, "jobTemplate": { "spec": { "template": { "spec": pod } } } });
        V2.object(name, json!({ "spec": spec }))
    };
    let created =
        eventually("the Service to lead to a Pod", async || Ok(shop.try_create(report("report", "0")).await?)).await;
    assert_eq!(created["spec"]["concurrencyPolicy"], "Allow");
    assert_eq!(shop.get(V1, "report").await.expect("it is stored")["spec"]["schedule"], "0 * * * *");
    let denial = shop.try_create(report("late", "61")).await.expect_err("a denial").to_string();
    assert!(denial.contains("spec.schedule"), "{denial}");

    // With its last run long ago, one is due at once.
    shop.patch_status(V1, "report", json!({ "lastScheduleTime": "2020-01-01T00:00:00Z" })).await;
    shop.wait_for_list(JOB, |jobs| jobs.iter().any(|job| job["status"]["succeeded"] == 1)).await;

    // Every call is answered while the manifests are applied again and each Pod is replaced.
    let dry_run = format!("{}?dryRun=All", shop.path(V2).await);
    let trial = async || shop.try_request(Method::POST, &dry_run, Some(&report("trial", "0"))).await;
    let restart = async {
        kubectl(&["apply", "--server-side", file]).await;
        kubectl(&["rollout", "restart", "deployment/cronjob"]).await;
        rolled_out().await;
        home.wait_for_list(POD, |pods| pods.len() == 2).await;
    };
    let mut restart = std::pin::pin!(restart);
    while (&mut restart).now_or_never().is_none() {
        trial().await.expect("an answer during the restart");
    }

    kubectl(&["scale", "deployment/cronjob", "--replicas=0"]).await;
    eventually("calls to fail", async || {
        ensure!(trial().await.is_err());
        Ok(())
    })
    .await;
    kubectl(&["scale", "deployment/cronjob", "--replicas=1"]).await;
    running_pods(&home, 1).await;
    eventually("calls to be answered again", async || Ok(trial().await?)).await;

    kubectl(&["delete", file, "--timeout=90s"]).await;
}
