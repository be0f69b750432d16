//! The runtime's settings, checked against each other and against the program's controllers.

pub(crate) mod election;
pub(crate) mod log;
pub(crate) mod selection;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use crate::{Address, Config, Election, Error, LogFormat, Selection, Setting, Value, names, settings};

/// What the runtime needs to know. Durations are at most a year.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Options {
    /// The kubeconfig file, or `None` for the usual search.
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context, or `None` for its current one.
    pub context: Option<String>,
    /// The controllers that run.
    pub controllers: Selection,
    /// The worker counts that `--concurrency` sets, by controller name. Each is from 1 to 1024.
    pub concurrency: BTreeMap<String, usize>,
    /// The namespaces to watch, sorted and unique. Empty means all.
    pub namespaces: Vec<String>,
    /// Whether to install the controllers' CRDs.
    pub install_crds: bool,
    /// Requests a second: 0 for no limit, or from 0.001 to a million.
    pub qps: f64,
    /// Requests that may go at once before `qps` applies, from 1 to a million.
    pub burst: u32,
    /// How to elect a leader, or `None` if election is off.
    pub election: Option<Election>,
    /// Where to serve the probes.
    pub health_probe: Address,
    /// `--metrics-bind-address`.
    pub metrics: Address,
    /// `--metrics-secure`.
    pub metrics_secure: bool,
    /// `--metrics-cert-dir`, which is set only with `metrics_secure`.
    pub metrics_cert_dir: Option<PathBuf>,
    /// `--status-bind-address`.
    pub status: Address,
    /// `--status-trace-url`: an HTTP URL that has `{id}` in it.
    pub trace_url: Option<String>,
    /// How long running reconciles may take to finish at shutdown. It applies only without leader election: a leader
    /// cancels them when it ends its term.
    pub graceful_shutdown_timeout: Duration,
    /// The form of log lines, or `None` to choose by the terminal.
    pub log_format: Option<LogFormat>,
    /// A filter in `RUST_LOG`'s syntax, or `None` if the user set none.
    pub log_level: Option<String>,
    /// Settings that are allowed but probably mistakes, one line each, to be logged.
    pub warnings: Vec<String>,
}

impl Options {
    /// Reads the options of a program whose controllers have these names.
    ///
    /// # Panics
    /// If the schema of `config` lacks any of [`settings::ALL`].
    pub fn new(config: &Config, controllers: &[&str]) -> Result<Self, Error> {
        let selection = refine(config, &settings::CONTROLLERS, |items| Selection::new(&items, controllers))?;
        let mut warnings = config.warnings.clone();
        if !controllers.iter().any(|name| selection.is_on(name)) {
            warnings.push("no controller is on; for all but one, write --controllers='*,-name'".to_owned());
        }
        let elects = config.get(&settings::LEADER_ELECT);
        let metrics_secure = config.get_later(&settings::METRICS_SECURE).unwrap_or_default();
        let metrics_cert_dir = config.get_later(&settings::METRICS_CERT_DIR).flatten();
        if metrics_cert_dir.is_some() && !metrics_secure {
            return Err(config.invalid(&settings::METRICS_CERT_DIR, "it has no effect without --metrics-secure"));
        }
        Ok(Self {
            kubeconfig: config.get(&settings::KUBECONFIG),
            context: config.get(&settings::CONTEXT),
            controllers: selection,
            concurrency: refine(config, &settings::CONCURRENCY, |items| selection::concurrency(&items, controllers))?,
            namespaces: refine(config, &settings::NAMESPACES, namespaces)?,
            install_crds: config.get(&settings::INSTALL_CRDS),
            qps: refine(config, &settings::KUBE_API_QPS, qps)?,
            burst: refine(config, &settings::KUBE_API_BURST, burst)?,
            election: elects.then(|| Election::new(config)).transpose()?,
            health_probe: config.get(&settings::HEALTH_PROBE_BIND_ADDRESS),
            metrics: config.get(&settings::METRICS_BIND_ADDRESS),
            metrics_secure,
            metrics_cert_dir,
            status: config.get(&settings::STATUS_BIND_ADDRESS),
            trace_url: refine(config, &settings::STATUS_TRACE_URL, |url| url.map(trace_url).transpose())?,
            graceful_shutdown_timeout: config.get(&settings::GRACEFUL_SHUTDOWN_TIMEOUT),
            log_format: config.get(&settings::LOG_FORMAT),
            log_level: refine(config, &settings::LOG_LEVEL, |level| level.as_deref().map(log::filter).transpose())?,
            warnings,
        })
    }
}

/// Passes a setting's value through `check`, and blames its source for a failure.
fn refine<T: Value, U>(
    config: &Config,
    setting: &Setting<T>,
    check: impl FnOnce(T) -> Result<U, String>,
) -> Result<U, Error> {
    check(config.get(setting)).map_err(|why| config.invalid(setting, why))
}

fn trace_url(url: String) -> Result<String, String> {
    let is_http = url.starts_with("http://") || url.starts_with("https://");
    if is_http && url.contains("{id}") {
        Ok(url)
    } else {
        Err("it must begin with http:// or https://, and have {id} in it".into())
    }
}

fn namespaces(mut namespaces: Vec<String>) -> Result<Vec<String>, String> {
    namespaces.iter().try_for_each(|name| names::check_namespace(name))?;
    namespaces.sort();
    namespaces.dedup();
    Ok(namespaces)
}

fn qps(qps: f64) -> Result<f64, String> {
    if qps == 0.0 || (0.001..=1e6).contains(&qps) {
        Ok(qps)
    } else {
        Err(format!("{qps:?} is neither 0, for no limit, nor from 0.001 to 1000000"))
    }
}

fn burst(burst: u32) -> Result<u32, String> {
    match burst {
        1..=1_000_000 => Ok(burst),
        _ => Err(format!("{burst} is not from 1 to 1000000")),
    }
}
