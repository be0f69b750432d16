//! Sockets, opened directly or through a proxy. They refuse writes once their term has ended.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use futures::future::BoxFuture;
use http::Uri;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::{
    legacy::connect::{
        Connected, Connection, HttpConnector,
        proxy::{SocksV5, Tunnel},
    },
    proxy::matcher::Matcher,
};
use tower::{BoxError, Service, ServiceExt};

use crate::client::{Term, crypto};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub(crate) struct Connector {
    pub(crate) proxy: Option<Uri>,
    pub(crate) term: Term,
}

impl Service<Uri> for Connector {
    type Response = Socket;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Socket, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, server: Uri) -> Self::Future {
        let Self { proxy, term } = self.clone();
        Box::pin(async move { Ok(Socket { stream: dial(server, proxy).await?, term }) })
    }
}

async fn dial(server: Uri, proxy: Option<Uri>) -> Result<Box<dyn Stream>, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp.set_keepalive(Some(KEEPALIVE));
    let Some(proxy) = proxy else {
        return Ok(Box::new(tcp.oneshot(server).await?));
    };

    // The matcher is here only to take the credentials out of the URL.
    let proxy = Matcher::builder().all(proxy.to_string()).build().intercept(&server);
    let proxy = proxy.ok_or("the proxy's URL must begin with http, https or socks5")?;
    let address = proxy.uri().clone();
    match address.scheme_str() {
        Some("socks5" | "socks5h") => {
            let mut socks = SocksV5::new(address, tcp);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.into(), password.into());
            }
            Ok(Box::new(socks.oneshot(server).await?))
        }
        Some("https") => {
            let tls = HttpsConnectorBuilder::new().with_provider_and_native_roots(crypto::provider())?;
            let tls = tls.https_only().enable_http1();
            tunnel(Tunnel::new(address, tls.wrap_connector(tcp)), proxy.basic_auth(), server).await
        }
        _ => tunnel(Tunnel::new(address, tcp), proxy.basic_auth(), server).await,
    }
}

async fn tunnel<C>(
    mut tunnel: Tunnel<C>,
    authorization: Option<&http::HeaderValue>,
    server: Uri,
) -> Result<Box<dyn Stream>, BoxError>
where
    C: Service<Uri, Response: Stream + 'static, Error: Into<BoxError>, Future: Send + 'static>,
{
    if let Some(authorization) = authorization {
        tunnel = tunnel.with_auth(authorization.clone());
    }
    Ok(Box::new(tunnel.oneshot(server).await?))
}

trait Stream: Read + Write + Send + Unpin {}

impl<S: Read + Write + Send + Unpin> Stream for S {}

/// A socket that makes the last fence check. It is below TLS and the connection pool, so however long a request waited
/// above it, only the system call comes after the check.
pub(crate) struct Socket {
    stream: Box<dyn Stream>,
    term: Term,
}

impl Connection for Socket {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

impl Read for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: ReadBufCursor<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl Write for Socket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.term.check().map_err(io::Error::other)?;
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use hyper_util::rt::TokioIo;
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpListener,
    };

    use super::*;

    #[tokio::test]
    async fn an_open_socket_sends_no_byte_after_its_term() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
        let term = Term::endless();
        let socket = Connector { proxy: None, term: term.clone() }.oneshot(server).await.unwrap();
        let mut socket = TokioIo::new(socket);

        socket.write_all(b"before").await.unwrap();
        term.shut();
        socket.write_all(b"after").await.unwrap_err();
        drop(socket);

        let mut received = String::new();
        listener.accept().await.unwrap().0.read_to_string(&mut received).await.unwrap();
        assert_eq!(received, "before");
    }
}
