//! What a request asks for, and how a rule picks requests.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use http::Method;

use crate::audit::is_write;

/// A request that reached the proxy. Fields that do not apply are empty.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// Its place in the order of arrival, from 0.
    pub number: usize,
    /// When it arrived.
    pub arrived: Instant,
    /// The RBAC verb: `get`, `list`, `watch`, `create`, `update`, `patch`, `delete`.
    pub verb: &'static str,
    /// The resource's plural name, such as `deployments`.
    pub resource: String,
    /// The name in the path, which a create does not have.
    pub name: String,
    /// The subresource, such as `status`.
    pub subresource: String,
    /// The path and query.
    pub uri: String,
    /// The `Accept` header.
    #[doc(hidden)]
    pub accept: String,
    /// The `Accept-Encoding` header.
    #[doc(hidden)]
    pub accept_encoding: String,
    /// The `traceparent` header.
    #[doc(hidden)]
    pub traceparent: Option<String>,
    /// The namespace that the object is in.
    pub(crate) namespace: String,
    /// The object's name, which a create has in its body. It is empty if the server is to generate it.
    pub(crate) object: String,
    /// The status with which the server answered, once it has.
    pub(crate) code: Option<u16>,
}

impl Request {
    pub(crate) fn new(number: usize, method: &Method, uri: &str) -> Self {
        let (path, query) = uri.split_once('?').unwrap_or((uri, ""));
        let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        let mut namespace = "";
        let target = match segments.as_slice() {
            ["api", _, rest @ ..] | ["apis", _, _, rest @ ..] => match rest {
                ["namespaces", _, "status" | "finalize"] => rest,
                ["namespaces", name, inner @ ..] if !inner.is_empty() => {
                    namespace = name;
                    inner
                }
                _ => rest,
            },
            _ => &[],
        };
        let part = |index: usize| target.get(index).copied().unwrap_or_default().to_owned();
        let verb = match *method {
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH => "patch",
            Method::DELETE => "delete",
            _ if query.split('&').any(|pair| pair == "watch=true" || pair == "watch=1") => "watch",
            _ if target.len() == 1 => "list",
            _ => "get",
        };
        let (resource, name, subresource) = (part(0), part(1), part(2));
        Self {
            number,
            arrived: Instant::now(),
            verb,
            resource,
            namespace: namespace.to_owned(),
            object: name.clone(),
            code: None,
            name,
            subresource,
            uri: uri.to_owned(),
            accept: String::new(),
            accept_encoding: String::new(),
            traceparent: None,
        }
    }

    /// The path, the selectors and whether it asks for metadata alone, which a list has in common with the watch that follows it.
    pub(crate) fn selection(&self) -> String {
        let uri = self.uri_with(|pair| pair.starts_with("labelSelector=") || pair.starts_with("fieldSelector="));
        if self.accept.contains("PartialObjectMetadata") { uri + " metadata" } else { uri }
    }

    /// The path, and the parameters that `keep` picks, sorted.
    pub(super) fn uri_with(&self, keep: impl Fn(&str) -> bool) -> String {
        let (path, query) = self.uri.split_once('?').unwrap_or((&self.uri, ""));
        let mut kept: Vec<_> = query.split('&').filter(|pair| keep(pair)).collect();
        kept.sort_unstable();
        format!("{path}?{}", kept.join("&"))
    }
}

/// Picks requests: `Match::writes().resource("leases")`.
#[derive(Clone)]
#[must_use]
pub struct Match {
    test: Arc<dyn Fn(&Request) -> bool + Send + Sync>,
    pub(super) skip: usize,
    pub(super) times: usize,
}

impl Match {
    /// Every request.
    pub fn any() -> Self {
        Self { test: Arc::new(|_| true), skip: 0, times: usize::MAX }
    }

    /// Every request for a change.
    pub fn writes() -> Self {
        Self::any().and(|request| is_write(request.verb))
    }

    /// Every request with this verb.
    pub fn verb(verb: &'static str) -> Self {
        Self::any().and(move |request| request.verb == verb)
    }

    /// Narrows the match to requests on this resource.
    pub fn resource(self, resource: &str) -> Self {
        let resource = resource.to_owned();
        self.and(move |request| request.resource == resource)
    }

    /// Narrows the match to requests for which `test` returns true.
    pub fn and(self, test: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Self {
        let earlier = self.test;
        Self { test: Arc::new(move |request| earlier(request) && test(request)), ..self }
    }

    /// In a rule, lets the first `count` matching requests pass without the fault.
    pub fn skip(self, count: usize) -> Self {
        Self { skip: count, ..self }
    }

    /// In a rule, applies the fault to only `count` matching requests.
    pub fn times(self, count: usize) -> Self {
        Self { times: count, ..self }
    }

    pub(super) fn covers(&self, request: &Request) -> bool {
        (self.test)(request)
    }
}

impl fmt::Display for Request {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.verb, self.uri)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_read_as_the_api_server_reads_them() {
        for (method, uri, expected) in [
            (Method::GET, "/apis/apps/v1/deployments?&watch=true", "watch deployments  "),
            (Method::GET, "/api/v1/namespaces/a/pods?limit=5", "list pods  "),
            (Method::GET, "/api/v1/namespaces/a", "get namespaces a "),
            (Method::PUT, "/api/v1/namespaces/a/finalize", "update namespaces a finalize"),
            (Method::PATCH, "/apis/g/v1/namespaces/a/things/b/status", "patch things b status"),
            (Method::GET, "/version", "get   "),
        ] {
            let Request { verb, resource, name, subresource, .. } = Request::new(0, &method, uri);
            assert_eq!(format!("{verb} {resource} {name} {subresource}"), expected);
        }
    }
}
