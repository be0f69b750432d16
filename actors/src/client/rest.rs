//! Kubernetes' verbs for one kind, with bodies left as JSON text.

use http::{HeaderValue, Request, Response, header::ACCEPT};
use http_body_util::BodyExt;
use hyper::body::Body;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use kube::{
    api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, WatchParams},
    core::{ListMeta, ObjectMeta, Status, request},
};
use opentelemetry::trace::SpanContext;
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tower::BoxError;

use super::{Download, RequestError, Transport, error::Cause, page, shape::Shape, warnings};
use crate::core::{Header, Id, Kind, Selector, strip_managed_fields};

/// As in client-go. It bounds the server's memory; ours holds one item at a time.
const PAGE_SIZE: u32 = 500;
/// The least that a page counts towards the list size limit, so that endless empty pages also hit it.
const LEAST_PAGE: usize = 64 << 10;
const MOST_WARNINGS: usize = 64;

/// An aggregated API may have only the second form.
const METADATA_ONLY: HeaderValue =
    HeaderValue::from_static("application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json");

type Built = Result<Request<Vec<u8>>, request::Error>;

#[derive(Clone, Copy)]
pub(crate) struct RestClient<'a> {
    pub(crate) transport: &'a Transport,
    pub(crate) kind: &'a Kind,
    pub(crate) warnings: Option<&'a Warnings>,
}

/// The warnings that the server has sent to one caller.
pub(crate) type Warnings = Mutex<Vec<String>>;

/// The answer to a request that succeeded.
#[derive(Default)]
pub(crate) struct Reply {
    pub(crate) json: String,
    /// The request's span, if it was sampled.
    pub(crate) span: Option<SpanContext>,
}

impl<'a> RestClient<'a> {
    pub(crate) fn new(transport: &'a Transport, kind: &'a Kind) -> Self {
        Self { transport, kind, warnings: None }
    }

    /// `None` only if the server says that this very object does not exist.
    pub(crate) async fn get<T: DeserializeOwned>(self, id: &Id) -> Result<Option<T>, RequestError> {
        self.found(id, self.collection(id.namespace()).get(id.name(), &GetParams::default())).await
    }

    /// [`get`](Self::get), asking for no more of the object than the view has.
    pub(crate) async fn get_view<T: DeserializeOwned>(self, id: &Id) -> Result<Option<T>, RequestError> {
        self.found(id, self.narrowed(self.collection(id.namespace()).get(id.name(), &GetParams::default()))).await
    }

