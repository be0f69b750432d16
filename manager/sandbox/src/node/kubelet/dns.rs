//! The DNS names of Services.
//!
//! Without root, a process cannot have its own resolver, and replacing a name by an address would fail TLS
//! verification. But Go clients let the proxy in `HTTPS_PROXY` resolve names. So each Pod gets a proxy that connects to
//! Services and refuses everything else.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::pod::PodContext;
use crate::node::proxy::accept;
use crate::node::routes::{Routes, Target, relay};

const LONGEST_REQUEST: u64 = 8192;

pub(super) struct Resolver {
    address: SocketAddr,
    _task: JoinSet<()>,
}

impl Resolver {
    pub(super) fn start(cx: &PodContext) -> Result<Self> {
        let listen = || {
            let listener = std::net::TcpListener::bind((cx.address, 0))?;
            listener.set_nonblocking(true)?;
            TcpListener::from_std(listener)
        };
        let listener = listen().with_context(|| format!("cannot listen on {}", cx.address))?;
        let address = listener.local_addr()?;
        let (routes, namespace) = (cx.node.routes.clone(), cx.namespace.clone());
        let mut task = JoinSet::new();
        let serve = move |client| tunnel(client, routes.clone(), namespace.clone());
        task.spawn_local(async move { accept(listener, &mut JoinSet::new(), serve).await });
        Ok(Self { address, _task: task })
    }

    pub(super) fn variables(&self) -> [(&'static str, String); 2] {
        ["HTTPS_PROXY", "HTTP_PROXY"].map(|name| (name, format!("http://{}", self.address)))
    }
}

async fn tunnel(mut client: TcpStream, routes: Routes, namespace: String) -> Option<()> {
    // A client sends nothing more until it has our answer, so the buffer swallows nothing.
    let mut lines = BufReader::new((&mut client).take(LONGEST_REQUEST)).lines();
    let request = lines.next_line().await.ok()??;
    while !lines.next_line().await.ok()??.is_empty() {}

    let connect = async {
        let authority = request.strip_prefix("CONNECT ")?.split(' ').next()?;
        let target = match authority.parse() {
            Ok(address) => routes.at(address),
            Err(_) => resolve(authority, &namespace),
        };
        routes.connect(&target?).await
    };
    let Some(server) = connect.await else {
        let refusal = b"HTTP/1.1 502 No Service with a ready Pod has this name\r\nContent-Length: 0\r\n\r\n";
        return client.write_all(refusal).await.ok();
    };
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.ok()?;
    relay(client, server).await;
    Some(())
}

/// Reads `host:port` as cluster DNS would for a Pod in `namespace`.
fn resolve(authority: &str, namespace: &str) -> Option<Target> {
    let (host, port) = authority.rsplit_once(':')?;
    let host = host.trim_end_matches('.');
    let qualified = host.strip_suffix(".svc.cluster.local").or(host.strip_suffix(".svc"));
    let labels: Vec<_> = qualified.unwrap_or(host).split('.').collect();
    let (hostname, service, namespace) = match labels[..] {
        [service] if qualified.is_none() => (None, service, namespace),
        [service, namespace] => (None, service, namespace),
        [hostname, service, namespace] => (Some(hostname.into()), service, namespace),
        _ => return None,
    };
    Some(Target { namespace: namespace.into(), service: service.into(), hostname, port: port.parse().ok()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_be_short_or_fully_qualified() {
        let read = |authority| {
            let Target { namespace, service, hostname, port } = resolve(authority, "here")?;
            Some(format!("{} {service} {namespace} {port}", hostname.as_deref().unwrap_or("*")))
        };
        assert_eq!(read("etcd:1").unwrap(), "* etcd here 1");
        assert_eq!(read("etcd.there:1").unwrap(), "* etcd there 1");
        assert_eq!(read("etcd.there.svc:1").unwrap(), "* etcd there 1");
        assert_eq!(read("a.etcd.there.svc.cluster.local.:1").unwrap(), "a etcd there 1");
        for unknown in ["etcd", "etcd.svc:1", "192.0.2.1:443", "etcd:http"] {
            assert_eq!(read(unknown), None, "{unknown}");
        }
    }
}
