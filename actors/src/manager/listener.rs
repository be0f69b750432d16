//! A small HTTP server, with the limits that keep one listener's clients from starving another's.

use std::{collections::VecDeque, convert::Infallible, net, rc::Rc, time::Duration};

use bytes::Bytes;
use futures::{FutureExt, TryFutureExt, future};
use http::{HeaderValue, Method, Response, StatusCode, header, request::Parts};
use http_body_util::Full;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    net::TcpListener,
    task::JoinHandle,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use troupe_config::{Address, Config, Setting};

use super::ManagerError;
use crate::telemetry::{Listener, RuntimeEvent, Telemetry};

const MOST_CONNECTIONS: usize = 128;
const CONNECTION_LIMIT: Duration = Duration::from_secs(10);
const LARGEST_REQUEST: usize = 16 << 10;

pub(crate) type Answer = Response<Full<Bytes>>;

pub(crate) fn answer(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Answer {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

pub(crate) fn text(status: StatusCode, body: impl Into<Bytes>) -> Answer {
    answer(status, "text/plain; charset=utf-8", body)
}

pub(crate) fn not_found() -> Answer {
    text(StatusCode::NOT_FOUND, "404 page not found\n")
}

/// Binds the port before anything else starts, so that a port in use is reported as a configuration error.
pub(super) fn bind(setting: &Setting<Address>, config: &Config) -> Result<Option<net::TcpListener>, ManagerError> {
    let address = config.get(setting);
    Ok(address.listen().map_err(|error| config.invalid(setting, format!("cannot listen on {address}: {error}")))?)
}

pub(super) fn serve(
    what: Listener,
    socket: net::TcpListener,
    telemetry: &Telemetry,
    respond: impl AsyncFn(Parts) -> Answer + 'static,
) -> Result<(), ManagerError> {
    serve_over(None, what, socket, telemetry, respond)
}

/// Like [`serve`], over TLS if that is given.
pub(super) fn serve_over(
    tls: Option<TlsAcceptor>,
    what: Listener,
    socket: net::TcpListener,
    telemetry: &Telemetry,
    respond: impl AsyncFn(Parts) -> Answer + 'static,
) -> Result<(), ManagerError> {
    let address = socket.local_addr().map_err(ManagerError::other)?.to_string();
    let socket =
        socket.set_nonblocking(true).and_then(|()| TcpListener::from_std(socket)).map_err(ManagerError::other)?;
    actix::spawn(accept(socket, tls, respond));
    telemetry.record(RuntimeEvent::Serving { what, address: &address });
    Ok(())
}

/// Answers GET and HEAD, one request for each connection, and never reads a body.
async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, respond: impl AsyncFn(Parts) -> Answer + 'static) {
    let (respond, mut open) = (Rc::new(respond), VecDeque::<JoinHandle<_>>::new());
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        // Close the oldest connection when full, so that idle connections cannot lock the kubelet out.
        open.retain(|connection| !connection.is_finished());
        if open.len() == MOST_CONNECTIONS {
            open.pop_front().inspect(JoinHandle::abort);
        }
        let respond = respond.clone();
        let service = service_fn(move |request: http::Request<_>| {
            let (respond, (request, _)) = (respond.clone(), request.into_parts());
            async move {
                Ok::<_, Infallible>(match request.method {
                    Method::GET | Method::HEAD => respond(request).await,
                    _ => text(StatusCode::METHOD_NOT_ALLOWED, "405 only GET is served\n"),
                })
            }
        });
        let mut http = http1::Builder::new();
        http.keep_alive(false).max_buf_size(LARGEST_REQUEST);
        let handshake = match &tls {
            Some(tls) => tls.accept(stream).map_ok(Either::Left).left_future(),
            None => future::ok(Either::Right(stream)).right_future(),
        };
        let connection = async move { http.serve_connection(TokioIo::new(handshake.await.ok()?), service).await.ok() };
        open.push_back(actix::spawn(timeout(CONNECTION_LIMIT, connection)));
        // One at a time, or a flood on this listener would fill the thread's queue ahead of the probes.
        tokio::task::yield_now().await;
    }
}
