//! Sending a request within one term.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use http::{
    HeaderValue, Method, Request, Response, StatusCode,
    header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, RETRY_AFTER, USER_AGENT},
};
use kube::client::Body;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tower::BoxError;

use super::{
    Download, Endpoint, Fenced, Term,
    credentials::Pass,
    download::Silence,
    not_found,
    pool::{Pool, Unreachable},
    shape::Shape,
    stub, warnings,
};
use crate::{
    core::explain,
    telemetry::{RuntimeEvent, Telemetry, spans},
};

/// How long the server may be silent before its connection counts as dead.
pub(super) const PATIENCE: Duration = Duration::from_secs(40);
/// As in client-go. Retries also stop when the waits between them add up to the endpoint's timeout.
const MOST_RETRIES: u32 = 10;
/// After this many connection resets the server counts as down, and the caller's own backoff takes over.
const MOST_RESETS: u32 = 3;
const PAUSE_AFTER_RESET: Duration = Duration::from_millis(100);
/// The seconds that an API server asks to be left alone while it starts, though it usually serves within one.
const WHILE_STARTING: u64 = 5;
const GZIP: HeaderValue = HeaderValue::from_static("gzip");

type Answer = Result<Response<Download>, BoxError>;

/// Connections to an endpoint that are good for one term.
///
/// Use it on one thread only: a socket is watched by the thread that opened it.
#[derive(Clone)]
pub(crate) struct Transport {
    endpoint: Arc<Endpoint>,
    term: Term,
    pool: Arc<Mutex<Option<Connections>>>,
}

struct Connections {
    tls: Arc<rustls::ClientConfig>,
    pool: Arc<Pool>,
}

impl Transport {
    pub(crate) fn new(endpoint: Arc<Endpoint>, term: Term) -> Self {
        Self { endpoint, term, pool: Arc::default() }
    }

    pub(crate) fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    pub(crate) fn telemetry(&self) -> &Telemetry {
        &self.endpoint.telemetry
    }

    pub(crate) fn term(&self) -> &Term {
        &self.term
    }

    /// This transport as kube's client.
    pub(crate) fn into_client(self) -> kube::Client {
        let namespace = self.endpoint.keyring.config.default_namespace.clone();
        let send = move |request| {
            let transport = self.clone();
            async move { transport.send(request).await }
        };
        kube::Client::new(tower::service_fn(send), namespace)
    }

    /// Gives up the idle connections. When one has gone silent, the others probably have too.
    pub(crate) fn reconnect(&self) {
        *self.pool.lock() = None;
    }

    /// Sends a request. A 404 is returned only if it came from the API server itself, not from a proxy.
    pub(super) async fn send(&self, request: Request<Body>) -> Answer {
        if let Some(stub) = &self.endpoint.stub {
            return Box::pin(stub::send(&**stub, &self.endpoint.url, request)).await;
        }
        let (method, uri) = (request.method().clone(), request.uri().clone());
        let mut response = self.send_repeatedly(request).await?;
        if response.status() == StatusCode::NOT_FOUND {
            Box::pin(not_found::confirm(self, &method, uri.path(), &mut response)).await?;
        }
        Ok(response)
    }

    /// Repeats a request after a 401, when the server asks for that, and if it is a GET whose connection was reset.
    pub(super) async fn send_repeatedly(&self, mut request: Request<Body>) -> Answer {
        let shape = Shape::of(&request);
        // Do not hide a reset or a 5xx from a watcher: the next API server may have a different history.
        let is_plain_get = request.method() == Method::GET && !shape.is_stream();
        let (mut retries, mut patience, mut was_refused) = (0, self.endpoint.patience(), false);
        loop {
            let again = duplicate(&request).filter(|_| retries < MOST_RETRIES && !patience.is_zero());
            // As in client-go, watches are not limited. Behind some proxies, each would hold a slot until its first
            // event.
            let slot = if shape.is_stream() { None } else { self.endpoint.throttle.admit().await };
            let pass = self.endpoint.keyring.pass().await?;
            let answer = self.attempt(&pass, shape, request).await;
            drop(slot);
            let pause = match &answer {
                Ok(response) if response.status() == StatusCode::UNAUTHORIZED => {
                    let is_first = !std::mem::replace(&mut was_refused, true);
                    (is_first && self.endpoint.keyring.refused(&pass)).then_some(Duration::ZERO)
                }
                Ok(response) => retry_after(response, retries),
                Err(error) => {
                    let was_reset = error.downcast_ref::<Unreachable>().is_some_and(|error| error.was_open);
                    (was_reset && is_plain_get && retries < MOST_RESETS).then(|| PAUSE_AFTER_RESET * retries)
                }
            };
            let Some((again, pause)) = again.zip(pause) else { return answer };
            let may_repeat = !shape.is_stream() || answer.as_ref().is_ok_and(|reply| reply.status().is_client_error());
            let answer = (!may_repeat).then_some(answer);
            sleep(pause.min(patience)).await;
            if let Some(answer) = answer {
                return answer;
            }
            (request, retries, patience) = (again, retries + 1, patience.saturating_sub(pause));
        }
    }

