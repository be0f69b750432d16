use std::fmt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::pki::Identity;
use crate::error::Result;
use crate::host::folder::write_private;

/// One user's kubeconfig for a sandbox. Change its fields to go through a proxy or to another server.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Kubeconfig {
    /// The API server's URL.
    pub server: String,
    /// The CA certificate that signed the server's certificate, as PEM.
    pub authority: String,
    /// The user's name, as it appears in RBAC and the audit log.
    pub user: String,
    /// The user's credentials.
    pub credentials: Credentials,
}

/// How a user authenticates to the API server.
#[derive(Clone)]
#[non_exhaustive]
pub enum Credentials {
    /// A client certificate.
    Certificate(Identity),
    /// A bearer token.
    Token(String),
    /// A file with a bearer token, which clients read again from time to time.
    TokenFile(PathBuf),
}

impl Kubeconfig {
    /// The text of a kubeconfig file, secrets included. It is JSON, and so YAML too.
    pub fn text(&self) -> String {
        let encode = |pem: &str| BASE64_STANDARD.encode(pem);
        let user = match &self.credentials {
            Credentials::Certificate(identity) => json!({
                "client-certificate-data": encode(&identity.certificate),
                "client-key-data": encode(&identity.key),
            }),
            Credentials::Token(token) => json!({ "token": token }),
            Credentials::TokenFile(path) => json!({ "tokenFile": path.to_string_lossy() }),
        };
        let cluster = json!({ "server": self.server, "certificate-authority-data": encode(&self.authority) });
        let file = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "contexts": [{ "name": "sandbox", "context": { "cluster": "sandbox", "user": self.user } }],
            "clusters": [{ "name": "sandbox", "cluster": cluster }],
            "users": [{ "name": self.user, "user": user }],
        });
        format!("{file:#}\n")
    }

    /// Writes [`text`](Self::text) to a file that only its owner can read.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        write_private(path.as_ref(), &self.text())
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Certificate(identity) => formatter.debug_tuple("Certificate").field(identity).finish(),
            Self::Token(_) => formatter.write_str("Token(..)"),
            Self::TokenFile(path) => formatter.debug_tuple("TokenFile").field(path).finish(),
        }
    }
}
