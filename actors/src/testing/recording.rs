//! Records each request, and returns the minimal response that lets the reconcile continue.

use std::{collections::BTreeMap, fmt, mem};

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, Uri, header::CONTENT_TYPE};
use k8s_openapi::api::core::v1::Event;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    objects::{self, Objects},
    selectors,
};
use crate::{
    client::Stub,
    core::{Id, Selector},
};

const VERBS: [&str; 7] = ["get", "list", "create", "update", "patch", "apply", "delete"];

/// A placeholder URL for the home cluster. Nothing is ever sent there.
pub(super) fn home() -> Uri {
    Uri::from_static("https://home.invalid")
}

/// A write request that the harness recorded. It displays as `patch deployments/status shop/web`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Write {
    /// `create`, `update`, `patch`, `apply` or `delete`.
    pub verb: &'static str,
    /// The plural, with any subresource: `deployments` or `deployments/status`.
    pub resource: String,
    /// The object's namespace.
    pub namespace: Option<String>,
    /// The object's name. It is empty if the server was to generate it.
    pub name: String,
    /// The object, the patch or the options of a delete, as sent.
    pub body: Value,
    /// The URL of the API server, unless it is the home cluster's.
    pub server: Option<String>,
}

impl Write {
    fn id(&self) -> Id {
        Id::new(self.namespace.as_deref(), &self.name)
    }
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.verb, self.resource, self.id().as_str())
    }
}

pub(super) enum Scripted {
    Failure(u16),
    Reply(Value),
}

#[derive(Default)]
pub(super) struct Recording {
    pub(super) state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) objects: Objects,
    /// By `verb resource`.
    script: Vec<(String, Scripted)>,
    writes: Vec<Write>,
    events: Vec<Event>,
}

impl Recording {
    #[track_caller]
    pub(super) fn script(&self, verb: &str, resource: &str, scripted: Scripted) {
        assert!(VERBS.contains(&verb), "{verb:?} is none of the verbs {VERBS:?}");
        self.state.lock().script.push((format!("{verb} {resource}"), scripted));
    }

    /// The writes and Events since the last call, and what is left of the script.
    pub(super) fn take(&self) -> (Vec<Write>, Vec<Event>, Vec<String>) {
        let State { script, writes, events, .. } = &mut *self.state.lock();
        (mem::take(writes), mem::take(events), script.drain(..).map(|(request, _)| request).collect())
    }
}

impl Stub for Recording {
    fn answer(&self, server: &Uri, request: Request<Bytes>) -> Response<String> {
        let (call, state) = (Call::new(server, &request), &mut *self.state.lock());
        state.record(&call);
        let wanted = format!("{} {}", call.target.verb, call.target.resource);
        let scripted = state.script.iter().position(|(request, _)| *request == wanted);
        let scripted = scripted.map(|index| state.script.remove(index).1);
        let (code, body) = match scripted.unwrap_or_else(|| state.reply(&call)) {
            Scripted::Reply(Value::Array(items)) => {
                (200, json!({ "metadata": { "resourceVersion": "1" }, "items": items }))
            }
            Scripted::Reply(body) => (200, body),
            Scripted::Failure(code) => (code, call.status(code)),
        };
        let mut response = Response::new(body.to_string());
        *response.status_mut() = StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        response
    }
}

impl State {
    fn record(&mut self, Call { target, query, .. }: &Call) {
        let is_event = (target.verb, target.resource.as_str()) == ("create", "events");
        if let Some(event) = is_event.then(|| serde_json::from_value(target.body.clone()).ok()).flatten() {
            self.events.push(event);
        } else if !matches!(target.verb, "get" | "list")
            && !query.contains_key("dryRun")
            && target.body.get("dryRun").is_none()
        {
            self.writes.push(target.clone());
        }
    }