    /// What the server has in the kind's group and version. `None` if it serves no such version.
    pub(crate) async fn discover(self) -> Result<Option<APIResourceList>, RequestError> {
        let request = Request::get(self.kind.group_path()).body(Vec::new()).map_err(request::Error::BuildRequest);
        match self.fetch("discover", "", request).await {
            Ok(reply) => serde_json::from_str(&reply.json).map_err(|error| self.failure("discover", "", error)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn found<T: DeserializeOwned>(self, id: &Id, request: Built) -> Result<Option<T>, RequestError> {
        match self.fetch("get", id.as_str(), request).await {
            Ok(reply) => {
                serde_json::from_str(&reply.json).map(Some).map_err(|error| self.unreadable("get", id, &error))
            }
            Err(error) if error.is_object_missing() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Gathers the latest state, item by item, and gives its resource version.
    ///
    /// If the server has compacted away the state that the first pages showed, all is gathered anew in one page.
    pub(crate) async fn list<T: Default>(
        self,
        namespace: Option<&str>,
        selector: &Selector,
        mut take: impl FnMut(&mut T, &str) -> serde_json::Result<()>,
    ) -> Result<(T, String), RequestError> {
        let (mut params, mut gathered) = (list_params(selector).limit(PAGE_SIZE), T::default());
        let (largest, mut size) = (self.transport.endpoint().sizes.list, 0_usize);
        while size <= largest {
            let mut page_size = 0;
            let page = self.page(namespace, &params, |json| {
                page_size += json.len();
                take(&mut gathered, json)
            });
            match page.await {
                Err(error) if error.code() == Some(410) && params.continue_token.is_some() => {
                    (params, gathered, size) = (list_params(selector), T::default(), 0);
                }
                page => {
                    let page = page?;
                    params.continue_token = page.continue_.filter(|token| !token.is_empty());
                    if params.continue_token.is_none() {
                        return Ok((gathered, page.resource_version.unwrap_or_default()));
                    }
                    size = size.saturating_add(page_size.max(LEAST_PAGE));
                }
            }
        }
        let why = format!("the list is larger than the limit of {} MiB", largest >> 20);
        Err(self.failure("list", namespace.unwrap_or_default(), why))
    }

    /// The server's latest resource version, and the metadata of one object that matches.
    pub(crate) async fn sample(
        self,
        namespace: Option<&str>,
        selector: &Selector,
    ) -> Result<(Option<ObjectMeta>, String), RequestError> {
        let (kind, params) = (Kind { metadata_only: true, ..self.kind.clone() }, list_params(selector).limit(1));
        let mut found = None;
        let take = |json: &str| serde_json::from_str(json).map(|Header { metadata }| found = Some(metadata));
        let page = RestClient { kind: &kind, ..self }.page(namespace, &params, take).await?;
        Ok((found, page.resource_version.unwrap_or_default()))
    }

    async fn page(
        self,
        namespace: Option<&str>,
        params: &ListParams,
        mut take: impl FnMut(&str) -> serde_json::Result<()>,
    ) -> Result<ListMeta, RequestError> {
        let collection = self.collection(namespace);
        let mut request =
            if self.kind.metadata_only { collection.list_metadata(params) } else { collection.list(params) };
        request.iter_mut().for_each(|request| _ = request.extensions_mut().insert(Shape::Items));
        let page = async { page::read(self.open(request).await?.into_body(), &mut take).await.map_err(Cause::Other) };
        page.await.map_err(|cause| RequestError::new("list", &self.kind.resource, namespace.unwrap_or_default(), cause))
    }

    pub(crate) async fn watch(
        self,
        namespace: Option<&str>,
        selector: &Selector,
        version: &str,
        seconds: u32,
    ) -> Result<Download, RequestError> {
        let mut params = WatchParams::default().timeout(seconds);
        params.label_selector.clone_from(&selector.labels);
        params.field_selector.clone_from(&selector.fields);
        let collection = self.collection(namespace);
        let request = if self.kind.metadata_only {
            collection.watch_metadata(&params, version)
        } else {
            collection.watch(&params, version)
        };
        let body = self.open(request).await.map(Response::into_body);
        body.map_err(|cause| RequestError::new("watch", &self.kind.resource, namespace.unwrap_or_default(), cause))
    }

    pub(crate) async fn create(self, id: &Id, object: &impl Serialize) -> Result<Reply, RequestError> {
        let json = encode(object).map_err(|error| self.failure("create", id.as_str(), error))?;
        self.create_from_json(id, json).await
    }

    pub(crate) fn create_from_json(self, id: &Id, json: Vec<u8>) -> impl Future<Output = Result<Reply, RequestError>> {
        self.write("create", id, self.collection(id.namespace()).create(&PostParams::default(), json))
    }

    pub(crate) async fn replace(
        self,
        id: &Id,
        subresource: Option<&str>,
        object: &impl Serialize,
    ) -> Result<Reply, RequestError> {
        let (collection, params) = (self.collection(id.namespace()), PostParams::default());
        let request = encode(object).and_then(|body| match subresource {
            Some(subresource) => collection.replace_subresource(subresource, id.name(), &params, body),
            None => collection.replace(id.name(), &params, body),
        });
        self.write("update", id, request).await
    }

    pub(crate) async fn dry_run_replace(self, id: &Id, object: &impl Serialize) -> Result<Reply, RequestError> {
        let params = PostParams { dry_run: true, ..PostParams::default() };
        let request = encode(object).and_then(|body| self.collection(id.namespace()).replace(id.name(), &params, body));
        self.write("update", id, request).await
    }

    pub(crate) async fn patch(
        self,
        id: &Id,
        subresource: Option<&str>,
        patch: &Patch<Value>,
    ) -> Result<Reply, RequestError> {
        let (collection, params) = (self.collection(id.namespace()), PatchParams::default());
        let request = match subresource {
            Some(subresource) => collection.patch_subresource(subresource, id.name(), &params, patch),
            None => collection.patch(id.name(), &params, patch),
        };
        self.write("patch", id, request).await
    }

    /// Server-side apply, by force: a controller has nobody to ask about a conflict.
    pub(crate) async fn apply(
        self,
        id: &Id,
        subresource: Option<&str>,
        manager: &str,
        fields: Value,
    ) -> Result<Reply, RequestError> {
        let (collection, params) = (self.collection(id.namespace()), PatchParams::apply(manager).force());
        let request = match subresource {
            Some(subresource) => collection.patch_subresource(subresource, id.name(), &params, &Patch::Apply(fields)),
            None => collection.patch(id.name(), &params, &Patch::Apply(fields)),
        };
        self.write("apply", id, request).await
    }

    pub(crate) async fn delete(self, id: &Id, params: &DeleteParams) -> Result<Reply, RequestError> {
        self.fetch("delete", id.as_str(), self.collection(id.namespace()).delete(id.name(), params)).await
    }

    /// The object that a write stored, as a cache would hold it.
    pub(crate) fn decode<T: DeserializeOwned>(
        self,
        verb: &'static str,
        id: &Id,
        reply: &Reply,
    ) -> Result<T, RequestError> {
        strip_managed_fields::from_json(&reply.json).map_err(|error| self.unreadable(verb, id, &error))
    }

    fn unreadable(self, verb: &'static str, id: &Id, error: &serde_json::Error) -> RequestError {
        self.failure(verb, id.as_str(), format!("the reply cannot be read: {error}"))
    }

    /// A failure that is not the server's refusal.
    pub(crate) fn failure(self, verb: &'static str, object: &str, error: impl Into<BoxError>) -> RequestError {
        RequestError::new(verb, &self.kind.resource, object, error.into().into())
    }

    /// A refusal that came inside a watch.
    pub(crate) fn refusal(self, verb: &'static str, status: Status) -> RequestError {
        RequestError::new(verb, &self.kind.resource, "", Cause::Refused(status.boxed()))
    }

    fn collection(self, namespace: Option<&str>) -> request::Request {
        request::Request::new(self.kind.path(namespace))
    }

    fn write(self, verb: &'static str, id: &Id, request: Built) -> impl Future<Output = Result<Reply, RequestError>> {
        self.fetch(verb, id.as_str(), self.narrowed(request))
    }

    /// Asks for no more of the stored object than the view has.
    fn narrowed(self, mut request: Built) -> Built {
        if let Ok(request) = &mut request
            && self.kind.metadata_only
        {
            request.headers_mut().insert(ACCEPT, METADATA_ONLY);
        }
        request
    }

    async fn fetch(self, verb: &'static str, object: &str, request: Built) -> Result<Reply, RequestError> {
        let failed = |cause| RequestError::new(verb, &self.kind.resource, object, cause);
        let (span, body) = {
            let (mut head, body) = self.open(request).await.map_err(failed)?.into_parts();
            (head.extensions.remove(), body)
        };
        Ok(Reply { json: read(body).await.map_err(failed)?, span })
    }

    async fn open(self, request: Built) -> Result<Response<Download>, Cause> {
        let response = self.transport.send(&mut request?.map(Into::into)).await?;
        if let Some(heard) = self.warnings {
            let mut heard = heard.lock();
            heard.extend(warnings::of(response.headers()));
            heard.truncate(MOST_WARNINGS);
        }
        if response.status().is_success() { Ok(response) } else { Err(Box::pin(refusal(response)).await) }
    }
}

fn list_params(selector: &Selector) -> ListParams {
    ListParams {
        label_selector: selector.labels.clone(),
        field_selector: selector.fields.clone(),
        ..ListParams::default()
    }
}

fn encode(object: &impl Serialize) -> Result<Vec<u8>, request::Error> {
    serde_json::to_vec(object).map_err(request::Error::SerializeBody)
}

async fn read(mut body: Download) -> Result<String, Cause> {
    let mut bytes = Vec::new();
    while !body.is_end_stream()
        && let Some(frame) = body.frame().await
    {
        bytes.extend_from_slice(frame?.data_ref().map_or(&[], |data| data));
    }
    Ok(String::from_utf8(bytes)?)
}

async fn refusal(response: Response<Download>) -> Cause {
    let code = response.status();
    let body = read(response.into_body()).await.unwrap_or_default();
    // A proxy, or the server for a path that it does not know, answers in plain text.
    let status = serde_json::from_str(&body).ok().filter(|status: &Status| !status.message.is_empty());
    let status = status.unwrap_or_else(|| {
        let body = body.trim();
        Status::failure(&format!("{code}: {}", &body[..body.floor_char_boundary(200)]), "")
    });
    Cause::Refused(status.with_code(code.as_u16()).boxed())
}
