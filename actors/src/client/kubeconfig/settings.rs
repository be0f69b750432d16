//! From a cluster and a user to a client's settings, by kubectl's rules. No error quotes a field's text.

use http::{HeaderValue, Uri};
use kube::config::{AuthInfo, Cluster};
use secrecy::ExposeSecret;

use crate::client::tls;

pub(super) fn config(cluster: &Cluster, user: AuthInfo) -> Result<kube::Config, String> {
    let mut config = kube::Config::new(server(cluster)?);
    config.disable_compression = cluster.disable_compression.unwrap_or(false);
    let has_details = user.impersonate_uid.is_some() || user.impersonate_groups.is_some();
    if user.impersonate.is_none() && (has_details || user.impersonate_user_extra.is_some()) {
        return Err("as-uid, as-groups and as-user-extra need a user name in the `as` field".into());
    }
    if config.cluster_url.scheme_str() == Some("https") {
        trust(&mut config, cluster)?;
        config.auth_info = credentials(user)?;
    } else {
        // Credentials never travel in the clear.
        let AuthInfo { impersonate, impersonate_uid, impersonate_groups, impersonate_user_extra, .. } = user;
        config.auth_info = AuthInfo {
            impersonate,
            impersonate_uid,
            impersonate_groups,
            impersonate_user_extra,
            ..AuthInfo::default()
        };
        config.root_cert = Some(Vec::new());
    }
    Ok(config)
}

/// A bare host and port is plain HTTP, as `kubectl proxy` serves it.
fn server(cluster: &Cluster) -> Result<Uri, &'static str> {
    let url = cluster.server.as_deref().ok_or("the cluster has no server")?.trim();
    let scheme = if url.contains("://") { "" } else { "http://" };
    let url = format!("{scheme}{url}").parse::<Uri>().ok();
    url.filter(|url| matches!(url.scheme_str(), Some("https" | "http")))
        .ok_or("the server must be a URL that begins with https://")
}

fn trust(config: &mut kube::Config, cluster: &Cluster) -> Result<(), String> {
    config.tls_server_name.clone_from(&cluster.tls_server_name);
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or(false);
    match &cluster.certificate_authority_data {
        Some(data) => {
            let pem = tls::decode(data).ok_or("certificate-authority-data is not base64")?;
            config.root_cert = Some(tls::authorities(&pem)?);
        }
        None => config.root_cert_file = cluster.certificate_authority.as_ref().map(Into::into),
    }
    if config.accept_invalid_certs && (config.root_cert.is_some() || config.root_cert_file.is_some()) {
        return Err("insecure-skip-tls-verify cannot be combined with a certificate authority".into());
    }
    Ok(())
}

fn credentials(mut user: AuthInfo) -> Result<AuthInfo, &'static str> {
    // kube panics on a token that cannot be a header, such as a pasted one with its line end.
    if let Some(token) = user.token.take() {
        let token = token.expose_secret().trim();
        HeaderValue::from_str(token).map_err(|_| "the token has a line break or control character in it")?;
        user.token = (!token.is_empty()).then(|| token.into());
    }
    // kube would prefer a password to a token, and ignore a user name that has none.
    user.username.take_if(|_| user.token.is_some() || user.token_file.is_some());
    user.password = user.username.as_ref().map(|_| user.password.take().unwrap_or_default());
    if let Some(oidc) = user.auth_provider.as_mut().filter(|provider| provider.name == "oidc") {
        // A public client has no secret, and kube refreshes nothing without the key.
        oidc.config.entry("client-secret".into()).or_default();
    }
    Ok(user)
}
