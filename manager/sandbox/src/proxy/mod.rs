//! A loopback proxy in front of the API server that delays, fails, cuts or holds chosen requests.
//!
//! ```no_run
//! # async fn example(sandbox: troupe_sandbox::Sandbox) -> Result<(), troupe_sandbox::Error> {
//! use troupe_sandbox::proxy::{Fault, Match};
//!
//! let proxy = sandbox.proxy(sandbox.api_server())?;
//! let rule = proxy.inject(Match::writes().resource("deployments").times(1), Fault::LoseReply);
//! let mut user = sandbox.admin("operator")?;
//! user.server = proxy.url();
//! user.write("operator.kubeconfig")?; // and start the operator with it
//! rule.wait_for_hit(1).await;
//! # Ok(())
//! # }
//! ```

mod link;
mod relay;
mod request;
mod rewind;
mod rules;
mod tls;

use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::Notify;

use self::relay::Relay;
pub use self::request::{Match, Request};
use self::rewind::Rewind;
use self::rules::Rules;
pub use self::rules::{Fault, FaultRule};
use self::tls::Tls;
use crate::auth::pki::Identity;
use crate::error::{Error, Result};

/// Stands in for an API server until it is dropped. From [`Sandbox::proxy`](crate::Sandbox::proxy).
///
/// It has a certificate from the sandbox's authority, and passes on tokens and the certificates of the sandbox's users.
/// It speaks HTTP/1.1 without upgrades, so `exec` and `port-forward` do not pass.
pub struct Proxy {
    address: SocketAddr,
    relay: Arc<Relay>,
    stop: Arc<Notify>,
    thread: Option<JoinHandle<()>>,
}

async fn accept(listener: TcpListener, relay: Arc<Relay>) {
    loop {
        if let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(relay.clone().serve(stream));
        }
    }
}

impl Proxy {
    /// Starts the proxy on its own thread, so that a test that blocks its thread does not stall requests by accident.
    pub(crate) fn start(
        server: String,
        authority: &str,
        own: &Identity,
        users: Arc<Mutex<Vec<Identity>>>,
    ) -> Result<Self> {
        let start = || {
            let relay = Arc::new(Relay {
                server,
                tls: Tls::new(authority, own, users)?,
                rules: Rules::default(),
                handshakes: Rules::default(),
                requests: Mutex::default(),
                rewind: Mutex::default(),
            });
            let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
            listener.set_nonblocking(true)?;
            let (address, stop) = (listener.local_addr()?, Arc::new(Notify::new()));
            let stopped = stop.clone();
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let listener = {
                let _entered = runtime.enter();
                TcpListener::from_std(listener)?
            };
            runtime.spawn(accept(listener, relay.clone()));
            let thread =
                thread::Builder::new().name("proxy".into()).spawn(move || runtime.block_on(stopped.notified()))?;
            anyhow::Ok(Self { address, relay, stop, thread: Some(thread) })
        };
        start().map_err(|error| Error::Proxy(format!("{error:#}")))
    }

    /// What to use in place of the server's URL.
    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    /// Applies the fault to matching requests from now on, until the rule is dropped. If several match, the oldest
    /// wins.
    pub fn inject(&self, wanted: Match, fault: Fault) -> FaultRule {
        self.relay.rules.add(wanted, fault)
    }

    /// Simulates a network partition: no traffic passes in either direction, and neither side gets an error.
    pub fn partition(&self) -> FaultRule {
        self.inject(Match::any(), Fault::Partition)
    }

    /// Makes new connections wait for their TLS handshake. Open ones work on.
    #[doc(hidden)]
    pub fn hold_handshakes(&self) -> FaultRule {
        self.relay.handshakes.add(Match::any(), Fault::Hold)
    }

    /// Cuts the matching replies that are under way, such as open watches.
    pub fn cut(&self, wanted: Match) {
        self.relay.rules.cut(self.so_far(wanted));
    }

    /// Stalls the matching replies that are under way and no later ones, as a dead connection does.
    #[doc(hidden)]
    pub fn silence(&self, wanted: Match) -> FaultRule {
        self.inject(self.so_far(wanted), Fault::Stall)
    }

    /// Makes the server answer each informer's first list as of this resource version.
    pub(crate) fn rewind(&self, version: String, fills_a_cache: Match) {
        *self.relay.rewind.lock() = Some(Rewind::new(version, fills_a_cache));
    }

    pub(crate) fn has_rewound(&self) -> bool {
        self.relay.rewind.lock().as_ref().is_some_and(|rewind| rewind.took_effect)
    }

    fn so_far(&self, wanted: Match) -> Match {
        let next = self.relay.requests.lock().len();
        wanted.and(move |request| request.number < next)
    }

    /// The matching requests received so far, with or without a fault.
    pub fn requests(&self, wanted: Match) -> Vec<Request> {
        self.relay.requests.lock().iter().filter(|request| wanted.covers(request)).cloned().collect()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        // Once this returns, lifting a rule can release nothing to the server.
        self.stop.notify_one();
        _ = self.thread.take().map(JoinHandle::join);
    }
}
