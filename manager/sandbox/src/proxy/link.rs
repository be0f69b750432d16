//! What a slow link, a load balancer or a buffering proxy does to a reply.

use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http::Response;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, BodyStream, StreamBody};
use hyper::body::Frame;
use tokio::time::{sleep, timeout};

pub(super) type Body = UnsyncBoxBody<Bytes, anyhow::Error>;

pub(super) async fn hold_head(reply: Response<Body>) -> Response<Body> {
    let (head, mut body) = reply.into_parts();
    let frames = stream::iter(body.frame().await).chain(BodyStream::new(body));
    Response::from_parts(head, StreamBody::new(frames).boxed_unsync())
}

pub(super) fn cut_when_idle(body: Body, limit: Duration) -> Body {
    let frames = stream::try_unfold(body, move |mut body| async move {
        Ok(timeout(limit, body.frame()).await?.transpose()?.map(|frame| (frame, body)))
    });
    StreamBody::new(frames).boxed_unsync()
}

pub(super) fn trickle(body: Body, bytes_per_second: usize) -> Body {
    let bytes_per_second = bytes_per_second.max(1);
    let drip = move |data: Bytes| {
        stream::unfold(data, move |mut rest| async move {
            let piece = rest.split_to(rest.len().min(bytes_per_second.div_ceil(10)));
            sleep(Duration::from_secs_f64(piece.len() as f64 / bytes_per_second as f64)).await;
            (!piece.is_empty()).then(|| (Ok(Frame::data(piece)), rest))
        })
    };
    StreamBody::new(body.into_data_stream().map_ok(drip).try_flatten()).boxed_unsync()
}
