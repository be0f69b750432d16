//! Reads objects from a cluster, and carries out actions on it. It makes no choices.

use std::{error::Error, time::Duration};

use futures::{AsyncReadExt, future::try_join_all};
use http::{Method, Request, StatusCode, header};
use k8s_openapi::jiff::Timestamp;
use kube::core::Status;
use serde_json::{Value, json};
use tracing::Instrument;

use super::{
    blueprint::Home,
    credentials::{ROOTS, roots_secret},
    object::{Id, Inventory, Kind, Manifest, items},
    pki::{PkiError, Roots},
    plan::Action,
};

const JSON: &str = "application/json";
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

const ON_THE_SEED: [Kind; 8] = [
    Kind::ConfigMap,
    Kind::Deployment,
    Kind::NetworkPolicy,
    Kind::PersistentVolumeClaim,
    Kind::Pod,
    Kind::Secret,
    Kind::Service,
    Kind::StatefulSet,
];

/// It never holds the body of a request or of a successful reply.
#[derive(Debug, thiserror::Error)]
pub(super) enum RemoteError {
    #[error("{method} {path} failed: {cause}")]
    Request { method: Method, path: String, code: Option<u16>, cause: String },
    #[error(transparent)]
    Pki(#[from] PkiError),
}

impl RemoteError {
    /// Whether the object changed after it was read, which the next reading cures.
    pub(super) fn is_conflict(&self) -> bool {
        matches!(self, Self::Request { code: Some(409), .. })
    }
}

#[derive(Clone)]
pub(super) struct Remote(pub(super) kube::Client);

impl Remote {
    /// A control plane's namespace, and what is in it unless it is somebody else's.
    pub(super) async fn read_home(&self, home: &Home) -> Result<Inventory, RemoteError> {
        let mut seen = self.read([home.namespace_id()]).await?;
        if seen.get(&home.namespace_id()).is_some_and(|namespace| home.may_use(namespace)) {
            let list = async |kind: Kind| self.send(Method::GET, &kind.path(&home.namespace), None, JSON).await;
            for (kind, list) in ON_THE_SEED.into_iter().zip(try_join_all(ON_THE_SEED.map(list)).await?) {
                seen.listed_at.extend(list["metadata"]["resourceVersion"].as_str().map(|it| (kind, it.to_owned())));
                for object in items(&list["items"]) {
                    seen.saw(home.id(kind, object["metadata"]["name"].as_str().unwrap_or_default()), object.clone());
                }
            }
        }
        Ok(seen)
    }

    pub(super) async fn read(&self, ids: impl IntoIterator<Item = Id>) -> Result<Inventory, RemoteError> {
        self.read_as(ids, JSON).await
    }

    pub(super) async fn read_metadata(&self, id: Id) -> Result<Inventory, RemoteError> {
        self.read_as([id], METADATA_ONLY).await
    }

    /// Calls `changed` at each sign of a change in a collection since `version`, until `span` is over.
    pub(super) async fn watch(
        &self,
        path: &str,
        version: &str,
        span: Duration,
        changed: impl Fn(),
    ) -> Result<(), Box<dyn Error>> {
        let uri = format!("{path}?watch=true&resourceVersion={version}&timeoutSeconds={}", span.as_secs());
        let request = Request::get(uri).header(header::ACCEPT, METADATA_ONLY).body(Vec::new())?;
        let (mut events, mut chunk) = (std::pin::pin!(self.0.request_stream(request).await?), [0; 1024]);
        while events.read(&mut chunk).await? > 0 {
            changed();
        }
        Ok(())
    }

    /// The UID of `kube-system`, if the API server says that it is ready.
    pub(super) async fn identity(&self) -> Result<String, RemoteError> {
        self.text(Method::GET, "/readyz", None, "*/*").await?;
        let path = Kind::Namespace.named("", "kube-system").path();
        self.field(Method::GET, &path, None, "/metadata/uid").await
    }

    pub(super) async fn token(&self, account: &Id, seconds: u64) -> Result<String, RemoteError> {
        let request = json!({ "spec": { "expirationSeconds": seconds } });
        self.field(Method::POST, &format!("{}/token", account.path()), Some(request), "/status/token").await
    }

    /// Each write is conditional on what `seen` has, and its result goes there.
    pub(super) async fn apply(
        &self,
        actions: Vec<Action>,
        home: &Home,
        seen: &mut Inventory,
    ) -> Result<(), RemoteError> {
        for action in actions {
            match resolve(action, home, seen, Timestamp::now())? {
                Write::Put(manifest) => {
                    let stored = self.put(&manifest, seen).await?;
                    seen.wrote(manifest, stored);
                }
                Write::Stop(id) => {
                    let patch = json!({ "metadata": { "uid": uid(&id, seen) }, "spec": { "replicas": 0 } });
                    let stored = self.send(Method::PATCH, &id.path(), Some(patch), JSON).await?;
                    seen.saw(id, stored);
                }
                Write::Delete(id) => {
                    let metadata = seen.get(&id).map(|live| &live["metadata"]).unwrap_or(&Value::Null);
                    let options = json!({ "preconditions": { "uid": metadata["uid"], "resourceVersion": metadata["resourceVersion"] } });
                    let reply = found(self.send(Method::DELETE, &id.path(), Some(options), JSON).await)?;
                    match reply.filter(super::object::is_deleting) {
                        Some(lingering) => seen.saw(id, lingering),
                        None => seen.lost(&id),
                    }
                }
            }
        }
        Ok(())
    }

