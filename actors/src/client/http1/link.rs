//! One connection.

use std::{
    future::poll_fn,
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::{Bytes, BytesMut};
use futures::FutureExt;
use http::Method;
use hyper_rustls::MaybeHttpsStream;
use hyper_util::rt::TokioIo;
use tokio::{io::AsyncWrite, task::coop::unconstrained};
use tokio_util::io::{poll_read_buf, poll_write_buf};
use tower::BoxError;

use super::{
    connector::Socket,
    message::{Head, Keep, Rest},
};

const READ_SIZE: usize = 8 << 10;
/// For a reply's head, a chunk's size line, or trailers. The body itself is handed on as it comes.
const LONGEST_FRAMING: usize = 64 << 10;

/// The connection failed in the middle of a reply's body.
#[derive(Debug, thiserror::Error)]
#[error("the reply broke off")]
pub(crate) struct BrokenReply(#[source] BoxError);

pub(super) struct Link {
    stream: Box<TokioIo<MaybeHttpsStream<Socket>>>,
    /// What has been read and not yet taken.
    input: BytesMut,
}

impl Link {
    pub(super) fn new(stream: MaybeHttpsStream<Socket>) -> Self {
        Self { stream: Box::new(TokioIo::new(stream)), input: BytesMut::new() }
    }

    /// False if the server has hung up, or has said anything, since the last reply.
    pub(super) fn is_quiet(&mut self) -> bool {
        self.input.is_empty() && unconstrained(poll_fn(|cx| self.poll_fill(cx))).now_or_never().is_none()
    }

    /// Writes a request, and reads its reply's head. If that comes early, the rest of the request is not sent.
    pub(super) async fn ask(&mut self, method: &Method, mut request: Bytes, keep: Keep) -> Result<Head, BoxError> {
        let mut is_sent = false;
        poll_fn(|cx| {
            // Read first, since a server may refuse a large body and hang up before it has all of it.
            while let Poll::Ready(has_more) = self.poll_fill(cx)? {
                if !has_more {
                    return Poll::Ready(Err("the server hung up before it replied".into()));
                }
                if let Some(head) = Head::take(&mut self.input, method, keep)? {
                    return Poll::Ready(Ok(Head { keeps_alive: head.keeps_alive && is_sent, ..head }));
                }
            }
            if !is_sent {
                ready!(self.poll_write(cx, &mut request))?;
                (is_sent, request) = (true, Bytes::new());
            }
            Poll::Pending
        })
        .await
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, output: &mut Bytes) -> Poll<Result<(), BoxError>> {
        while !output.is_empty() {
            if ready!(poll_write_buf(Pin::new(&mut self.stream), cx, output))? == 0 {
                return Poll::Ready(Err("the server hung up before it had the request".into()));
            }
        }
        Pin::new(&mut self.stream).poll_flush(cx).map_err(Into::into)
    }

    /// The next piece of a body, or `None` at its end.
    pub(super) fn poll_body(
        &mut self,
        cx: &mut Context<'_>,
        rest: &mut Rest,
    ) -> Poll<Result<Option<Bytes>, BrokenReply>> {
        loop {
            let data = rest.take(&mut self.input).map_err(BrokenReply)?;
            if !data.is_empty() || *rest == Rest::NOTHING {
                return Poll::Ready(Ok(Some(data).filter(|data| !data.is_empty())));
            }
            if !ready!(self.poll_fill(cx)).map_err(BrokenReply)? {
                // kube looks for this kind of error, to end a watch or a log quietly.
                let cut = || BrokenReply(io::Error::new(io::ErrorKind::UnexpectedEof, "the server hung up").into());
                return Poll::Ready(if *rest == Rest::UntilClosed { Ok(None) } else { Err(cut()) });
            }
        }
    }

    /// Says whether there was more.
    fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<Result<bool, BoxError>> {
        if self.input.len() > LONGEST_FRAMING {
            return Poll::Ready(Err("the reply's headers are larger than the limit of 64 KiB".into()));
        }
        self.input.reserve(READ_SIZE);
        Poll::Ready(Ok(ready!(poll_read_buf(Pin::new(&mut self.stream), cx, &mut self.input))? > 0))
    }
}
