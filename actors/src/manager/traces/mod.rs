//! Spans, sent by OTLP over HTTP when the standard `OTEL_*` variables name an endpoint.

mod courier;
mod export;

use std::{env, time::Duration};

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::{
    Resource,
    trace::{SdkTracer, SdkTracerProvider},
};
use tracing::{Subscriber, level_filters::LevelFilter};
use tracing_subscriber::{Layer, filter::Targets, registry::LookupSpan};

use self::{courier::Courier, export::Batches};
use super::ManagerError;
use crate::telemetry::{LOG_ONLY, Telemetry};

const FLUSH_LIMIT: Duration = Duration::from_secs(1);

pub(crate) struct Traces(SdkTracerProvider);

impl Traces {
    /// Call this on the supervisor's runtime, which carries the requests.
    pub(crate) fn from_env(program: &str, telemetry: &Telemetry) -> Result<Option<Self>, ManagerError> {
        let is = |name, value: &str| env::var(name).is_ok_and(|set| set.eq_ignore_ascii_case(value));
        let switched_off = is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none");
        let Some((endpoint, name)) = variable("ENDPOINT").filter(|_| !switched_off) else {
            return Ok(None);
        };
        if !endpoint.starts_with("http://") && !endpoint.starts_with("https://") {
            return Err(ManagerError::usage(format!("variable {name}: it must begin with http:// or https://")));
        }
        if let Some((protocol, name)) = variable("PROTOCOL").filter(|(protocol, _)| protocol != "http/protobuf") {
            return Err(ManagerError::usage(format!(
                "variable {name}: {protocol:?} is not supported, only http/protobuf"
            )));
        }

        let courier = Courier::from_env(endpoint.starts_with("https://")).map_err(ManagerError::usage)?;
        let exporter = SpanExporter::builder().with_http().with_http_client(courier).build();
        let exporter = exporter.map_err(|error| ManagerError::usage(format!("variable {name}: {error}")))?;
        let resource = Resource::builder().with_service_name(service_name(program));
        let batches = Batches::new(exporter, telemetry.clone());
        let traces =
            Self(SdkTracerProvider::builder().with_resource(resource.build()).with_span_processor(batches).build());
        telemetry.trace_with(traces.tracer());
        Ok(Some(traces))
    }

    /// Carries an author's own `tracing` spans into the trace.
    pub(crate) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        let wanted = Targets::new().with_default(LevelFilter::INFO).with_target(LOG_ONLY, LevelFilter::OFF);
        let layer = tracing_opentelemetry::layer().with_tracer(self.tracer());
        layer.with_location(false).with_threads(false).with_tracked_inactivity(false).with_filter(wanted)
    }

    fn tracer(&self) -> SdkTracer {
        self.0.tracer(env!("CARGO_PKG_NAME"))
    }

    pub(crate) async fn flush(self) {
        _ = tokio::task::spawn_blocking(move || self.0.shutdown_with_timeout(FLUSH_LIMIT)).await;
    }
}

/// The value and the name of the variable for traces, or else of that for all signals. An empty one is unset.
fn variable(suffix: &str) -> Option<(String, String)> {
    let names = [format!("OTEL_EXPORTER_OTLP_TRACES_{suffix}"), format!("OTEL_EXPORTER_OTLP_{suffix}")];
    names.into_iter().find_map(|name| Some((env::var(&name).ok().filter(|value| !value.is_empty())?, name)))
}

fn service_name(program: &str) -> String {
    let attributes = env::var("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
    let mut attributes = attributes.split(',').filter_map(|attribute| attribute.split_once('='));
    let attribute = attributes.rfind(|(key, _)| key.trim() == "service.name").map(|(_, name)| name.trim().to_owned());
    let mut names = env::var("OTEL_SERVICE_NAME").into_iter().chain(attribute);
    names.find(|name| !name.is_empty()).unwrap_or_else(|| program.to_owned())
}
