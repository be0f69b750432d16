//! From one context of a kubeconfig to a client's settings.
//!
//! kube's own loader reads `NO_PROXY` differently from kubectl, and fails on a stray comma in it.

use kube::config::{Cluster, ExecAuthCluster};
use serde_json::Value;

use super::{
    document::{entries, text, typed},
    proxy, settings,
};
use crate::{client::tls, core::explain};

/// The first document to define a name wins.
pub(super) fn config(documents: &[Value], context: &str) -> Result<kube::Config, String> {
    let chosen = named(documents, "context", context)?;
    let cluster = named(documents, "cluster", text(&chosen["cluster"]))?;
    let user = match text(&chosen["user"]) {
        "" => &Value::Null,
        name => named(documents, "user", name)?,
    };
    let mut config = combine(cluster, user).map_err(|problem| format!("context {context:?}: {problem}"))?;
    if let Some(namespace) = chosen["namespace"].as_str() {
        namespace.clone_into(&mut config.default_namespace);
    }
    Ok(config)
}

fn combine(cluster: &Value, user: &Value) -> Result<kube::Config, String> {
    let mut cluster: Cluster = typed(cluster)?;
    let mut config = settings::config(&cluster, typed(user)?)?;
    if let Some(exec) = config.auth_info.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        // kube's own decoder refuses base64 in lines.
        let inline = cluster.certificate_authority_data.take().and_then(|data| tls::decode(&data));
        let told = exec.cluster.insert(ExecAuthCluster::try_from(&cluster).map_err(|error| explain(&error))?);
        told.certificate_authority_data = inline.or(told.certificate_authority_data.take());
    }
    config.proxy_url = proxy::choose(cluster.proxy_url, &config.cluster_url, |name| std::env::var(name).ok())?;
    Ok(config)
}

fn named<'a>(documents: &'a [Value], kind: &'a str, name: &str) -> Result<&'a Value, String> {
    let all = documents.iter().flat_map(|document| entries(document, kind));
    match all.min_by_key(|(other, _)| strsim::levenshtein(other, name)) {
        Some((found, entry)) if found == name => Ok(entry),
        Some((nearest, _)) => Err(format!("it has no {kind} {name:?}; the nearest is {nearest:?}")),
        None => Err(format!("it has no {kind} {name:?}")),
    }
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::{super::document, *};

    fn load(cluster: &str, user: &str) -> Result<kube::Config, String> {
        let yaml = format!(
            "contexts: [{{name: c, context: {{cluster: east, user: me, namespace: edge}}}}]
clusters: [{{name: east, cluster: {{server: 'https://127.0.0.1', {cluster}}}}}]
users: [{{name: me, user: {{{user}}}}}]"
        );
        config(&document::parse(&yaml).unwrap(), "c")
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
        assert_eq!(error, "context \"c\": the certificate authority holds no PEM certificate");
    }

    #[test]
    fn a_field_of_the_wrong_form_is_named_and_not_quoted() {
        let error = load("", "as-groups: hunter2").unwrap_err();
        assert_eq!(error, "context \"c\": the as-groups does not have the form that kubectl reads");
    }

    #[test]
    fn a_server_without_tls_is_shown_no_credentials() {
        for server in ["server: 'http://127.0.0.1:8001'", "server: '127.0.0.1:8001'"] {
            let config = load(server, "token: abc, as: ann").unwrap();
            assert_eq!(config.cluster_url, "http://127.0.0.1:8001/");
            assert_eq!(serde_json::json!(config.auth_info), serde_json::json!({ "as": "ann" }));
        }
    }
}
