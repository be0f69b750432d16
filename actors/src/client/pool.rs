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
    body::{Body as HttpBody, Frame, Incoming, SizeHint},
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
/// hyper's would grow to 400 KiB in a list, and stay so while that connection carries a watch.
const LARGEST_BUFFER: usize = 64 << 10;

/// The connection failed before the server said anything.
#[derive(Debug, thiserror::Error)]
#[error("the connection failed")]
pub(super) struct Unreachable(#[source] BoxError);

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
    pub(super) async fn send(self: Arc<Self>, mut request: Request<Body>) -> Result<Response<Download>, BoxError> {
        let prefix = self.server.path().trim_end_matches('/');
        if !prefix.is_empty() || request.uri().authority().is_some() {
            let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
            *request.uri_mut() = format!("{prefix}{path}").try_into()?;
        }
        request.headers_mut().insert(HOST, self.host.clone());
        let mut link = match self.reuse() {
            Some(link) => link,
            None => Box::pin(self.connect()).await.map_err(Unreachable)?,
        };
        let mut response = pin!(link.sender.send_request(request));
        let response = poll_fn(|cx| {
            link.drive(cx);
            response.as_mut().poll(cx)
        });
        let response = response.await.map_err(|error| Unreachable(error.into()))?;
        Ok(response.map(|body| Download { body, ended: false, link: Some(link), pool: Arc::downgrade(&self) }))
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
pub(crate) struct Download {
    body: Incoming,
    ended: bool,
    link: Option<Link>,
    pool: Weak<Pool>,
}

impl HttpBody for Download {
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

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.upgrade().filter(|_| self.is_end_stream()) {
            pool.idle.lock().extend(self.link.take().map(|link| (Instant::now(), link)));
        }
    }
}

#[cfg(test)]
mod tests {
    use http_body_util::BodyExt;
    use hyper_util::rt::TokioIo;
    use tokio::{
        io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
        net::{TcpListener, TcpStream},
    };

    use super::*;
    use crate::client::{ClusterConfig, Endpoint, Term, Transport};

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

    async fn get(transport: &Transport) -> Result<Bytes, BoxError> {
        let response = transport.send(Request::get("/api?a=b").body(Body::empty())?).await?;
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
        let request = Request::get("/exec").header("upgrade", "websocket").body(Body::empty()).unwrap();
        let upgraded = hyper::upgrade::on(tokio::join!(transport.send(request), serve).0.unwrap());
        let mut heard = String::new();
        TokioIo::new(upgraded.await.unwrap()).read_to_string(&mut heard).await.unwrap();
        assert_eq!(heard, "hello");
    }

    #[tokio::test]
    async fn a_connection_that_was_closed_or_cut_off_is_not_used_again() {
        let (listener, transport) = server("").await;
        for (reply, whole) in [(SIZED, true), (&CHUNKED[..CHUNKED.len() - 5], false), ("", false), (SIZED, true)] {
            let serve = async { answer(&mut listener.accept().await.unwrap().0, reply).await };
            let both = tokio::time::timeout(Duration::from_secs(60), async { tokio::join!(get(&transport), serve) });
            assert_eq!(both.await.expect("a new connection").0.is_ok(), whole, "{reply}");
            tokio::task::yield_now().await;
        }
    }
}
