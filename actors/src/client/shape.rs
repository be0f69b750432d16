//! What sort of reply a request asks for, which decides how long and how large it may be.

use std::time::Duration;

use http::{Method, Request};

use super::{Endpoint, download::Limits, transport::PATIENCE};

/// Several times what etcd and the API server accept.
pub(super) const LARGEST_OBJECT: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    /// One that its reader holds in memory.
    Whole,
    /// A list that is read item by item. The request says so by having this as an extension.
    Items,
    /// A watch or a followed log, with the time after which the server was asked to end it.
    Stream(Option<Duration>),
}

impl Shape {
    pub(super) fn of<B>(request: &Request<B>) -> Self {
        let query = request.uri().query().filter(|_| request.method() == Method::GET).unwrap_or_default();
        let value = |name| query.split('&').find_map(|pair| pair.strip_prefix(name));
        if ["watch=", "follow="].into_iter().any(|name| matches!(value(name), Some("true" | "1"))) {
            let seconds = value("timeoutSeconds=").and_then(|seconds| seconds.parse::<u32>().ok());
            return Self::Stream(
                seconds.filter(|&seconds| seconds > 0).map(|seconds| Duration::from_secs(seconds.into())),
            );
        }
        request.extensions().get().copied().unwrap_or(Self::Whole)
    }

    pub(super) fn is_stream(self) -> bool {
        matches!(self, Self::Stream(_))
    }

    /// The timeout for the response headers. Some proxies hold them back until a stream's first event, which may never
    /// come.
    pub(super) fn patience_for_head(self, endpoint: &Endpoint) -> Duration {
        match self {
            Self::Stream(length) => length.map_or(PATIENCE, |length| length + Duration::from_secs(5)),
            _ => Duration::ZERO,
        }
        .max(endpoint.patience())
    }

    pub(super) fn limits(self, endpoint: &Endpoint) -> Limits {
        let patience = endpoint.patience();
        match self {
            Self::Whole => Limits { patience: Some(patience), largest: endpoint.sizes.reply, per_line: false },
            Self::Items => Limits { patience: Some(patience), largest: endpoint.sizes.list, per_line: false },
            Self::Stream(length) => {
                Limits { patience: length.map(|length| length + patience), largest: LARGEST_OBJECT, per_line: true }
            }
        }
    }
}
