//! Writing a kind. Every method that takes an object's metadata writes only if the object is unchanged since that was
//! read.

use std::{marker::PhantomData, ops::Deref, pin::pin, rc::Rc};

use kube::{
    api::{DeleteParams, Patch, Preconditions, PropagationPolicy},
    core::ObjectMeta,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    client::{Reply, RequestError},
    controller::{Context, fights::Intent},
    core::{Header, Id, Identified, Kind, View},
};

/// Room for a small object's JSON, which would otherwise be moved three times as it grows.
const USUAL_OBJECT: usize = 1024;

/// Changes objects of kind `K`. From [`Setup::edits`](crate::Setup::edits).
///
/// `of` is the metadata of the object as it was read. If the object has changed or been replaced
/// since, nothing is written and the error [is a conflict](RequestError::is_conflict).
pub struct Editor<K> {
    pub(super) kind: Rc<Kind>,
    /// The field manager for server-side apply.
    manager: Rc<str>,
    view: PhantomData<fn() -> K>,
}

impl<K> Clone for Editor<K> {
    fn clone(&self) -> Self {
        Self { kind: self.kind.clone(), manager: self.manager.clone(), view: PhantomData }
    }
}

impl<K: View> Editor<K> {
    pub(crate) fn new(kind: Kind, manager: String) -> Self {
        Self { kind: kind.into(), manager: manager.into(), view: PhantomData }
    }

    /// Applies a JSON merge patch, and returns the object as it was stored.
    pub async fn patch(&self, cx: &Context, of: &ObjectMeta, patch: Value) -> Result<K, RequestError> {
        merge_patch(cx, &self.kind, of, None, patch, K::meta).await
    }

    /// Replaces the whole object, and returns it as it was stored. Build `object` from a [live](crate::Reader::live)
    /// read: any field that it lacks is erased, and a cached view may lack some.
    pub async fn replace(&self, cx: &Context, of: &ObjectMeta, object: Value) -> Result<K, RequestError> {
        let (api, id) = (cx.api(&self.kind), Id::of(of));
        let intent = Intent::replace(of, &object);
        let object = conditional(object, of).map_err(|why| api.failure("update", id.as_str(), why))?;
        let object = with_type(object, &self.kind);
        let reply = cx.write(&self.kind, &id, intent, pin!(api.replace(&id, None, &object))).await?;
        acknowledge(cx, &self.kind, "update", &id, &reply, K::meta)
    }

    /// Returns what [`replace`](Self::replace) would store after defaulting and admission, decoded as `T`. Nothing is
    /// written.
    pub async fn dry_run_replace<T: DeserializeOwned>(
        &self,
        cx: &Context,
        of: &ObjectMeta,
        object: Value,
    ) -> Result<T, RequestError> {
        let (api, id) = (cx.api(&self.kind), Id::of(of));
        let object = conditional(object, of).map_err(|why| api.failure("update", id.as_str(), why))?;
        api.decode("update", &id, &api.dry_run_replace(&id, &with_type(object, &self.kind)).await?)
    }

    /// Like [`Writer::apply`], for some fields of an existing object that someone else manages. It never creates the
    /// object.
    pub async fn apply_to(&self, cx: &Context, of: &ObjectMeta, fields: Value) -> Result<K, RequestError> {
        let reply = apply_to(cx, &self.kind, of, None, &self.manager, fields).await?;
        acknowledge(cx, &self.kind, "apply", &Id::of(of), &reply, K::meta)
    }
}

/// Creates and deletes objects of kind `K`. It dereferences to an [`Editor`], which changes them. From
/// [`Setup::writes`](crate::Setup::writes).
pub struct Writer<K>(Editor<K>);

impl<K> Clone for Writer<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: View> Writer<K> {
    pub(crate) fn new(editor: Editor<K>) -> Self {
        Self(editor)
    }

