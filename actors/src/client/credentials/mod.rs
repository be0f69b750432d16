//! The credentials for one cluster, which all actors share.
//!
//! If each actor had a copy, an exec plugin would run once per actor, and the first OIDC refresh would invalidate the
//! others' refresh tokens. Refreshing runs on its own thread, so that a blocked controller thread never holds the
//! credentials' lock.

mod exec;
mod loaded;
mod token_file;

use std::{sync::Arc, time::Duration};

use http::HeaderMap;
use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    time::{Instant, timeout},
};
use tower::BoxError;

pub(super) use self::loaded::Credentials;
use crate::core::{Backoff, explain};

/// How long a pass is used before kube is asked again. It renews tokens well before they expire.
const PASS_LIFE: Duration = Duration::from_secs(1);
/// Credentials that the server refuses are loaded afresh, but no more often than this.
const RELOAD_PAUSE: Duration = Duration::from_secs(1);
/// The longest backoff for a plugin that keeps failing.
const LONGEST_RELOAD_PAUSE: Duration = Duration::from_secs(10);
/// An exec plugin or an OIDC issuer may never answer, and every request waits for it.
const REFRESH_LIMIT: Duration = Duration::from_secs(60);

pub(crate) struct Keyring {
    pub(super) config: kube::Config,
    runtime: Handle,
    stock: tokio::sync::Mutex<Stock>,
    latest: Mutex<Latest>,
}

#[derive(Default)]
struct Stock {
    credentials: Option<Credentials>,
    failure: Option<Failure>,
}

/// Why the last load failed. Requests get this error until the next attempt is due.
struct Failure {
    reason: String,
    retry_at: Instant,
    backoff: Backoff,
}

#[derive(Default)]
struct Latest {
    pass: Option<Arc<Pass>>,
    refused: bool,
}

/// The credentials that a request presents: headers and TLS settings.
pub(super) struct Pass {
    pub(super) headers: HeaderMap,
    /// A new `Arc` after each reload or file rotation, which tells pools to reconnect.
    pub(super) tls: Arc<rustls::ClientConfig>,
    issued: Instant,
    loaded: Instant,
}

impl Keyring {
    /// Refreshing will run on the current runtime. Without `credentials`, the first request loads them.
    pub(super) fn new(config: kube::Config, credentials: Option<Credentials>) -> Arc<Self> {
        let stock = Stock { credentials, failure: None }.into();
        Arc::new(Self { config, runtime: Handle::current(), stock, latest: Mutex::default() })
    }

    /// The keyring of another cluster, which is refreshed on the same thread.
    pub(super) fn for_other(&self, config: kube::Config) -> Arc<Self> {
        Arc::new(Self { config, runtime: self.runtime.clone(), stock: Default::default(), latest: Mutex::default() })
    }

    pub(super) async fn pass(self: &Arc<Self>) -> Result<Arc<Pass>, BoxError> {
        match self.valid_pass() {
            Some(pass) => Ok(pass),
            None => {
                let keyring = self.clone();
                let issued = self.runtime.spawn(async { timeout(REFRESH_LIMIT, keyring.issue()).await });
                issued.await?.map_err(|_| format!("the credentials were not refreshed within {REFRESH_LIMIT:?}"))?
            }
        }
    }

    /// Records a 401, which is the usual sign of a rotated file or an expired exec certificate. Returns whether to
    /// retry with the next pass.
    pub(super) fn refused(&self, pass: &Pass) -> bool {
        // Reloading an auth provider would go back to the kubeconfig's refresh token, which may be spent.
        if pass.loaded.elapsed() < RELOAD_PAUSE || self.config.auth_info.auth_provider.is_some() {
            return false;
        }
        let mut latest = self.latest.lock();
        latest.refused |= latest.pass.take_if(|latest| Arc::ptr_eq(&latest.tls, &pass.tls)).is_some();
        true
    }

    fn valid_pass(&self) -> Option<Arc<Pass>> {
        self.latest.lock().pass.clone().filter(|pass| pass.issued.elapsed() < PASS_LIFE)
    }

    async fn issue(self: Arc<Self>) -> Result<Arc<Pass>, BoxError> {
        let mut stock = self.stock.lock().await;
        if let Some(pass) = self.valid_pass() {
            return Ok(pass);
        }
        let refused = std::mem::take(&mut self.latest.lock().refused);
        stock.credentials.take_if(|credentials| credentials.have_expired());
        if refused || stock.credentials.is_none() {
            stock.reload(&self.config).await;
        }
        // A 401 may have been the server's fault, so credentials that could not be replaced stay in use.
        let Stock { credentials, failure } = &mut *stock;
        let reason = || failure.as_ref().map_or("the credentials were not loaded", |failure| &failure.reason);
        let pass = credentials.as_mut().ok_or_else(reason)?.pass().await?;
        Ok(self.latest.lock().pass.insert(Arc::new(pass)).clone())
    }
}

impl Stock {
    async fn reload(&mut self, config: &kube::Config) {
        if self.failure.as_ref().is_some_and(|failure| Instant::now() < failure.retry_at) {
            return;
        }
        let config = config.clone();
        let loaded = tokio::task::spawn_blocking(move || Credentials::load(&config)).await;
        let earlier = self.failure.take();
        match loaded.unwrap_or_else(|error| Err(error.into())) {
            Ok(credentials) => self.credentials = Some(credentials),
            Err(error) => {
                let mut backoff =
                    earlier.map_or_else(|| Backoff::new(RELOAD_PAUSE, LONGEST_RELOAD_PAUSE), |earlier| earlier.backoff);
                let retry_at = Instant::now() + backoff.next();
                self.failure = Some(Failure { reason: explain(&*error), retry_at, backoff });
            }
        }
    }
}
