//! Sending a request within one term.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use http::{
    Method, Request, Response, StatusCode,
    header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, RETRY_AFTER, UPGRADE, USER_AGENT},
};
use kube::client::Body;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tower::BoxError;

use super::{
    Download, Endpoint, Fenced, Term,
    credentials::Pass,
    download::Silence,
    http1::{Field, Keep, Pool, Unreachable, fields_of, host_and_port},
    not_found,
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
/// All that the runtime reads of a successful reply. Copying the other headers would cost every request.
const OWN_HEADERS: Keep = Keep::Only(&["content-encoding", "warning"]);

type Answer = Result<Response<Download>, BoxError>;

/// Connections to an endpoint that are good for one term.
///
/// Use it on one thread only: a socket is watched by the thread that opened it.
#[derive(Clone)]
pub(crate) struct Transport {
    endpoint: Arc<Endpoint>,
    term: Term,
    pool: Arc<Mutex<Option<Connections>>>,
    keep: Keep,
}

struct Connections {
    tls: Arc<rustls::ClientConfig>,
    pool: Arc<Pool>,
}

impl Transport {
    pub(crate) fn new(endpoint: Arc<Endpoint>, term: Term) -> Self {
        Self { endpoint, term, pool: Arc::default(), keep: OWN_HEADERS }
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
        let send = move |request: Request<Body>| {
            let (transport, (head, body)) = (Self { keep: Keep::All, ..self.clone() }, request.into_parts());
            async move { transport.send(&mut Request::from_parts(head, body.collect_bytes().await?)).await }
        };
        kube::Client::new(tower::service_fn(send), namespace)
    }

    /// Gives up the idle connections. When one has gone silent, the others probably have too.
    pub(crate) fn reconnect(&self) {
        *self.pool.lock() = None;
    }

    /// Sends a request. A 404 is returned only if it came from the API server itself, not from a proxy.
    pub(super) async fn send(&self, request: &mut Request<Bytes>) -> Answer {
        if let Some(stub) = &self.endpoint.stub {
            return Box::pin(stub::send(&**stub, &self.endpoint.url, request.clone())).await;
        }
        let mut response = self.send_repeatedly(request).await?;
        if response.status() == StatusCode::NOT_FOUND {
            Box::pin(not_found::confirm(self, request.method(), request.uri().path(), &mut response)).await?;
        }
        Ok(response)
    }

    /// Repeats a request after a 401, when the server asks for that, and if it is a GET whose connection was reset.
    pub(super) async fn send_repeatedly(&self, request: &mut Request<Bytes>) -> Answer {
        let shape = Shape::of(request);
        // Do not hide a reset or a 5xx from a watcher: the next API server may have a different history.
        let is_plain_get = request.method() == Method::GET && !shape.is_stream();
        let (mut retries, mut patience, mut was_refused) = (0, self.endpoint.patience(), false);
        loop {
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
            let Some(pause) = pause.filter(|_| retries < MOST_RETRIES && !patience.is_zero()) else { return answer };
            let may_repeat = !shape.is_stream() || answer.as_ref().is_ok_and(|reply| reply.status().is_client_error());
            // Boxed, or every request's future would have room for it.
            let answer = (!may_repeat).then(|| Box::new(answer));
            sleep(pause.min(patience)).await;
            if let Some(answer) = answer {
                return *answer;
            }
            (retries, patience) = (retries + 1, patience.saturating_sub(pause));
        }
    }

    async fn attempt(&self, pass: &Pass, shape: Shape, request: &mut Request<Bytes>) -> Answer {
        let Endpoint { telemetry, meters, url, .. } = &*self.endpoint;
        let began = Instant::now();
        let span = telemetry.spans().and_then(|spans| spans.request(request, url.host().unwrap_or_default()));
        // Boxed, or it would be a third of this future.
        let (span, method) = (span.map(Box::new), request.method());
        let mut answer = self.exchange(pass, shape, request).await;
        for text in answer.iter().flat_map(|response| warnings::of(response.headers())) {
            telemetry.record(RuntimeEvent::Warned { text: &text });
        }
        if !answer.as_ref().is_err_and(|error| error.is::<Fenced>()) {
            meters.count(method, answer.as_ref().ok().map(Response::status), began.elapsed());
        } else if !method.is_safe() {
            telemetry.fenced_write();
        }
        let outcome = || answer.as_ref().map(Response::status).map_err(|error| explain(&**error));
        if let Some(span) = span.and_then(|span| spans::end_request(*span, outcome()))
            && let Ok(response) = &mut answer
        {
            response.extensions_mut().insert(span);
        }
        answer
    }

    async fn exchange(&self, pass: &Pass, shape: Shape, request: &Request<Bytes>) -> Answer {
        self.term.check()?;
        let on_the_wire = if request.method().is_safe() { None } else { Some(self.term.admit_write()?) };
        let patience = shape.patience_for_head(&self.endpoint);
        let reply = timeout(patience, self.start(pass, shape, request)?).map(move |reply| {
            drop(on_the_wire);
            reply.map_err(|_| Silence(patience))?
        });
        let reply = SeenThrough { reply: Some(reply.boxed()), term: &self.term }.wait().await;
        if reply.is_err() {
            self.term.check()?;
            self.reconnect();
        }
        reply
    }

    /// A future that sends the request, and borrows nothing.
    fn start(
        &self,
        pass: &Pass,
        shape: Shape,
        request: &Request<Bytes>,
    ) -> Result<BoxFuture<'static, Answer>, BoxError> {
        let (endpoint, headers, pool) = (&*self.endpoint, request.headers(), self.pool(pass)?);
        let is_upgrade = headers.contains_key(UPGRADE);
        let may_zip = request.method() == Method::GET && !endpoint.keyring.config.disable_compression;
        // A caller that names an encoding gets the bytes as they come.
        let is_plain = !shape.is_stream() && !is_upgrade && !headers.contains_key(ACCEPT_ENCODING);
        let is_unset = |name| !pass.headers.contains_key(name);
        let asks_for_gzip = may_zip && is_plain && is_unset(ACCEPT_ENCODING);
        let is_callers = |(name, _): &Field| *name != "user-agent" && !pass.headers.contains_key(*name);
        let mut fields = fields_of(headers)
            .filter(is_callers)
            .chain(fields_of(&pass.headers))
            .chain(is_unset(USER_AGENT).then_some(("user-agent", endpoint.user_agent.as_bytes())))
            .chain(asks_for_gzip.then_some(("accept-encoding", &b"gzip"[..])));
        let download = {
            let (sent, limits) = (Instant::now(), shape.limits(endpoint));
            move |mut response: Response<_>| {
                let is_zipped =
                    asks_for_gzip && response.headers().get(CONTENT_ENCODING).is_some_and(|it| it == "gzip");
                if is_zipped {
                    response.headers_mut().remove(CONTENT_ENCODING);
                    response.headers_mut().remove(CONTENT_LENGTH);
                }
                response.map(|incoming| Download::new(incoming, sent, limits, is_zipped))
            }
        };
        Ok(match is_upgrade {
            true => pool.upgrade(request, &mut fields).map_ok(|response| response.map(Download::of)).boxed(),
            false => pool.send(request, &mut fields, self.keep).map_ok(download).err_into().boxed(),
        })
    }

    /// The connections that were made with this pass's certificate.
    fn pool(&self, pass: &Pass) -> Result<Arc<Pool>, BoxError> {
        let mut slot = self.pool.lock();
        if let Some(Connections { pool, .. }) = slot.as_ref().filter(|held| Arc::ptr_eq(&held.tls, &pass.tls)) {
            return Ok(pool.clone());
        }
        let url = &self.endpoint.url;
        let pool =
            Pool::new(url.clone(), host_and_port(url).into(), self.endpoint.connector(&pass.tls, self.term.clone())?);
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
