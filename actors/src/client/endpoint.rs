//! An API server as one actor addresses it.

use std::{sync::Arc, time::Duration};

use http::{HeaderValue, Uri};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use tower::BoxError;

use super::{
    Stub, Term,
    credentials::Keyring,
    http1::{Connector, host_and_port},
    throttle::{Rate, Throttle},
    transport::PATIENCE,
};
use crate::telemetry::{RequestMeters, Telemetry};

/// The default timeout for other clusters. It is short because they get few requests and are often down.
const FOREIGN_PATIENCE: Duration = Duration::from_secs(10);

const HOME_SIZES: Sizes = Sizes { reply: 512 << 20, list: usize::MAX };
/// Whoever runs another cluster must not be able to fill our memory with one answer.
const FOREIGN_SIZES: Sizes = Sizes { reply: 32 << 20, list: 256 << 20 };

/// In bytes, after unzipping.
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub(super) reply: usize,
    /// For all pages together.
    pub(super) list: usize,
}

pub(crate) struct Endpoint {
    pub(super) url: Uri,
    /// All other clusters share one `host` label, since there may be any number.
    pub(super) meters: RequestMeters,
    pub(super) user_agent: HeaderValue,
    pub(super) keyring: Arc<Keyring>,
    pub(super) throttle: Throttle,
    pub(super) sizes: Sizes,
    pub(super) telemetry: Telemetry,
    /// If present, it gets every request, and nothing is sent anywhere.
    pub(super) stub: Option<Arc<dyn Stub>>,
}

impl Endpoint {
    pub(crate) fn new(keyring: Arc<Keyring>, user_agent: &str, rate: Option<Rate>, telemetry: Telemetry) -> Arc<Self> {
        Arc::new(Self {
            url: keyring.config.cluster_url.clone(),
            meters: telemetry.request_meters(host_and_port(&keyring.config.cluster_url)),
            user_agent: user_agent.parse().unwrap_or(HeaderValue::from_static(env!("CARGO_PKG_NAME"))),
            keyring,
            throttle: Throttle::new(rate),
            sizes: HOME_SIZES,
            telemetry,
            stub: None,
        })
    }

    /// Like [`new`](Self::new), but `stub` answers for it and for every endpoint that is derived from it.
    pub(crate) fn stubbed(keyring: Arc<Keyring>, stub: Arc<dyn Stub>, telemetry: Telemetry) -> Arc<Self> {
        let mut endpoint = Self::new(keyring, "test", None, telemetry);
        Arc::get_mut(&mut endpoint).expect("nobody else has it yet").stub = Some(stub);
        endpoint
    }

    /// Another server of the same cluster.
    pub(crate) fn sibling(&self, url: Uri) -> Arc<Self> {
        self.elsewhere(host_and_port(&url), url, self.keyring.clone(), self.sizes)
    }

    /// Another cluster.
    pub(crate) fn foreign(&self, mut config: kube::Config) -> Arc<Self> {
        config.read_timeout.get_or_insert(FOREIGN_PATIENCE);
        self.elsewhere("other".into(), config.cluster_url.clone(), self.keyring.for_other(config), FOREIGN_SIZES)
    }

    /// The same server and credentials as `foreign` has, addressed as this actor.
    pub(crate) fn beside(&self, foreign: &Self) -> Arc<Self> {
        self.elsewhere("other".into(), foreign.url.clone(), foreign.keyring.clone(), foreign.sizes)
    }

    fn elsewhere(&self, host_label: String, url: Uri, keyring: Arc<Keyring>, sizes: Sizes) -> Arc<Self> {
        let (user_agent, telemetry) = (self.user_agent.clone(), self.telemetry.clone());
        let meters = telemetry.request_meters(host_label);
        Arc::new(Self {
            url,
            meters,
            user_agent,
            keyring,
            throttle: Throttle::new(self.throttle.rate),
            sizes,
            telemetry,
            stub: self.stub.clone(),
        })
    }

    pub(super) fn patience(&self) -> Duration {
        self.keyring.config.read_timeout.unwrap_or(PATIENCE)
    }

    pub(super) fn connector(
        &self,
        tls: &rustls::ClientConfig,
        term: Term,
    ) -> Result<HttpsConnector<Connector>, BoxError> {
        let config = &self.keyring.config;
        let tls = HttpsConnectorBuilder::new().with_tls_config(tls.clone());
        // A sibling server receives our credentials, so it must use TLS.
        let mut tls = if self.url == config.cluster_url { tls.https_or_http() } else { tls.https_only() };
        if let Some(name) = &config.tls_server_name {
            tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name.clone().try_into()?));
        }
        Ok(tls.enable_http1().wrap_connector(Connector { proxy: config.proxy_url.clone(), term }))
    }
}
