//! A small HTTPS server that answers with JSON, and an OIDC issuer on top of it.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use k8s_openapi::ByteString;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

/// It serves until it is dropped.
pub struct JsonServer {
    /// Where it listens.
    pub address: SocketAddr,
    /// Its self-signed certificate, as PEM.
    pub certificate: String,
    task: JoinHandle<()>,
}

impl JsonServer {
    /// Serves as `name` on a free port. `answer` gets the server's address, and each request's path and body.
    pub fn start(
        ip: Ipv4Addr,
        name: &str,
        answer: impl Fn(SocketAddr, &str, Value) -> Value + Send + Sync + 'static,
    ) -> Self {
        let listener = std::net::TcpListener::bind((ip, 0)).expect("a free port");
        listener.set_nonblocking(true).expect("a socket");
        let (address, answer) = (listener.local_addr().expect("a bound socket"), Arc::new(answer));
        let identity = rcgen::generate_simple_self_signed([name.to_owned()]).expect("a certificate");
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, which plays no part here")]
        let tls = rustls::ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let tls = tls.with_safe_default_protocol_versions().expect("ring has them").with_no_client_auth();
        let tls = tls.with_single_cert(vec![identity.cert.der().clone()], key.into()).expect("a matching key");
        let acceptor = TlsAcceptor::from(Arc::new(tls));
        let serve = async move {
            let (listener, mut connections) = (TcpListener::from_std(listener).expect("a socket"), JoinSet::new());
            while let Ok((stream, _)) = listener.accept().await {
                let (acceptor, answer) = (acceptor.clone(), answer.clone());
                connections.spawn(async move {
                    let answer = &*answer;
                    let respond = |request: http::Request<Incoming>| async move {
                        let (head, body) = request.into_parts();
                        let body = serde_json::from_slice(&body.collect().await?.to_bytes()).unwrap_or_default();
                        let reply = Full::<Bytes>::from(answer(address, head.uri.path(), body).to_string());
                        anyhow::Ok(http::Response::builder().header("content-type", "application/json").body(reply)?)
                    };
                    let stream = TokioIo::new(acceptor.accept(stream).await.ok()?);
                    let service = hyper::service::service_fn(respond);
                    hyper::server::conn::http1::Builder::new().serve_connection(stream, service).await.ok()
                });
            }
        };
        Self { address, certificate: identity.cert.pem(), task: crate::proxy::RUNTIME.spawn(serve) }
    }
}

impl Drop for JsonServer {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// An OIDC issuer on loopback.
pub struct Issuer {
    server: JsonServer,
    key: rcgen::KeyPair,
}

impl Issuer {
    /// With a new key.
    pub fn start() -> Self {
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).expect("a key");
        let (x, y) = key.public_key_raw()[1..].split_at(32);
        let keys = json!({"keys": [{"kty": "EC", "crv": "P-256", "alg": "ES256", "x": base64(x), "y": base64(y)}]});
        let answer = move |address, path: &str, _| match path {
            "/keys" => keys.clone(),
            _ => json!({"issuer": format!("https://{address}"), "jwks_uri": format!("https://{address}/keys")}),
        };
        Self { server: JsonServer::start(Ipv4Addr::LOCALHOST, "127.0.0.1", answer), key }
    }

    /// What its tokens have as `iss`.
    pub fn url(&self) -> String {
        format!("https://{}", self.server.address)
    }

    /// The certificate to trust, as PEM.
    pub fn authority(&self) -> &str {
        &self.server.certificate
    }

    /// An ID token that is good for an hour.
    pub fn token(&self, subject: &str, audience: &str) -> String {
        let expiry = k8s_openapi::jiff::Timestamp::now().as_second() + 3600;
        let claims = json!({"iss": self.url(), "sub": subject, "aud": audience, "exp": expiry});
        let signed = [json!({"alg": "ES256"}), claims].map(|part| base64(part.to_string().as_bytes())).join(".");
        // The signature is DER: a sequence of two integers, which a token has side by side in 32 bytes each.
        let der = rcgen::SigningKey::sign(&self.key, signed.as_bytes()).expect("a signature");
        let (r, rest) = der[4..].split_at(der[3].into());
        let padded = [r, &rest[2..]].map(|number| [&[0; 32], number].concat()[number.len()..].to_vec());
        format!("{signed}.{}", base64(&padded.concat()))
    }
}

/// The variant for URLs.
fn base64(bytes: &[u8]) -> String {
    let standard = json!(ByteString(bytes.into()));
    standard.as_str().unwrap_or_default().replace('+', "-").replace('/', "_").replace('=', "")
}
