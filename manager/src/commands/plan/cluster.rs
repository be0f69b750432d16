//! Reads a [`World`] from the API server, with `get` and `list` alone.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::apps::v1::{ControllerRevision, Deployment, StatefulSet};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, ListParams, TypeMeta};
use kube::{Api, Client};
use serde_json::{Value, json};

use super::Scope;
use super::world::{Id, Kind, Owned, World};

const PAGE: u32 = 500;
const TIME_LIMIT: Duration = Duration::from_secs(30);
const NAMESPACES_AT_ONCE: usize = 4;

pub(super) struct Cluster(pub Client);

impl Cluster {
    /// Reads all but what the daemons own, which depends on the daemons that a file adds.
    pub async fn read(&self, scope: &Scope, notes: &mut Vec<String>) -> Result<World> {
        let mut world = World::default();
        for kind in Kind::ALL.into_iter().filter(|&kind| scope.reads(kind)) {
            let resource = kind.resource();
            if kind != Kind::Node {
                world.crds.extend(self.crd(&resource, notes).await?.map(|crd| (kind, crd)));
            }
            if kind == Kind::Node && !scope.runs_nodepool(&world) {
                continue;
            }
            let mut namespaces: Vec<_> = scope.namespaces.iter().map(|name| Some(&**name)).collect();
            if namespaces.is_empty() || !kind.is_namespaced() {
                namespaces = vec![None];
            }
            for namespace in namespaces {
                let objects = self.list(&resource, namespace).await?;
                world.objects.extend(objects.into_iter().map(|object| (Id::of(kind, &object), object)));
            }
        }
        Ok(world)
    }

    pub async fn read_owned(&self, world: &mut World) -> Result<()> {
        let namespaces: BTreeSet<_> = world.all(Kind::YurtAppDaemon).map(|(id, _)| id.namespace.clone()).collect();
        let read = async |namespace: String| {
            let list = async |resource| self.list(&resource, Some(&namespace)).await;
            let owned = Owned {
                revisions: list(ApiResource::erase::<ControllerRevision>(&())).await?,
                deployments: list(ApiResource::erase::<Deployment>(&())).await?,
                stateful_sets: list(ApiResource::erase::<StatefulSet>(&())).await?,
            };
            anyhow::Ok((namespace, owned))
        };
        world.owned = stream::iter(namespaces).map(read).buffered(NAMESPACES_AT_ONCE).try_collect().await?;
        Ok(())
    }

    async fn crd(&self, resource: &ApiResource, notes: &mut Vec<String>) -> Result<Option<CustomResourceDefinition>> {
        let name = format!("{}.{}", resource.plural, resource.group);
        let api = Api::<CustomResourceDefinition>::all(self.0.clone());
        let failed = || format!("cannot get the CRD {name}");
        match limited(api.get_opt(&name)).await.with_context(failed)? {
            Err(kube::Error::Api(status)) if status.code == 403 => {
                notes.push(format!("no right to get the CRD {name}, so it is taken to be Troupe's"));
                Ok(None)
            }
            result => result.map_err(cause).with_context(failed),
        }
    }

    /// A kind that is not served has no objects.
    async fn list(&self, resource: &ApiResource, namespace: Option<&str>) -> Result<Vec<Value>> {
        let api: Api<DynamicObject> = match namespace {
            Some(namespace) => Api::namespaced_with(self.0.clone(), namespace, resource),
            None => Api::all_with(self.0.clone(), resource),
        };
        let failed = || format!("cannot list {}", resource.plural);
        let types = TypeMeta { api_version: resource.api_version.clone(), kind: resource.kind.clone() };
        let mut params = ListParams::default().limit(PAGE);
        let mut objects = Vec::new();
        loop {
            let page = match limited(api.list(&params)).await.with_context(failed)? {
                Err(kube::Error::Api(status)) if status.code == 404 && objects.is_empty() => {
                    return Ok(objects);
                }
                result => result.map_err(cause).with_context(failed)?,
            };
            objects.extend(page.items.into_iter().map(|mut object| {
                object.types = Some(types.clone());
                object.metadata.managed_fields = None;
                json!(object)
            }));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(objects);
            }
        }
    }
}

async fn limited<T>(request: impl Future<Output = T>) -> Result<T> {
    let answer = tokio::time::timeout(TIME_LIMIT, request).await;
    answer.map_err(|_| anyhow!("the API server gave no answer in {} s", TIME_LIMIT.as_secs()))
}

/// The client's outer layers only repeat the innermost.
fn cause(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!("{}", status.message),
        other => anyhow!("the request to the API server failed: {}", anyhow!(other).root_cause()),
    }
}
