//! Spans that follow a cause across actors: event, mailbox, reconcile, request, and the watch event for that request's
//! write (its echo).
//!
//! They are made through OpenTelemetry directly, since most begin in the past. An author's `tracing`
//! spans nest beneath the reconcile's.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

use http::{HeaderMap, HeaderValue, Request, StatusCode};
use opentelemetry::{
    Context, KeyValue,
    propagation::TextMapPropagator,
    trace::{Link, Span as _, SpanBuilder, SpanContext, SpanKind, Status, TraceContextExt, Tracer},
};
use opentelemetry_sdk::{
    propagation::TraceContextPropagator,
    trace::{SdkTracer, Span},
};
use parking_lot::Mutex;

use super::{CallOutcome, Ending, brief};
use crate::core::{Id, Kind, WriteId};

/// At least this many of the latest writes are remembered, for their echoes to link to.
const WRITES_KEPT: usize = 2048;

pub(crate) struct Spans {
    tracer: SdkTracer,
    /// The newer generation, and the one before.
    writes: Mutex<[HashMap<WriteId, SpanContext>; 2]>,
}

/// A watch event. It gets its span when it first leads to a reconcile, so one that wakes nobody costs none.
pub(crate) struct Origin {
    at: SystemTime,
    kind: String,
    verb: &'static str,
    id: Id,
    write_id: Option<WriteId>,
    span: OnceLock<SpanContext>,
}

impl Origin {
    pub(crate) fn new(kind: &Kind, verb: &'static str, id: Id, write_id: Option<WriteId>) -> Self {
        Self { at: SystemTime::now(), kind: kind.name.clone(), verb, id, write_id, span: OnceLock::new() }
    }
}

impl Spans {
    pub(super) fn new(tracer: SdkTracer) -> Self {
        Self { tracer, writes: Mutex::default() }
    }

    /// Begins a reconcile's span in the trace of the first event that woke its key. The other events
    /// and the failed attempt before it become links.
    pub(crate) fn reconcile(
        &self,
        controller: &'static str,
        kind: &Kind,
        id: &Id,
        waited: Duration,
        origins: &[Arc<Origin>],
        retried: Option<SpanContext>,
    ) -> Context {
        let mut events = origins.iter().map(|origin| (origin.at, self.event(origin)));
        let subject = || about(&kind.name, id, Some(KeyValue::new("troupe.controller", controller)));
        let (woken, event) = events.next().unzip();
        let cause = event.map(child_of).unwrap_or_default();
        let mut mailbox = SpanBuilder::from_name(format!("{controller} mailbox"))
            .with_start_time(woken.unwrap_or_else(|| SystemTime::now() - waited))
            .with_attributes(subject())
            .start_with_context(&self.tracer, &cause);
        mailbox.end();

        let merged = events.map(|(_, event)| link(event, "merged"));
        let reconcile = SpanBuilder::from_name(format!("{controller} reconcile"))
            .with_attributes(subject())
            .with_links(merged.chain(retried.map(|attempt| link(attempt, "retry"))).collect())
            .start_with_context(&self.tracer, &child_of(mailbox.span_context().clone()));
        Context::new().with_span(reconcile)
    }

    fn event(&self, origin: &Origin) -> SpanContext {
        let span = origin.span.get_or_init(|| {
            let write = origin
                .write_id
                .and_then(|write_id| self.writes.lock().iter().find_map(|writes| writes.get(&write_id).cloned()));
            let mut span = SpanBuilder::from_name(format!("{} {}", origin.kind, origin.verb))
                .with_kind(SpanKind::Consumer)
                .with_start_time(origin.at)
                .with_attributes(about(&origin.kind, &origin.id, None))
                .with_links(write.map(|write| link(write, "echo")).into_iter().collect())
                .start_with_context(&self.tracer, &Context::new());
            span.end();
            span.span_context().clone()
        });
        span.clone()
    }

    pub(crate) fn expect_echo(&self, echo: WriteId, write: &SpanContext) {
        let [newer, older] = &mut *self.writes.lock();
        if newer.len() == WRITES_KEPT {
            *older = std::mem::take(newer);
        }
        newer.insert(echo, write.clone());
    }

    /// Begins the span of a request that a reconcile makes, and names it in `traceparent`.
    pub(crate) fn request<B>(&self, request: &mut Request<B>, server: &str) -> Option<Span> {
        let parent = Some(Context::current()).filter(Context::has_active_span)?;
        let (method, path) = (request.method().to_string(), request.uri().path().to_owned());
        let span = SpanBuilder::from_name(format!("{method} {}", resource_in(&path)))
            .with_kind(SpanKind::Client)
            .with_attributes([
                KeyValue::new("http.request.method", method),
                KeyValue::new("server.address", server.to_owned()),
                KeyValue::new("url.path", path),
            ])
            .start_with_context(&self.tracer, &parent);
        let ids = span.span_context();
        let header = format!("00-{}-{}-{:02x}", ids.trace_id(), ids.span_id(), u8::from(ids.is_sampled()));
        if let Ok(value) = HeaderValue::try_from(header) {
            request.headers_mut().insert("traceparent", value);
        }
        Some(span)
    }

    /// Begins the span of a webhook's call, in the API server's trace if that has one.
    pub(crate) fn webhook(&self, name: &str, headers: &HeaderMap) -> Context {
        let caller = TraceContextPropagator::new().extract(&opentelemetry_http::HeaderExtractor(headers));
        let span = SpanBuilder::from_name(format!("webhook {name}"))
            .with_kind(SpanKind::Server)
            .with_attributes([KeyValue::new("troupe.webhook", name.to_owned())])
            .start_with_context(&self.tracer, &caller);
        Context::new().with_span(span)
    }

