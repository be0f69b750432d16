//! OTLP spans as the structs of `jaeger.thrift`, whose field numbers these are.

use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value::Value};
use opentelemetry_proto::tonic::trace::v1::span::{Event, Link, SpanKind};
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, Span};
use serde_json::json;

use super::thrift::Struct;

const FOLLOWS_FROM: i32 = 1;
const SAMPLED: i32 = 1;

pub(super) fn batch(spans: &ResourceSpans) -> Struct {
    let (names, others): (Vec<_>, Vec<_>) = spans
        .resource
        .iter()
        .flat_map(|resource| &resource.attributes)
        .partition(|attribute| attribute.key == "service.name");
    let name = names.first().map(|name| to_json(name.value.as_ref()));
    let name = name.as_ref().and_then(|name| name.as_str());
    let process = Struct::default().bytes(1, name.unwrap_or("unknown_service")).list(2, others.into_iter().map(tag));
    let spans = spans.scope_spans.iter().flat_map(|scope| &scope.spans);
    Struct::default().nested(1, process).list(2, spans.map(span))
}

fn span(span: &Span) -> Struct {
    let (high, low) = halves(&span.trace_id);
    let lasted = span.end_time_unix_nano.saturating_sub(span.start_time_unix_nano);
    let tags = span.attributes.iter().map(tag);
    Struct::default()
        .i64(1, low)
        .i64(2, high)
        .i64(3, id(&span.span_id))
        .i64(4, id(&span.parent_span_id))
        .bytes(5, &span.name)
        .list(6, span.links.iter().map(reference))
        .i32(7, SAMPLED)
        .i64(8, micros(span.start_time_unix_nano))
        .i64(9, micros(lasted))
        .list(10, tags.chain(kind_tag(span)).chain(status_tags(span)))
        .list(11, span.events.iter().map(log))
}

fn reference(link: &Link) -> Struct {
    let (high, low) = halves(&link.trace_id);
    Struct::default().i32(1, FOLLOWS_FROM).i64(2, low).i64(3, high).i64(4, id(&link.span_id))
}

fn log(event: &Event) -> Struct {
    let fields = event.attributes.iter().map(tag);
    Struct::default().i64(1, micros(event.time_unix_nano)).list(2, fields.chain([text_tag("event", &event.name)]))
}

fn kind_tag(span: &Span) -> Option<Struct> {
    let kind = match span.kind() {
        SpanKind::Unspecified | SpanKind::Internal => return None,
        SpanKind::Server => "server",
        SpanKind::Client => "client",
        SpanKind::Producer => "producer",
        SpanKind::Consumer => "consumer",
    };
    Some(text_tag("span.kind", kind))
}

fn status_tags(span: &Span) -> Vec<Struct> {
    match span.status.as_ref().map(|status| (status.code(), status)) {
        None | Some((StatusCode::Unset, _)) => Vec::new(),
        Some((StatusCode::Ok, _)) => vec![text_tag("otel.status_code", "OK")],
        Some((StatusCode::Error, status)) => vec![
            bool_tag("error", true),
            text_tag("otel.status_code", "ERROR"),
            text_tag("otel.status_description", &status.message),
        ],
    }
}

fn tag(attribute: &KeyValue) -> Struct {
    let (key, value) = (attribute.key.as_str(), attribute.value.as_ref());
    match value.and_then(|value| value.value.as_ref()) {
        Some(Value::StringValue(text)) => text_tag(key, text),
        Some(Value::DoubleValue(number)) => typed(key, 1).double(4, *number),
        Some(Value::BoolValue(flag)) => bool_tag(key, *flag),
        Some(Value::IntValue(number)) => typed(key, 3).i64(6, *number),
        Some(Value::BytesValue(bytes)) => typed(key, 4).bytes(7, bytes),
        // Jaeger has no lists or maps.
        _ => text_tag(key, &to_json(value).to_string()),
    }
}

fn text_tag(key: &str, text: &str) -> Struct {
    typed(key, 0).bytes(3, text)
}

fn bool_tag(key: &str, flag: bool) -> Struct {
    typed(key, 2).bool(5, flag)
}

fn typed(key: &str, tag_type: i32) -> Struct {
    Struct::default().bytes(1, key).i32(2, tag_type)
}

fn to_json(value: Option<&AnyValue>) -> serde_json::Value {
    match value.and_then(|value| value.value.as_ref()) {
        Some(Value::StringValue(text)) => json!(text),
        Some(Value::BoolValue(flag)) => json!(flag),
        Some(Value::IntValue(number)) => json!(number),
        Some(Value::DoubleValue(number)) => json!(number),
        Some(Value::BytesValue(bytes)) => json!(bytes),
        Some(Value::ArrayValue(list)) => list.values.iter().map(Some).map(to_json).collect(),
        Some(Value::KvlistValue(map)) => {
            map.values.iter().map(|entry| (entry.key.clone(), to_json(entry.value.as_ref()))).collect()
        }
        _ => serde_json::Value::Null,
    }
}

/// An absent or malformed id is zero, as OTLP has it.
fn id(bytes: &[u8]) -> i64 {
    bytes.try_into().map_or(0, i64::from_be_bytes)
}

fn halves(trace_id: &[u8]) -> (i64, i64) {
    let (high, low) = trace_id.split_at_checked(8).unwrap_or_default();
    (id(high), id(low))
}

fn micros(nanos: u64) -> i64 {
    (nanos / 1000).cast_signed()
}
