//! Stopping, and what is sent out on the way.

use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use troupe_tests::{
    Cluster, Lease, Signal,
    kinds::{LEASE, SECRET},
};

use super::{copied, rehearsal, script};

#[tokio::test]
async fn sigterm_lets_running_reconciles_finish_and_begins_no_others() {
    let cluster = Cluster::shared().await;
    let manager = rehearsal(&cluster).controllers("victim").flag("--concurrency=victim=1").ready().await;
    script(&cluster, "running", "1", Some("await-cue")).await;
    manager.wait_for_log("performing").await;
    script(&cluster, "waiting", "1", None).await;

    manager.signal(Signal::Terminate);
    manager.wait_for_log("shutting down").await;
    // The probes share a thread with the supervisor, which has therefore passed the word on.
    manager.probe("/healthz").await;
    script(&cluster, "cue", "1", None).await;
    assert_eq!(manager.wait_for_exit().await.code(), Some(0));
    let copies = cluster.list(SECRET).await;
    assert_eq!(copies.iter().map(|copy| &copy["metadata"]["name"]).collect::<Vec<_>>(), ["victim-running"]);
}

#[tokio::test]
async fn sigterm_waits_for_a_blocked_thread_no_longer_than_the_grace_period() {
    let cluster = Cluster::shared().await;
    let manager = rehearsal(&cluster).flag("--graceful-shutdown-timeout=100ms").ready().await;
    script(&cluster, "blocker", "1", Some("block-once")).await;
    manager.wait_for_log("performing").await;

    assert_eq!(manager.terminate().await.code(), Some(0));
    assert!(manager.logged("actor did not stop in time").iter().any(|entry| entry["actor"] == "victim"));
    assert!(manager.logged("unblocked").is_empty());
}

#[tokio::test]
async fn a_leader_releases_the_lease_although_a_reconcile_hangs_or_blocks() {
    for trick in ["hang-once", "block-once"] {
        let cluster = Cluster::shared().await;
        let manager = rehearsal(&cluster).elected(Lease::LONG).ready().await;
        script(&cluster, "stuck", "1", Some(trick)).await;
        manager.wait_for_log("performing").await;

        assert_eq!(manager.terminate().await.code(), Some(0));
        assert_eq!(cluster.get(LEASE, Lease::LONG.name).await.unwrap()["spec"]["holderIdentity"], "");
        assert_eq!(cluster.get(SECRET, "victim-stuck").await, None, "{trick} was waited for");
    }
}

#[tokio::test]
async fn the_span_of_a_reconcile_reaches_an_otlp_collector_by_exit() {
    let collector = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}", collector.local_addr().unwrap());
    let received = Arc::new(Mutex::new(String::new()));
    tokio::spawn(collect(collector, received.clone()));

    let cluster = Cluster::shared().await;
    let manager = rehearsal(&cluster).env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint).ready().await;
    script(&cluster, "traced-script", "1", None).await;
    copied(&cluster, "bystander", "traced-script", "1").await;
    assert!(manager.terminate().await.success());

    // Protobuf carries strings as they are.
    let received = received.lock();
    for expected in ["/v1/traces", "rehearsal", "reconcile", "bystander", "traced-script"] {
        assert!(received.contains(expected), "{expected} is not in {received:?}");
    }
}

async fn collect(listener: TcpListener, received: Arc<Mutex<String>>) {
    while let Ok((stream, _)) = listener.accept().await {
        let received = received.clone();
        let service = service_fn(move |request: http::Request<hyper::body::Incoming>| {
            let received = received.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = body.collect().await?.to_bytes();
                received.lock().extend([head.uri.path(), &String::from_utf8_lossy(&body)]);
                hyper::Result::Ok(http::Response::new(String::new()))
            }
        });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}
