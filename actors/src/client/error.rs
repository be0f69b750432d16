//! A request that failed.

use kube::core::Status;
use tower::BoxError;

use super::{http1::Unreachable, tls};
use crate::core::explain;

/// A request to the API server that was refused, got no answer, or was never sent.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot {verb} {resource}{space}{object}: {message}", space = if object.is_empty() { "" } else { " " })]
pub struct RequestError {
    verb: &'static str,
    resource: Box<str>,
    object: Box<str>,
    message: Box<str>,
    status: Option<Box<Status>>,
    outage: Option<Outage>,
}

/// How a connection failed before the server said anything.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Outage {
    NeverOpened,
    Cut,
}

impl Outage {
    fn of(error: &BoxError) -> Option<Self> {
        let unreachable = error.downcast_ref::<Unreachable>().filter(|_| !tls::is_rejection(&**error))?;
        Some(if unreachable.was_open { Self::Cut } else { Self::NeverOpened })
    }
}

/// Why a request failed.
pub(super) enum Cause {
    Refused(Box<Status>),
    Other(BoxError),
}

impl<E: Into<BoxError>> From<E> for Cause {
    fn from(error: E) -> Self {
        Self::Other(error.into())
    }
}

impl RequestError {
    pub(super) fn new(verb: &'static str, resource: &str, object: &str, cause: Cause) -> Self {
        let (message, status, outage) = match cause {
            Cause::Refused(status) => (status.message.as_str().into(), Some(status), None),
            Cause::Other(error) => (explain(&*error).into(), None, Outage::of(&error)),
        };
        Self { verb, resource: resource.into(), object: object.into(), message, status, outage }
    }

    pub(crate) fn closed(resource: &str) -> Self {
        Self::new("watch", resource, "", "the watch was closed".into())
    }

    /// The server's answer, if it gave one.
    pub fn status(&self) -> Option<&Status> {
        self.status.as_deref()
    }

    /// The HTTP status of the server's answer, if it gave one.
    pub fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    /// The cause alone, without what was being attempted.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Whether the object had changed since it was read.
    pub fn is_conflict(&self) -> bool {
        self.status().is_some_and(Status::is_conflict)
    }

    /// Whether a create failed because the name is taken.
    pub fn is_already_exists(&self) -> bool {
        self.status().is_some_and(Status::is_already_exists)
    }

    /// Whether the object, its namespace or its whole kind is missing. A proxy's 404 does not count.
    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// Whether the server knows the kind, and says that this object is not there. A 404 for a kind
    /// that is not served proves nothing about its objects.
    pub(crate) fn is_object_missing(&self) -> bool {
        let details = self.status().and_then(|status| status.details.as_ref());
        self.is_not_found() && details.is_some_and(|details| !details.name.is_empty())
    }

    /// Whether the connection failed before the server said anything.
    pub(crate) fn is_unreachable(&self) -> bool {
        self.outage.is_some()
    }

    /// Whether such a connection had been open.
    pub(crate) fn was_cut(&self) -> bool {
        self.outage == Some(Outage::Cut)
    }

    pub(crate) fn verb(&self) -> &str {
        self.verb
    }

    pub(crate) fn resource(&self) -> &str {
        &self.resource
    }
}