    /// Creates an object in the namespace that it names, and returns it as it was stored.
    ///
    /// Give the object a deterministic name. A create may be repeated, and with `generateName` that makes a duplicate.
    pub async fn create(&self, cx: &Context, object: &impl Serialize) -> Result<K, RequestError> {
        let api = cx.api(&self.kind);
        let unusable = |error| api.failure("create", "", error);
        let mut json = Vec::with_capacity(USUAL_OBJECT);
        serde_json::to_writer(&mut json, object).map_err(unusable)?;
        let head: Identified = serde_json::from_slice(&json).map_err(unusable)?;
        let id = head.metadata.id();
        if self.kind.namespaced && id.namespace().is_none() {
            return Err(api.failure("create", id.as_str(), "it has no metadata.namespace"));
        }
        // A complete object is sent byte for byte, since the server keeps the bytes of some fields.
        if head.api_version.is_none() || head.kind.is_none() {
            let object = serde_json::from_slice(&json).map_err(unusable)?;
            json = serde_json::to_vec(&with_type(object, &self.kind)).map_err(unusable)?;
        }
        let reply = cx.write(&self.kind, &id, Intent::create(&json), pin!(api.create_from_json(&id, json))).await?;
        acknowledge(cx, &self.kind, "create", &id, &reply, K::meta)
    }

    /// Creates or updates the object by server-side apply, and returns it as it was stored.
    ///
    /// The field manager is `program/controller`. The apply is forced: it takes over every field in `object` from other
    /// managers. Fields that the controller applied before and now leaves out are removed. All other fields stay,
    /// including those that it wrote with `create`, `patch` or `replace`.
    ///
    /// Unlike other changes, this one has no precondition unless `object` has a `metadata.resourceVersion`: it writes
    /// to whichever object has the name. It always costs a request, but causes no watch event if nothing changed.
    pub async fn apply(&self, cx: &Context, object: &impl Serialize) -> Result<K, RequestError> {
        let object = serde_json::to_value(object).map_err(|error| cx.api(&self.kind).failure("apply", "", error))?;
        let (id, reply) = apply(cx, &self.kind, &self.manager, object).await?;
        // If the apply changed nothing, the reply is someone else's write, which this key may not have seen.
        acknowledge(cx, &self.kind, "apply", &id, &reply, K::meta).inspect(|stored| cx.disown(stored.meta()))
    }

    /// Deletes the object if it is unchanged since `of` was read, and leaves its dependents to the garbage collector.
    /// It is not an error if the object is already gone.
    pub async fn delete(&self, cx: &Context, of: &ObjectMeta) -> Result<(), RequestError> {
        self.delete_with(cx, of, DeleteParams::default()).await
    }

