//! Asks the API server who holds a bearer token, and whether they may read the metrics.

use std::{cell::RefCell, collections::HashMap, sync::Arc, time::Duration};

use http::{HeaderMap, HeaderValue, StatusCode, header};
use k8s_openapi::api::{authentication::v1::TokenReview, authorization::v1::SubjectAccessReview};
use kube::Resource;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use super::PATH;
use crate::{
    client::{Endpoint, RequestError, RestClient, Term, Transport},
    core::{Id, Kind, Rule, View},
    manager::listener::{Answer, text},
};

/// How long an allowed token is cached. A revoked token or permission keeps working for up to this long.
const ALLOWED_FOR: Duration = Duration::from_secs(60);
const MOST_TOKENS: usize = 1024;

pub(super) fn rules() -> [Rule; 2] {
    [Kind::of::<TokenReview>(), Kind::of::<SubjectAccessReview>()].map(|kind| Rule::on(&kind, &["create"]))
}

pub(super) struct Reviewer {
    /// Not fenced, because a review stores nothing and a standby serves metrics too.
    transport: Transport,
    /// By the token's digest, when it was allowed. Refusals are not kept, so strangers cannot fill it.
    allowed: RefCell<HashMap<[u8; 32], Instant>>,
}

impl Reviewer {
    pub(super) fn new(endpoint: Arc<Endpoint>) -> Self {
        Self { transport: Transport::new(endpoint, Term::endless()), allowed: RefCell::default() }
    }

    /// `None` if the request may have the metrics.
    pub(super) async fn refusal(&self, headers: &HeaderMap) -> Option<Answer> {
        let Some(token) = bearer_token(headers) else { return Some(unauthorized()) };
        let digest = Sha256::digest(token).into();
        if self.allowed.borrow().get(&digest).is_some_and(|since| since.elapsed() < ALLOWED_FOR) {
            return None;
        }
        let refusal = self.review(token).await.unwrap_or_else(|error| {
            tracing::warn!(error = error.to_string(), "a request for the metrics could not be reviewed");
            Some(text(StatusCode::SERVICE_UNAVAILABLE, "503 the token could not be reviewed; the log says why\n"))
        });
        if refusal.is_none() {
            let mut allowed = self.allowed.borrow_mut();
            allowed.retain(|_, since| since.elapsed() < ALLOWED_FOR);
            if allowed.len() < MOST_TOKENS {
                allowed.insert(digest, Instant::now());
            }
        }
        refusal
    }

    async fn review(&self, token: &str) -> Result<Option<Answer>, RequestError> {
        let identity = self.ask::<TokenReview>(json!({ "token": token })).await?;
        if identity["authenticated"] != true {
            return Ok(Some(unauthorized()));
        }
        let user = &identity["user"];
        let request = json!({
            "user": user["username"], "uid": user["uid"], "groups": user["groups"], "extra": user["extra"],
            "nonResourceAttributes": { "verb": "get", "path": PATH },
        });
        let is_allowed = self.ask::<SubjectAccessReview>(request).await?["allowed"] == true;
        Ok((!is_allowed).then(|| text(StatusCode::FORBIDDEN, format!("403 {} may not get {PATH}\n", user["username"]))))
    }

    /// Creates a review, and gives its status.
    async fn ask<K: View + Resource<DynamicType = ()>>(&self, spec: Value) -> Result<Value, RequestError> {
        let (kind, id) = (Kind::of::<K>(), Id::new(None, ""));
        let api = RestClient::new(&self.transport, &kind);
        let reply =
            api.create(&id, &json!({ "apiVersion": kind.api_version, "kind": kind.name, "spec": spec })).await?;
        let review: Value = serde_json::from_str(&reply.json).map_err(|error| api.failure("create", "", error))?;
        Ok(review["status"].clone())
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    Some(token.trim()).filter(|token| scheme.eq_ignore_ascii_case("bearer") && !token.is_empty())
}

fn unauthorized() -> Answer {
    let mut answer = text(StatusCode::UNAUTHORIZED, "401 the metrics need a bearer token that the cluster accepts\n");
    answer.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    answer
}
