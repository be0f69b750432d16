//! Credentials as they were loaded, and the files among them as they are now.

use std::sync::Arc;

use futures::future::{BoxFuture, ready};
use http::{Request, Response, header::AUTHORIZATION};
use k8s_openapi::jiff::Timestamp;
use kube::client::{Body, ConfigExt, middleware::AuthLayer};
use tokio::time::Instant;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use super::{Pass, exec, token_file::TokenFile};
use crate::{client::tls::TlsSettings, core::panics};

pub(in crate::client) struct Credentials {
    /// The configuration, with the exec plugin replaced by the credentials that it printed.
    config: kube::Config,
    auth: Option<AuthLayer>,
    token_file: Option<TokenFile>,
    tls: Arc<rustls::ClientConfig>,
    /// What `tls` was made from.
    tls_settings: TlsSettings,
    loaded: Instant,
    /// The expiry that the exec plugin reported.
    expires: Option<Timestamp>,
}

impl Credentials {
    /// Reads files, and may run an exec plugin.
    pub(in crate::client) fn load(config: &kube::Config) -> Result<Self, BoxError> {
        crate::client::crypto::provider();
        let mut config = config.clone();
        let token_file = TokenFile::of(&config.auth_info)?;
        let expires = exec::run(&mut config.auth_info)?;
        // kube panics on a token that cannot be a header, and an author's configuration may have one.
        let auth = if token_file.is_some() { None } else { panics::catch(|| config.auth_layer())?? };
        let tls_settings = TlsSettings::of(&config)?;
        let tls = tls_settings.client_config()?.into();
        Ok(Self { config, auth, token_file, tls, tls_settings, loaded: Instant::now(), expires })
    }

    /// As in client-go, the plugin is not run again before expiry, so an outage of it until then does no harm.
    pub(super) fn have_expired(&self) -> bool {
        self.expires.is_some_and(|expires| expires <= Timestamp::now())
    }

    pub(super) async fn pass(&mut self) -> Result<Pass, BoxError> {
        self.follow_tls_files();
        let mut headers = self.headers()?.await?.into_parts().0.headers;
        if let Some(file) = &mut self.token_file {
            headers.insert(AUTHORIZATION, file.latest());
        }
        Ok(Pass { headers, tls: self.tls.clone(), issued: Instant::now(), loaded: self.loaded })
    }

    /// Reloads the TLS files. While one is being replaced, or a new certificate still lacks its key, the previous ones
    /// stay in use.
    fn follow_tls_files(&mut self) {
        if let Some(settings) = TlsSettings::of(&self.config).ok().filter(|settings| *settings != self.tls_settings)
            && let Ok(tls) = settings.client_config()
        {
            (self.tls, self.tls_settings) = (tls.into(), settings);
        }
    }

    /// kube offers its headers only as layers, so this sends an empty request through them to a service that echoes its
    /// headers.
    fn headers(&self) -> kube::Result<BoxFuture<'static, Result<Response<()>, BoxError>>> {
        let mirror = ServiceBuilder::new()
            .option_layer(self.auth.as_ref())
            .layer(self.config.extra_headers_layer()?)
            .service_fn(|request: Request<Body>| {
                let mut response = Response::new(());
                *response.headers_mut() = request.into_parts().0.headers;
                ready(Ok::<_, BoxError>(response))
            });
        Ok(Box::pin(mirror.oneshot(Request::new(Body::empty()))))
    }
}