    /// A read gets what the test has put. A write gets back what it sent, on top of that if it is a patch.
    fn reply(&self, Call { target, api_version, plural, query }: &Call) -> Scripted {
        let objects = self.objects.of(api_version, plural).filter(|_| target.server.is_none());
        let given = objects.and_then(|objects| objects.get(&target.id())).cloned();
        let mut object = match target.verb {
            "get" => return given.map_or(Scripted::Failure(404), Scripted::Reply),
            "list" => {
                let (labels, fields) = (query.get("labelSelector").cloned(), query.get("fieldSelector").cloned());
                let selector = Selector { labels, fields };
                let mut items = Vec::new();
                for (id, object) in objects.into_iter().flatten() {
                    let Ok(suits) = selectors::matches(&selector, object) else { return Scripted::Failure(400) };
                    if suits && (target.namespace.is_none() || target.namespace.as_deref() == id.namespace()) {
                        items.push(object.clone());
                    }
                }
                return Scripted::Reply(items.into());
            }
            "delete" => return Scripted::Reply(json!({ "apiVersion": "v1", "kind": "Status", "status": "Success" })),
            "patch" | "apply" => given.unwrap_or_else(|| json!({ "metadata": { "name": target.name } })),
            _ => json!({ "metadata": {} }),
        };
        match serde_json::from_value::<json_patch::Patch>(target.body.clone()) {
            Ok(operations) => _ = json_patch::patch(&mut object, &operations),
            Err(_) => json_patch::merge(&mut object, &target.body),
        }
        if let Some((metadata, namespace)) =
            object.get_mut("metadata").and_then(Value::as_object_mut).zip(target.namespace.clone())
        {
            metadata.insert("namespace".into(), namespace.into());
        }
        objects::complete(&mut object, plural, &target.id(), 1);
        Scripted::Reply(object)
    }
}

/// A request, as the API server would read it.
struct Call {
    /// Reads are described in the same terms as writes.
    target: Write,
    api_version: String,
    plural: String,
    query: BTreeMap<String, String>,
}

impl Call {
    fn new(server: &Uri, request: &Request<Bytes>) -> Self {
        let segments: Vec<_> = request.uri().path().split('/').filter(|segment| !segment.is_empty()).collect();
        let (api_version, rest) = match segments.as_slice() {
            ["api", version, rest @ ..] => ((*version).to_owned(), rest),
            ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
            _ => (String::new(), &[][..]),
        };
        let (namespace, rest) = match rest {
            ["namespaces", _, "status" | "finalize"] => (None, rest),
            ["namespaces", namespace, inner @ ..] if !inner.is_empty() => (Some((*namespace).to_owned()), inner),
            _ => (None, rest),
        };
        let is_apply = request.headers().get(CONTENT_TYPE).is_some_and(|it| it == "application/apply-patch+yaml");
        let verb = match *request.method() {
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH if is_apply => "apply",
            Method::PATCH => "patch",
            Method::DELETE => "delete",
            _ if rest.len() == 1 => "list",
            _ => "get",
        };
        let body: Value = serde_json::from_slice(request.body()).unwrap_or_default();
        let plural = rest.first().copied().unwrap_or_default().to_owned();
        let target = Write {
            verb,
            resource: rest.get(2).map_or(plural.clone(), |subresource| format!("{plural}/{subresource}")),
            namespace,
            name: rest.get(1).copied().or(body["metadata"]["name"].as_str()).unwrap_or_default().to_owned(),
            body,
            server: (*server != home()).then(|| server.to_string()),
        };
        let query = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()).into_owned().collect();
        Self { target, api_version, plural, query }
    }

    fn status(&self, code: u16) -> Value {
        let reason = match code {
            409 if self.target.verb == "create" => "AlreadyExists".into(),
            422 => "Invalid".into(),
            500 => "InternalError".into(),
            _ => StatusCode::from_u16(code)
                .ok()
                .and_then(|code| code.canonical_reason())
                .unwrap_or_default()
                .replace(' ', ""),
        };
        json!({
            "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason,
            "message": format!("the harness answers {code} {reason}"),
            "details": { "name": self.target.name, "kind": self.plural },
        })
    }
}
