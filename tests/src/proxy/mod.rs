//! A loopback proxy in front of the API server that delays, fails, cuts or holds chosen requests.

mod link;
mod relay;
mod request;
mod rules;
mod tls;

use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::task::{JoinHandle, JoinSet};

use self::relay::Relay;
pub use self::request::{Match, Request};
use self::rules::Rules;
pub use self::rules::{Fault, Rule};
pub(crate) use self::tls::Tls;
use crate::cluster::Cluster;

/// Proxies run apart from their tests, so that a test that blocks its thread injects no fault.
pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().expect("a runtime")
});

/// Stands in for an API server, with a certificate from the cluster's authority. It passes on tokens,
/// and the certificates of [`Cluster::new_admin`] and [`Cluster::new_user`].
pub struct Proxy {
    address: SocketAddr,
    relay: Arc<Relay>,
    task: JoinHandle<()>,
}

impl Cluster {
    /// A proxy for the API server. Give each replica its own to fault them one by one.
    pub fn proxy(&self) -> Proxy {
        self.proxy_for(self.sandbox().api_server())
    }

    /// A proxy for one of the sandbox's API servers.
    pub fn proxy_for(&self, server: &troupe_sandbox::ApiServer) -> Proxy {
        let tls = Tls::new(self).expect("TLS for the proxy");
        let relay = Arc::new(Relay {
            server: server.url(),
            tls,
            rules: Rules::default(),
            handshakes: Rules::default(),
            requests: Mutex::default(),
        });
        let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("a free port");
        listener.set_nonblocking(true).expect("a socket");
        let address = listener.local_addr().expect("a bound socket");
        Proxy { address, task: RUNTIME.spawn(accept(listener, relay.clone())), relay }
    }
}

async fn accept(listener: std::net::TcpListener, relay: Arc<Relay>) {
    let listener = TcpListener::from_std(listener).expect("a socket");
    let mut connections = JoinSet::new();
    loop {
        if let Ok((stream, _)) = listener.accept().await {
            connections.spawn(relay.clone().serve(stream));
        }
        while connections.try_join_next().is_some() {}
    }
}

impl Proxy {
    /// What to use in place of the server's URL.
    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    /// Strikes matching requests from now on, until the rule is dropped. The oldest rule wins.
    pub fn inject(&self, wanted: Match, fault: Fault) -> Rule {
        self.relay.rules.add(wanted, fault)
    }

    /// Lets nothing through in either direction, and tells nobody.
    pub fn partition(&self) -> Rule {
        self.inject(Match::any(), Fault::Partition)
    }

    /// Makes new connections wait for their TLS handshake. Open ones work on.
    pub fn hold_handshakes(&self) -> Rule {
        self.relay.handshakes.add(Match::any(), Fault::Hold)
    }

    /// Cuts the matching replies that are under way, such as open watches.
    pub fn cut(&self, wanted: Match) {
        self.relay.rules.cut(self.so_far(wanted));
    }

    /// Stalls the matching replies that are under way and no later ones, as a dead connection does.
    pub fn silence(&self, wanted: Match) -> Rule {
        self.inject(self.so_far(wanted), Fault::Stall)
    }

    fn so_far(&self, wanted: Match) -> Match {
        let next = self.relay.requests.lock().len();
        wanted.and(move |request| request.number < next)
    }

    /// The matching requests that have arrived, struck or not.
    pub fn requests(&self, wanted: Match) -> Vec<Request> {
        self.relay.requests.lock().iter().filter(|request| wanted.covers(request)).cloned().collect()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}
