//! The transport against a server that is scripted byte by byte.

use std::{io::Write, time::Duration};

use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use futures::StreamExt;
use http::Request;
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use kube::client::Body;
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    time::{Instant, sleep},
};
use tower::BoxError;

use super::{ClusterConfig, Endpoint, Term, Transport};
use crate::core::explain;

const ENDLESS: &str = "HTTP/1.1 200 OK\r\n\r\n";
const SIZED: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";
const CHUNKED: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n";

async fn server(path: &str) -> (TcpListener, Transport) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}{path}", listener.local_addr().unwrap());
    let mut config = kube::Config::new(url.parse().unwrap());
    config.root_cert = Some(Vec::new());
    let keyring = ClusterConfig::new(String::new(), config).into_keyring();
    (listener, Transport::new(Endpoint::new(keyring, "test", None, Default::default()), Term::endless()))
}

/// Answers one request, and returns its head.
async fn answer(stream: &mut TcpStream, reply: &str) -> String {
    let (mut lines, mut head) = (BufReader::new(&mut *stream), String::new());
    while lines.read_line(&mut head).await.unwrap() > 2 {}
    stream.write_all(reply.as_bytes()).await.unwrap();
    head
}

/// A transport to the same server, as if that were another cluster's.
fn foreign(transport: &Transport, patience: Duration) -> Transport {
    let mut config = transport.endpoint().keyring.config.clone();
    config.read_timeout = Some(patience);
    Transport::new(transport.endpoint().foreign(config), Term::endless())
}

async fn get(transport: &Transport) -> Result<Bytes, BoxError> {
    send(transport, "GET", "/api?a=b").await
}

async fn send(transport: &Transport, method: &str, path: &str) -> Result<Bytes, BoxError> {
    let response = transport.send(&mut Request::builder().method(method).uri(path).body(Bytes::new())?).await?;
    Ok(response.into_body().collect().await?.to_bytes())
}

#[tokio::test]
async fn one_connection_carries_request_after_request_beneath_the_servers_path() {
    let (listener, transport) = server("/clusters/a/").await;
    let serve = async {
        let (mut stream, _) = listener.accept().await.unwrap();
        for reply in [SIZED, CHUNKED, SIZED] {
            let head = answer(&mut stream, reply).await;
            assert!(head.starts_with("GET /clusters/a/api?a=b HTTP/1.1\r\n"), "{head}");
            assert!(head.contains(&format!("host: {}\r\n", listener.local_addr().unwrap())), "{head}");
        }
    };
    tokio::join!(serve, async {
        for _ in 0..3 {
            assert_eq!(get(&transport).await.unwrap(), "ok");
        }
    });
}

#[tokio::test]
async fn a_connection_can_be_upgraded_as_for_exec() {
    let (listener, transport) = server("").await;
    let switch = "HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\nhello";
    let serve = async { answer(&mut listener.accept().await.unwrap().0, switch).await };
    let mut request = Request::get("/exec").header("upgrade", "websocket").body(Bytes::new()).unwrap();
    let upgraded = hyper::upgrade::on(tokio::join!(transport.send(&mut request), serve).0.unwrap());
    let mut heard = String::new();
    TokioIo::new(upgraded.await.unwrap()).read_to_string(&mut heard).await.unwrap();
    assert_eq!(heard, "hello");
}

#[tokio::test]
async fn a_refused_upgrade_gives_the_servers_reason() {
    let (listener, transport) = server("").await;
    let refusal = "HTTP/1.1 403 Forbidden\r\ncontent-length: 2\r\n\r\nno";
    let serve = async { answer(&mut listener.accept().await.unwrap().0, refusal).await };
    let mut request = Request::get("/exec").header("upgrade", "websocket").body(Bytes::new()).unwrap();
    let response = tokio::join!(transport.send(&mut request), serve).0.unwrap();
    assert_eq!(response.status(), 403);
    assert_eq!(response.into_body().collect().await.unwrap().to_bytes(), "no");
}

#[tokio::test]
async fn kubes_client_has_every_header_both_ways_but_those_of_the_connection() {
    let (listener, transport) = server("").await;
    let reply = "HTTP/1.1 200 OK\r\naudit-id: 7\r\ncontent-length: 0\r\n\r\n";
    let serve = async { answer(&mut listener.accept().await.unwrap().0, reply).await };
    let request = Request::post("/").header("mine", "1").header("host", "other").header("content-length", "9");
    let client = transport.into_client();
    let (response, head) = tokio::join!(client.send(request.body(Body::empty()).unwrap()), serve);
    assert_eq!(response.unwrap().headers()["audit-id"], "7");
    let mut sent: Vec<_> = head.lines().filter(|line| line.contains(": ") && !line.starts_with("user-agent")).collect();
    sent.sort_unstable();
    assert_eq!(sent, ["content-length: 0", &format!("host: {}", listener.local_addr().unwrap()), "mine: 1"]);
}

#[tokio::test]
async fn a_refusal_is_heard_while_a_large_body_is_still_going_out() {
    let (listener, transport) = server("").await;
    let refuse = async {
        let (mut stream, _) = listener.accept().await.unwrap();
        answer(&mut stream, "HTTP/1.1 413 Too Large\r\ncontent-length: 0\r\n\r\n").await;
        stream
    };
    let mut request = Request::post("/").body(vec![b'x'; 32 << 20].into()).unwrap();
    let (response, _unread) = tokio::join!(transport.send(&mut request), refuse);
    assert_eq!(response.unwrap().status(), 413);

    // On the first connection, the next request would be taken for the rest of that body.
    let serve = async { answer(&mut listener.accept().await.unwrap().0, SIZED).await };
    let both = tokio::time::timeout(Duration::from_secs(60), async { tokio::join!(get(&transport), serve) });
    assert_eq!(both.await.expect("a new connection").0.unwrap(), "ok");
}

