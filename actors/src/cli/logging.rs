//! Logs, on standard error.

use std::{
    backtrace::{Backtrace, BacktraceStatus},
    env,
    io::{self, IsTerminal},
    sync::Arc,
};

use opentelemetry::trace::TraceContextExt;
use serde_json::{Map, Value};
use tracing::{Event, Subscriber};
use tracing_subscriber::{
    EnvFilter, Layer,
    fmt::{
        self, FmtContext, FormatEvent, FormatFields, FormattedFields,
        format::{JsonFields, Writer},
    },
    layer::SubscriberExt,
    registry::{LookupSpan, Scope},
    util::SubscriberInitExt,
};
use troupe_config::{LogFormat, Options};

use super::log_writer::LogWriter;
use crate::{
    manager::{ManagerError, Traces},
    telemetry::{LOG_ONLY, LogContext},
};

/// Targets that are silenced unless the filter names them. At `debug` they would drown the rest, and kube would print
/// whole replies, including Secrets.
const CHATTY: [&str; 4] = ["hyper_util", "kube_client", "rustls", "tower"];

pub(super) fn start(options: &Options, writer: Arc<LogWriter>, traces: Option<&Traces>) -> Result<(), ManagerError> {
    let terminal = io::stderr().is_terminal();
    let format = options.log_format.unwrap_or(if terminal { LogFormat::Text } else { LogFormat::Json });
    // By default a failure is reported straight to standard error, which may block.
    let logs = fmt::layer().with_writer(writer).log_internal_errors(false);
    let line = fmt::format().with_target(false);
    let logs = match format {
        LogFormat::Json => {
            let line = line.json().flatten_event(true).with_current_span(false).with_span_list(false);
            logs.fmt_fields(JsonFields::new()).event_format(InContext { line, json: true }).boxed()
        }
        _ => {
            let colour = terminal && env::var_os("NO_COLOR").is_none();
            logs.with_ansi(colour).event_format(InContext { line: line.with_ansi(colour), json: false }).boxed()
        }
    };
    let logged = tracing_subscriber::registry().with(logs.with_filter(filter(options)?));
    // A program that has set up a subscriber of its own keeps it. A layer of `None` would ask for every span.
    _ = match traces {
        Some(traces) => logged.with(traces.layer()).try_init(),
        None => logged.try_init(),
    };

    std::panic::set_hook(Box::new(|panic| {
        let location = panic.location().map(ToString::to_string);
        let backtrace = Some(Backtrace::capture()).filter(|trace| trace.status() == BacktraceStatus::Captured);
        let backtrace = backtrace.map(|trace| trace.to_string());
        tracing::error!(panic = panic.payload_as_str(), location, backtrace, "panicked");
    }));
    for warning in &options.warnings {
        tracing::warn!(warning, "possible mistake in the configuration");
    }
    Ok(())
}

fn filter(options: &Options) -> Result<EnvFilter, ManagerError> {
    let from_env = || env::var("RUST_LOG").ok().filter(|level| !level.trim().is_empty());
    let level = options.log_level.clone().or_else(from_env).unwrap_or_else(|| "info".into());
    let quiet = CHATTY.iter().filter(|target| !level.contains(**target)).map(|target| format!(",{target}=error"));
    EnvFilter::try_new(format!("{level}{},{LOG_ONLY}=off", quiet.collect::<String>()))
        .map_err(|error| ManagerError::usage(format!("variable RUST_LOG: {level:?} is not a log filter: {error}")))
}

/// Ends each line with its log context, and the id of the sampled trace that it was logged in.
struct InContext<F> {
    line: F,
    json: bool,
}

impl<S, N, F> FormatEvent<S, N> for InContext<F>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
    F: FormatEvent<S, N>,
{
    fn format_event(&self, cx: &FmtContext<'_, S, N>, mut out: Writer<'_>, event: &Event<'_>) -> std::fmt::Result {
        let trace = opentelemetry::Context::map_current(|trace| trace.span().span_context().clone());
        let trace_id = trace.is_sampled().then(|| trace.trace_id());
        let mut line = String::new();
        self.line.format_event(cx, Writer::new(&mut line), event)?;
        let Some(fields) = line.trim_end().strip_suffix('}').filter(|_| self.json) else {
            out.write_str(line.trim_end())?;
            let context = LogContext::current();
            context
                .iter()
                .flat_map(LogContext::fields)
                .try_for_each(|(name, value)| write!(out, " {name}={value:?}"))?;
            trace_id.iter().try_for_each(|id| write!(out, " trace_id={id}"))?;
            return writeln!(out);
        };
        out.write_str(fields)?;
        merged_spans(cx).iter().try_for_each(|span| write!(out, r#","span":{span}"#))?;
        trace_id.iter().try_for_each(|id| write!(out, r#","trace_id":"{id}""#))?;
        writeln!(out, "}}")
    }
}

/// The innermost span's name with the fields of all and of the log context, so that each line names its object.
fn merged_spans<S, N>(cx: &FmtContext<'_, S, N>) -> Option<Value>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    let mut merged = Map::new();
    if let Some(context) = LogContext::current() {
        let fields = context.fields().chain([("name", context.name())]);
        merged.extend(fields.map(|(name, value)| (name.into(), value.into())));
    }
    for span in cx.event_scope().into_iter().flat_map(Scope::from_root) {
        let fields = span.extensions().get::<FormattedFields<N>>().and_then(|fields| serde_json::from_str(fields).ok());
        merged.append(&mut fields.unwrap_or_default());
        merged.insert("name".into(), span.name().into());
    }
    (!merged.is_empty()).then(|| merged.into())
}
