//! The `oidc` auth provider.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use troupe_tests::Cluster;

use super::{account, idle, wait_for_lease_write, with_user};

/// A JWT whose claims are `{"exp":1}`.
const EXPIRED: &str = "e30.eyJleHAiOjF9.c2ln";

/// Like dex, it takes each refresh token once and hands out the next.
struct Issuer {
    url: String,
    /// A service account's, so that the API server accepts it without knowing this issuer.
    id_token: String,
    refreshes: AtomicUsize,
}

impl Issuer {
    async fn start(cluster: &Cluster, id_token: String) -> Arc<Self> {
        let identity = cluster.sandbox().serving_identity().unwrap();
        let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes()).unwrap();
        let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).unwrap();
        #[allow(deprecated, reason = "ring is the only provider in this build")]
        let tls = rustls::ServerConfig::builder().with_no_client_auth();
        let tls = TlsAcceptor::from(Arc::new(tls.with_single_cert(vec![certificate], key).unwrap()));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let issuer = Arc::new(Self { url, id_token, refreshes: AtomicUsize::new(0) });
        let serving = issuer.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (handshake, issuer) = (tls.accept(stream), serving.clone());
                tokio::spawn(async move {
                    let stream = TokioIo::new(handshake.await?);
                    let service = service_fn(|request| issuer.answer(request));
                    anyhow::Ok(http1::Builder::new().serve_connection(stream, service).await?)
                });
            }
        });
        issuer
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<Response<String>, Infallible> {
        if request.uri().path() == "/.well-known/openid-configuration" {
            let endpoint = format!("{}/token", self.url);
            return Ok(Response::new(json!({"token_endpoint": endpoint}).to_string()));
        }
        let form = request.into_body().collect().await.unwrap().to_bytes();
        let current = format!("refresh_token=refresh-{}", self.refreshes.load(SeqCst));
        if !String::from_utf8_lossy(&form).split('&').any(|field| field == current) {
            let mut refusal = Response::new(json!({"error": "invalid_grant"}).to_string());
            *refusal.status_mut() = StatusCode::BAD_REQUEST;
            return Ok(refusal);
        }
        let next = format!("refresh-{}", self.refreshes.fetch_add(1, SeqCst) + 1);
        Ok(Response::new(json!({"id_token": self.id_token, "refresh_token": next}).to_string()))
    }
}

#[tokio::test]
async fn an_expired_id_token_is_refreshed_once_for_all_actors() {
    let cluster = Cluster::shared().await;
    let (user, token) = account(&cluster).await;
    let issuer = Issuer::start(&cluster, token).await;
    let roots = cluster.scratch("roots.pem");
    std::fs::write(&roots, cluster.new_user().authority).unwrap();
    let config = json!({
        "idp-issuer-url": issuer.url,
        "client-id": "troupe",
        "id-token": EXPIRED,
        "refresh-token": "refresh-0",
    });
    let kubeconfig = with_user(&cluster, json!({"auth-provider": {"name": "oidc", "config": config}}));

    let manager = idle(&cluster).env("KUBECONFIG", kubeconfig).env("SSL_CERT_FILE", roots);
    let _manager = manager.ready().await;
    wait_for_lease_write(&cluster, &user).await;
    assert_eq!(issuer.refreshes.load(SeqCst), 1);
}
