//! The demo's own requests, as the sandbox's admin.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use http::Method;
use http::header::CONTENT_TYPE;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};

const PATIENCE: Duration = Duration::from_secs(90);

#[derive(Clone)]
pub(super) struct Cluster(kube::Client);

impl Cluster {
    pub async fn connect(kubeconfig: &Path) -> Result<Self> {
        Self::with(Kubeconfig::read_from(kubeconfig)?).await
    }

    /// With the text of a kubeconfig.
    pub async fn log_in(kubeconfig: &str) -> Result<Self> {
        Self::with(Kubeconfig::from_yaml(kubeconfig)?).await
    }

    async fn with(file: Kubeconfig) -> Result<Self> {
        let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
        config.proxy_url = None;
        Ok(Self(config.try_into()?))
    }

    /// `None` if there is no such object or kind.
    async fn request(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Option<Value>> {
        let content = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = http::Request::builder().method(&method).uri(path).header(CONTENT_TYPE, content);
        let body = body.map(Value::to_string).unwrap_or_default();
        match self.0.request(request.body(body.into_bytes())?).await {
            Ok(answer) => Ok(Some(answer)),
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            Err(kube::Error::Api(status)) => bail!("{method} {path}: {}", status.message),
            Err(error) => Err(error).with_context(|| format!("{method} {path}")),
        }
    }

    /// `null` if there is none.
    pub async fn get(&self, path: &str) -> Result<Value> {
        Ok(self.request(Method::GET, path, None).await?.unwrap_or_default())
    }

    pub async fn list(&self, path: &str) -> Result<Vec<Value>> {
        Ok(self.get(path).await?["items"].as_array().cloned().unwrap_or_default())
    }

    pub async fn create(&self, path: &str, object: &Value) -> Result<Value> {
        let created = self.request(Method::POST, path, Some(object)).await?;
        created.with_context(|| format!("cannot create in {path}: not found"))
    }

    pub async fn patch(&self, path: &str, patch: &Value) -> Result<Value> {
        let patched = self.request(Method::PATCH, path, Some(patch)).await?;
        patched.with_context(|| format!("cannot patch {path}: not found"))
    }

    /// Deletes an object or a collection, if it exists.
    pub async fn delete(&self, path: &str) -> Result<()> {
        let options = json!({"propagationPolicy": "Background"});
        self.request(Method::DELETE, path, Some(&options)).await.map(drop)
    }

    /// Deletes a Pod at once, as its kubelet does when its containers have stopped.
    pub async fn finish_deleting(&self, path: &str, uid: &Value) -> Result<()> {
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
        self.request(Method::DELETE, path, Some(&options)).await.map(drop)
    }

    /// Waits until the object at `path`, or `null`, passes a test.
    pub async fn wait_for(&self, what: &str, path: &str, test: impl Fn(&Value) -> bool) -> Result<(Value, Duration)> {
        observe(what, async || Ok(Some(self.get(path).await?).filter(&test))).await
    }
}

/// Polls `look` until it returns a value. Returns the value, and how long that took.
pub(super) async fn observe<T>(what: &str, mut look: impl AsyncFnMut() -> Result<Option<T>>) -> Result<(T, Duration)> {
    let started = Instant::now();
    let looking = async {
        loop {
            if let Some(found) = look().await.with_context(|| format!("while waiting for {what}"))? {
                return Ok((found, started.elapsed()));
            }
            // Often at first, so that the times shown are close to the true ones.
            tokio::time::sleep((started.elapsed() / 20).min(Duration::from_millis(200))).await;
        }
    };
    match tokio::time::timeout(PATIENCE, looking).await {
        Ok(result) => result,
        Err(_) => bail!("waited {} s for {what}", PATIENCE.as_secs()),
    }
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn is_established(crd: &Value) -> bool {
    is_true(crd, "Established")
}

pub(super) fn is_true(object: &Value, type_: &str) -> bool {
    let mut conditions = items(&object["status"]["conditions"]).iter();
    conditions.any(|condition| condition["type"] == type_ && condition["status"] == "True")
}
