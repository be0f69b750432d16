//! `HTTPS_PROXY` and `NO_PROXY`.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use troupe_tests::Cluster;

use super::{idle, wait_for_lease_write};

/// An HTTP proxy that tunnels to the cluster's API server, whatever it is asked for.
struct Tunnel {
    address: String,
    /// The request line and headers of each connection.
    heads: Arc<Mutex<Vec<String>>>,
}

impl Tunnel {
    async fn start(cluster: &Cluster) -> Self {
        let port = cluster.sandbox().api_server().port();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let tunnel = Self { address: listener.local_addr().unwrap().to_string(), heads: Arc::default() };
        let heads = tunnel.heads.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let (mut client, heads) = (BufReader::new(client), heads.clone());
                tokio::spawn(async move {
                    let mut head = String::new();
                    while client.read_line(&mut head).await? > "\r\n".len() {}
                    heads.lock().push(head);
                    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
                    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                    copy_bidirectional(&mut client, &mut server).await
                });
            }
        });
        tunnel
    }
}

#[tokio::test]
async fn requests_go_through_https_proxy_with_its_credentials_which_are_not_logged() {
    let cluster = Cluster::shared().await;
    let tunnel = Tunnel::start(&cluster).await;
    let manager = idle(&cluster).env("HTTPS_PROXY", format!("http://me:hunter2@{}", tunnel.address));
    let manager = manager.env("NO_PROXY", "localhost, .svc,,").flag("--log-level=debug").ready().await;
    wait_for_lease_write(&cluster, manager.user()).await;

    let heads = tunnel.heads.lock();
    let connect = format!("CONNECT 127.0.0.1:{} ", cluster.sandbox().api_server().port());
    assert!(heads.len() >= 2, "the elector and an informer connect: {heads:?}");
    assert!(
        heads.iter().all(|head| head.starts_with(&connect) && head.contains("Basic bWU6aHVudGVyMg==")),
        "{heads:?}"
    );
    assert!(!manager.log().iter().any(|entry| entry.to_string().contains("hunter2")));
}

#[tokio::test]
async fn a_server_in_no_proxy_is_reached_directly() {
    let cluster = Cluster::shared().await;
    let tunnel = Tunnel::start(&cluster).await;
    for (variable, exempt) in [("NO_PROXY", "localhost,127.0.0.1"), ("no_proxy", "127.0.0.0/8"), ("NO_PROXY", "*")] {
        let manager = idle(&cluster).env("HTTPS_PROXY", format!("http://{}", tunnel.address));
        manager.env(variable, exempt).ready().await;
        assert_eq!(*tunnel.heads.lock(), [] as [String; 0], "{variable}={exempt}");
    }
}