    /// A trace of one span, for something that happened to the manager itself.
    pub(super) fn milestone(&self, name: String, lasts: Duration, attribute: KeyValue, error: Option<&str>) {
        let mut span =
            self.tracer.build_with_context(SpanBuilder::from_name(name).with_attributes([attribute]), &Context::new());
        if let Some(error) = error {
            span.set_status(Status::error(brief(error.to_owned())));
        }
        span.end_with_timestamp(SystemTime::now() + lasts);
    }
}

/// Returns the span's ids if it was sampled.
pub(crate) fn end_reconcile(trace: &Context, ending: &Ending) -> Option<SpanContext> {
    let span = trace.span();
    if let Some(error) = ending.error() {
        let kind = match ending {
            Ending::Panicked(_) => "panic",
            Ending::TimedOut(_) => "timeout",
            _ if ending.is_terminal() => "terminal",
            _ => "retry",
        };
        span.set_attribute(KeyValue::new("error.type", kind));
        span.set_status(Status::error(brief(error)));
    }
    span.end();
    Some(span.span_context().clone()).filter(SpanContext::is_sampled)
}

/// Returns the span's ids if it was sampled.
pub(crate) fn end_request(mut span: Span, answer: Result<StatusCode, String>) -> Option<SpanContext> {
    match answer {
        Ok(status) => {
            span.set_attribute(KeyValue::new("http.response.status_code", i64::from(status.as_u16())));
            if status.is_client_error() || status.is_server_error() {
                span.set_status(Status::error(status.to_string()));
            }
        }
        Err(error) => span.set_status(Status::error(error)),
    }
    span.end();
    Some(span.span_context().clone()).filter(SpanContext::is_sampled)
}

/// Says on the current span which object it is about.
pub(crate) fn name_object(kind: &str, namespace: Option<&str>, name: &str) {
    Context::map_current(|trace| trace.span().set_attributes(about(kind, &Id::new(namespace, name), None)));
}

pub(crate) fn end_webhook(trace: &Context, status: StatusCode, outcome: &CallOutcome) {
    let span = trace.span();
    span.set_attribute(KeyValue::new("http.response.status_code", i64::from(status.as_u16())));
    match outcome {
        CallOutcome::Failed(why) => span.set_status(Status::error(brief(why.clone()))),
        _ => span.set_attribute(KeyValue::new("troupe.allowed", matches!(outcome, CallOutcome::Allowed))),
    }
    span.end();
}

fn about(kind: &str, id: &Id, more: Option<KeyValue>) -> impl Iterator<Item = KeyValue> + use<> {
    let namespace = id.namespace().map(|namespace| KeyValue::new("k8s.namespace.name", namespace.to_owned()));
    let object =
        [KeyValue::new("k8s.object.kind", kind.to_owned()), KeyValue::new("k8s.object.name", id.name().to_owned())];
    object.into_iter().chain(namespace).chain(more)
}

fn child_of(parent: SpanContext) -> Context {
    Context::new().with_remote_span_context(parent)
}

fn link(to: SpanContext, why: &'static str) -> Link {
    Link::new(to, vec![KeyValue::new("troupe.link", why)], 0)
}

/// The resource and subresource in an API path, without any object's name.
fn resource_in(path: &str) -> String {
    let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
    let within_group = match segments.as_slice() {
        ["api", _, rest @ ..] | ["apis", _, _, rest @ ..] if !rest.is_empty() => rest,
        other => return format!("/{}", other.first().unwrap_or(&"")),
    };
    match within_group {
        ["namespaces", _, subresource @ ("status" | "finalize")] => {
            format!("namespaces/{subresource}")
        }
        ["namespaces", _, resource] | ["namespaces", _, resource, _] => (*resource).to_owned(),
        ["namespaces", _, resource, _, subresource, ..] | [resource, _, subresource, ..] => {
            format!("{resource}/{subresource}")
        }
        other => other.first().copied().unwrap_or_default().to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use opentelemetry::trace::TracerProvider;
    use opentelemetry_sdk::trace::SdkTracerProvider;

    use super::*;

    #[test]
    fn a_repeated_request_names_only_its_latest_span() {
        let spans = Spans::new(SdkTracerProvider::builder().build().tracer("test"));
        let _reconcile = Context::new().with_span(spans.tracer.start("reconcile")).attach();
        let mut request = Request::new(());
        let [_, latest] = [(); 2].map(|()| spans.request(&mut request, "server").unwrap().span_context().clone());
        let named: Vec<_> = request.headers().get_all("traceparent").iter().collect();
        assert_eq!(named, [&format!("00-{}-{}-01", latest.trace_id(), latest.span_id())]);
    }

    #[test]
    fn a_request_is_named_after_its_resource_and_never_after_an_object() {
        for (path, name) in [
            ("/api/v1/nodes", "nodes"),
            ("/api/v1/nodes/edge-1/status", "nodes/status"),
            ("/api/v1/namespaces/shop", "namespaces"),
            ("/api/v1/namespaces/shop/status", "namespaces/status"),
            ("/apis/apps/v1/namespaces/shop/deployments", "deployments"),
            ("/apis/apps/v1/namespaces/shop/deployments/web", "deployments"),
            ("/apis/apps/v1/namespaces/shop/deployments/web/scale", "deployments/scale"),
            ("/apis/apps/v1", "/apis"),
            ("/readyz", "/readyz"),
        ] {
            assert_eq!(resource_in(path), name);
        }
    }
}
