//! A mutating admission webhook on loopback, which the real API server calls.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use k8s_openapi::ByteString;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};

use crate::cluster::Cluster;
use crate::proxy::RUNTIME;
use crate::{Kind, eventually};

const CONFIGURATION: Kind = Kind::new("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration");

/// What a webhook does about a request, once it has changed the object as it likes.
pub enum Admission {
    /// Answers at once.
    Allow,
    /// Never answers, so the API server refuses the request when the webhook's time is up.
    Hang,
}

/// It serves until it is dropped. The API server then refuses what it was for.
pub struct Webhook {
    calls: Arc<Mutex<Vec<Value>>>,
    task: JoinHandle<()>,
}

type Admit = dyn Fn(&mut Value) -> Admission + Send + Sync;

impl Cluster {
    /// Has `admit` see each create and update of a resource in the handle's namespace, or of one that has none. It waits
    /// until a dry run of creating `probe` gets there.
    pub async fn webhook(
        &self,
        probe: Value,
        timeout: Duration,
        admit: impl Fn(&mut Value) -> Admission + Send + Sync + 'static,
    ) -> Webhook {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("a free port");
        listener.set_nonblocking(true).expect("a socket");
        let url = format!("https://{}", listener.local_addr().expect("a bound socket"));
        let (tls, calls) = (self.acceptor().expect("TLS for the webhook"), Arc::<Mutex<Vec<Value>>>::default());
        let webhook = Webhook { task: RUNTIME.spawn(accept(listener, tls, Arc::new(admit), calls.clone())), calls };

        let text = |field: &str| probe[field].as_str().expect("the probe has a type");
        let path = self.path(Kind::new(text("apiVersion"), text("kind"))).await;
        let hook = json!({
            "name": "test.troupe.dev", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "timeoutSeconds": timeout.as_secs(),
            "clientConfig": {"url": url, "caBundle": ByteString(self.new_user().authority.into())},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.namespace()}},
            "rules": [{
                "apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"],
                "resources": [path.rsplit('/').next()],
            }],
        });
        self.apply(CONFIGURATION.object(self.namespace(), json!({"webhooks": [hook]}))).await;
        eventually("the webhook to be called", async || {
            _ = self.try_request(http::Method::POST, &format!("{path}?dryRun=All"), Some(&probe)).await;
            ensure!(!std::mem::take(&mut *webhook.calls.lock()).is_empty());
            Ok(())
        })
        .await;
        webhook
    }
}

impl Webhook {
    /// The objects that it has been sent.
    pub fn calls(&self) -> Vec<Value> {
        self.calls.lock().clone()
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(
    listener: std::net::TcpListener,
    tls: tokio_rustls::TlsAcceptor,
    admit: Arc<Admit>,
    calls: Arc<Mutex<Vec<Value>>>,
) {
    let (listener, mut connections) = (TcpListener::from_std(listener).expect("a socket"), JoinSet::new());
    while let Ok((stream, _)) = listener.accept().await {
        let (acceptor, admit, calls) = (tls.clone(), admit.clone(), calls.clone());
        connections.spawn(async move {
            let service = hyper::service::service_fn(|request| review(request, &*admit, &calls));
            let stream = TokioIo::new(acceptor.accept(stream).await.ok()?);
            hyper::server::conn::http1::Builder::new().serve_connection(stream, service).await.ok()
        });
    }
}

async fn review(
    request: http::Request<Incoming>,
    admit: &Admit,
    calls: &Mutex<Vec<Value>>,
) -> Result<http::Response<Full<Bytes>>, Infallible> {
    let body = request.into_body().collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let mut review: Value = serde_json::from_slice(&body).unwrap_or_default();
    let mut request = review["request"].take();
    let mut object = request["object"].take();
    calls.lock().push(object.clone());
    if matches!(admit(&mut object), Admission::Hang) {
        std::future::pending::<()>().await;
    }
    let replace = |part: &str| json!({"op": "add", "path": format!("/{part}"), "value": object[part]});
    let patch = ByteString(json!([replace("metadata"), replace("spec")]).to_string().into());
    review["response"] = json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
    let response = http::Response::builder().header("content-type", "application/json");
    Ok(response.body(review.to_string().into()).expect("a valid response"))
}
