//! The connections to one server.

use std::{
    pin::Pin,
    sync::{Arc, Weak},
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http::{Request, Response, Uri};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Body, Frame};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use parking_lot::Mutex;
use tokio::{
    task::AbortHandle,
    time::{Instant, sleep},
};
use tower::{BoxError, ServiceExt};

use super::{
    connector::{Connector, Socket},
    link::{BrokenReply, Link},
    message::{Field, Keep, Rest, encode, fields_of},
};

/// The API server closes a connection after 90 idle seconds, and a request should never race with that.
const LONGEST_IDLE: Duration = Duration::from_secs(60);
/// For a reply that is read whole here: a collector's, or the refusal of an upgrade.
const LARGEST_REPLY: usize = 64 << 10;

/// The connection failed before the server said anything.
#[derive(Debug, thiserror::Error)]
#[error("the connection failed")]
pub(in crate::client) struct Unreachable {
    /// Whether the request may have gone out.
    pub(in crate::client) was_open: bool,
    pub(in crate::client) source: BoxError,
}

impl Unreachable {
    fn cut(source: impl Into<BoxError>) -> Self {
        Self { was_open: true, source: source.into() }
    }
}

pub(crate) struct Pool {
    server: Uri,
    host: Vec<u8>,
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
    /// The paths of requests lie beneath that of `server`, and `host` is their `Host` header.
    pub(crate) fn new(server: Uri, host: Vec<u8>, connector: HttpsConnector<Connector>) -> Arc<Self> {
        Arc::new_cyclic(|pool| {
            let closer = tokio::spawn(close_idle(pool.clone())).abort_handle();
            Self { server, host, connector, idle: Mutex::default(), closer }
        })
    }

    /// Sends a request with `fields` in place of its own headers.
    pub(in crate::client) fn send(
        self: Arc<Self>,
        request: &Request<Bytes>,
        fields: &mut dyn Iterator<Item = Field<'_>>,
        keep: Keep,
    ) -> impl Future<Output = Result<Response<Incoming>, Unreachable>> + use<> {
        let method = request.method().clone();
        let message = encode(&method, self.target(request), self.addressed(fields), request.body());
        async move {
            let mut link = match self.reuse() {
                Some(link) => link,
                None => Link::new(Box::pin(self.connect()).await?),
            };
            let head = link.ask(&method, message, keep).await.map_err(Unreachable::cut)?;
            let pool = if head.keeps_alive { Arc::downgrade(&self) } else { Weak::new() };
            Ok(head.response.map(|()| Incoming { rest: head.rest, link: Some(link), pool }))
        }
    }

    /// Sends a request with its own headers, and reads a small reply whole.
    pub(crate) async fn fetch(self: Arc<Self>, request: Request<Bytes>) -> Result<Response<Bytes>, BoxError> {
        let reply = self.send(&request, &mut fields_of(request.headers()), Keep::All);
        read_whole(reply.await?).await
    }

    /// Like [`send`](Self::send), for a request that switches protocols. It gets a connection of its own.
    pub(in crate::client) fn upgrade(
        self: Arc<Self>,
        request: &Request<Bytes>,
        fields: &mut dyn Iterator<Item = Field<'_>>,
    ) -> impl Future<Output = Result<Response<Bytes>, BoxError>> + use<> {
        let head = Request::builder().method(request.method()).uri(self.target(request).concat());
        let head = self.addressed(fields).fold(head, |head, (name, value)| head.header(name, value));
        let request = head.body(Full::new(request.body().clone()));
        async move {
            let handshake = hyper::client::conn::http1::handshake(self.connect().await?);
            let (mut sender, connection) = handshake.await?;
            // It ends with the reply, or when the request is dropped.
            tokio::spawn(connection.with_upgrades());
            read_whole(sender.send_request(request?).await.map_err(Unreachable::cut)?).await
        }
    }

    fn target<'a>(&'a self, request: &'a Request<Bytes>) -> [&'a str; 4] {
        let (mark, query) = request.uri().query().map_or(("", ""), |query| ("?", query));
        [self.server.path().trim_end_matches('/'), request.uri().path(), mark, query]
    }

    /// Adds the host, and leaves out what only the connection may say.
    fn addressed<'a, 'f: 'a>(&'a self, fields: impl Iterator<Item = Field<'f>>) -> impl Iterator<Item = Field<'a>> {
        let is_free = |(name, _): &Field| !matches!(*name, "host" | "content-length" | "transfer-encoding");
        fields.filter(is_free).map(|field| field as Field<'a>).chain([("host", &*self.host)])
    }

    fn reuse(&self) -> Option<Link> {
        let mut idle = self.idle.lock();
        let mut fresh = std::iter::from_fn(|| idle.pop()).filter(|(since, _)| since.elapsed() < LONGEST_IDLE);
        fresh.find_map(|(_, mut link)| link.is_quiet().then_some(link))
    }

    async fn connect(&self) -> Result<MaybeHttpsStream<Socket>, Unreachable> {
        let stream = self.connector.clone().oneshot(self.server.clone()).await;
        stream.map_err(|source| Unreachable { was_open: false, source })
    }
}

pub(crate) fn host_and_port(url: &Uri) -> String {
    url.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default().to_owned()
}

async fn read_whole(response: Response<impl Body<Error: Into<BoxError>>>) -> Result<Response<Bytes>, BoxError> {
    let (head, body) = response.into_parts();
    Ok(Response::from_parts(head, Limited::new(body, LARGEST_REPLY).collect().await?.to_bytes()))
}

async fn close_idle(pool: Weak<Pool>) {
    loop {
        sleep(LONGEST_IDLE).await;
        let Some(pool) = pool.upgrade() else { return };
        pool.idle.lock().retain(|(since, _)| since.elapsed() < LONGEST_IDLE);
    }
}

/// A response's body. Its connection is used again if it was read to the end.
pub(in crate::client) struct Incoming {
    rest: Rest,
    /// `None` after an error.
    link: Option<Link>,
    pool: Weak<Pool>,
}

impl Body for Incoming {
    type Data = Bytes;
    type Error = BrokenReply;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BrokenReply>>> {
        let Self { rest, link, .. } = self.get_mut();
        let Some(open) = link else { return Poll::Ready(None) };
        let data = ready!(open.poll_body(cx, rest)).inspect_err(|_| *link = None);
        Poll::Ready(data.map(|data| data.map(Frame::data)).transpose())
    }

    fn is_end_stream(&self) -> bool {
        self.rest == Rest::NOTHING
    }
}

impl Drop for Incoming {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.upgrade().filter(|_| self.is_end_stream()) {
            pool.idle.lock().extend(self.link.take().map(|link| (Instant::now(), link)));
        }
    }
}