#[tokio::test]
async fn a_body_that_is_cut_fails_once_and_kubes_watch_ends_quietly() {
    let (listener, transport) = server("").await;
    let cut = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";
    let serve = async || answer(&mut listener.accept().await.unwrap().0, cut).await;
    let mut request = Request::new(Bytes::new());
    let mut body = tokio::join!(transport.send(&mut request), serve()).0.unwrap().into_body();
    assert_eq!(explain(&*body.frame().await.unwrap().unwrap_err()), "the reply broke off: the server hung up");
    assert!(body.frame().await.is_none());

    let client = transport.into_client();
    let events = tokio::join!(client.request_events::<Value>(Request::default()), serve()).0.unwrap();
    assert_eq!(events.count().await, 0);
}

#[tokio::test]
async fn endless_headers_fail() {
    let (listener, transport) = server("").await;
    let serve = async {
        let (mut stream, _) = listener.accept().await.unwrap();
        answer(&mut stream, "HTTP/1.1 200 OK\r\nx: ").await;
        while stream.write_all(&[b'x'; 1024]).await.is_ok() {}
    };
    let error = tokio::join!(send(&transport, "PUT", "/"), serve).0.unwrap_err();
    assert_eq!(explain(&*error), "the connection failed: the reply's headers are larger than the limit of 64 KiB");
}

#[tokio::test]
async fn a_connection_that_was_closed_or_cut_off_is_not_used_again() {
    let (listener, transport) = server("").await;
    for (reply, whole) in [(SIZED, true), (&CHUNKED[..CHUNKED.len() - 5], false), ("", false), (SIZED, true)] {
        let serve = async { answer(&mut listener.accept().await.unwrap().0, reply).await };
        let both =
            tokio::time::timeout(Duration::from_secs(60), async { tokio::join!(send(&transport, "PUT", "/"), serve) });
        assert_eq!(both.await.expect("a new connection").0.is_ok(), whole, "{reply}");
        tokio::task::yield_now().await;
    }
}

#[tokio::test]
async fn a_get_is_repeated_after_a_reset_and_anything_after_a_5xx_that_says_when() {
    let (listener, transport) = server("").await;
    let busy = "HTTP/1.1 503 Busy\r\nretry-after: 1\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";
    let broken = "HTTP/1.1 500 Oops\r\nconnection: close\r\ncontent-length: 4\r\n\r\noops";
    let done = "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 2\r\n\r\nok";
    for (method, replies, expected, least) in
        [("GET", &["", done][..], "ok", 0), ("POST", &[busy, done], "ok", 1), ("GET", &[broken], "oops", 0)]
    {
        let serve = async {
            for reply in replies {
                answer(&mut listener.accept().await.unwrap().0, reply).await;
            }
        };
        let began = Instant::now();
        let (body, ()) = tokio::join!(async { send(&transport, method, "/").await.unwrap() }, serve);
        assert_eq!(body, expected);
        assert!(began.elapsed().as_secs() >= least);
    }
}

#[tokio::test]
async fn a_body_that_stalls_drips_or_has_no_end_fails() {
    let (listener, transport) = server("").await;
    let flood = vec![b'x'; 1 << 20];
    for (path, patience, chunk, pause, expected) in [
        ("/", 300, &b""[..], 1000, "no answer within 300ms"),
        ("/", 300, b"x", 50, "no answer within 300ms"),
        ("/", 60_000, &flood, 0, "the reply is larger than the limit of 32 MiB"),
        ("/?watch=true", 60_000, &flood, 0, "a line of the reply is larger than the limit of 16 MiB"),
    ] {
        let serve = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            answer(&mut stream, ENDLESS).await;
            loop {
                _ = stream.write_all(chunk).await;
                sleep(Duration::from_millis(pause)).await;
            }
        };
        let transport = foreign(&transport, Duration::from_millis(patience));
        tokio::select! {
            body = send(&transport, "GET", path) => assert_eq!(body.unwrap_err().to_string(), expected),
            () = serve => {}
        }
    }
}

#[tokio::test]
async fn a_zipped_body_is_unzipped_within_the_limit_and_must_be_whole() {
    let (listener, transport) = server("").await;
    let transport = foreign(&transport, Duration::from_secs(60));
    for (size, missing, is_whole) in [(0, 0, true), (1 << 20, 0, true), (1 << 20, 3, false), (33 << 20, 0, false)] {
        let plain: Vec<u8> = b"0123456789".iter().copied().cycle().take(size).collect();
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&plain).unwrap();
        let zipped = encoder.finish().unwrap();
        let serve = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            let head = answer(&mut stream, "HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\n\r\n").await;
            assert!(head.contains("accept-encoding: gzip"), "{head}");
            _ = stream.write_all(&zipped[..zipped.len() - missing]).await;
        };
        let (body, ()) = tokio::join!(get(&transport), serve);
        assert_eq!(body.is_ok_and(|body| body == plain), is_whole, "{size} bytes");
    }
}
