//! The sandbox's Jaeger and its relay.

use troupe_sandbox::Jaeger;

use super::exchange;

#[tokio::test]
async fn the_relay_says_why_it_refuses_a_request() {
    let jaeger = Jaeger::start().await.unwrap();
    let endpoint = jaeger.otlp_endpoint();
    for (path, media_type, body, status) in [
        ("traces", "x-protobuf", "", 200),
        ("traces", "x-protobuf", "not protobuf", 400),
        ("traces", "json", "{}", 415),
        ("metrics", "x-protobuf", "", 404),
    ] {
        let length = body.len();
        let request = format!(
            "POST /v1/{path} HTTP/1.0\r\nContent-Type: application/{media_type}\r\nContent-Length: {length}\r\n\r\n{body}"
        );
        let reply = exchange(endpoint.trim_start_matches("http://"), request).await;
        assert_eq!((reply.status, reply.body.is_empty()), (status, status == 200));
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn every_socket_of_jaeger_is_on_loopback() {
    use std::fs;

    let jaeger = Jaeger::start().await.unwrap();
    let descriptors = fs::read_dir(format!("/proc/{}/fd", jaeger.id())).unwrap();
    let open: Vec<_> = descriptors.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok()).collect();
    let tables = ["tcp", "tcp6", "udp", "udp6"]
        .map(|table| fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default())
        .concat();
    let bound: Vec<_> = tables
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>())
        .filter(|columns| open.contains(&format!("socket:[{}]", columns[9]).into()))
        .map(|columns| columns[1])
        .collect();
    assert!(bound.len() >= 9 && bound.iter().all(|address| address.starts_with("0100007F:")), "{bound:?}");
}
