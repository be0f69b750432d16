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
    /// The stored object that an update replaces. `None` for a create or delete, and also if the stored object does not
    /// decode, so that an update can repair it.
    pub old: Option<K>,
    /// The user who made the request.
    pub user: UserInfo,
    /// Whether nothing will be stored, as with `kubectl --dry-run=server`.
    pub dry_run: bool,
}

impl<K> Admission<K> {
    /// A request to create `object`, from an empty user. Use it to test a validator.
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
        // The API server drops a warning that has a control character.
        self.warnings.push(printable(&message.to_string()));
    }

    /// Whether nothing was denied.
    pub fn is_allowed(&self) -> bool {
        self.denials.is_empty()
    }

    /// The field and the message of each denial, in the order in which they were given.
    pub fn denials(&self) -> &[(String, String)] {
        &self.denials
    }

    /// The warnings, in the order in which they were given.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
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

impl Request {
    /// The verdict on an object that does not decode. One that is being deleted must be able to lose its finalizers.
    fn undecodable(&self, fault: (String, String)) -> Verdict {
        let is_leaving = !self.old_object["metadata"]["deletionTimestamp"].is_null();
        let objects = [&self.object, &self.old_object].into_iter().filter_map(Value::as_object);
        let mut fields = objects.flat_map(|object| object.keys()).filter(|field| *field != "metadata");
        let is_allowed = is_leaving && fields.all(|field| self.object[field] == self.old_object[field]);
        Verdict { denials: if is_allowed { Vec::new() } else { vec![fault] }, warnings: Vec::new() }
    }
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
                Err(fault) => return Ok((request.undecodable(fault), None)),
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
                // The user sent nothing wrong, and the validator cannot be asked, so the failure policy decides.
                Err((field, why)) if action == Action::ValidateDelete => {
                    Err(format!("the stored object does not decode: {field}: {why}"))
                }
                Err(fault) => Ok((request.undecodable(fault), None)),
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

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;

    use super::*;

    fn validator(action: Action) -> Webhook {
        Webhook::validating::<ConfigMap>(action, "test", Kind::of::<ConfigMap>(), async |_| Ok(Verdict::default()))
    }

    /// It does not decode, since `data` is no map.
    fn broken(data: u8, metadata: Value) -> Value {
        json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data })
    }

    async fn allows(hook: &Webhook, old: Value, new: Value) -> Result<bool, String> {
        let review = json!({ "request": { "oldObject": old, "object": new } });
        let (_, outcome) = (hook.handler)(review.to_string().into()).await.map_err(|(_, why)| why)?;
        Ok(matches!(outcome, CallOutcome::Allowed))
    }

    #[tokio::test]
    async fn an_object_that_does_not_decode_is_denied_all_but_the_end_of_its_deletion() {
        let leaving = |finalizers| json!({ "deletionTimestamp": "2030-01-01T00:00:00Z", "finalizers": finalizers });
        let (held, released) = (broken(1, leaving(json!(["a/b"]))), broken(1, leaving(json!([]))));
        let defaulter = Webhook::defaulting::<ConfigMap>("test", Kind::of::<ConfigMap>(), |_| {});
        for hook in [defaulter, validator(Action::Validate)] {
            assert_eq!(allows(&hook, held.clone(), released.clone()).await, Ok(true));
            assert_eq!(allows(&hook, held.clone(), broken(2, leaving(json!([])))).await, Ok(false));
            assert_eq!(allows(&hook, broken(1, json!({})), broken(1, json!({}))).await, Ok(false));
            assert_eq!(allows(&hook, Value::Null, released.clone()).await, Ok(false));
        }
    }

    #[tokio::test]
    async fn deleting_an_object_that_does_not_decode_is_left_to_the_failure_policy() {
        let answer = allows(&validator(Action::ValidateDelete), broken(1, json!({})), Value::Null).await;
        assert!(answer.unwrap_err().starts_with("the stored object does not decode: data"));
    }
}
