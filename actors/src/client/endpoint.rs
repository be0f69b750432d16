//! An API server, with one actor's credentials and limits for it.

use std::{sync::Arc, time::Duration};

use http::{HeaderValue, Uri, header::USER_AGENT};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use kube::client::{
    ConfigExt,
    middleware::{AuthLayer, ExtraHeadersLayer},
};
use tokio::{sync::Mutex, time::Instant};
use tower::BoxError;

use super::{
    Term,
    connector::Connector,
    throttle::{Rate, Throttle},
};

/// Credentials that the server refuses are loaded afresh, but no more often than this.
const RELOAD_PAUSE: Duration = Duration::from_secs(1);

/// Actors share no endpoint: one that blocked its thread while refreshing a token would hold the
/// token's lock against the others.
pub(crate) struct Endpoint {
    pub(super) config: kube::Config,
    pub(super) throttle: Throttle,
    https_only: bool,
    credentials: Mutex<Option<Arc<Credentials>>>,
}

impl Endpoint {
    pub(crate) fn new(mut config: kube::Config, user_agent: &str, rate: Option<Rate>) -> Arc<Self> {
        config
            .headers
            .extend(HeaderValue::from_str(user_agent).map(|agent| (USER_AGENT, agent)));
        Self::from_config(config, false, rate)
    }

    fn from_config(config: kube::Config, https_only: bool, rate: Option<Rate>) -> Arc<Self> {
        Arc::new(Self {
            config,
            throttle: Throttle::new(rate),
            https_only,
            credentials: Mutex::default(),
        })
    }

    /// Another server of the same cluster. It gets our credentials, so it must prove itself by TLS.
    pub(crate) fn sibling(&self, url: Uri) -> Arc<Self> {
        let mut config = self.config.clone();
        config.cluster_url = url;
        Self::from_config(config, true, self.throttle.rate)
    }

    /// Another cluster, with the same user agent and limits of its own.
    pub(crate) fn foreign(&self, mut config: kube::Config) -> Arc<Self> {
        config.headers.extend(
            self.config
                .headers
                .iter()
                .filter(|(name, _)| name == USER_AGENT)
                .cloned(),
        );
        Self::from_config(config, false, self.throttle.rate)
    }

    /// Loads the credentials ahead of need, since an exec plugin would slow a handover.
    pub(crate) async fn warm_up(self: Arc<Self>) {
        // The first request meets the same error, and reports it.
        _ = self.credentials().await;
    }

    pub(super) async fn credentials(&self) -> Result<Arc<Credentials>, BoxError> {
        let mut current = self.credentials.lock().await;
        if let Some(credentials) = &*current {
            return Ok(credentials.clone());
        }
        let config = self.config.clone();
        let loaded = tokio::task::spawn_blocking(move || Credentials::load(&config)).await??;
        Ok(current.insert(Arc::new(loaded)).clone())
    }

    /// Forgets credentials that the server refused, which is how a rotated file or an exec plugin's
    /// expired certificate is noticed. Says whether the next request will have others.
    pub(super) async fn discard(&self, refused: &Arc<Credentials>) -> bool {
        let worth_reloading = refused.loaded.elapsed() >= RELOAD_PAUSE;
        if worth_reloading {
            self.credentials
                .lock()
                .await
                .take_if(|current| Arc::ptr_eq(current, refused));
        }
        worth_reloading
    }

    pub(super) fn connector(
        &self,
        credentials: &Credentials,
        term: Term,
    ) -> Result<HttpsConnector<Connector>, BoxError> {
        let tls = HttpsConnectorBuilder::new().with_tls_config(credentials.tls.clone());
        let mut tls = if self.https_only {
            tls.https_only()
        } else {
            tls.https_or_http()
        };
        if let Some(name) = &self.config.tls_server_name {
            tls = tls
                .with_server_name_resolver(FixedServerNameResolver::new(name.clone().try_into()?));
        }
        Ok(tls.enable_http1().wrap_connector(Connector {
            proxy: self.config.proxy_url.clone(),
            term,
        }))
    }
}

pub(super) struct Credentials {
    pub(super) auth: Option<AuthLayer>,
    pub(super) headers: ExtraHeadersLayer,
    tls: rustls::ClientConfig,
    loaded: Instant,
}

impl Credentials {
    /// Reads files, and may run an exec plugin.
    pub(super) fn load(config: &kube::Config) -> kube::Result<Self> {
        super::crypto::provider();
        Ok(Self {
            auth: config.auth_layer()?,
            headers: config.extra_headers_layer()?,
            tls: config.rustls_client_config()?,
            loaded: Instant::now(),
        })
    }
}
