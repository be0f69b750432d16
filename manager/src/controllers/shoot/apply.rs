//! Carries out a plan's actions on a cluster. It makes no choices.

use std::time::Duration;

use http::StatusCode;
use k8s_openapi::{
    api::{
        authentication::v1::{TokenRequest, TokenRequestSpec},
        core::v1::ServiceAccount,
    },
    jiff::Timestamp,
};
use kube::core::{DynamicObject, ObjectMeta};
use serde::Deserialize;
use serde_json::{Value, json};
use troupe_actors::{Api, ClusterContext, RawClient, RequestError};

use super::{
    blueprint::Home,
    credentials::{ROOTS, roots_secret},
    object::{Id, Inventory, Kind, Manifest},
    pki::{PkiError, Roots},
    plan::Action,
};
use crate::seeds::root_cause;

/// A failed request to a cluster. The message may be shown to the Shoot's owner.
#[derive(Debug, thiserror::Error)]
pub(super) enum ClusterError {
    #[error(transparent)]
    Request(#[from] RequestError),
    #[error("cannot write the {0}: the server answered {1}. Its reason is withheld, since it could quote the Secret")]
    SecretRefused(Id, StatusCode),
    #[error("cannot {0}: {1}")]
    Other(&'static str, String),
    #[error(transparent)]
    Pki(#[from] PkiError),
}

impl ClusterError {
    /// Whether the object changed after it was read. Reading it again resolves that.
    pub(super) fn is_conflict(&self) -> bool {
        match self {
            Self::Request(error) => error.code() == Some(409),
            Self::SecretRefused(_, code) => *code == StatusCode::CONFLICT,
            Self::Other(..) | Self::Pki(_) => false,
        }
    }

    fn of_write(id: &Id, error: RequestError) -> Self {
        match error.code().filter(|_| id.kind == Kind::Secret) {
            Some(code) => Self::SecretRefused(id.clone(), code.try_into().unwrap_or(StatusCode::BAD_GATEWAY)),
            None => Self::Request(error),
        }
    }

    pub(super) fn of_call(what: &'static str, error: &kube::Error) -> Self {
        let kube::Error::Api(status) = error else { return Self::Other(what, root_cause(error)) };
        // Leave out the dozens of passing checks that `/readyz` lists too.
        let lines = status.message.lines().filter(|line| !line.starts_with("[+]"));
        Self::Other(what, lines.collect::<Vec<_>>().join("; "))
    }
}

/// A cluster that has some of a Shoot's objects: its Seed, the Shoot itself, or the one that Troupe runs on.
pub(super) struct Cluster<'a> {
    pub(super) client: &'a RawClient,
    pub(super) cx: ClusterContext<'a>,
}

impl Cluster<'_> {
    pub(super) async fn token(&self, account: &Id, lifetime: Duration) -> Result<String, ClusterError> {
        const WHAT: &str = "request a token";
        let spec = TokenRequestSpec { expiration_seconds: lifetime.as_secs().try_into().ok(), ..Default::default() };
        let request = TokenRequest { spec, ..Default::default() };
        let accounts = kube::Api::<ServiceAccount>::namespaced(self.client.get(&self.cx), &account.namespace);
        let reply = accounts.create_token_request(&account.name, &Default::default(), &request).await;
        let status = reply.map_err(|error| ClusterError::of_call(WHAT, &error))?.status;
        status.map(|status| status.token).ok_or_else(|| ClusterError::Other(WHAT, "the reply has no token".into()))
    }

    /// Performs the actions in order. Each write is conditional on the version in `seen`, and updates `seen`.
    pub(super) async fn apply(
        &self,
        actions: Vec<Action>,
        home: &Home,
        seen: &mut Inventory,
    ) -> Result<(), ClusterError> {
        for action in actions {
            let write = resolve(action, home, seen, Timestamp::now())?;
            let (Write::Put(Manifest { id, .. }) | Write::Patch(id, _) | Write::Delete(id)) = &write;
            let id = id.clone();
            self.write(&id, write, seen).await.map_err(|error| ClusterError::of_write(&id, error))?;
        }
        Ok(())
    }

    async fn write(&self, id: &Id, write: Write, seen: &mut Inventory) -> Result<(), RequestError> {
        let (api, cx, live) = (self.api(id.kind), &self.cx, seen.get(id));
        let as_read = live.and_then(|live| ObjectMeta::deserialize(&live["metadata"]).ok()).unwrap_or_default();
        match write {
            Write::Put(manifest) => {
                let stored = match live {
                    Some(live) => api.replace(cx, &as_read, manifest.over(live)).await?,
                    None => api.create(cx, &manifest.in_its_namespace()).await?,
                };
                seen.wrote(manifest, json!(stored));
            }
            Write::Patch(id, patch) => seen.saw(id, json!(api.patch(cx, &as_read, patch).await?)),
            Write::Delete(id) => {
                api.delete(cx, &as_read).await?;
                // Read it back, since a finalizer may keep it. Not a Secret: no plan waits for one to be deleted, and
                // its data may not be ours to read.
                let held = if id.kind == Kind::Secret { None } else { self.get(&id).await? };
                seen.note(id, held.filter(super::object::is_deleting));
            }
        }
        Ok(())
    }

    pub(super) async fn get(&self, id: &Id) -> Result<Option<Value>, RequestError> {
        self.api(id.kind).get(&self.cx, &id.key()).await
    }

    pub(super) fn api(&self, kind: Kind) -> Api<DynamicObject> {
        self.client.dynamic_api(&kind.dynamic())
    }
}

/// An [`Action`] as an API request, with any keys and certificates generated.
pub(super) enum Write {
    Put(Manifest),
    Patch(Id, Value),
    Delete(Id),
}

pub(super) fn resolve(action: Action, home: &Home, seen: &Inventory, now: Timestamp) -> Result<Write, PkiError> {
    let roots = || Roots::read(seen.get(&home.id(Kind::Secret, ROOTS)).unwrap_or(&Value::Null));
    Ok(match action {
        Action::Put(manifest) => Write::Put(manifest),
        Action::Stop(id) => Write::Patch(id, json!({ "spec": { "replicas": 0 } })),
        Action::Resize(id, size) => {
            Write::Patch(id, json!({ "spec": { "resources": { "requests": { "storage": size } } } }))
        }
        Action::Label(id, key, value) => Write::Patch(id, json!({ "metadata": { "labels": { key: value } } })),
        Action::Delete(id) => Write::Delete(id),
        Action::GenerateRoots => Write::Put(roots_secret(home, &Roots::generate(now)?)),
        Action::RenewRoots => Write::Put(roots_secret(home, &roots()?.renewed(now)?)),
        Action::Rotate => Write::Put(roots_secret(home, &roots()?.rotated(now)?)),
        Action::Issue(bundle) => Write::Put(bundle.issue(home, &roots()?, now)?),
    })
}
