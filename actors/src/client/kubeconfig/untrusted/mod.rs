//! Reads a kubeconfig that a user supplied, as in a Secret.
//!
//! A kubeconfig can name files to read and programs to run, so kube's loader never sees this one: the few fields that
//! are allowed are copied into an empty configuration. No error quotes the text, any part of which may be a secret.

#[cfg(test)]
mod tests;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::Value;

const MAX_SIZE: usize = 256 * 1024;

const SERVER: &str = "server";
const AUTHORITY: &str = "certificate-authority-data";
const TOKEN: &str = "token";
const CERTIFICATE: &str = "client-certificate-data";
const KEY: &str = "client-key-data";
/// Notes that tools such as minikube leave for themselves.
const EXTENSIONS: &str = "extensions";

/// The other fields of a cluster or user. Only these are safe to name in an error.
const REFUSED: [&str; 16] = [
    "as",
    "as-groups",
    "as-uid",
    "as-user-extra",
    "auth-provider",
    "certificate-authority",
    "client-certificate",
    "client-key",
    "disable-compression",
    "exec",
    "insecure-skip-tls-verify",
    "password",
    "proxy-url",
    "tls-server-name",
    "tokenFile",
    "username",
];

/// Why [`Context::cluster_from_kubeconfig`](crate::Context::cluster_from_kubeconfig) refused a kubeconfig.
///
/// It quotes nothing of the text, so it is safe to show in a status.
#[derive(Debug, thiserror::Error)]
#[error("the kubeconfig {0}")]
pub struct KubeconfigError(pub(crate) Refusal);

impl KubeconfigError {
    /// The message without its subject, such as `has no current-context`, for a sentence that names the Secret.
    pub fn problem(&self) -> String {
        self.0.to_string()
    }
}

