//! kube's client, for a controller that has declared what it does with it.

use http::Uri;

use crate::Context;

/// Gives kube's client for the current term. From [`Setup::client`](crate::Setup::client).
///
/// The mailbox does not learn of writes made this way, so it takes their echoes for news.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RawClient {}

impl RawClient {
    pub(crate) fn new() -> Self {
        Self {}
    }

    /// A client for the cluster, behind the fence.
    pub fn get(&self, cx: &Context) -> kube::Client {
        cx.clients.raw(None)
    }

    /// A client for one particular API server of the same cluster, with the same credentials and
    /// trust. It refuses a URL that is not `https`.
    pub fn at(&self, cx: &Context, server: &Uri) -> kube::Client {
        cx.clients.raw(Some(server))
    }
}
