//! A collector that misbehaves, and the variables that configure tracing.

use std::sync::Arc;

use anyhow::ensure;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;
use troupe_tests::{Cluster, Credentials, Replica, eventually};

use super::metrics::Scrape;
use super::{heckle, rehearsal, wait_for_keys};

/// Reads the head of each request, and answers none.
pub struct Collector {
    pub endpoint: String,
    pub heads: Arc<Mutex<Vec<String>>>,
}

impl Collector {
    pub async fn start(hangs_up: bool) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let collector = Self { endpoint: format!("http://{}", listener.local_addr().unwrap()), heads: Arc::default() };
        let heads = collector.heads.clone();
        tokio::spawn(async move {
            let mut held = Vec::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (mut stream, mut head) = (BufReader::new(stream), String::new());
                while stream.read_line(&mut head).await.unwrap_or(0) > 2 {}
                heads.lock().push(head);
                held.extend(Some(stream).filter(|_| !hangs_up));
            }
        });
        collector
    }

    fn replica(&self, cluster: &Cluster) -> Replica {
        rehearsal(cluster).env("OTEL_EXPORTER_OTLP_ENDPOINT", &self.endpoint).env("OTEL_BSP_SCHEDULE_DELAY", "20")
    }
}

#[tokio::test]
async fn a_collector_that_hangs_costs_spans_and_holds_up_neither_reconciles_nor_the_exit() {
    let (cluster, collector) = tokio::join!(Cluster::shared(), Collector::start(false));
    let manager = collector.replica(&cluster).env("OTEL_EXPORTER_OTLP_HEADERS", "x-tenant=blue").start();
    heckle(&cluster, "ringleader", "crowd", "4000").await;
    wait_for_keys(&manager, 4000).await;
    // Each key made two spans, which is more than may wait.
    assert!(Scrape::of(&manager).await.sum("troupe_dropped_spans_total", &[]) > 3000.0);
    assert!(manager.terminate().await.success());

    let heads = collector.heads.lock();
    assert!(heads[0].starts_with("POST /v1/traces ") && heads[0].contains("x-tenant: blue"), "{heads:?}");
    assert!(heads.len() < 8, "the exit waited for each batch to time out");
}

#[tokio::test]
async fn a_collector_that_is_gone_is_logged_once() {
    let (cluster, collector) = tokio::join!(Cluster::shared(), Collector::start(true));
    let manager = collector.replica(&cluster).start();
    let mut dropped = 0.0;
    for _ in 0..3 {
        heckle(&cluster, &cluster.unique("role"), "wait", "a collector").await;
        dropped = eventually("another batch to be lost", async || {
            let now = Scrape::of(&manager).await.sum("troupe_dropped_spans_total", &[]);
            ensure!(now > dropped);
            Ok(now)
        })
        .await;
    }
    assert!(manager.terminate().await.success());
    let mut complaints = manager.log();
    complaints.retain(|entry| entry["level"] != "INFO");
    assert_eq!(complaints.len(), 1, "{complaints:?}");
    assert_eq!(complaints[0]["message"], "cannot export spans");
}

#[tokio::test]
async fn the_sampler_is_obeyed_and_another_protocol_is_refused() {
    let (cluster, collector) = tokio::join!(Cluster::shared(), Collector::start(true));
    let manager = collector.replica(&cluster).env("OTEL_TRACES_SAMPLER", "always_off").start();
    heckle(&cluster, "unseen", "fail", "no").await;
    assert!(wait_for_keys(&manager, 1).await["keys"][0]["traceId"].is_null());
    assert!(manager.terminate().await.success());
    assert_eq!(collector.heads.lock().len(), 0);

    let refused = collector.replica(&cluster).env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc").start();
    assert_eq!(refused.wait_for_exit().await.code(), Some(2));
    let said = refused.log().pop().unwrap().to_string();
    assert!(said.contains("OTEL_EXPORTER_OTLP_PROTOCOL") && said.contains("http/protobuf"), "{said}");
}

#[tokio::test]
async fn the_timeout_is_obeyed() {
    let (cluster, collector) = tokio::join!(Cluster::shared(), Collector::start(false));
    // With the usual 10 s, no wait would see this many.
    let manager = collector.replica(&cluster).env("OTEL_EXPORTER_OTLP_TIMEOUT", "50").start();
    heckle(&cluster, "busy", "fail", "again").await;
    eventually("twenty exports to be given up", async || {
        heckle(&cluster, &cluster.unique("role"), "wait", "a collector").await;
        ensure!(collector.heads.lock().len() > 20);
        Ok(())
    })
    .await;
    manager.wait_for_log("cannot export spans").await;
}

#[tokio::test]
async fn a_collector_with_a_private_authority_sees_the_client_certificate() {
    let cluster = Cluster::shared().await;
    let (proxy, user) = (cluster.proxy(), cluster.new_admin());
    let Credentials::Certificate(identity) = &user.credentials else { unreachable!("admins have certificates") };
    let mut replica = rehearsal(&cluster).env("OTEL_EXPORTER_OTLP_ENDPOINT", proxy.url());
    for (suffix, pem) in
        [("CERTIFICATE", &user.authority), ("CLIENT_CERTIFICATE", &identity.certificate), ("CLIENT_KEY", &identity.key)]
    {
        let file = cluster.scratch("pem");
        std::fs::write(&file, pem).unwrap();
        replica = replica.env(&format!("OTEL_EXPORTER_OTLP_{suffix}"), file);
    }
    let _manager = replica.env("OTEL_BSP_SCHEDULE_DELAY", "20").start();
    heckle(&cluster, "busy", "fail", "again").await;
    // The API server plays the collector, and its audit log says who called.
    eventually("an export by the certificate's user", async || {
        ensure!(cluster.audit().await.by(&user.user).iter().any(|request| request.uri == "/v1/traces"));
        Ok(())
    })
    .await;
}
