//! One declared webhook, with its author's types erased.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::future::LocalBoxFuture;
use http::StatusCode;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::Start;
use crate::{core::Kind, informer::Cache, telemetry::CallOutcome};

/// Kubernetes' default for an admission webhook, and its limit for any.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
pub(super) const LONGEST_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Default,
    Validate,
    ValidateDelete,
    Convert,
}

/// A review that answers the request, or the status and text with which the call fails.
pub(super) type Reply = Result<(Vec<u8>, CallOutcome), (StatusCode, String)>;

pub(super) type Handler = Arc<dyn Fn(Bytes) -> LocalBoxFuture<'static, Reply> + Send + Sync>;

/// A declared webhook. Its methods change when the API server calls it. From
/// [`Setup::defaults`](crate::Setup::defaults) and [`Setup::validates`](crate::Setup::validates).
#[derive(Clone)]
pub struct Webhook {
    pub(crate) action: Action,
    pub(crate) kind: Kind,
    pub(super) controller: &'static str,
    pub(super) handler: Handler,
    /// A call waits until these have been listed.
    pub(crate) caches: Vec<Arc<Cache>>,
    pub(super) ignores_failures: bool,
    pub(super) only_on_create: bool,
    pub(super) timeout: Duration,
    pub(super) object_selector: LabelSelector,
    pub(super) namespace_selector: LabelSelector,
    /// A pointer, so that a program without webhooks does not carry the code.
    pub(super) start: Start,
}

impl Webhook {
    /// Sets `failurePolicy: Ignore`, which allows a write if the call fails: when no replica answers, or after an
    /// error, a panic or the timeout. By default such a write is refused. A denial still refuses the write.
    pub fn ignore_failures(&mut self) -> &mut Self {
        self.ignores_failures = true;
        self
    }

    /// Calls the webhook only for creates. Use this to default an immutable field, such as a Pod's containers.
    /// Otherwise the API server would refuse every update of an object that predates the webhook.
    pub fn only_on_create(&mut self) -> &mut Self {
        self.only_on_create = true;
        self
    }

    /// How long the API server waits for an answer, in whole seconds from 1 to 30. The default is 10 s.
    pub fn timeout(&mut self, timeout: Duration) -> &mut Self {
        self.timeout = timeout;
        self
    }

    /// Calls the webhook only for objects whose labels match, before or after the write.
    pub fn object_selector(&mut self, selector: impl Into<LabelSelector>) -> &mut Self {
        self.object_selector = selector.into();
        self
    }

    /// Calls the webhook only in namespaces whose labels match.
    pub fn namespace_selector(&mut self, selector: impl Into<LabelSelector>) -> &mut Self {
        self.namespace_selector = selector.into();
        self
    }

    pub(super) fn new(action: Action, controller: &'static str, kind: Kind, handler: Handler) -> Self {
        Self {
            action,
            kind,
            controller,
            handler,
            caches: Vec::new(),
            ignores_failures: false,
            only_on_create: false,
            timeout: if action == Action::Convert { LONGEST_TIMEOUT } else { DEFAULT_TIMEOUT },
            object_selector: LabelSelector::default(),
            namespace_selector: LabelSelector::default(),
            start: super::start,
        }
    }

    /// The webhook's name in its configuration, which is also its URL path. The API server requires at least three
    /// dot-separated parts.
    pub(crate) fn name(&self) -> String {
        let verb = match self.action {
            Action::Default => "default",
            Action::Validate => "validate",
            Action::ValidateDelete => "validate-delete",
            Action::Convert => return conversion_name(&self.kind.resource),
        };
        format!("{verb}.{}.{}", self.kind.resource, self.controller)
    }

    pub(crate) fn mistake(&self) -> Option<String> {
        if self.only_on_create && self.action == Action::ValidateDelete {
            return Some(format!("{} is called for deletes, so it cannot be `only_on_create`", self.name()));
        }
        let (seconds, most) = (self.timeout.as_secs(), LONGEST_TIMEOUT.as_secs());
        let is_valid = (1..=most).contains(&seconds) && self.timeout.subsec_nanos() == 0;
        (!is_valid).then(|| format!("the timeout of {} is not from 1 to {most} whole seconds", self.name()))
    }
}

pub(super) fn conversion_name(resource: &str) -> String {
    format!("convert.{resource}")
}

/// The request in an AdmissionReview or a ConversionReview.
pub(super) fn request_in<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, (StatusCode, String)> {
    #[derive(Deserialize)]
    struct Review<T> {
        request: T,
    }
    let review = serde_json::from_slice(body).map(|Review { request }| request);
    review.map_err(|error| (StatusCode::BAD_REQUEST, format!("the body is not a review: {error}")))
}

/// The error has the path of the field that does not decode, and why not.
pub(super) fn decode<K: DeserializeOwned>(object: &Value) -> Result<K, (String, String)> {
    serde_path_to_error::deserialize(object).map_err(|error| (error.path().to_string(), error.into_inner().to_string()))
}
