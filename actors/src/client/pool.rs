//! Connections that are driven by the request that uses them.
//!
//! hyper-util's pool gives each connection a task. Every request then hops between tasks several
//! times, and stalls with whichever thread opened the connection. In the `publisher` benchmark
//! that pool took 5% more CPU and 0.4 MiB more memory than this one.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::{Arc, Weak},
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use http::{HeaderValue, Request, Response, Uri, header::HOST};
use hyper::{
    body::{Body as HttpBody, Frame},
    client::conn::http1,
};
use hyper_rustls::HttpsConnector;
use kube::client::Body;
use parking_lot::Mutex;
use tokio::{
    task::{AbortHandle, coop::unconstrained},
    time::{Instant, sleep},
};
use tower::{BoxError, ServiceExt};

use super::{connector::Connector, endpoint::host_and_port};

/// The API server closes a connection after 90 idle seconds, and a request should never race with that.
const LONGEST_IDLE: Duration = Duration::from_secs(60);
/// Caps hyper's read buffer, which would grow to 400 KiB during a list and stay that large while the connection carries
/// a watch.
const LARGEST_BUFFER: usize = 64 << 10;

/// The connection failed before the server said anything.
#[derive(Debug, thiserror::Error)]
#[error("the connection failed")]
pub(super) struct Unreachable {
    /// Whether the request may have gone out.
    pub(super) was_open: bool,
    pub(super) source: BoxError,
}

pub(super) struct Pool {
    server: Uri,
    host: HeaderValue,
    connector: HttpsConnector<Connector>,
    /// The most recently used is last.
    idle: Mutex<Vec<(Instant, Link)>>,
    closer: AbortHandle,
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.closer.abort();
    }
}

impl Pool {
    pub(super) fn new(server: Uri, connector: HttpsConnector<Connector>) -> Result<Arc<Self>, BoxError> {
        let host = host_and_port(&server).try_into()?;
        Ok(Arc::new_cyclic(|pool| {
            let closer = tokio::spawn(close_idle(pool.clone())).abort_handle();
            Self { server, host, connector, idle: Mutex::default(), closer }
        }))
    }

    /// Sends a request for a path beneath the server's URL.
    pub(super) async fn send(self: Arc<Self>, mut request: Request<Body>) -> Result<Response<Incoming>, BoxError> {
        let prefix = self.server.path().trim_end_matches('/');
        if !prefix.is_empty() || request.uri().authority().is_some() {
            let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
            *request.uri_mut() = format!("{prefix}{path}").try_into()?;
        }
        request.headers_mut().insert(HOST, self.host.clone());
        let mut link = match self.reuse() {
            Some(link) => link,
            None => Box::pin(self.connect()).await.map_err(|source| Unreachable { was_open: false, source })?,
        };
        let mut response = pin!(link.sender.send_request(request));
        let response = poll_fn(|cx| {
            link.drive(cx);
            response.as_mut().poll(cx)
        });
        let response = response.await.map_err(|error| Unreachable { was_open: true, source: error.into() })?;
        Ok(response.map(|body| Incoming { body, ended: false, link: Some(link), pool: Arc::downgrade(&self) }))
    }

    fn reuse(&self) -> Option<Link> {
        let mut idle = self.idle.lock();
        let mut fresh = std::iter::from_fn(|| idle.pop()).filter(|(since, _)| since.elapsed() < LONGEST_IDLE);
        fresh.find_map(|(_, mut link)| link.is_ready().then_some(link))
    }

    async fn connect(&self) -> Result<Link, BoxError> {
        let stream = self.connector.clone().oneshot(self.server.clone()).await?;
        let (sender, connection) = http1::Builder::new().max_buf_size(LARGEST_BUFFER).handshake(stream).await?;
        Ok(Link { sender, connection: Some(connection.with_upgrades().boxed()) })
    }
}

async fn close_idle(pool: Weak<Pool>) {
    loop {
        sleep(LONGEST_IDLE).await;
        let Some(pool) = pool.upgrade() else { return };
        pool.idle.lock().retain(|(since, _)| since.elapsed() < LONGEST_IDLE);
    }
}

struct Link {
    sender: http1::SendRequest<Body>,
    /// `None` once it has ended.
    connection: Option<BoxFuture<'static, hyper::Result<()>>>,
}

impl Link {
    /// A failure reaches the request or its body, at the latest when the connection is dropped.
    fn drive(&mut self, cx: &mut Context<'_>) {
        self.connection.take_if(|connection| connection.poll_unpin(cx).is_ready());
    }

    /// False if the server has hung up, or has said anything, since the last reply.
    fn is_ready(&mut self) -> bool {
        let ready = poll_fn(|cx| {
            self.drive(cx);
            self.sender.poll_ready(cx)
        });
        matches!(unconstrained(ready).now_or_never(), Some(Ok(())))
    }
}

/// A response's body. Its connection is used again if it was read to the end.
pub(super) struct Incoming {
    body: hyper::body::Incoming,
    ended: bool,
    link: Option<Link>,
    pool: Weak<Pool>,
}

impl HttpBody for Incoming {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        self.link.iter_mut().for_each(|link| link.drive(cx));
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        self.ended = frame.is_none();
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.ended || self.body.is_end_stream()
    }
}

impl Drop for Incoming {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.upgrade().filter(|_| self.is_end_stream()) {
            pool.idle.lock().extend(self.link.take().map(|link| (Instant::now(), link)));
        }
    }
}
