//! The `/metrics` listener: open to all, or with `--metrics-secure` behind TLS and Kubernetes' authorization.

mod certificate;
mod reviewer;

use std::net::TcpListener;

use http::StatusCode;
use tokio_rustls::TlsAcceptor;
use troupe_config::{Options, settings};

use self::reviewer::Reviewer;
use super::{
    ManagerError,
    layout::Layout,
    listener::{answer, bind, not_found, serve_over},
};
use crate::{
    client::Rate,
    controller::Inputs,
    core::Rule,
    telemetry::{Listener, Telemetry},
};

const PATH: &str = "/metrics";
/// Anybody who reaches the port can cause a review, and must not be able to flood the API server with them.
const REVIEWS_PER_SECOND: u32 = 20;

/// The RBAC rules that serving metrics needs.
pub(crate) fn rules(options: &Options) -> Vec<Rule> {
    if options.metrics_secure { reviewer::rules().into() } else { Vec::new() }
}

pub(super) struct MetricsServer {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
}

impl MetricsServer {
    /// `None` if metrics are off.
    pub(super) fn bind(Inputs { config, options, owner, .. }: &Inputs) -> Result<Option<Self>, ManagerError> {
        let Some(socket) = bind(&settings::METRICS_BIND_ADDRESS, config)? else { return Ok(None) };
        let tls =
            options.metrics_secure.then(|| certificate::acceptor(options.metrics_cert_dir.clone(), &owner.program));
        let tls = tls.transpose().map_err(|why| config.invalid(&settings::METRICS_CERT_DIR, why))?;
        Ok(Some(Self { socket, tls }))
    }

    pub(super) fn start(self, layout: &Layout, telemetry: &Telemetry) -> Result<(), ManagerError> {
        let rate = Rate::new(REVIEWS_PER_SECOND.into(), REVIEWS_PER_SECOND);
        let reviewer = self.tls.is_some().then(|| Reviewer::new(layout.endpoint("metrics", rate)));
        let shared = telemetry.clone();
        serve_over(self.tls, Listener::Metrics, self.socket, telemetry, async move |request| {
            if request.uri.path() != PATH {
                return not_found();
            }
            if let Some(reviewer) = &reviewer
                && let Some(refusal) = reviewer.refusal(&request.headers).await
            {
                return refusal;
            }
            answer(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", shared.metrics())
        })
    }
}
