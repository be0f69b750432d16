//! Reads and writes objects of any kind as JSON.

use anyhow::{Context, ensure};
use http::Method;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::eventually;
use crate::kinds::{CRD, Kind};

/// One object, as JSON or as YAML text.
pub trait Manifest {
    /// The object as JSON.
    fn into_json(self) -> Value;
}

impl Manifest for Value {
    fn into_json(self) -> Value {
        self
    }
}

impl Manifest for &Value {
    fn into_json(self) -> Value {
        self.clone()
    }
}

impl Manifest for &str {
    fn into_json(self) -> Value {
        serde_saphyr::from_str(self).unwrap_or_else(|error| panic!("{error} in\n{self}"))
    }
}

impl Manifest for String {
    fn into_json(self) -> Value {
        self.as_str().into_json()
    }
}

type Answer = Result<Value, kube::Error>;

impl Cluster {
    /// Any request, as an admin. `PATCH` sends a merge patch, or a JSON patch if the body is a list.
    pub async fn try_request(&self, method: Method, path: &str, body: Option<&Value>) -> Answer {
        let content_type = match (&method, body) {
            (&Method::PATCH, Some(Value::Array(_))) => "application/json-patch+json",
            (&Method::PATCH, _) => "application/merge-patch+json",
            _ => "application/json",
        };
        self.send(method, path, content_type, body).await
    }

    async fn send(&self, method: Method, path: &str, content_type: &str, body: Option<&Value>) -> Answer {
        let request = http::Request::builder().method(method).uri(path).header("content-type", content_type);
        let body = body.map(Value::to_string).unwrap_or_default();
        self.client().request(request.body(body.into_bytes()).map_err(kube::Error::HttpError)?).await
    }

    /// The path of a kind's collection in this namespace. Waits until the kind is served.
    pub async fn path(&self, kind: Kind<'_>) -> String {
        let root = if kind.api_version.contains('/') { "apis" } else { "api" };
        let prefix = format!("/{root}/{}", kind.api_version);
        let key = (kind.api_version.to_owned(), kind.name.to_owned());
        let known = self.plane.discovered.lock().get(&key).cloned();
        let (plural, namespaced) = match known {
            Some(known) => known,
            None => {
                eventually(&format!("{} to be served", kind.name), async || self.discover(&prefix, kind).await).await
            }
        };
        self.plane.discovered.lock().insert(key, (plural.clone(), namespaced));
        if namespaced {
            format!("{prefix}/namespaces/{}/{plural}", self.namespace())
        } else {
            format!("{prefix}/{plural}")
        }
    }

    async fn discover(&self, prefix: &str, kind: Kind<'_>) -> anyhow::Result<(String, bool)> {
        let group = self.try_request(Method::GET, prefix, None).await?;
        let mut resources = group["resources"].as_array().into_iter().flatten();
        let found = resources.find_map(|resource| {
            let plural =
                resource["name"].as_str().filter(|name| resource["kind"] == kind.name && !name.contains('/'))?;
            Some((plural.to_owned(), resource["namespaced"] == true))
        });
        found.with_context(|| format!("{prefix} does not list it"))
    }

    /// The object's collection, in its own namespace if it names one.
    async fn path_of(&self, object: &Value) -> String {
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(self.namespace());
        self.in_namespace(namespace).path(Kind::of(object)).await
    }

    /// Creates an object.
    pub async fn create(&self, object: impl Manifest) -> Value {
        self.try_create(object).await.expect("the object is created")
    }

    /// Creates an object, or says why not.
    pub async fn try_create(&self, object: impl Manifest) -> Answer {
        let object = object.into_json();
        self.try_request(Method::POST, &self.path_of(&object).await, Some(&object)).await
    }

    /// Creates or updates an object by a forced server-side apply.
    pub async fn apply(&self, object: impl Manifest) -> Value {
        self.try_apply(object).await.expect("the object is applied")
    }

    /// [`apply`](Self::apply), or says why not.
    pub async fn try_apply(&self, object: impl Manifest) -> Answer {
        let object = object.into_json();
        let path = format!("{}/{}?fieldManager=tester&force=true", self.path_of(&object).await, name_of(&object));
        self.send(Method::PATCH, &path, "application/apply-patch+yaml", Some(&object)).await
    }

    /// Applies every document of a YAML text, in order.
    pub async fn apply_all(&self, yaml: &str) {
        let objects: Vec<Value> =
            serde_saphyr::from_multiple(yaml).unwrap_or_else(|error| panic!("{error} in\n{yaml}"));
        for object in objects {
            self.apply(object).await;
        }
    }

