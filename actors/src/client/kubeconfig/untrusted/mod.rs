//! Reads a kubeconfig that a user supplied, as in a Secret.
//!
//! A kubeconfig can name files to read and programs to run, so only the fields that are known to do neither are
//! passed on. No error quotes the text, any part of which may be a secret.

#[cfg(test)]
mod tests;

use http::Uri;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::Value;

use super::{
    document::{self, entries, text, typed},
    settings,
};
use crate::client::tls;

const MAX_SIZE: usize = 256 * 1024;

const SERVER: &str = "server";
const AUTHORITY: &str = "certificate-authority-data";
const TOKEN: &str = "token";
const USERNAME: &str = "username";
const CERTIFICATE: &str = "client-certificate-data";
const KEY: &str = "client-key-data";

const CLUSTER_FIELDS: &[&str] = &[SERVER, AUTHORITY, "disable-compression", "tls-server-name"];
const USER_FIELDS: &[&str] =
    &[TOKEN, CERTIFICATE, KEY, USERNAME, "password", "as", "as-groups", "as-uid", "as-user-extra"];

/// Fields that name a file or a program, or that let the manager connect to an unverified server. Like kubectl, this
/// reader ignores a field that is in none of these lists.
const FORBIDDEN: [&str; 8] = [
    "auth-provider",
    "certificate-authority",
    "client-certificate",
    "client-key",
    "exec",
    "insecure-skip-tls-verify",
    "proxy-url",
    "tokenFile",
];

/// Why [`Context::cluster_from_kubeconfig`](crate::Context::cluster_from_kubeconfig) refused a kubeconfig.
///
/// It never quotes the kubeconfig, so it is safe to show in a status.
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
    #[error("is not UTF-8 or UTF-16 text")]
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
    #[error("cannot be used: {0}")]
    Unusable(String),
}

/// The configuration for the current context.
pub(crate) fn parse(bytes: &[u8]) -> Result<kube::Config, Refusal> {
    let file = only_document(bytes)?;
    let context = match (file["current-context"].as_str(), file["contexts"].as_array().map(Vec::as_slice)) {
        (Some(name), _) => entry(&file, "context", name)?,
        (None, Some([only])) => &only["context"],
        _ => return Err(Refusal::NoCurrentContext),
    };
    let cluster = allowed(entry(&file, "cluster", text(&context["cluster"]))?, CLUSTER_FIELDS)?;
    let user = allowed(entry(&file, "user", text(&context["user"]))?, USER_FIELDS)?;
    check_server(&cluster)?;
    check_pem::<CertificateDer>(&cluster, AUTHORITY, "a PEM certificate")?;
    check_credentials(&user)?;
    typed(&cluster).and_then(|cluster| settings::config(&cluster, typed(&user)?)).map_err(Refusal::Unusable)
}

fn only_document(bytes: &[u8]) -> Result<Value, Refusal> {
    if bytes.len() > MAX_SIZE {
        return Err(Refusal::TooLarge);
    }
    let text = troupe_config::text::decode(bytes).map_err(|_| Refusal::NotText)?;
    let mut documents = document::parse(&text)
        .map_err(|error| Refusal::Syntax { line: error.location().map(|location| location.line()) })?;
    if documents.len() > 1 {
        return Err(Refusal::Syntax { line: None });
    }
    documents.pop().filter(Value::is_object).ok_or(Refusal::NotAMapping)
}

fn entry<'a>(file: &'a Value, kind: &'static str, name: &str) -> Result<&'a Value, Refusal> {
    let mut named = entries(file, kind).filter(|(other, _)| *other == name);
    match (named.next(), named.next()) {
        (Some((_, entry)), None) => Ok(entry),
        _ => Err(Refusal::Undefined(kind)),
    }
}

/// A copy of the entry with these fields alone.
fn allowed(entry: &Value, fields: &[&str]) -> Result<Value, Refusal> {
    match FORBIDDEN.into_iter().find(|field| entry.get(field).is_some()) {
        Some(field) => Err(Refusal::Forbidden(field)),
        None => Ok(fields.iter().filter_map(|&field| Some((field, entry.get(field)?.clone()))).collect()),
    }
}

fn check_server(cluster: &Value) -> Result<(), Refusal> {
    let server = cluster[SERVER].as_str().ok_or(Refusal::Missing(SERVER))?.trim();
    let is_plain = server.parse().is_ok_and(|url: Uri| {
        let has_host = url.host().is_some_and(|host| !host.is_empty());
        url.scheme_str() == Some("https") && has_host && !server.contains(['@', '?', '#'])
    });
    is_plain.then_some(()).ok_or(Refusal::Malformed(SERVER, "an https:// URL without user or query"))
}

fn check_credentials(user: &Value) -> Result<(), Refusal> {
    let has = |field| user.get(field).is_some();
    if !text(&user[TOKEN]).trim().bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Refusal::Malformed(TOKEN, "one word of ASCII"));
    }
    match (has(CERTIFICATE), has(KEY)) {
        (false, _) if has(TOKEN) || has(USERNAME) => Ok(()),
        (false, _) => Err(Refusal::Missing("token or client-certificate-data")),
        (true, false) => Err(Refusal::Missing(KEY)),
        (true, true) => {
            check_pem::<CertificateDer>(user, CERTIFICATE, "a PEM certificate")?;
            check_pem::<PrivateKeyDer>(user, KEY, "a PEM private key")
        }
    }
}

/// A field that is absent passes.
fn check_pem<T: PemObject>(entry: &Value, field: &'static str, what: &'static str) -> Result<(), Refusal> {
    let Some(data) = entry.get(field) else { return Ok(()) };
    let pem = data.as_str().and_then(tls::decode).ok_or(Refusal::Malformed(field, "base64"))?;
    T::pem_slice_iter(&pem).find_map(Result::ok).map(drop).ok_or(Refusal::Malformed(field, what))
}
