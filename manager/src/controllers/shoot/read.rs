//! Reads a Shoot's objects live from a cluster, without a cache.

use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use http::{HeaderValue, Request, header::ACCEPT};
use k8s_openapi::{api::core::v1::Namespace, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::core::DynamicObject;
use serde::Deserialize;
use serde_json::{Value, json};
use troupe_actors::{Key, Metadata, Selector};

use super::{
    apply::{Cluster, ClusterError},
    blueprint::Home,
    object::{Id, Inventory, Kind},
    plan::Nodes,
};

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

    /// Reads the PodDisruptionBudgets. This is separate because only a highly available control plane has any, and
    /// Troupe 0.1.0's RBAC roles do not allow listing them.
    pub(super) async fn read_budgets(&self, home: &Home, seen: &mut Inventory) -> Result<(), ClusterError> {
        self.read_all(Kind::PodDisruptionBudget, Some(&home.namespace), Selector::default(), seen).await
    }

    pub(super) async fn read_all(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        selector: Selector,
        seen: &mut Inventory,
    ) -> Result<(), ClusterError> {
        let objects = self.api(kind).list::<Value>(&self.cx, namespace, selector).await?;
        objects.into_iter().flatten().for_each(|object| seen.saw(id_of(kind, &object), object));
        Ok(())
    }

    /// Reads the Events that say why a StatefulSet could not create its Pod.
    pub(super) async fn read_refusals(&self, home: &Home, seen: &mut Inventory) -> Result<(), ClusterError> {
        let refusals = Selector::fields("involvedObject.kind=StatefulSet,reason=FailedCreate");
        self.read_all(Kind::Event, Some(&home.namespace), refusals, seen).await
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
        /// Metadata without the fields that a tenant can make large.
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

    /// Reads the nodes as the table that `kubectl get nodes` shows, which is a fiftieth of the size of the full
    /// objects.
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
}

fn id_of(kind: Kind, object: &Value) -> Id {
    let [namespace, name] = ["namespace", "name"].map(|field| object["metadata"][field].as_str().unwrap_or_default());
    kind.named(namespace, name)
}
