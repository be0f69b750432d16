//! The actor that accepts the API server's connections.

use std::{
    collections::VecDeque,
    convert::Infallible,
    io, net,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use actix::{Actor, ActorContext, ActorFutureExt, AsyncContext, Context, Handler, WrapFuture};
use http::{HeaderValue, header::CONNECTION};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::ServerConfig;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::{certificates::Serving, dispatch::Dispatcher, hook::LONGEST_TIMEOUT};
use crate::{client::crypto, supervisor::Stop};

const MOST_CONNECTIONS: usize = 512;
const LARGEST_HEAD: usize = 64 << 10;
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
/// Longer than Go's 90 s, so that the API server closes idle connections first and never loses a call to our close.
const IDLE_LIMIT: Duration = Duration::from_secs(120);
/// A Service goes on sending calls to a Pod for a moment after it was told to stop.
const LINGER: Duration = Duration::from_secs(5);

pub(super) struct Server {
    shared: Arc<Shared>,
    stopping: CancellationToken,
}

/// The state that survives a crash of the actor.
struct Shared {
    socket: net::TcpListener,
    tls: TlsAcceptor,
    dispatcher: Dispatcher,
    is_behind_service: bool,
    was_called: AtomicBool,
}

impl Server {
    pub(super) const ALLOWANCE: Duration = LINGER.saturating_add(Duration::from_secs(10));

    pub(super) fn new(
        socket: net::TcpListener,
        serving: Arc<Serving>,
        dispatcher: Dispatcher,
        is_behind_service: bool,
    ) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        let tls = ServerConfig::builder_with_provider(crypto::provider()).with_safe_default_protocol_versions();
        let tls = Arc::new(tls.map_err(io::Error::other)?.with_no_client_auth().with_cert_resolver(serving)).into();
        let shared = Shared { socket, tls, dispatcher, is_behind_service, was_called: AtomicBool::new(false) };
        Ok(Self { shared: Arc::new(shared), stopping: CancellationToken::new() })
    }

    pub(super) fn afresh(&self) -> Self {
        Self { shared: self.shared.clone(), stopping: CancellationToken::new() }
    }
}

impl Actor for Server {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        let served = self.shared.clone().serve(self.stopping.clone());
        ctx.spawn(served.into_actor(self).map(|served, _, ctx| {
            _ = served.inspect_err(|error| tracing::error!(%error, "cannot accept webhook connections"));
            ctx.stop();
        }));
    }
}

impl Handler<Stop> for Server {
    type Result = ();

    fn handle(&mut self, Stop: Stop, _: &mut Context<Self>) {
        self.stopping.cancel();
    }
}

impl Shared {
    /// Returns when it has been told to stop, and the calls under way are answered.
    async fn serve(self: Arc<Self>, stopping: CancellationToken) -> io::Result<()> {
        let listener = TcpListener::from_std(self.socket.try_clone()?)?;
        let (mut connections, mut open) = (JoinSet::new(), VecDeque::<CancellationToken>::new());
        let mut stopped = pin!(async {
            stopping.cancelled().await;
            if self.is_behind_service && self.was_called.load(Relaxed) {
                sleep(LINGER).await;
            }
        });
        loop {
            let accepted = tokio::select! {
                () = &mut stopped => break,
                accepted = listener.accept() => accepted,
            };
            let Ok((stream, _)) = accepted else {
                // Out of file descriptors, most likely.
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            while connections.try_join_next().is_some() {}
            // The oldest makes way, so that idle connections cannot lock the API server out.
            open.retain(|close| !close.is_cancelled());
            if open.len() == MOST_CONNECTIONS {
                open.pop_front().inspect(CancellationToken::cancel);
            }
            let close = open.push_back_mut(CancellationToken::new()).clone();
            connections.spawn_local(self.clone().converse(stream, close, stopping.clone()));
            tokio::task::yield_now().await;
        }
        open.iter().for_each(CancellationToken::cancel);
        while connections.join_next().await.is_some() {}
        Ok(())
    }

    /// `close` ends the connection after the call under way, and is cancelled when it has ended.
    async fn converse(self: Arc<Self>, stream: TcpStream, close: CancellationToken, stopping: CancellationToken) {
        let _ended = close.drop_guard_ref();
        _ = stream.set_nodelay(true);
        let handshake = close.run_until_cancelled(timeout(HANDSHAKE_LIMIT, self.tls.accept(stream))).await;
        let Some(Ok(Ok(stream))) = handshake else { return };
        self.was_called.store(true, Relaxed);
        let has_asked = AtomicBool::new(false);
        let service = service_fn(async |request| {
            has_asked.store(true, Relaxed);
            let mut response = self.dispatcher.answer(request).await;
            if stopping.is_cancelled() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(IDLE_LIMIT).max_buf_size(LARGEST_HEAD);
        let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));
        if close.run_until_cancelled(&mut connection).await.is_none() && has_asked.load(Relaxed) {
            connection.as_mut().graceful_shutdown();
            _ = timeout(LONGEST_TIMEOUT, connection).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;
    use crate::telemetry::Telemetry;

    #[test]
    fn a_caller_that_comes_between_a_crash_and_the_restart_is_served() {
        let (socket, telemetry) = (net::TcpListener::bind("127.0.0.1:0").unwrap(), Telemetry::default());
        let (address, stats) = (socket.local_addr().unwrap(), telemetry.add_webhooks(std::iter::empty()).unwrap());
        let server = Server::new(socket, Arc::default(), Dispatcher::new(&[], &stats, telemetry), false).unwrap();
        actix::System::new().block_on(async {
            // A crash drops the actor wherever it is.
            assert!(Context::new().into_future(server.afresh()).now_or_never().is_none());
            let mut caller = TcpStream::connect(address).await.unwrap();
            caller.write_all(b"no TLS").await.unwrap();
            let _restarted = server.afresh().start();
            const ALERT: u8 = 21;
            assert_eq!(caller.read_u8().await.unwrap(), ALERT);
        });
    }
}
