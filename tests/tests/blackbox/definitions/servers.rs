//! The Establishing controller, when it asks each API server.

use tokio::io::{AsyncReadExt, AsyncWriteExt, copy};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use troupe_tests::{Cluster, Fault, Manager, Match};

use super::{Turn, establishing, group, is_established, pending, remove, wait_until_established};

const WAITING: &str = "a CRD is waiting for an API server";

/// With a delay that no test outlasts, to show that it does not apply.
async fn asking(cluster: &Cluster, other: &str) -> Manager {
    let first = cluster.sandbox().api_server().url();
    let servers = format!("--establishing-api-servers={first},{other}");
    establishing(cluster, "8760h").flag(servers).ready().await
}

/// The URL of a relay to etcd, and a switch that holds back what etcd sends.
async fn etcd_relay(cluster: &Cluster) -> (String, watch::Sender<bool>) {
    let etcd = cluster.sandbox().etcd_url().replace("https://", "");
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let (switch, is_held) = watch::channel(false);
    tokio::spawn(async move {
        while let Ok((server, _)) = listener.accept().await {
            let (mut requests, mut to_server) = server.into_split();
            let (mut replies, mut to_etcd) = TcpStream::connect(&etcd).await.unwrap().into_split();
            let mut is_held = is_held.clone();
            tokio::spawn(async move { copy(&mut requests, &mut to_etcd).await });
            tokio::spawn(async move {
                let mut buffer = vec![0; 1 << 16];
                while let length @ 1.. = replies.read(&mut buffer).await? {
                    is_held.wait_for(|is_held| !is_held).await?;
                    to_server.write_all(&buffer[..length]).await?;
                }
                anyhow::Ok(())
            });
        }
    });
    (url, switch)
}

#[tokio::test]
async fn a_crd_waits_for_a_server_that_lags_and_is_then_served_by_all() {
    let cluster = Turn::take().await;
    let (relay, is_held) = etcd_relay(&cluster).await;
    let slow = cluster.sandbox().add_api_server([format!("--etcd-servers={relay}")]).await.unwrap();
    let manager = asking(&cluster, &slow.url()).await;
    let namesake = pending(&cluster, "seconds").await;
    wait_until_established(&cluster, &namesake).await;

    // The slow server now lacks one CRD, and has a deleted namesake of the other.
    is_held.send_replace(true);
    remove(&cluster, &namesake).await;
    let names = [pending(&cluster, "firsts").await, pending(&cluster, "seconds").await];
    for name in &names {
        let warning = manager.wait_for_log_where(WAITING, |entry| entry["crd"] == *name).await;
        assert_eq!(warning["server"], slow.url());
        assert!(!is_established(&cluster, name).await);
    }

    let mut user = cluster.new_admin();
    user.server = slow.url();
    let clients = [cluster.client_for(&user).await, cluster.client()];
    is_held.send_replace(false);
    for name in &names {
        wait_until_established(&cluster, name).await;
    }
    for client in clients {
        let list = http::Request::get(format!("/apis/{}/v1/firsts", group(&cluster)));
        client.request_text(list.body(Vec::new()).unwrap()).await.unwrap();
    }
}

#[tokio::test]
async fn a_server_that_is_silent_or_failing_is_reported_and_asked_again() {
    let cluster = Turn::take().await;
    let proxy = cluster.proxy();
    let manager = asking(&cluster, &proxy.url()).await;
    for (plural, fault, reason) in [("silents", Fault::Hang, "did not answer"), ("cuts", Fault::Cut, "connection")] {
        let rule = proxy.inject(Match::any().and(move |request| request.name.starts_with(plural)), fault);
        let name = pending(&cluster, plural).await;
        let warning = manager.wait_for_log_where(WAITING, |entry| entry["crd"] == name).await;
        assert_eq!(warning["server"], proxy.url());
        assert!(warning["reason"].as_str().unwrap().contains(reason), "{warning}");

        // The one worker is free for a CRD that the server does answer about.
        let other = pending(&cluster, &format!("not-{plural}")).await;
        wait_until_established(&cluster, &other).await;
        assert!(!is_established(&cluster, &name).await);
        rule.lift();
        wait_until_established(&cluster, &name).await;
        let warnings = manager.logged(WAITING).into_iter().filter(|entry| entry["crd"] == name);
        assert_eq!(warnings.count(), 1);
    }
}
