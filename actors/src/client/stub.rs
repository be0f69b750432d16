//! What takes the place of the network in a test.

use std::future::pending;

use bytes::Bytes;
use http::{Request, Response, Uri};
use tower::BoxError;

use super::{Download, shape::Shape};

pub(crate) trait Stub: Send + Sync {
    /// Answers a request that was meant for `server`.
    fn answer(&self, server: &Uri, request: Request<Bytes>) -> Response<String>;
}

pub(super) async fn send(
    stub: &dyn Stub,
    server: &Uri,
    request: Request<Bytes>,
) -> Result<Response<Download>, BoxError> {
    // Nothing changes during a run, so a watch has nothing to say.
    if Shape::of(&request).is_stream() {
        return pending().await;
    }
    Ok(stub.answer(server, request).map(|json| Download::of(json.into())))
}
