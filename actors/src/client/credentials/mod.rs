//! The credentials for one cluster, which all actors share.
//!
//! With a copy for each, an exec plugin would run once for each, and the first OIDC refresh would void
//! the others' refresh tokens. Refreshing runs on a thread of its own, so that a blocked one
//! never holds the credentials' lock.

mod exec;
mod token_file;

use std::{sync::Arc, time::Duration};

use futures::future::{BoxFuture, ready};
use http::{HeaderMap, Request, Response, header::AUTHORIZATION};
use k8s_openapi::jiff::Timestamp;
use kube::client::{Body, ConfigExt, middleware::AuthLayer};
use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    time::{Instant, timeout},
};
use tower::{BoxError, ServiceBuilder, ServiceExt};

use self::token_file::TokenFile;
use crate::core::panics;

/// How long a pass is used before kube is asked again. It renews tokens well before they expire.
const PASS_LIFE: Duration = Duration::from_secs(1);
/// Credentials that the server refuses are loaded afresh, but no more often than this.
const RELOAD_PAUSE: Duration = Duration::from_secs(1);
/// An exec plugin or an OIDC issuer may never answer, and every request waits for it.
const REFRESH_LIMIT: Duration = Duration::from_secs(60);

pub(crate) struct Keyring {
    pub(super) config: kube::Config,
    runtime: Handle,
    credentials: tokio::sync::Mutex<Option<Credentials>>,
    latest: Mutex<Latest>,
}

#[derive(Default)]
struct Latest {
    pass: Option<Arc<Pass>>,
    refused: bool,
}

/// What a request shows to the server.
pub(super) struct Pass {
    pub(super) headers: HeaderMap,
    /// It is another one after each reload, which tells pools to reconnect.
    pub(super) tls: Arc<rustls::ClientConfig>,
    issued: Instant,
    loaded: Instant,
}

impl Keyring {
    /// Refreshing will run on the current runtime. Without `credentials`, the first request loads them.
    pub(super) fn new(config: kube::Config, credentials: Option<Credentials>) -> Arc<Self> {
        Arc::new(Self { config, runtime: Handle::current(), credentials: credentials.into(), latest: Mutex::default() })
    }

    /// The keyring of another cluster, which is refreshed on the same thread.
    pub(super) fn for_other(&self, config: kube::Config) -> Arc<Self> {
        Arc::new(Self { config, runtime: self.runtime.clone(), credentials: None.into(), latest: Mutex::default() })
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

    /// Takes note of a 401, which is how a rotated file or an exec plugin's expired certificate shows.
    /// Says whether it is worth trying again with the next pass.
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
        let mut slot = self.credentials.lock().await;
        if let Some(pass) = self.valid_pass() {
            return Ok(pass);
        }
        let refused = std::mem::take(&mut self.latest.lock().refused);
        let credentials = match slot.take().filter(|credentials| !refused && !credentials.have_expired()) {
            Some(credentials) => slot.insert(credentials),
            None => {
                let config = self.config.clone();
                slot.insert(tokio::task::spawn_blocking(move || Credentials::load(&config)).await??)
            }
        };
        let mut headers = credentials.headers(&self.config)?.await?.into_parts().0.headers;
        if let Some(file) = &mut credentials.token_file {
            headers.insert(AUTHORIZATION, file.latest());
        }
        let pass = Pass { headers, tls: credentials.tls.clone(), issued: Instant::now(), loaded: credentials.loaded };
        Ok(self.latest.lock().pass.insert(Arc::new(pass)).clone())
    }
}

pub(super) struct Credentials {
    auth: Option<AuthLayer>,
    token_file: Option<TokenFile>,
    tls: Arc<rustls::ClientConfig>,
    loaded: Instant,
    /// As the exec plugin gave it.
    expires: Option<Timestamp>,
}

impl Credentials {
    /// Reads files, and may run an exec plugin.
    pub(super) fn load(config: &kube::Config) -> Result<Self, BoxError> {
        super::crypto::provider();
        let mut config = config.clone();
        let token_file = TokenFile::of(&config.auth_info)?;
        let expires = exec::run(&mut config.auth_info)?;
        // kube panics on a token that cannot be a header, and an author's configuration may have one.
        let auth = if token_file.is_some() { None } else { panics::catch(|| config.auth_layer())?? };
        Ok(Self { auth, token_file, tls: config.rustls_client_config()?.into(), loaded: Instant::now(), expires })
    }

    /// As in client-go, the plugin runs again no sooner, so it may fail meanwhile at no cost.
    fn have_expired(&self) -> bool {
        self.expires.is_some_and(|expires| expires <= Timestamp::now())
    }

    /// kube offers its headers only as layers, so an empty request is sent through them to a mirror.
    fn headers(&self, config: &kube::Config) -> kube::Result<BoxFuture<'static, Result<Response<()>, BoxError>>> {
        let mirror = ServiceBuilder::new()
            .option_layer(self.auth.as_ref())
            .layer(config.extra_headers_layer()?)
            .service_fn(|request: Request<Body>| {
                let mut response = Response::new(());
                *response.headers_mut() = request.into_parts().0.headers;
                ready(Ok::<_, BoxError>(response))
            });
        Ok(Box::pin(mirror.oneshot(Request::new(Body::empty()))))
    }
}
