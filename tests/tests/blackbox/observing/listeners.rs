//! The three listeners keep to their limits.

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use troupe_tests::{Cluster, PATIENCE};

use super::{address, exchange, get, heckle, items, rehearsal, wait_for_keys};

#[tokio::test]
async fn the_status_is_read_only_and_refuses_a_foreign_host() {
    let cluster = Cluster::shared().await;
    let manager = rehearsal(&cluster).start();
    let address = address(&manager, "status").await;
    for path in ["/", "/status.json"] {
        for (host, status) in [
            ("localhost:9000", 200),
            ("127.0.0.1", 200),
            ("[::1]:8082", 200),
            ("foreign.example", 403),
            ("localhost.foreign.example:8082", 403),
            ("127.0.0.1.foreign.example", 403),
        ] {
            let reply = exchange(&address, format!("GET {path} HTTP/1.1\r\nHost: {host}\r\n\r\n")).await;
            assert_eq!(reply.status, status, "{host}{path}");
            assert_eq!(reply.head.contains("content-security-policy: default-src 'self'"), status == 200);
        }
    }
    for (request, status) in
        [("POST /status.json", 405), ("DELETE /", 405), ("GET /tsconfig.json", 404), ("GET /../mod.rs", 404)]
    {
        let reply = exchange(&address, format!("{request} HTTP/1.1\r\nHost: localhost\r\n\r\n")).await;
        assert_eq!(reply.status, status, "{request}");
    }
}

#[tokio::test]
async fn slow_and_oversized_requests_do_not_starve_the_probes() {
    let cluster = Cluster::shared().await;
    let manager = rehearsal(&cluster).ready().await;
    for listener in ["status", "metrics", "probes"] {
        let address = address(&manager, listener).await;
        let mut dawdlers = Vec::new();
        // More than a listener keeps open.
        for _ in 0..200 {
            let mut stream = TcpStream::connect(&address).await.unwrap();
            stream.write_all(b"GET / HTTP/1.1\r\nHo").await.unwrap();
            dawdlers.push(stream);
        }
        assert_eq!(manager.probe("/healthz").await.0, 200, "{listener}");
        assert_eq!(manager.probe("/readyz").await.0, 200, "{listener}");
        // The probes did not have to wait for these to time out.
        let newest = dawdlers.last().unwrap().try_read(&mut [0]);
        assert_eq!(newest.unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
        let hung_up = tokio::time::timeout(PATIENCE, dawdlers[0].read(&mut [0])).await;
        assert_eq!(hung_up.unwrap().unwrap_or(0), 0);

        let padding = "a".repeat(64 << 10);
        let oversized = format!("GET / HTTP/1.1\r\nHost: localhost\r\nPadding: {padding}\r\n\r\n");
        assert_eq!(exchange(&address, oversized).await.status, 431);
        let endless = "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999999999\r\n\r\n";
        let refused = tokio::time::timeout(PATIENCE, exchange(&address, endless)).await;
        assert_eq!(refused.unwrap().status, 405);
    }
}

#[tokio::test]
async fn ten_thousand_failing_keys_grow_neither_the_snapshot_nor_the_metrics() {
    let cluster = Cluster::shared().await;
    let manager = rehearsal(&cluster).start();
    heckle(&cluster, "wordy", "fail", &"é".repeat(50_000)).await;
    wait_for_keys(&manager, 1).await;
    let series = async || get(&manager, "metrics", "/metrics").await.lines().count();
    let before = series().await;

    heckle(&cluster, "ringleader", "crowd", "10000").await;
    let snapshot = wait_for_keys(&manager, 10_001).await;
    assert_eq!(items(&snapshot["keys"]).len(), 200);
    let size = get(&manager, "status", "/status.json").await.len();
    assert!(size < 128 << 10, "{size} bytes");
    let after = series().await;
    assert!(after < before + 50, "{before} lines, then {after}");

    let found = get(&manager, "status", "/status.json?search=EXTRA-0999").await;
    let found: Value = serde_json::from_str(&found).unwrap();
    assert_eq!((&found["keysMatching"], &found["keysTotal"]), (&10.into(), &10_001.into()));
    assert!(found["keys"][9]["key"].as_str().unwrap().ends_with("/extra-09999"));
}
