//! Probes the health of a Seed's API server.

use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client};

use crate::seeds;

const TIME_LIMIT: Duration = Duration::from_secs(5);
const MAX_TEXT: usize = 64;

/// What a healthy Seed says of itself.
#[derive(Clone, Debug)]
pub(super) struct Facts {
    pub version: String,
    pub identity: String,
}

/// Why a Seed is not healthy.
#[derive(Clone, Debug)]
pub(super) struct Problem {
    pub cause: Cause,
    pub message: String,
}

/// The `reason` of a condition that is not True.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cause {
    Unreachable,
    Unhealthy,
    AccessDenied,
    InvalidKubeconfig,
    ClusterChanged,
    HostNotReady,
    Cycle,
}

impl From<seeds::Error> for Problem {
    fn from(error: seeds::Error) -> Self {
        use seeds::Error::*;
        let cause = match error {
            NoSecret(_) | NoKey(_) | Refused(..) => Cause::InvalidKubeconfig,
            Unreadable(..) => Cause::Unreachable,
            NoHost(..) => Cause::HostNotReady,
            Cycle(_) => Cause::Cycle,
        };
        Self { cause, message: error.to_string() }
    }
}

pub(super) async fn probe(client: Client) -> Result<Facts, Problem> {
    tokio::time::timeout(TIME_LIMIT, ask(client)).await.unwrap_or_else(|_| {
        let message = format!("the API server did not answer within {TIME_LIMIT:?}");
        Err(Problem { cause: Cause::Unreachable, message })
    })
}

async fn ask(client: Client) -> Result<Facts, Problem> {
    let mut readyz = http::Request::new(Vec::new());
    *readyz.uri_mut() = http::Uri::from_static("/readyz");
    client.request_text(readyz).await.map_err(failed("GET /readyz"))?;
    let version = client.apiserver_version().await.map_err(failed("GET /version"))?;
    // Those two endpoints allow anonymous access. This request checks that our credentials work.
    let system = Api::<Namespace>::all(client).get("kube-system").await;
    let system = system.map_err(failed("reading the namespace kube-system"))?;
    Ok(Facts { version: tame(&version.git_version), identity: tame(&system.metadata.uid.unwrap_or_default()) })
}

fn failed(step: &str) -> impl Fn(kube::Error) -> Problem {
    move |error| Problem {
        cause: match &error {
            kube::Error::Api(status) if matches!(status.code, 401 | 403) => Cause::AccessDenied,
            kube::Error::Api(status) if status.code == 500 => Cause::Unhealthy,
            _ => Cause::Unreachable,
        },
        message: format!("{step} failed: {}", seeds::describe(&error)),
    }
}

/// Another cluster's text, made fit for a column of `kubectl get`.
fn tame(text: &str) -> String {
    text.chars().filter(char::is_ascii_graphic).take(MAX_TEXT).collect()
}
