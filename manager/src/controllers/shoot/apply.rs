//! Reads a Shoot's objects from a cluster, and carries out a plan's actions there. It makes no choices.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use http::{HeaderValue, Request, StatusCode, header::ACCEPT};
use k8s_openapi::{
    api::{
        authentication::v1::{TokenRequest, TokenRequestSpec},
        core::v1::{Namespace, ServiceAccount},
    },
    apimachinery::pkg::apis::meta::v1::OwnerReference,
    jiff::Timestamp,
};
use kube::core::{DynamicObject, ObjectMeta};
use serde::Deserialize;
use serde_json::{Value, json};
use troupe_actors::{Api, ClusterContext, Key, Metadata, RawClient, RequestError, Selector};

use super::{
    blueprint::Home,
    credentials::{ROOTS, roots_secret},
    object::{Id, Inventory, Kind, Manifest},
    pki::{PkiError, Roots},
    plan::{Action, Nodes},
};
use crate::seeds::root_cause;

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

const READS_AT_ONCE: usize = 16;

/// A Shoot's owner may read its text.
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
    /// Whether the object changed after it was read, which the next reading cures.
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

    fn of_call(what: &'static str, error: &kube::Error) -> Self {
        let kube::Error::Api(status) = error else { return Self::Other(what, root_cause(error)) };
        // `/readyz` lists the dozens of checks that passed too.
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
    /// A control plane's namespace, and what is in it unless it is somebody else's.
    pub(super) async fn read_home(&self, home: &Home) -> Result<Inventory, ClusterError> {
        let mut seen = self.read([home.namespace_id()]).await?;
        if seen.get(&home.namespace_id()).is_some_and(|namespace| home.may_use(namespace)) {
            let namespace = Some(home.namespace.as_str());
            let list = async |kind| self.api(kind).list::<Value>(&self.cx, namespace, Selector::default()).await;
            for (kind, list) in ON_THE_SEED.into_iter().zip(try_join_all(ON_THE_SEED.map(list)).await?) {
                list.into_iter().flatten().for_each(|object| seen.saw(id_of(kind, &object), object));
            }
        }
        Ok(seen)
    }

    pub(super) async fn read(&self, ids: impl IntoIterator<Item = Id>) -> Result<Inventory, ClusterError> {
        let get = async |id: Id| self.get(&id).await.map(|object| (id, object));
        let found: Vec<_> = stream::iter(ids).map(get).buffer_unordered(READS_AT_ONCE).try_collect().await?;
        let mut seen = Inventory::default();
        found.into_iter().for_each(|(id, object)| seen.note(id, object));
        Ok(seen)
    }

    /// The Events of Pods that a StatefulSet was refused.
    pub(super) async fn read_refusals(&self, home: &Home, seen: &mut Inventory) -> Result<(), ClusterError> {
        let refusals = Selector::fields("involvedObject.kind=StatefulSet,reason=FailedCreate");
        let events = self.api(Kind::Event).list::<Value>(&self.cx, Some(&home.namespace), refusals).await?;
        events.into_iter().flatten().for_each(|event| seen.saw(id_of(Kind::Event, &event), event));
        Ok(())
    }

    /// The metadata of what these labels select, in one namespace or in all.
    pub(super) async fn list_metadata(
        &self,
        kinds: &[Kind],
        namespace: Option<&str>,
        labels: &str,
    ) -> Result<Inventory, ClusterError> {
        #[derive(Deserialize)]
        struct Header {
            metadata: Identity,
        }
        /// Without the parts that a tenant can make large.
        #[derive(Deserialize, serde::Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Identity {
            namespace: Option<String>,
            name: String,
            uid: String,
            resource_version: String,
            deletion_timestamp: Option<String>,
            owner_references: Option<Vec<OwnerReference>>,
        }
        let list = async |kind: &Kind| {
            let api = self.client.dynamic_api::<Metadata<DynamicObject>>(&kind.dynamic());
            api.list::<Header>(&self.cx, namespace, Selector::labels(labels)).await
        };
        let mut seen = Inventory::default();
        for (kind, list) in kinds.iter().zip(try_join_all(kinds.iter().map(list)).await?) {
            for object in list.into_iter().flatten().map(|header| json!({ "metadata": header.metadata })) {
                seen.saw(id_of(*kind, &object), object);
            }
        }
        Ok(seen)
    }

    /// Reads the rows that `kubectl get nodes` would show, which are a fiftieth of the objects.
    pub(super) async fn nodes(&self) -> Result<Nodes, ClusterError> {
        #[derive(Deserialize)]
        struct Table {
            rows: Option<Vec<Row>>,
        }
        #[derive(Deserialize)]
        struct Row {
            cells: Vec<Value>,
        }
        let mut request = Request::new(Vec::new());
        *request.uri_mut() = http::Uri::from_static("/api/v1/nodes?includeObject=None&limit=5000");
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/json;as=Table;g=meta.k8s.io;v=v1"));
        let table = self.client.get(&self.cx).request::<Table>(request).await;
        let rows = table.map_err(|error| ClusterError::of_call("list the nodes", &error))?.rows.unwrap_or_default();
        let unready = rows.iter().filter_map(|row| match &row.cells[..] {
            [Value::String(name), Value::String(state), ..] if !state.starts_with("Ready") => Some(name.clone()),
            _ => None,
        });
        let unready: Vec<_> = unready.collect();
        let samples = self.read(unready.iter().take(3).map(|name| Kind::Node.named("", name))).await?;
        Ok(Nodes { count: rows.len(), unready, samples })
    }

    pub(super) async fn read_metadata(&self, id: Id) -> Result<Inventory, ClusterError> {
        let api = self.client.dynamic_api::<Metadata<DynamicObject>>(&id.kind.dynamic());
        let (found, mut seen) = (api.get(&self.cx, &id.key()).await?, Inventory::default());
        seen.note(id, found);
        Ok(seen)
    }

    /// The UID of `kube-system`, if the API server says that it is ready.
    pub(super) async fn identity(&self) -> Result<String, ClusterError> {
        let mut readyz = Request::new(Vec::new());
        *readyz.uri_mut() = http::Uri::from_static("/readyz");
        let ready = self.client.get(&self.cx).request_text(readyz).await;
        ready.map_err(|error| ClusterError::of_call("get /readyz", &error))?;
        let (namespaces, key) = (self.client.api::<Namespace>(), Key::new(None, "kube-system"));
        let uid = namespaces.get::<Namespace>(&self.cx, &key).await?.and_then(|system| system.metadata.uid);
        uid.ok_or_else(|| ClusterError::Other("identify the cluster", "it has no namespace kube-system".into()))
    }

    pub(super) async fn token(&self, account: &Id, lifetime: Duration) -> Result<String, ClusterError> {
        const WHAT: &str = "request a token";
        let spec = TokenRequestSpec { expiration_seconds: lifetime.as_secs().try_into().ok(), ..Default::default() };
        let request = TokenRequest { spec, ..Default::default() };
        let accounts = kube::Api::<ServiceAccount>::namespaced(self.client.get(&self.cx), &account.namespace);
        let reply = accounts.create_token_request(&account.name, &Default::default(), &request).await;
        let status = reply.map_err(|error| ClusterError::of_call(WHAT, &error))?.status;
        status.map(|status| status.token).ok_or_else(|| ClusterError::Other(WHAT, "the reply has none".into()))
    }

    /// Each write is conditional on what `seen` has, and its result goes there.
    pub(super) async fn apply(
        &self,
        actions: Vec<Action>,
        home: &Home,
        seen: &mut Inventory,
    ) -> Result<(), ClusterError> {
        for action in actions {
            let write = resolve(action, home, seen, Timestamp::now())?;
            let (Write::Put(Manifest { id, .. }) | Write::Stop(id) | Write::Delete(id)) = &write;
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
            Write::Stop(id) => seen.saw(id, json!(api.patch(cx, &as_read, json!({"spec": {"replicas": 0}})).await?)),
            Write::Delete(id) => {
                api.delete(cx, &as_read).await?;
                // A finalizer may hold it. No plan waits for a Secret to go, and its data is none of ours.
                let held = if id.kind == Kind::Secret { None } else { self.get(&id).await? };
                seen.note(id, held.filter(super::object::is_deleting));
            }
        }
        Ok(())
    }

    async fn get(&self, id: &Id) -> Result<Option<Value>, RequestError> {
        self.api(id.kind).get(&self.cx, &id.key()).await
    }

    fn api(&self, kind: Kind) -> Api<DynamicObject> {
        self.client.dynamic_api(&kind.dynamic())
    }
}

fn id_of(kind: Kind, object: &Value) -> Id {
    let [namespace, name] = ["namespace", "name"].map(|field| object["metadata"][field].as_str().unwrap_or_default());
    kind.named(namespace, name)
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