    async fn attempt(&self, pass: &Pass, shape: Shape, mut request: Request<Body>) -> Answer {
        let Endpoint { telemetry, meters, url, .. } = &*self.endpoint;
        let (method, began) = (request.method().clone(), Instant::now());
        let span = telemetry.spans().and_then(|spans| spans.request(&mut request, url.host().unwrap_or_default()));
        let mut answer = self.exchange(pass, shape, request).await;
        for text in answer.iter().flat_map(|response| warnings::of(response.headers())) {
            telemetry.record(RuntimeEvent::Warned { text: &text });
        }
        if !answer.as_ref().is_err_and(|error| error.is::<Fenced>()) {
            meters.count(&method, answer.as_ref().ok().map(Response::status), began.elapsed());
        } else if !method.is_safe() {
            telemetry.fenced_write();
        }
        let outcome = || answer.as_ref().map(Response::status).map_err(|error| explain(&**error));
        if let Some(span) = span.and_then(|span| spans::end_request(span, outcome()))
            && let Ok(response) = &mut answer
        {
            response.extensions_mut().insert(span);
        }
        answer
    }

    async fn exchange(&self, pass: &Pass, shape: Shape, mut request: Request<Body>) -> Answer {
        self.term.check()?;
        let on_the_wire = if request.method().is_safe() { None } else { Some(self.term.admit_write()?) };
        let (patience, limits) = (shape.patience_for_head(&self.endpoint), shape.limits(&self.endpoint));
        let may_zip = request.method() == Method::GET && !self.endpoint.keyring.config.disable_compression;
        let headers = request.headers_mut();
        // A caller that names an encoding gets the bytes as they come.
        let asks_for_gzip = may_zip && !shape.is_stream() && !headers.contains_key(ACCEPT_ENCODING);
        headers.extend(asks_for_gzip.then_some((ACCEPT_ENCODING, GZIP)));
        headers.insert(USER_AGENT, self.endpoint.user_agent.clone());
        headers.extend(pass.headers.clone());
        let sent = Instant::now();
        let reply = timeout(patience, self.pool(pass)?.send(request)).map(move |reply| {
            drop(on_the_wire);
            let mut response = reply.map_err(|_| Silence(patience))??;
            let is_zipped = asks_for_gzip && response.headers().get(CONTENT_ENCODING) == Some(&GZIP);
            if is_zipped {
                response.headers_mut().remove(CONTENT_ENCODING);
                response.headers_mut().remove(CONTENT_LENGTH);
            }
            Ok(response.map(|incoming| Download::new(incoming, sent, limits, is_zipped)))
        });
        let reply = SeenThrough { reply: Some(reply.boxed()), term: &self.term }.wait().await;
        if reply.is_err() {
            self.term.check()?;
            self.reconnect();
        }
        reply
    }

    /// The connections that were made with this pass's certificate.
    fn pool(&self, pass: &Pass) -> Result<Arc<Pool>, BoxError> {
        let mut slot = self.pool.lock();
        if let Some(Connections { pool, .. }) = slot.as_ref().filter(|held| Arc::ptr_eq(&held.tls, &pass.tls)) {
            return Ok(pool.clone());
        }
        let pool = Pool::new(self.endpoint.url.clone(), self.endpoint.connector(&pass.tls, self.term.clone())?)?;
        Ok(slot.insert(Connections { tls: pass.tls.clone(), pool }).pool.clone())
    }
}

/// A reply that is still awaited if its reconcile is cancelled by the end of the term.
///
/// If the connection were closed instead, we could not tell when a write lands, and the Lease should be released only
/// after that.
struct SeenThrough<'a> {
    reply: Option<BoxFuture<'static, Answer>>,
    term: &'a Term,
}

impl SeenThrough<'_> {
    async fn wait(mut self) -> Answer {
        let reply = futures::future::OptionFuture::from(self.reply.as_mut()).await;
        self.reply = None;
        reply.unwrap_or_else(|| Err(Fenced.into()))
    }
}

impl Drop for SeenThrough<'_> {
    fn drop(&mut self) {
        if let Some(reply) = self.reply.take()
            && !self.term.is_open()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(reply);
        }
    }
}

/// `None` for a body that is a stream.
fn duplicate(request: &Request<Body>) -> Option<Request<Body>> {
    let mut copy = Request::new(request.body().try_clone()?);
    copy.method_mut().clone_from(request.method());
    copy.uri_mut().clone_from(request.uri());
    copy.headers_mut().clone_from(request.headers());
    copy.extensions_mut().clone_from(request.extensions());
    Some(copy)
}

/// How long to wait after this many retries. `None` unless the server says that it is busy.
fn retry_after<B>(response: &Response<B>, retries: u32) -> Option<Duration> {
    let given = || response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse::<u64>().ok();
    let seconds = match response.status() {
        StatusCode::TOO_MANY_REQUESTS => given().unwrap_or(1),
        StatusCode::SERVICE_UNAVAILABLE if given() == Some(WHILE_STARTING) => WHILE_STARTING.min(1 << retries),
        status => status.is_server_error().then(given)??,
    };
    Some(Duration::from_secs(seconds.max(1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_starting_server_is_asked_again_sooner_than_it_wants() {
        let waits = |status, seconds: u32| {
            let response = Response::builder().status(status).header(RETRY_AFTER, seconds).body(()).unwrap();
            [0, 1, 2, 3].map(|retries| retry_after(&response, retries).map(|wait| wait.as_secs()))
        };
        assert_eq!(waits(503, 5), [1, 2, 4, 5].map(Some));
        assert_eq!(waits(503, 30), [Some(30); 4]);
        assert_eq!([waits(429, 5), waits(504, 5)], [[Some(5); 4]; 2]);
        assert_eq!(waits(403, 5), [None; 4]);
    }
}
