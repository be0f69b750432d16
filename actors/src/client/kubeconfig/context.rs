//! From one context of a kubeconfig to a client's settings.
//!
//! kube's own way there reads `NO_PROXY` differently from kubectl, and fails on a stray comma in it.

use http::{HeaderValue, Uri};
use kube::config::{AuthInfo, Cluster, ExecAuthCluster, Kubeconfig};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use secrecy::ExposeSecret;

use super::proxy;
use crate::core::explain;

pub(super) fn config(kubeconfig: &Kubeconfig, context: &str) -> Result<kube::Config, String> {
    let contexts = kubeconfig.contexts.iter().map(|e| (&*e.name, e.context.clone()));
    let clusters = kubeconfig.clusters.iter().map(|e| (&*e.name, e.cluster.clone()));
    let users = kubeconfig.auth_infos.iter().map(|e| (&*e.name, e.auth_info.clone()));
    let context = named("context", context, contexts)?;
    let cluster = named("cluster", &context.cluster, clusters)?;
    let mut user = match context.user.as_deref() {
        None | Some("") => AuthInfo::default(),
        Some(name) => named("user", name, users)?,
    };
    tidy_token(&mut user)?;
    if let Some(oidc) = user.auth_provider.as_mut().filter(|provider| provider.name == "oidc") {
        // A public client has no secret, and kube refreshes nothing without the key.
        oidc.config.entry("client-secret".into()).or_default();
    }

    let in_cluster = |problem: String| format!("cluster {:?}: {problem}", context.cluster);
    let loaded = ExecAuthCluster::try_from(&cluster).map_err(|error| in_cluster(explain(&error)))?;
    let mut config = kube::Config::new(server(&cluster).map_err(in_cluster)?);
    config.proxy_url = proxy::choose(cluster.proxy_url, &config.cluster_url, |name| std::env::var(name).ok())?;
    let authority = loaded.certificate_authority_data.as_deref();
    config.root_cert = authority.map(certificates).transpose().map_err(in_cluster)?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or(false);
    config.tls_server_name = cluster.tls_server_name.filter(|name| !name.is_empty());
    if let Some(namespace) = context.namespace.filter(|name| !name.is_empty()) {
        config.default_namespace = namespace;
    }
    if let Some(exec) = user.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        exec.cluster = Some(loaded);
    }
    config.auth_info = user;
    Ok(config)
}

fn named<'a, T: Default>(
    what: &str,
    name: &str,
    entries: impl Iterator<Item = (&'a str, Option<T>)>,
) -> Result<T, String> {
    match entries.min_by_key(|(other, _)| strsim::levenshtein(other, name)) {
        Some((found, entry)) if found == name => Ok(entry.unwrap_or_default()),
        Some((nearest, _)) => Err(format!("it has no {what} {name:?}; the nearest is {nearest:?}")),
        None => Err(format!("it has no {what} {name:?}")),
    }
}

fn server(cluster: &Cluster) -> Result<Uri, String> {
    let url = cluster.server.as_ref().and_then(|url| url.parse::<Uri>().ok());
    url.filter(|url| matches!(url.scheme_str(), Some("https" | "http")))
        .ok_or_else(|| "its server must be a URL that begins with https://".into())
}

fn certificates(pem: &[u8]) -> Result<Vec<Vec<u8>>, String> {
    let found = CertificateDer::pem_slice_iter(pem).flatten();
    let found: Vec<_> = found.map(|certificate| certificate.to_vec()).collect();
    if found.is_empty() {
        return Err("its certificate authority holds no PEM certificate".into());
    }
    Ok(found)
}

/// kube panics on a token that cannot be a header, such as a pasted one with its line end.
fn tidy_token(user: &mut AuthInfo) -> Result<(), String> {
    if let Some(token) = user.token.take() {
        let token = token.expose_secret().trim();
        HeaderValue::from_str(token).map_err(|_| "the user's token has a line break or control character in it")?;
        user.token = (!token.is_empty()).then(|| token.into());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(cluster: &str, user: &str) -> Result<kube::Config, String> {
        let yaml = format!(
            "contexts: [{{name: c, context: {{cluster: east, user: me, namespace: edge}}}}]
clusters: [{{name: east, cluster: {{server: 'https://127.0.0.1', {cluster}}}}}]
users: [{{name: me, user: {{{user}}}}}]"
        );
        config(&Kubeconfig::from_yaml(&yaml).unwrap(), "c")
    }

    #[test]
    fn the_settings_of_the_cluster_reach_the_client_and_a_plugin_that_asks() {
        let config = load("tls-server-name: api", "exec: {command: x, provideClusterInfo: true}").unwrap();
        assert_eq!(config.default_namespace, "edge");
        assert_eq!(config.tls_server_name.as_deref(), Some("api"));
        assert!(!config.accept_invalid_certs && config.root_cert.is_none());
        let told = config.auth_info.exec.unwrap().cluster.unwrap();
        assert_eq!(told.server.as_deref(), Some("https://127.0.0.1"));
        assert!(load("insecure-skip-tls-verify: true", "").unwrap().accept_invalid_certs);
    }

    #[test]
    fn a_token_may_end_in_a_line_break_but_not_contain_one() {
        let token = load("", r#"token: "abc\n""#).unwrap().auth_info.token.unwrap();
        assert_eq!(token.expose_secret(), "abc");
        assert!(load("", r#"token: "a\nbc""#).unwrap_err().contains("line break"));
    }

    #[test]
    fn an_authority_without_a_certificate_is_refused() {
        let error = load("certificate-authority-data: anVuaw==", "").unwrap_err();
        assert_eq!(error, "cluster \"east\": its certificate authority holds no PEM certificate");
    }
}
