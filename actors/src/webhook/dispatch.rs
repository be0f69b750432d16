//! Dispatches one call to its webhook, with limits on size, time and concurrency.
//!
//! Each call runs the author's code on its own thread, so that even a loop that never yields delays no other call.

use std::{collections::HashMap, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use opentelemetry::{Context, context::FutureExt};
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore},
    task::spawn_blocking,
    time::{Instant, timeout_at},
};

use super::hook::{Action, Reply, Webhook};
use crate::{
    core::panics,
    informer::Cache,
    telemetry::{CallOutcome, HookStats, LogContext, RuntimeEvent, Telemetry, WebhookStats, spans},
};

/// An object is at most 3 MiB, and a review may have two.
const LARGEST_ADMISSION: usize = 7 << 20;
/// A whole list is converted in one call.
const LARGEST_CONVERSION: usize = 64 << 20;
/// The memory budget for the bodies of one webhook's concurrent calls. Each webhook has its own.
const ADMISSION_MEMORY: usize = 64 << 20;
const CONVERSION_MEMORY: usize = 256 << 20;
/// The most calls of one webhook that run at once. Further calls wait.
const MOST_THREADS: usize = 64;
/// Time out this long before the API server does, so that the user sees our error and not a bare timeout.
const MARGIN: Duration = Duration::from_millis(250);

type Failure = (StatusCode, String);

pub(super) struct Dispatcher {
    /// By path.
    routes: HashMap<String, Arc<Route>>,
    telemetry: Telemetry,
}

struct Route {
    hook: Webhook,
    stats: Arc<HookStats>,
    threads: Arc<Semaphore>,
    memory: Arc<Semaphore>,
}

impl Dispatcher {
    pub(super) fn new(hooks: &[Webhook], stats: &WebhookStats, telemetry: Telemetry) -> Self {
        let route = |(hook, stats): (&Webhook, &Arc<HookStats>)| {
            let [threads, memory] = [MOST_THREADS, limits(hook).1].map(|permits| Arc::new(Semaphore::new(permits)));
            (format!("/{}", hook.name()), Arc::new(Route { hook: hook.clone(), stats: stats.clone(), threads, memory }))
        };
        let routes = hooks.iter().zip(&stats.hooks).map(route).collect();
        Self { routes, telemetry }
    }

    pub(super) async fn answer(&self, request: Request<Incoming>) -> Response<Full<Bytes>> {
        let Some(route) = self.routes.get(request.uri().path()) else {
            return refusal(StatusCode::NOT_FOUND, "this release of the program has no such webhook".into());
        };
        if request.method() != Method::POST {
            return refusal(StatusCode::METHOD_NOT_ALLOWED, "only POST is served".into());
        }
        let (webhook, call) = (&route.stats.name, route.stats.begin());
        let trace = self.telemetry.spans().map(|spans| spans.webhook(webhook, request.headers())).unwrap_or_default();
        let (response, outcome) = match self.call(route, request.into_body(), trace.clone()).await {
            Ok((review, outcome)) => (response(StatusCode::OK, "application/json", review.into()), outcome),
            Err((status, why)) => (refusal(status, why.clone()), CallOutcome::Failed(why)),
        };
        if let CallOutcome::Failed(error) = &outcome {
            self.telemetry.record(RuntimeEvent::WebhookFailed { webhook, error });
        }
        spans::end_webhook(&trace, response.status(), &outcome);
        call.end(response.status(), outcome);
        response
    }

    async fn call(&self, route: &Arc<Route>, body: Incoming, trace: Context) -> Reply {
        let (hook, seconds) = (&route.hook, route.hook.timeout.as_secs());
        let deadline = Instant::now() + hook.timeout - MARGIN;
        let late = move |what: &str| (StatusCode::GATEWAY_TIMEOUT, format!("{what} within {seconds} s"));
        let broken = |why: String| (StatusCode::INTERNAL_SERVER_ERROR, why);

        let read = timeout_at(deadline, route.read(body)).await;
        let (body, memory) = read.map_err(|_| late("the request did not arrive"))??;
        for cache in &hook.caches {
            let listed = timeout_at(deadline, cache.until(Cache::is_warm)).await;
            listed.map_err(|_| late(&format!("{} could not be listed", cache.kind().resource)))?;
        }
        let thread = timeout_at(deadline, route.threads.clone().acquire_owned()).await;
        let thread = thread.map_err(|_| late(&format!("none of {MOST_THREADS} earlier calls ended")))?;

        let (route, runtime) = (route.clone(), Handle::current());
        let work = spawn_blocking(move || {
            let context = LogContext::Webhook { controller: route.hook.controller, webhook: route.stats.name.clone() };
            let handle = context.scope(async { timeout_at(deadline, (route.hook.handler)(body)).await });
            let reply = panics::catch(|| runtime.block_on(handle.with_context(trace)));
            drop((thread, memory));
            reply.inspect_err(|_| route.stats.panicked())
        });
        match timeout_at(deadline, work).await {
            Ok(Ok(Ok(Ok(reply)))) => reply,
            Ok(Ok(Err(panic))) => Err(broken(format!("the webhook panicked: {panic}"))),
            Ok(Err(error)) => Err(broken(error.to_string())),
            Ok(Ok(Ok(Err(_)))) | Err(_) => Err(late("the webhook did not answer")),
        }
    }
}

impl Route {
    /// The permit stands for the memory that the body takes.
    async fn read(&self, mut body: Incoming) -> Result<(Bytes, OwnedSemaphorePermit), Failure> {
        let (limit, budget) = limits(&self.hook);
        let reserve = |bytes: usize| {
            let permit = self.memory.clone().try_acquire_many_owned(bytes.try_into().unwrap_or(u32::MAX));
            let full = |_| format!("concurrent calls have reached the memory limit of {} MiB", budget >> 20);
            permit.map_err(|error| (StatusCode::SERVICE_UNAVAILABLE, full(error)))
        };
        let (mut bytes, mut memory) = (Vec::new(), reserve(0)?);
        loop {
            if body.size_hint().lower().saturating_add(bytes.len() as u64) > limit as u64 {
                let why = format!("the request is larger than the limit of {} MiB", limit >> 20);
                return Err((StatusCode::PAYLOAD_TOO_LARGE, why));
            }
            let Some(frame) = body.frame().await else { return Ok((bytes.into(), memory)) };
            let frame =
                frame.map_err(|error| (StatusCode::BAD_REQUEST, format!("cannot read the request: {error}")))?;
            let data = frame.into_data().unwrap_or_default();
            memory.merge(reserve(data.len())?);
            bytes.extend_from_slice(&data);
        }
    }
}

/// The bytes that one call's body may take, and those of all that are under way.
fn limits(hook: &Webhook) -> (usize, usize) {
    match hook.action {
        Action::Convert => (LARGEST_CONVERSION, CONVERSION_MEMORY),
        _ => (LARGEST_ADMISSION, ADMISSION_MEMORY),
    }
}

/// A plain-text failure, which the API server quotes in its own error.
fn refusal(status: StatusCode, why: String) -> Response<Full<Bytes>> {
    response(status, "text/plain; charset=utf-8", why.into())
}

fn response(status: StatusCode, content_type: &'static str, body: Bytes) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::new(body));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