/// Why a kubeconfig is refused. Each completes a sentence that begins "the kubeconfig".
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("is larger than {} KiB", MAX_SIZE / 1024)]
    TooLarge,
    #[error("is not UTF-8 text")]
    NotText,
    #[error("is not one valid YAML or JSON document{}", .line.map(|line| format!(" (line {line})")).unwrap_or_default())]
    Syntax { line: Option<u64> },
    #[error("is not a YAML mapping: is it empty, or encoded in base64 twice?")]
    NotAMapping,
    #[error("has no current-context")]
    NoCurrentContext,
    #[error("must define the {0} that it uses exactly once")]
    Undefined(&'static str),
    #[error("has {0}; only an HTTPS server, an inline CA, and an inline token or certificate are accepted")]
    Forbidden(&'static str),
    #[error("has no {0}")]
    Missing(&'static str),
    #[error("has a {0} that is not {1}")]
    Malformed(&'static str, &'static str),
}

/// The configuration for the current context.
pub(crate) fn parse(bytes: &[u8]) -> Result<kube::Config, Refusal> {
    let file = document(bytes)?;
    let context = match (&file["current-context"], file["contexts"].as_array().map(Vec::as_slice)) {
        (name, _) if is_set(name) => entry(&file["contexts"], name, "context")?,
        (_, Some([only])) => &only["context"],
        _ => return Err(Refusal::NoCurrentContext),
    };
    let cluster = entry(&file["clusters"], &context["cluster"], "cluster")?;
    let user = entry(&file["users"], &context["user"], "user")?;
    allow_only(cluster, &[SERVER, AUTHORITY, EXTENSIONS])?;
    allow_only(user, &[TOKEN, CERTIFICATE, KEY, EXTENSIONS])?;

    let mut config = kube::Config::new(server(cluster)?);
    config.root_cert = Some(certificates(&decoded(cluster, AUTHORITY)?, AUTHORITY)?);
    if is_set(&user[TOKEN]) {
        config.auth_info.token = Some(token(user)?.into());
    }
    if is_set(&user[CERTIFICATE]) || is_set(&user[KEY]) {
        let (certificate, key) = (decoded(user, CERTIFICATE)?, decoded(user, KEY)?);
        certificates(&certificate, CERTIFICATE)?;
        PrivateKeyDer::from_pem_slice(&key).map_err(|_| Refusal::Malformed(KEY, "a PEM private key"))?;
        config.auth_info.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
        config.auth_info.client_key_data = Some(BASE64_STANDARD.encode(key).into());
    } else if config.auth_info.token.is_none() {
        return Err(Refusal::Missing("token or client-certificate-data"));
    }
    Ok(config)
}

fn document(bytes: &[u8]) -> Result<Value, Refusal> {
    if bytes.len() > MAX_SIZE {
        return Err(Refusal::TooLarge);
    }
    let text = str::from_utf8(bytes).map_err(|_| Refusal::NotText)?;
    let mut documents: Vec<Value> = serde_saphyr::from_multiple(text)
        .map_err(|error| Refusal::Syntax { line: error.location().map(|location| location.line()) })?;
    documents.retain(|document| !document.is_null());
    if documents.len() > 1 {
        return Err(Refusal::Syntax { line: None });
    }
    documents.pop().filter(Value::is_object).ok_or(Refusal::NotAMapping)
}

/// The `kind` of this name in a list of clusters, users or contexts.
fn entry<'a>(list: &'a Value, name: &Value, kind: &'static str) -> Result<&'a Value, Refusal> {
    let mut named = list.as_array().into_iter().flatten().filter(|entry| entry["name"] == *name);
    match (named.next(), named.next()) {
        (Some(entry), None) => Ok(&entry[kind]),
        _ => Err(Refusal::Undefined(kind)),
    }
}

/// Go's tools write zero values for what is absent.
fn is_set(value: &Value) -> bool {
    !(value.is_null() || value == false || value == "")
}

fn allow_only(entry: &Value, allowed: &[&str]) -> Result<(), Refusal> {
    let mut fields = entry.as_object().into_iter().flatten();
    match fields.find(|(name, value)| is_set(value) && !allowed.contains(&name.as_str())) {
        Some((name, _)) => {
            let known = REFUSED.into_iter().find(|known| known == name);
            Err(Refusal::Forbidden(known.unwrap_or("an unknown field in its cluster or user")))
        }
        None => Ok(()),
    }
}

fn text<'a>(entry: &'a Value, field: &'static str) -> Result<&'a str, Refusal> {
    match &entry[field] {
        value if !is_set(value) => Err(Refusal::Missing(field)),
        Value::String(text) => Ok(text.trim()),
        _ => Err(Refusal::Malformed(field, "text")),
    }
}

fn server(cluster: &Value) -> Result<Uri, Refusal> {
    let text = text(cluster, SERVER)?;
    let is_plain = |url: &Uri| {
        let has_host = url.host().is_some_and(|host| !host.is_empty());
        url.scheme_str() == Some("https") && has_host && !text.contains(['@', '?', '#'])
    };
    let url = text.parse().ok().filter(is_plain);
    url.ok_or(Refusal::Malformed(SERVER, "an https:// URL without user or query"))
}

fn token(user: &Value) -> Result<&str, Refusal> {
    let token = text(user, TOKEN)?;
    let is_word = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
    is_word.then_some(token).ok_or(Refusal::Malformed(TOKEN, "one word of ASCII"))
}

fn decoded(entry: &Value, field: &'static str) -> Result<Vec<u8>, Refusal> {
    let unwrapped: String = text(entry, field)?.split_whitespace().collect();
    BASE64_STANDARD.decode(unwrapped).map_err(|_| Refusal::Malformed(field, "base64"))
}

fn certificates(pem: &[u8], field: &'static str) -> Result<Vec<Vec<u8>>, Refusal> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).map(|der| der.map(|der| der.to_vec())).collect();
    all.ok().filter(|all| !all.is_empty()).ok_or(Refusal::Malformed(field, "a PEM certificate"))
}
