//! The API server, as the commands use it: whole objects as plain JSON.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use clap::{Arg, ArgMatches};
use k8s_openapi::api::apps::v1::{ControllerRevision, Deployment, StatefulSet};
use kube::api::{ApiResource, DynamicObject, GetParams, ListMeta, ListParams, Patch, PatchParams, PostParams};
use kube::core::Request;
use kube::{Client, Resource};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use troupe_actors::config::Options;

use super::world::Owned;
use crate::api::syntax;

const PAGE: u32 = 500;
const TIME_LIMIT: Duration = Duration::from_secs(30);
const UNREADABLE: &str = "unreadable";

pub(super) struct Cluster(Client);

/// The API server's answer to a request that it did not carry out.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Refusal {
    code: u16,
    message: String,
}

/// The HTTP status, if the API server refused.
pub(super) fn code_of(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref::<Refusal>().map(|refusal| refusal.code)
}

/// Why only the object's metadata could be parsed, if that is the case.
pub(super) fn why_unreadable(object: &Value) -> Option<&str> {
    object[UNREADABLE].as_str()
}

/// Loads the options that a command shares with `run`, from flags, environment variables and the config file.
pub(super) fn options(flags: &ArgMatches) -> Result<Options> {
    let program = crate::program();
    Ok(Options::new(&program.schema()?.load(flags, std::env::vars_os())?, &program.controller_names())?)
}

pub(super) fn namespace_flag(help: &'static str) -> Arg {
    Arg::new("namespace").short('n').long("namespace").value_name("NAME").help(help)
}

pub(super) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

impl Cluster {
    pub fn connect(options: &Options) -> Result<Self> {
        Ok(Self(troupe_actors::connect_unfenced(
            crate::NAME,
            options.kubeconfig.as_deref(),
            options.context.as_deref(),
        )?))
    }

    pub fn of(client: Client) -> Self {
        Self(client)
    }

    /// The namespace from `-n`, or else from the kubeconfig context.
    pub fn namespace<'a>(&'a self, flags: &'a ArgMatches) -> &'a str {
        flags.get_one::<String>("namespace").map_or(self.0.default_namespace(), String::as_str)
    }

    pub async fn get(&self, resource: &ApiResource, namespace: Option<&str>, name: &str) -> Result<Option<Value>> {
        anyhow::ensure!(syntax::is_subdomain(name), "{name:?} is not the name of an object");
        match self.send::<Box<RawValue>>(collection(resource, namespace)?.get(name, &GetParams::default())?).await {
            Err(error) if code_of(&error) == Some(404) => Ok(None),
            result => {
                whole(resource, &result.with_context(|| format!("cannot get the {} {name}", resource.kind))?).map(Some)
            }
        }
    }

    /// Lists objects. A kind that is not served gives an empty list, and an empty selector selects all.
    pub async fn list(&self, resource: &ApiResource, namespace: Option<&str>, selector: &str) -> Result<Vec<Value>> {
        let label_selector = Some(selector.to_owned()).filter(|selector| !selector.is_empty());
        self.list_with(resource, namespace, ListParams { label_selector, ..ListParams::default() }).await
    }

    pub async fn list_with(
        &self,
        resource: &ApiResource,
        namespace: Option<&str>,
        params: ListParams,
    ) -> Result<Vec<Value>> {
        #[derive(Deserialize)]
        struct Page {
            metadata: ListMeta,
            items: Option<Vec<Box<RawValue>>>,
        }
        let mut params = params.limit(PAGE);
        let mut objects = Vec::new();
        loop {
            let page: Page = match self.send(collection(resource, namespace)?.list(&params)?).await {
                Err(error) if code_of(&error) == Some(404) && objects.is_empty() => return Ok(objects),
                result => result.with_context(|| format!("cannot list {}", resource.plural))?,
            };
            for item in page.items.iter().flatten() {
                objects.push(whole(resource, item)?);
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(objects);
            }
        }
    }

    pub async fn owned_in(&self, namespace: &str) -> Result<Owned> {
        let list = async |resource| self.list(&resource, Some(namespace), "").await;
        let (revisions, deployments, stateful_sets) = futures::try_join!(
            list(ApiResource::erase::<ControllerRevision>(&())),
            list(ApiResource::erase::<Deployment>(&())),
            list(ApiResource::erase::<StatefulSet>(&())),
        )?;
        Ok(Owned { revisions, deployments, stateful_sets })
    }

    pub async fn create(&self, resource: &ApiResource, namespace: &str, object: &Value) -> Result<()> {
        let request =
            collection(resource, Some(namespace))?.create(&PostParams::default(), object.to_string().into())?;
        self.send::<Box<RawValue>>(request)
            .await
            .map(drop)
            .with_context(|| format!("cannot create a {}", resource.kind))
    }

    pub async fn patch(&self, resource: &ApiResource, namespace: &str, name: &str, patch: &Patch<Value>) -> Result<()> {
        let request = collection(resource, Some(namespace))?.patch(name, &PatchParams::default(), patch)?;
        self.send::<Box<RawValue>>(request)
            .await
            .map(drop)
            .with_context(|| format!("cannot change the {} {name}", resource.kind))
    }

    async fn send<T: DeserializeOwned>(&self, request: http::Request<Vec<u8>>) -> Result<T> {
        let answer = tokio::time::timeout(TIME_LIMIT, self.0.request(request)).await;
        answer.map_err(|_| anyhow!("the API server gave no answer in {} s", TIME_LIMIT.as_secs()))?.map_err(|error| {
            match error {
                kube::Error::Api(status) => anyhow!(Refusal { code: status.code, message: status.message }),
                // The client's outer layers only repeat the innermost.
                other => anyhow!("the request to the API server failed: {}", anyhow!(other).root_cause()),
            }
        })
    }
}

fn collection(resource: &ApiResource, namespace: Option<&str>) -> Result<Request> {
    if let Some(name) = namespace.filter(|name| !syntax::is_subdomain(name)) {
        anyhow::bail!("{name:?} is not the name of a namespace");
    }
    Ok(Request::new(DynamicObject::url_path(resource, namespace)))
}

/// Parses an object. One that is nested too deeply keeps only its metadata, and fails to decode as any of our kinds.
fn whole(resource: &ApiResource, text: &RawValue) -> Result<Value> {
    let mut object = serde_json::from_str(text.get()).or_else(|why| {
        let fields: BTreeMap<&str, &RawValue> = serde_json::from_str(text.get())?;
        let mut metadata: BTreeMap<&str, &RawValue> =
            serde_json::from_str(fields.get("metadata").context("no metadata")?.get())?;
        metadata.remove("managedFields");
        anyhow::Ok(
            json!({"metadata": metadata, UNREADABLE: why.to_string(), "spec": UNREADABLE, "entries": UNREADABLE}),
        )
    })?;
    anyhow::ensure!(object["metadata"].is_object(), "the API server sent a {} without metadata", resource.kind);
    object["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
    (object["apiVersion"], object["kind"]) = (json!(resource.api_version), json!(resource.kind));
    Ok(object)
}