    async fn put(&self, manifest: &Manifest, seen: &Inventory) -> Result<Value, RemoteError> {
        let id = &manifest.id;
        match seen.get(id) {
            Some(live) => self.send(Method::PUT, &id.path(), Some(manifest.over(live)), JSON).await,
            None => self.send(Method::POST, &id.kind.path(&id.namespace), Some(manifest.body.clone()), JSON).await,
        }
    }

    async fn read_as(&self, ids: impl IntoIterator<Item = Id>, accept: &str) -> Result<Inventory, RemoteError> {
        let get = async |id: Id| {
            found(self.send(Method::GET, &id.path(), None, accept).await).map(|object| Some((id, object?)))
        };
        let mut seen = Inventory::default();
        for (id, object) in try_join_all(ids.into_iter().map(get)).await?.into_iter().flatten() {
            seen.saw(id, object);
        }
        Ok(seen)
    }

    async fn field(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
        pointer: &str,
    ) -> Result<String, RemoteError> {
        let reply = self.send(method.clone(), path, body, JSON).await?;
        let field = reply.pointer(pointer).and_then(Value::as_str).map(String::from);
        field.ok_or_else(|| failure(method, path, None, format!("the reply has no {pointer}")))
    }

    /// Decodes the reply itself, because kube logs one that it cannot.
    async fn send(&self, method: Method, path: &str, body: Option<Value>, accept: &str) -> Result<Value, RemoteError> {
        let reply = self.text(method.clone(), path, body, accept).await?;
        serde_json::from_str(&reply).map_err(|_| failure(method, path, None, "the reply is not JSON".into()))
    }

    async fn text(&self, method: Method, path: &str, body: Option<Value>, accept: &str) -> Result<String, RemoteError> {
        let content = if method == Method::PATCH { "application/merge-patch+json" } else { JSON };
        let request = Request::builder()
            .method(&method)
            .uri(path)
            .header(header::ACCEPT, accept)
            .header(header::CONTENT_TYPE, content);
        let request = request.body(body.map(|body| body.to_string().into_bytes()).unwrap_or_default());
        let request = request.map_err(|error| failure(method.clone(), path, None, error.to_string()))?;
        self.0.request_text(request).instrument(tracing::debug_span!("request", %method, path)).await.map_err(|error| {
            match error {
                kube::Error::Api(status) => failure(method, path, Some(status.code), complaint(path, &status)),
                other => failure(method, path, None, root_cause(&other)),
            }
        })
    }
}

/// An action with its keys made.
pub(super) enum Write {
    Put(Manifest),
    Stop(Id),
    Delete(Id),
}

pub(super) fn resolve(action: Action, home: &Home, seen: &Inventory, now: Timestamp) -> Result<Write, PkiError> {
    let roots = || Roots::read(seen.get(&home.id(Kind::Secret, ROOTS)).unwrap_or(&Value::Null));
    Ok(match action {
        Action::Put(manifest) => Write::Put(manifest),
        Action::Stop(id) => Write::Stop(id),
        Action::Delete(id) => Write::Delete(id),
        Action::GenerateRoots => Write::Put(roots_secret(home, &Roots::generate(now)?, now)),
        Action::RenewRoots => Write::Put(roots_secret(home, &roots()?.renewed(now)?, now)),
        Action::Issue(bundle) => Write::Put(bundle.issue(home, &roots()?, now)?),
    })
}

fn uid<'a>(id: &Id, seen: &'a Inventory) -> Option<&'a Value> {
    seen.get(id).map(|live| &live["metadata"]["uid"])
}

fn found(reply: Result<Value, RemoteError>) -> Result<Option<Value>, RemoteError> {
    match reply {
        Err(RemoteError::Request { code: Some(404), .. }) => Ok(None),
        other => other.map(Some),
    }
}

fn failure(method: Method, path: &str, code: Option<u16>, cause: String) -> RemoteError {
    RemoteError::Request { method, path: path.into(), code, cause }
}

/// What a server said in refusing a request, as far as a Shoot's owner may read it.
fn complaint(path: &str, status: &Status) -> String {
    if path.strip_prefix("/api/v1/namespaces/").is_some_and(|rest| rest.split('/').nth(1) == Some("secrets")) {
        let code = StatusCode::from_u16(status.code).unwrap_or(StatusCode::BAD_GATEWAY);
        return format!("the server answered {code}. Its reason is withheld, since it could quote the Secret");
    }
    // `/readyz` lists the dozens of checks that passed too.
    let lines = status.message.lines().filter(|line| !line.starts_with("[+]"));
    lines.collect::<Vec<_>>().join("; ")
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_quoted_unless_it_is_about_a_secret() {
        let status = serde_json::from_value(json!({ "code": 403, "message": "denied: hunter2" })).unwrap();
        for path in [Kind::Secret.path("home"), Kind::Secret.named("home", "roots").path()] {
            let said = complaint(&path, &status);
            assert!(said.contains("403 Forbidden") && !said.contains("hunter2"), "{said}");
        }
        assert_eq!(complaint(&Kind::Service.named("secrets", "secrets").path(), &status), "denied: hunter2");
    }
}