    /// Applies a CRD and waits until it is established.
    pub async fn install(&self, crd: impl Manifest) {
        let crd = self.apply(crd).await;
        self.wait_for(CRD, name_of(&crd), |crd| {
            let mut conditions = crd["status"]["conditions"].as_array().into_iter().flatten();
            conditions.any(|condition| condition["type"] == "Established" && condition["status"] == "True")
        })
        .await;
    }

    /// Applies a merge patch, or a JSON patch if given a list.
    pub async fn patch(&self, kind: Kind<'_>, name: &str, patch: Value) -> Value {
        self.try_patch(kind, name, patch).await.expect("the object is patched")
    }

    /// [`patch`](Self::patch), or says why not. The name may end in a subresource: `web/scale`.
    pub async fn try_patch(&self, kind: Kind<'_>, name: &str, patch: Value) -> Answer {
        self.try_request(Method::PATCH, &format!("{}/{name}", self.path(kind).await), Some(&patch)).await
    }

    /// Merges these fields into an object's status.
    pub async fn patch_status(&self, kind: Kind<'_>, name: &str, status: Value) -> Value {
        self.patch(kind, &format!("{name}/status"), json!({ "status": status })).await
    }

    /// Deletes an object, without waiting for its finalizers.
    pub async fn delete(&self, kind: Kind<'_>, name: &str) {
        self.try_delete(kind, name).await.expect("the object is deleted");
    }

    /// [`delete`](Self::delete), or says why not.
    pub async fn try_delete(&self, kind: Kind<'_>, name: &str) -> Answer {
        self.try_request(Method::DELETE, &format!("{}/{name}", self.path(kind).await), None).await
    }

    /// Deletes all objects of a kind.
    pub async fn delete_all(&self, kind: Kind<'_>) {
        self.try_request(Method::DELETE, &self.path(kind).await, None).await.expect("the objects are deleted");
    }

    /// An object, if it exists.
    pub async fn get(&self, kind: Kind<'_>, name: &str) -> Option<Value> {
        self.try_get(kind, name).await.expect("the object can be read")
    }

    /// [`get`](Self::get), or says why not.
    pub async fn try_get(&self, kind: Kind<'_>, name: &str) -> Result<Option<Value>, kube::Error> {
        match self.try_request(Method::GET, &format!("{}/{name}", self.path(kind).await), None).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// All objects of a kind, by name.
    pub async fn list(&self, kind: Kind<'_>) -> Vec<Value> {
        self.try_list(kind).await.expect("the objects can be listed")
    }

    /// [`list`](Self::list), or says why not.
    pub async fn try_list(&self, kind: Kind<'_>) -> Result<Vec<Value>, kube::Error> {
        let mut list = self.try_request(Method::GET, &self.path(kind).await, None).await?;
        let items: Vec<Value> = serde_json::from_value(list["items"].take()).map_err(kube::Error::SerdeError)?;
        // The items of built-in kinds come without their kind.
        Ok(items.into_iter().map(|item| kind.object(name_of(&item), item.clone())).collect())
    }

    /// Waits until an object exists and passes a test, and returns it.
    pub async fn wait_for(&self, kind: Kind<'_>, name: &str, test: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{} {name}", kind.name), async || {
            let object = self.try_get(kind, name).await?.context("it does not exist")?;
            ensure!(test(&object), "{}", readable(&object));
            Ok(object)
        })
        .await
    }

    /// Waits until the objects of a kind pass a test, and returns them.
    pub async fn wait_for_list(&self, kind: Kind<'_>, test: impl Fn(&[Value]) -> bool) -> Vec<Value> {
        eventually(&format!("the {} list", kind.name), async || {
            let objects = self.try_list(kind).await?;
            let first = || objects.iter().take(5).map(readable).collect::<Vec<_>>().join("\n");
            ensure!(
                test(&objects),
                "{:?}, starting with\n{}",
                objects.iter().map(name_of).collect::<Vec<_>>(),
                first()
            );
            Ok(objects)
        })
        .await
    }

    /// Waits until an object does not exist.
    pub async fn wait_until_gone(&self, kind: Kind<'_>, name: &str) {
        eventually(&format!("{} {name} to go", kind.name), async || match self.try_get(kind, name).await? {
            Some(object) => anyhow::bail!("{}", readable(&object)),
            None => Ok(()),
        })
        .await;
    }
}

pub(crate) fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_else(|| panic!("no name in {object}"))
}

fn readable(object: &Value) -> String {
    let mut object = object.clone();
    object["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
    object.to_string()
}