    /// Like [`delete`](Self::delete), with options such as `DeleteParams::orphan()` or
    /// `DeleteParams::foreground().grace_period(0)`.
    ///
    /// The preconditions always come from `of`. The default propagation policy is `Background`, for every kind.
    pub async fn delete_with(
        &self,
        cx: &Context,
        of: &ObjectMeta,
        mut params: DeleteParams,
    ) -> Result<(), RequestError> {
        let (api, id) = (cx.api(&self.kind), Id::of(of));
        params.preconditions = Some(preconditions(of).map_err(|why| api.failure("delete", id.as_str(), why))?);
        params.propagation_policy.get_or_insert(PropagationPolicy::Background);
        if params.dry_run {
            return api
                .delete(&id, &params)
                .await
                .map(drop)
                .or_else(|error| error.is_object_missing().then_some(()).ok_or(error));
        }
        match cx.write(&self.kind, &id, Intent::delete(of), pin!(api.delete(&id, &params))).await {
            Ok(reply) => {
                cx.deleted(&self.kind, of, &reply);
                // If the object has a finalizer, the reply is the object and the watch event is an update.
                _ = acknowledge(cx, &self.kind, "delete", &id, &reply, header);
            }
            Err(error) if error.is_object_missing() => cx.deleted(&self.kind, of, &Reply::default()),
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

impl<K> Deref for Writer<K> {
    type Target = Editor<K>;

    fn deref(&self) -> &Editor<K> {
        &self.0
    }
}

/// Writes the status of objects of kind `K`. As with an [`Editor`], a write fails with a conflict if the object has
/// changed since `of` was read. From [`Setup::status`](crate::Setup::status).
///
/// Each write returns the stored metadata. Pass that as `of` to a second write in the same reconcile.
pub struct StatusWriter<K>(Editor<K>);

impl<K> Clone for StatusWriter<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: View> StatusWriter<K> {
    pub(crate) fn new(editor: Editor<K>) -> Self {
        Self(editor)
    }

    /// Writes `status` by server-side apply, like [`Writer::apply`], so other writers' fields and
    /// [conditions](crate::Conditions) stay. Include all of your fields each time, because any that you leave out is
    /// removed.
    pub async fn apply(&self, cx: &Context, of: &ObjectMeta, status: Value) -> Result<ObjectMeta, RequestError> {
        let Editor { kind, manager, .. } = &self.0;
        let reply = apply_to(cx, kind, of, Some("status"), manager, json!({ "status": status })).await?;
        acknowledge(cx, kind, "apply", &Id::of(of), &reply, header).map(|stored| stored.metadata)
    }

    /// Merges `status` into the object's. A list is replaced whole, and `null` removes a field.
    pub async fn patch(&self, cx: &Context, of: &ObjectMeta, status: Value) -> Result<ObjectMeta, RequestError> {
        merge_patch(cx, &self.0.kind, of, Some("status"), json!({ "status": status }), header)
            .await
            .map(|stored| stored.metadata)
    }

    /// Makes `status` the object's whole status.
    pub async fn replace(&self, cx: &Context, of: &ObjectMeta, status: Value) -> Result<ObjectMeta, RequestError> {
        let kind = &self.0.kind;
        let (api, id) = (cx.api(kind), Id::of(of));
        let Preconditions { uid, resource_version } =
            preconditions(of).map_err(|why| api.failure("patch", id.as_str(), why))?;
        let intent = Intent::patch(of, &status);
        // Not a PUT, which for some kinds would also overwrite the labels and annotations.
        let operations = json!([
            { "op": "replace", "path": "/metadata/uid", "value": uid },
            { "op": "replace", "path": "/metadata/resourceVersion", "value": resource_version },
            { "op": "add", "path": "/status", "value": status },
        ]);
        let operations =
            Patch::Json(serde_json::from_value(operations).map_err(|error| api.failure("patch", id.as_str(), error))?);
        let reply = cx.write(kind, &id, intent, pin!(api.patch(&id, Some("status"), &operations))).await?;
        acknowledge(cx, kind, "patch", &id, &reply, header).map(|stored| stored.metadata)
    }

    /// [`apply`](Self::apply), for a status of any type that serializes.
    pub async fn apply_typed(
        &self,
        cx: &Context,
        of: &ObjectMeta,
        status: &impl Serialize,
    ) -> Result<ObjectMeta, RequestError> {
        self.apply(cx, of, self.encode(cx, "apply", of, status)?).await
    }

    /// [`patch`](Self::patch), for a status of any type that serializes. A `None` removes its field, unless serde skips it.
    pub async fn patch_typed(
        &self,
        cx: &Context,
        of: &ObjectMeta,
        status: &impl Serialize,
    ) -> Result<ObjectMeta, RequestError> {
        self.patch(cx, of, self.encode(cx, "patch", of, status)?).await
    }

    /// [`replace`](Self::replace), for a status of any type that serializes.
    pub async fn replace_typed(
        &self,
        cx: &Context,
        of: &ObjectMeta,
        status: &impl Serialize,
    ) -> Result<ObjectMeta, RequestError> {
        self.replace(cx, of, self.encode(cx, "patch", of, status)?).await
    }

    fn encode(
        &self,
        cx: &Context,
        verb: &'static str,
        of: &ObjectMeta,
        status: &impl Serialize,
    ) -> Result<Value, RequestError> {
        serde_json::to_value(status).map_err(|error| cx.api(&self.0.kind).failure(verb, Id::of(of).as_str(), error))
    }
}

pub(crate) async fn merge_patch<T: DeserializeOwned>(
    cx: &Context,
    kind: &Kind,
    of: &ObjectMeta,
    subresource: Option<&str>,
    patch: Value,
    meta: fn(&T) -> &ObjectMeta,
) -> Result<T, RequestError> {
    let (api, id) = (cx.api(kind), Id::of(of));
    let intent = Intent::patch(of, &patch);
    let patch = Patch::Merge(conditional(patch, of).map_err(|why| api.failure("patch", id.as_str(), why))?);
    let reply = cx.write(kind, &id, intent, pin!(api.patch(&id, subresource, &patch))).await?;
    acknowledge(cx, kind, "patch", &id, &reply, meta)
}

async fn apply(cx: &Context, kind: &Kind, manager: &str, object: Value) -> Result<(Id, Reply), RequestError> {
    let (api, metadata) = (cx.api(kind), &object["metadata"]);
    let id = Id::new(metadata["namespace"].as_str(), metadata["name"].as_str().unwrap_or_default());
    if id.name().is_empty() {
        return Err(api.failure("apply", "", "it has no metadata.name"));
    }
    if kind.namespaced && id.namespace().is_none() {
        return Err(api.failure("apply", id.as_str(), "it has no metadata.namespace"));
    }
    let intent = Intent::apply(manager, &object);
    let reply = cx.write(kind, &id, intent, pin!(api.apply(&id, None, manager, with_type(object, kind)))).await?;
    Ok((id, reply))
}

async fn apply_to(
    cx: &Context,
    kind: &Kind,
    of: &ObjectMeta,
    subresource: Option<&str>,
    manager: &str,
    fields: Value,
) -> Result<Reply, RequestError> {
    let (api, id) = (cx.api(kind), Id::of(of));
    let intent = Intent::patch(of, &fields);
    let fields = conditional(fields, of).map_err(|why| api.failure("apply", id.as_str(), why))?;
    cx.write(kind, &id, intent, pin!(api.apply(&id, subresource, manager, with_type(fields, kind)))).await
}

/// Decodes a write's reply, and tells the context which watch event to expect for it.
fn acknowledge<T: DeserializeOwned>(
    cx: &Context,
    kind: &Kind,
    verb: &'static str,
    id: &Id,
    reply: &Reply,
    meta: fn(&T) -> &ObjectMeta,
) -> Result<T, RequestError> {
    cx.api(kind).decode(verb, id, reply).inspect(|stored| cx.stored(kind, id, meta(stored), reply))
}

fn header(header: &Header) -> &ObjectMeta {
    &header.metadata
}

fn preconditions(of: &ObjectMeta) -> Result<Preconditions, &'static str> {
    if of.uid.is_none() || of.resource_version.is_none() {
        return Err("the metadata has no uid or resourceVersion; pass that of an object that was read");
    }
    Ok(Preconditions { uid: of.uid.clone(), resource_version: of.resource_version.clone() })
}

/// Makes an object or a merge patch apply only to the state that `of` describes.
fn conditional(mut body: Value, of: &ObjectMeta) -> Result<Value, &'static str> {
    let Preconditions { uid, resource_version } = preconditions(of)?;
    let metadata = body.as_object_mut().and_then(|body| body.entry("metadata").or_insert(json!({})).as_object_mut());
    let metadata = metadata.ok_or("the body and its metadata must be JSON objects")?;
    metadata.insert("name".into(), of.name.clone().into());
    metadata.insert("uid".into(), uid.into());
    metadata.insert("resourceVersion".into(), resource_version.into());
    Ok(body)
}

/// Adds `apiVersion` and `kind`. The server requires them of a custom resource, but list items and most views lack
/// them.
fn with_type(mut object: Value, kind: &Kind) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.entry("apiVersion").or_insert_with(|| kind.api_version.clone().into());
        fields.entry("kind").or_insert_with(|| kind.name.clone().into());
    }
    object
}
