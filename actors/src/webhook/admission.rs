//! Answering an AdmissionReview with an author's defaulter or validator.

use std::{fmt, sync::Arc};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::StatusCode;
use k8s_openapi::api::authentication::v1::UserInfo;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    hook::{Action, Handler, Reply, Webhook, decode, request_in},
    patch,
};
use crate::{
    core::{Kind, View, printable},
    telemetry::{CallOutcome, spans},
};

/// A write that a validator is asked about. See [`Setup::validates`](crate::Setup::validates).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Admission<K> {
    /// The object as it would be stored, or the one that would be deleted.
    pub object: K,
    /// The stored object that an update replaces. It is also `None` if that does not decode, so that it can be mended.
    pub old: Option<K>,
    /// Who writes.
    pub user: UserInfo,
    /// Whether nothing will be stored, as with `kubectl --dry-run=server`.
    pub dry_run: bool,
}

impl<K> Admission<K> {
    /// The creation of `object` by nobody in particular, for testing a validator.
    pub fn new(object: K) -> Self {
        Self { object, old: None, user: UserInfo::default(), dry_run: false }
    }
}

/// A validator's answer. The default allows the write.
///
/// It displays as its denials, each as `field: message`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    denials: Vec<(String, String)>,
    warnings: Vec<String>,
}

impl Verdict {
    /// Refuses the write because of a field, such as `spec.schedule`. The user is told of every denial.
    pub fn deny(&mut self, field: impl Into<String>, message: impl fmt::Display) {
        self.denials.push((field.into(), message.to_string()));
    }

    /// Gives the user a warning, whether or not the write is allowed.
    pub fn warn(&mut self, message: impl fmt::Display) {
        // The API server drops one that has a control character.
        self.warnings.push(printable(&message.to_string()));
    }

    /// Whether nothing was denied.
    pub fn is_allowed(&self) -> bool {
        self.denials.is_empty()
    }

    /// The warnings, in the order in which they were given.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn denying((field, message): (String, String)) -> Self {
        Self { denials: vec![(field, message)], warnings: Vec::new() }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let denials: Vec<_> = self.denials.iter().map(|(field, message)| format!("{field}: {message}")).collect();
        f.write_str(&denials.join("; "))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    uid: String,
    name: String,
    namespace: Option<String>,
    user_info: UserInfo,
    object: Value,
    old_object: Value,
    dry_run: bool,
}

impl Webhook {
    pub(crate) fn defaulting<K: View + Serialize>(
        controller: &'static str,
        kind: Kind,
        default: impl Fn(&mut K) + Send + Sync + 'static,
    ) -> Self {
        let handler = handler(&kind, async move |request: &Request| {
            let mut object = match decode::<K>(&request.object) {
                Ok(object) => object,
                Err(fault) => return Ok((Verdict::denying(fault), None)),
            };
            let encode = |object: &K| serde_json::to_value(object).map_err(|error| format!("cannot encode: {error}"));
            let before = encode(&object)?;
            default(&mut object);
            Ok((Verdict::default(), patch::between(&request.object, &before, &encode(&object)?)))
        });
        Self::new(Action::Default, controller, kind, handler)
    }

    pub(crate) fn validating<K: View>(
        action: Action,
        controller: &'static str,
        kind: Kind,
        validate: impl AsyncFn(Admission<K>) -> Result<Verdict, String> + Send + Sync + 'static,
    ) -> Self {
        let handler = handler(&kind, async move |request: &Request| {
            let (object, old) = match action {
                Action::ValidateDelete => (&request.old_object, &Value::Null),
                _ => (&request.object, &request.old_object),
            };
            let old = Some(old).filter(|old| !old.is_null()).and_then(|old| decode(old).ok());
            let (user, dry_run) = (request.user_info.clone(), request.dry_run);
            match decode(object) {
                Ok(object) => Ok((validate(Admission { object, old, user, dry_run }).await?, None)),
                Err(fault) => Ok((Verdict::denying(fault), None)),
            }
        });
        Self::new(action, controller, kind, handler)
    }
}

/// `judge` gives a verdict and perhaps a JSON patch. Its error fails the call, so that the failure policy decides.
fn handler(
    kind: &Kind,
    judge: impl AsyncFn(&Request) -> Result<(Verdict, Option<String>), String> + Send + Sync + 'static,
) -> Handler {
    let shared = Arc::new((kind.clone(), judge));
    Arc::new(move |body| {
        let shared = shared.clone();
        Box::pin(async move {
            let ((kind, judge), request) = (&*shared, request_in::<Request>(&body)?);
            spans::name_object(&kind.name, request.namespace.as_deref(), &request.name);
            let (verdict, patch) = judge(&request).await.map_err(|why| (StatusCode::INTERNAL_SERVER_ERROR, why))?;
            review(kind, &request, &verdict, patch)
        })
    })
}

fn review(kind: &Kind, request: &Request, verdict: &Verdict, patch: Option<String>) -> Reply {
    let mut response = json!({ "uid": request.uid, "allowed": verdict.is_allowed(), "warnings": verdict.warnings });
    if let Some(patch) = patch {
        (response["patchType"], response["patch"]) = ("JSONPatch".into(), BASE64_STANDARD.encode(patch).into());
    }
    if !verdict.is_allowed() {
        let cause = |(field, message): &_| json!({ "reason": "FieldValueInvalid", "field": field, "message": message });
        let causes: Vec<_> = verdict.denials.iter().map(cause).collect();
        response["status"] = json!({
            "status": "Failure", "code": 422, "reason": "Invalid", "message": verdict.to_string(),
            "details": { "group": kind.group, "kind": kind.name, "name": request.name, "causes": causes },
        });
    }
    let review = json!({ "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response });
    Ok((review.to_string().into(), if verdict.is_allowed() { CallOutcome::Allowed } else { CallOutcome::Denied }))
}
