//! A log that nobody reads.

use std::fs::File;
use std::io::{BufRead, BufReader};

use anyhow::ensure;
use serde_json::{Value, json};
use troupe_tests::kinds::{LEASE, SECRET};
use troupe_tests::{Cluster, Lease, eventually};

use super::{exchange, heckle, rehearsal, script};

#[tokio::test]
async fn a_full_log_pipe_costs_lines_and_holds_up_neither_work_nor_the_exit() {
    let cluster = Cluster::shared().await;
    let pipe = cluster.scratch("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let manager = rehearsal(&cluster).elected(Lease::LONG).env("PIPE", &pipe).after_shell(r#"exec 2>"$PIPE""#).start();
    // It stays open, and nothing after this line is read.
    let mut log = BufReader::new(File::open(&pipe).unwrap()).lines();
    let mut entries = log.by_ref().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let serving = entries.find(|entry| entry["message"] == "serving metrics").unwrap();

    heckle(&cluster, "ringleader", "crowd", "5000").await;
    eventually("lines to be dropped", async || {
        let metrics = exchange(serving["address"].as_str().unwrap(), "GET /metrics HTTP/1.0\r\n\r\n").await.body;
        let dropped = metrics.lines().find_map(|line| line.strip_prefix("troupe_dropped_log_lines_total "));
        ensure!(dropped.is_some_and(|dropped| dropped != "0"), "{dropped:?}");
        Ok(())
    })
    .await;
    script(&cluster, "meanwhile", json!({ "value": "1" })).await;
    cluster.wait_for(SECRET, "victim-meanwhile", |_| true).await;

    assert!(manager.terminate().await.success());
    let lease = cluster.get(LEASE, Lease::LONG.name).await.unwrap();
    assert_eq!(lease["spec"]["holderIdentity"].as_str().unwrap_or_default(), "");
}
