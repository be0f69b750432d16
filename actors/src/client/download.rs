//! A reply's body: unzipped, and failing if it stalls or has no end.

use std::{
    io::Write,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::{Buf, Bytes};
use flate2::write::GzDecoder;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame};
use tokio::time::{Instant, Sleep, sleep};
use tower::BoxError;

use super::http1::Incoming;

/// How much waiting time each received byte adds. So a slow link does not time out as long as it carries 1 kB a second.
const WAIT_PER_BYTE: Duration = Duration::from_millis(1);

/// The server, or something on the way to it, has stopped sending.
#[derive(Debug, thiserror::Error)]
#[error("no answer within {0:?}")]
pub(super) struct Silence(pub(super) Duration);

#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// The longest wait for more, if there is a limit.
    pub(super) patience: Option<Duration>,
    pub(super) largest: usize,
    /// Whether `largest` is for each line, and not for the whole.
    pub(super) per_line: bool,
}

pub(crate) struct Download {
    /// When its request left, after any wait for the rate limit.
    pub(crate) sent: Instant,
    /// `None` for a body that was whole from the start.
    incoming: Option<Incoming>,
    limits: Limits,
    gzip: Option<Box<GzDecoder<Vec<u8>>>>,
    /// Bytes that have arrived, and have yet to be unzipped or handed out.
    unread: Bytes,
    size: usize,
    /// The waiting time that is left. It runs down only while a reader waits.
    credit: Duration,
    stall: Option<Pin<Box<Sleep>>>,
}

impl Download {
    pub(super) fn new(incoming: Incoming, sent: Instant, limits: Limits, is_zipped: bool) -> Self {
        let (gzip, credit) =
            (is_zipped.then(|| GzDecoder::new(Vec::new()).into()), limits.patience.unwrap_or_default());
        Self { sent, incoming: Some(incoming), limits, gzip, unread: Bytes::new(), size: 0, credit, stall: None }
    }

    pub(super) fn of(unread: Bytes) -> Self {
        let (sent, limits) = (Instant::now(), Limits { patience: None, largest: usize::MAX, per_line: false });
        Self { sent, incoming: None, limits, gzip: None, unread, size: 0, credit: Duration::ZERO, stall: None }
    }

    /// For a reader that has a timeout of its own.
    pub(crate) fn wait_without_limit(&mut self) {
        self.limits.patience = None;
    }

    /// Reads the whole body, and leaves it to be read again.
    pub(super) async fn peek(&mut self) -> Result<Bytes, BoxError> {
        self.unread = self.collect().await?.to_bytes();
        (self.gzip, self.size) = (None, 0);
        Ok(self.unread.clone())
    }

    /// Says whether there was more.
    fn poll_refill(&mut self, cx: &mut Context<'_>) -> Poll<Result<bool, BoxError>> {
        let Some(incoming) = &mut self.incoming else { return Poll::Ready(Ok(false)) };
        let Poll::Ready(frame) = Pin::new(incoming).poll_frame(cx) else {
            let Some(patience) = self.limits.patience else { return Poll::Pending };
            ready!(self.stall.get_or_insert_with(|| Box::pin(sleep(self.credit))).as_mut().poll(cx));
            return Poll::Ready(Err(Silence(patience).into()));
        };
        let Some(frame) = frame else { return Poll::Ready(Ok(false)) };
        self.unread = frame?.into_data().unwrap_or_default();
        let left = self.stall.take().map_or(self.credit, |stall| stall.deadline() - Instant::now());
        let earned = if self.limits.per_line { Duration::MAX } else { WAIT_PER_BYTE * self.unread.len() as u32 };
        self.credit = left.saturating_add(earned).min(self.limits.patience.unwrap_or_default());
        Poll::Ready(Ok(true))
    }

    /// Unzips a little at a time, since a small frame can hold a great deal.
    fn take(&mut self) -> Result<Bytes, BoxError> {
        let Some(gzip) = &mut self.gzip else { return Ok(std::mem::take(&mut self.unread)) };
        match gzip.write(&self.unread)? {
            0 => return Err("the reply has extra data after its gzip stream".into()),
            used => self.unread.advance(used),
        }
        Ok(std::mem::take(gzip.get_mut()).into())
    }

    fn count(&mut self, data: Bytes) -> Result<Frame<Bytes>, BoxError> {
        let Limits { largest, per_line, .. } = self.limits;
        let line_end = per_line.then(|| memchr::memrchr(b'\n', &data)).flatten();
        self.size = line_end.map_or(self.size.saturating_add(data.len()), |end| data.len() - end);
        if self.size > largest {
            let what = if per_line { "a line of the reply" } else { "the reply" };
            return Err(format!("{what} is larger than the limit of {} MiB", largest >> 20).into());
        }
        Ok(Frame::data(data))
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        loop {
            let data = if !self.unread.is_empty() {
                self.take()?
            } else if ready!(self.poll_refill(cx))? {
                continue;
            } else if let Some(gzip) = self.gzip.take() {
                gzip.finish()?.into()
            } else {
                return Poll::Ready(None);
            };
            if !data.is_empty() {
                return Poll::Ready(Some(self.count(data)));
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.unread.is_empty() && self.gzip.is_none() && self.incoming.as_ref().is_none_or(Incoming::is_end_stream)
    }
}
