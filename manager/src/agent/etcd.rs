//! The few calls of etcd's gRPC API that the agent makes. The usual client crate needs `protoc` to build.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use bytes::{Buf, BufMut, Bytes, BytesMut};
use http::HeaderMap;
use http_body_util::BodyExt;
use prost::Message;
use reqwest::{Body, Certificate, Client, Identity};
use tokio::time::{Instant, sleep, timeout};

const CALL_LIMIT: Duration = Duration::from_secs(10);
/// How long [`persist`] retries a step. etcd refuses membership changes for a while after any member starts.
const PATIENCE: Duration = Duration::from_secs(120);
const PAUSE: Duration = Duration::from_millis(250);
/// The size of a gRPC frame's header: a compression flag and a length.
const FRAME_HEADER: usize = 5;

pub(super) struct Etcd {
    client: Client,
    pub(super) endpoints: Vec<String>,
}

#[derive(Message)]
pub(super) struct Status {
    #[prost(message, required, tag = 1)]
    pub header: Header,
    #[prost(uint64, tag = 3)]
    pub db_size: u64,
    #[prost(uint64, tag = 4)]
    pub leader: u64,
}

#[derive(Message)]
pub(super) struct Header {
    #[prost(uint64, tag = 2)]
    pub member_id: u64,
    #[prost(int64, tag = 3)]
    pub revision: i64,
}

impl Etcd {
    pub(super) fn connect(endpoints: &[String], credentials: &Path) -> Result<Self> {
        let file = |name| fs::read(credentials.join(name)).with_context(|| format!("cannot read {name}"));
        let client = Client::builder()
            .tls_certs_only(Certificate::from_pem_bundle(&file("etcd-ca.crt")?)?)
            .identity(Identity::from_pem(&[file("etcd-client.crt")?, file("etcd-client.key")?].concat())?)
            .http2_prior_knowledge()
            .http2_initial_stream_window_size(4 << 20)
            .http2_initial_connection_window_size(4 << 20)
            .connect_timeout(Duration::from_secs(3))
            .no_proxy();
        Ok(Self { client: client.build()?, endpoints: endpoints.into() })
    }

    /// Tries each member in order, and returns the first successful reply.
    pub(super) async fn call<T: Message + Default>(&self, method: &str, request: &impl Message) -> Result<T> {
        let mut result = Err(anyhow!("etcd has no member"));
        for endpoint in &self.endpoints {
            result = self.call_at(endpoint, method, request, CALL_LIMIT).await;
            if result.is_ok() {
                break;
            }
        }
        result
    }

    pub(super) async fn call_at<T: Message + Default>(
        &self,
        endpoint: &str,
        method: &str,
        request: &impl Message,
        limit: Duration,
    ) -> Result<T> {
        let call = async { self.open(endpoint, method, request).await?.next().await?.context("the reply is empty") };
        let reply = timeout(limit, call).await.unwrap_or_else(|_| Err(anyhow!("no answer in {} s", limit.as_secs())));
        reply.with_context(|| format!("etcd's {method} failed"))
    }

    pub(super) async fn status(&self, endpoint: &str) -> Result<Status> {
        self.call_at(endpoint, "Maintenance/Status", &(), CALL_LIMIT).await
    }

    pub(super) async fn open(&self, endpoint: &str, method: &str, request: &impl Message) -> Result<Replies> {
        let mut frame = vec![0];
        frame.put_u32(request.encoded_len().try_into()?);
        request.encode(&mut frame)?;
        let request = self.client.post(format!("{endpoint}/etcdserverpb.{method}")).body(frame);
        let response = request.header("content-type", "application/grpc").header("te", "trailers").send().await;
        let response = response.and_then(reqwest::Response::error_for_status).map_err(reqwest::Error::without_url)?;
        check(response.headers())?;
        Ok(Replies { body: response.into(), buffer: BytesMut::new() })
    }
}

/// The stream of replies to one gRPC call.
pub(super) struct Replies {
    body: Body,
    buffer: BytesMut,
}

impl Replies {
    pub(super) async fn next<T: Message + Default>(&mut self) -> Result<Option<T>> {
        loop {
            if let Some(message) = self.take_message() {
                return Ok(Some(T::decode(message)?));
            }
            let Some(frame) = self.body.frame().await.transpose()? else { return Ok(None) };
            frame.trailers_ref().map(check).transpose()?;
            frame.data_ref().inspect(|data| self.buffer.extend_from_slice(data));
        }
    }

    fn take_message(&mut self) -> Option<Bytes> {
        let end = FRAME_HEADER + self.buffer.get(1..FRAME_HEADER)?.get_u32() as usize;
        (self.buffer.len() >= end).then(|| self.buffer.split_to(end).freeze().slice(FRAME_HEADER..))
    }
}

fn check(headers: &HeaderMap) -> Result<()> {
    if headers.get("grpc-status").is_some_and(|status| status != "0") {
        bail!("{}", headers.get("grpc-message").and_then(|text| text.to_str().ok()).unwrap_or("it gives no reason"));
    }
    Ok(())
}

/// Retries a step until it succeeds. After [`PATIENCE`], returns the last error.
pub(super) async fn persist<T>(step: impl AsyncFn() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match step().await {
            Err(_) if Instant::now() < deadline => sleep(PAUSE).await,
            result => return result,
        }
    }
}
