//! Questions to API servers: whether one has a CRD, and what time it is.

use std::fmt::{self, Display};
use std::time::Duration;

use http::{Request, Uri, header};
use k8s_openapi::jiff::Timestamp;
use k8s_openapi::jiff::fmt::rfc2822::DateTimeParser;
use kube::api::GetParams;
use kube::client::Body;
use kube::{Api, Client, ResourceExt};
use tokio::time::timeout;
use troupe_actors::Error;
use troupe_actors::config::Value;

use super::plan;
use super::view::CrdView;

/// There is one worker, so a silent server must not keep it long.
const TIME_LIMIT: Duration = Duration::from_secs(2);

/// The address of one API server of this cluster.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct ApiServer(pub(super) Uri);

impl Value for ApiServer {
    const PLACEHOLDER: &'static str = "URL";

    /// Only `https`, because the server receives our credentials.
    fn parse(text: &str) -> Result<Self, String> {
        if text.contains('@') {
            return Err("the URL of an API server takes no user or password".to_owned());
        }
        let is_server = |uri: &Uri| {
            let has_bad_port = |authority: &str| uri.port().is_none() && Some(authority) != uri.host();
            uri.scheme_str() == Some("https")
                && uri.host().is_some_and(|host| !host.is_empty())
                && !uri.authority().is_some_and(|authority| has_bad_port(authority.as_str()))
                && uri.query().is_none()
        };
        let uri = text.parse().ok().filter(is_server);
        uri.map(Self).ok_or_else(|| format!("{text:?} is not a URL of the form https://host:port"))
    }
}

impl Display for ApiServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.to_string().trim_end_matches('/'))
    }
}

/// Why a server cannot be counted on to serve a CRD.
#[derive(Debug, thiserror::Error)]
pub(super) enum Doubt {
    #[error("it does not have the CRD yet")]
    Behind,
    #[error("it did not answer within {TIME_LIMIT:?}")]
    Silent,
    #[error("{0}")]
    Failed(String),
}

/// Checks that the CRD is in the server's own watch cache, which is what it routes requests by. Any other read would be
/// answered from etcd, and discovery lists a kind only once it is established.
pub(super) async fn serves(server: Client, crd: &CrdView) -> Result<(), Doubt> {
    let (api, name, cached) = (Api::<CrdView>::all(server), crd.name_any(), GetParams::any());
    match timeout(TIME_LIMIT, api.get_with(&name, &cached)).await {
        Ok(Ok(copy)) if plan::is_served(crd, &copy) => Ok(()),
        Ok(Ok(_)) => Err(Doubt::Behind),
        Ok(Err(kube::Error::Api(status))) if status.is_not_found() => Err(Doubt::Behind),
        Ok(Err(kube::Error::Api(status))) => Err(Doubt::Failed(status.message)),
        Ok(Err(error)) => Err(Doubt::Failed(Error::retry(error).to_string())),
        Err(_) => Err(Doubt::Silent),
    }
}

/// The server's time in whole seconds, from the `Date` header. Error responses have that header too.
pub(super) async fn time(server: Client) -> Option<Timestamp> {
    let request = Request::get("/version").body(Body::empty()).ok()?;
    let answer = async {
        let (head, body) = server.send(request).await.ok()?.into_parts();
        // Read the body, or the connection cannot be reused.
        body.collect_bytes().await.ok()?;
        DateTimeParser::new().parse_timestamp(head.headers.get(header::DATE)?).ok()
    };
    timeout(TIME_LIMIT, answer).await.ok()?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_an_https_url() {
        for url in ["https://127.0.0.1:6443", "https://[::1]:6443", "https://[::1]", "https://localhost/prefix"] {
            assert_eq!(ApiServer::parse(url).unwrap().to_string(), url);
        }
        for url in [
            "",
            "http://localhost",
            "localhost:6443",
            "https://",
            "https://:1",
            "https://localhost:99999",
            "https://localhost?x",
        ] {
            assert!(ApiServer::parse(url).is_err(), "{url}");
        }
    }

    #[test]
    fn a_password_is_refused_without_being_repeated() {
        let error = ApiServer::parse("https://admin:hunter2@localhost").unwrap_err();
        assert!(!error.contains("hunter2"), "{error}");
    }
}
