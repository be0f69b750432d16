//! An API server as one actor addresses it.

use std::sync::Arc;

use http::{HeaderValue, Uri};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use tower::BoxError;

use super::{
    Term,
    connector::Connector,
    keyring::Keyring,
    throttle::{Rate, Throttle},
};

pub(crate) struct Endpoint {
    pub(super) url: Uri,
    pub(super) user_agent: HeaderValue,
    pub(super) keyring: Arc<Keyring>,
    pub(super) throttle: Throttle,
}

impl Endpoint {
    pub(crate) fn new(keyring: Arc<Keyring>, user_agent: &str, rate: Option<Rate>) -> Arc<Self> {
        Arc::new(Self {
            url: keyring.config.cluster_url.clone(),
            user_agent: user_agent
                .parse()
                .unwrap_or(HeaderValue::from_static(env!("CARGO_PKG_NAME"))),
            keyring,
            throttle: Throttle::new(rate),
        })
    }

    /// Another server of the same cluster.
    pub(crate) fn sibling(&self, url: Uri) -> Arc<Self> {
        self.elsewhere(url, self.keyring.clone())
    }

    /// Another cluster.
    pub(crate) fn foreign(&self, config: kube::Config) -> Arc<Self> {
        self.elsewhere(config.cluster_url.clone(), Keyring::new(config, None))
    }

    fn elsewhere(&self, url: Uri, keyring: Arc<Keyring>) -> Arc<Self> {
        Arc::new(Self {
            url,
            user_agent: self.user_agent.clone(),
            keyring,
            throttle: Throttle::new(self.throttle.rate),
        })
    }

    pub(super) fn connector(
        &self,
        tls: &rustls::ClientConfig,
        term: Term,
    ) -> Result<HttpsConnector<Connector>, BoxError> {
        let config = &self.keyring.config;
        let tls = HttpsConnectorBuilder::new().with_tls_config(tls.clone());
        // A sibling is shown our credentials, so it must prove itself.
        let mut tls = if self.url == config.cluster_url {
            tls.https_or_http()
        } else {
            tls.https_only()
        };
        if let Some(name) = &config.tls_server_name {
            tls = tls
                .with_server_name_resolver(FixedServerNameResolver::new(name.clone().try_into()?));
        }
        Ok(tls.enable_http1().wrap_connector(Connector {
            proxy: config.proxy_url.clone(),
            term,
        }))
    }
}
