//! Sending a request within one term.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use http::{
    Request, Response, StatusCode,
    header::{RETRY_AFTER, USER_AGENT},
};
use kube::client::Body;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tower::BoxError;

use super::{Download, Endpoint, Fenced, Term, credentials::Pass, pool::Pool};
use crate::{
    core::explain,
    telemetry::{Telemetry, spans},
};

/// How long the server may be silent before its connection counts as dead.
pub(super) const PATIENCE: Duration = Duration::from_secs(40);
const MOST_RETRIES: usize = 3;
const LONGEST_RETRY_AFTER: u64 = 10;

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

    /// Repeats a request only if the server certainly did nothing with it: after a 401 or a 429.
    pub(super) async fn send(&self, mut request: Request<Body>) -> Answer {
        let mut retries = 0;
        loop {
            let again = duplicate(&request).filter(|_| retries < MOST_RETRIES);
            let slot = self.endpoint.throttle.admit().await;
            let pass = self.endpoint.keyring.pass().await?;
            let response = self.attempt(&pass, request).await?;
            drop(slot);
            let Some(again) = again else {
                return Ok(response);
            };
            match response.status() {
                StatusCode::UNAUTHORIZED if self.endpoint.keyring.refused(&pass) => {}
                StatusCode::TOO_MANY_REQUESTS => sleep(retry_after(&response)).await,
                _ => return Ok(response),
            }
            (request, retries) = (again, retries + 1);
        }
    }

    async fn attempt(&self, pass: &Pass, mut request: Request<Body>) -> Answer {
        let Endpoint { telemetry, meters, url, .. } = &*self.endpoint;
        let (method, began) = (request.method().clone(), Instant::now());
        let span = telemetry.spans().and_then(|spans| spans.request(&mut request, url.host().unwrap_or_default()));
        let mut answer = self.exchange(pass, request).await;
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

    async fn exchange(&self, pass: &Pass, mut request: Request<Body>) -> Answer {
        self.term.check()?;
        let on_the_wire = if request.method().is_safe() { None } else { Some(self.term.admit_write()?) };
        let patience = self.endpoint.keyring.config.read_timeout.unwrap_or(PATIENCE);
        request.headers_mut().insert(USER_AGENT, self.endpoint.user_agent.clone());
        request.headers_mut().extend(pass.headers.clone());
        let reply = timeout(patience, self.pool(pass)?.send(request)).map(move |reply| {
            drop(on_the_wire);
            reply.map_err(|_| silence(patience))?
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
/// Hanging up would leave it unknown when a write lands, and the Lease should be released only after.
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

pub(super) fn silence(patience: Duration) -> BoxError {
    format!("no answer within {patience:?}").into()
}

/// `None` for a body that is a stream.
fn duplicate(request: &Request<Body>) -> Option<Request<Body>> {
    let mut copy = Request::new(request.body().try_clone()?);
    copy.method_mut().clone_from(request.method());
    copy.uri_mut().clone_from(request.uri());
    copy.headers_mut().clone_from(request.headers());
    Some(copy)
}

fn retry_after<B>(response: &Response<B>) -> Duration {
    let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    Duration::from_secs(seconds.unwrap_or(1).clamp(1, LONGEST_RETRY_AFTER))
}
