//! Spans, sent by OTLP over HTTP when the standard `OTEL_*` variables name an endpoint.

mod export;

use std::{env, time::Duration};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use opentelemetry::trace::TracerProvider;
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::{
    Resource,
    trace::{SdkTracer, SdkTracerProvider},
};
use rustls::{ClientConfig, RootCertStore};
use tokio::runtime::Handle;
use tracing::{Subscriber, level_filters::LevelFilter};
use tracing_subscriber::{Layer, filter::Targets, registry::LookupSpan};

use self::export::Batches;
use super::ManagerError;
use crate::{
    client::crypto,
    telemetry::{LOG_ONLY, Telemetry},
};

const EXPORT_LIMIT: Duration = Duration::from_secs(10);
const FLUSH_LIMIT: Duration = Duration::from_secs(1);
const LARGEST_REPLY: usize = 64 << 10;

pub(crate) struct Traces(SdkTracerProvider);

impl Traces {
    /// Call this on the supervisor's runtime, which carries the requests.
    pub(crate) fn from_env(program: &str, telemetry: &Telemetry) -> Result<Option<Self>, ManagerError> {
        let variable = |suffix| {
            let names = [format!("OTEL_EXPORTER_OTLP_TRACES_{suffix}"), format!("OTEL_EXPORTER_OTLP_{suffix}")];
            names.into_iter().find_map(|name| Some((env::var(&name).ok().filter(|value| !value.is_empty())?, name)))
        };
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

        let exporter = Courier::new(endpoint.starts_with("https://"))
            .and_then(|courier| Ok(SpanExporter::builder().with_http().with_http_client(courier).build()?))
            .map_err(|error| ManagerError::usage(format!("variable {name}: {error}")))?;
        let mut resource = Resource::builder();
        let is_named = env::var_os("OTEL_SERVICE_NAME").is_some()
            || env::var("OTEL_RESOURCE_ATTRIBUTES").is_ok_and(|attributes| attributes.contains("service.name="));
        if !is_named {
            resource = resource.with_service_name(program.to_owned());
        }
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

/// The exporter's thread has no reactor, so its requests are handed to a runtime that has one.
#[derive(Debug)]
struct Courier {
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    runtime: Handle,
}

impl Courier {
    fn new(https: bool) -> Result<Self, HttpError> {
        let tls = ClientConfig::builder_with_provider(crypto::provider()).with_safe_default_protocol_versions()?;
        // A minimal image has no root certificates, and needs none for a collector on plain HTTP.
        let tls = if https { tls.with_native_roots()? } else { tls.with_root_certificates(RootCertStore::empty()) };
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls.with_no_client_auth());
        let client = Client::builder(TokioExecutor::new()).build(connector.https_or_http().enable_http1().build());
        Ok(Self { client, runtime: Handle::current() })
    }
}

#[async_trait::async_trait]
impl HttpClient for Courier {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let response = self.client.request(request.map(Full::new));
        let exchange = async {
            let (head, body) = response.await?.into_parts();
            Ok::<_, HttpError>(Response::from_parts(
                head,
                Limited::new(body, LARGEST_REPLY).collect().await?.to_bytes(),
            ))
        };
        self.runtime.spawn(async { tokio::time::timeout(EXPORT_LIMIT, exchange).await }).await??
    }
}
